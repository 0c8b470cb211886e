"""`ferrule acp`: the Agent Client Protocol on stdio, for editors."""

from ferrule.acp.agent import serve_editor

__all__ = ["serve_editor"]
