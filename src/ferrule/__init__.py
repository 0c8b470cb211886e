"""Ferrule: a terminal agent for any number of skills and MCP servers."""

__version__ = "0.1.0"
