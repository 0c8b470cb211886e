"""The `task` tool: a child session with a fresh context."""

from ferrule.features.subagents.extension import OpenChild, Subagents
from ferrule.features.subagents.named import NamedAgents

__all__ = ["NamedAgents", "OpenChild", "Subagents"]
