"""The tools that read, write, edit and search files."""

from ferrule.features.files.tools import Files

__all__ = ["Files"]
