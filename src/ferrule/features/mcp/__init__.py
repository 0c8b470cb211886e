"""MCP servers in a session: approval, drift, and their tools, resources and prompts."""

from ferrule.features.mcp.extension import Mcp, SharedMcp

__all__ = ["Mcp", "SharedMcp"]
