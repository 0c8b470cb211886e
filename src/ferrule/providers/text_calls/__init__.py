"""Tool calls that a model wrote as text."""

from ferrule.providers.salvage.stream import salvaged

__all__ = ["salvaged"]
