"""What a session has spent, and the limit for one turn."""

from ferrule.features.cost.extension import Cost

__all__ = ["Cost"]
