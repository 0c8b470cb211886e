"""The `task` tool: a child session with a fresh context."""

from ferrule.features.subagents.extension import OpenChild, Subagents

__all__ = ["OpenChild", "Subagents"]
