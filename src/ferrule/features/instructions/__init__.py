"""The user's instructions for agents, such as `AGENTS.md`."""

from ferrule.features.instructions.extension import Instructions

__all__ = ["Instructions"]
