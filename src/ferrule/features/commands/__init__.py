"""Slash commands that are Markdown files."""

from ferrule.features.commands.extension import FileCommands

__all__ = ["FileCommands"]
