"""The tools that read, write, edit and search files, and `/undo`."""

from ferrule.features.files.tools import Files
from ferrule.features.files.undo import Undo

__all__ = ["Files", "Undo"]
