"""Finds tools whose schemas are not in the request, and adds the best few."""

from ferrule.features.toolsearch.extension import ToolSearch

__all__ = ["ToolSearch"]
