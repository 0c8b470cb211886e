"""Finds other agents' servers, hooks and rules, and adopts them."""

from ferrule.features.importing.extension import Importing

__all__ = ["Importing"]
