"""The `task` tool: a child session with a fresh context."""

from ferrule.features.subagents.extension import Subagents

__all__ = ["Subagents"]
