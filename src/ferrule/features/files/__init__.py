"""The tools that read, write, edit and search files."""

from ferrule.features.files.tools import FileTools

__all__ = ["FileTools"]
