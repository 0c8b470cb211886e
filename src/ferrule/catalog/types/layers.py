"""The three layers of assignments, and the key under which each is stored.

The team's key is the project's folder. The other two are relative paths, which no folder has.
"""

from pathlib import Path
from typing import Literal

Layer = Literal["team", "personal", "user"]

USER = Path("user")


def key_in(layer: Layer, folder: Path) -> Path:
    return {"team": folder, "personal": Path(f"personal{folder}"), "user": USER}[layer]


def layer_of(key: Path) -> Layer:
    return "user" if key == USER else "personal" if key.parts[:1] == ("personal",) else "team"


def without_layer(key: Path) -> Path:
    """The project's folder, for a personal key too. A server's data is kept under this."""
    return Path("/", *key.parts[1:]) if layer_of(key) == "personal" else key


def folder_of(key: Path, here: Path) -> Path:
    """Where an assignment's servers work. One of the user's works wherever the user is."""
    return here if key == USER else without_layer(key)


def in_words(key: Path) -> str:
    return "all your projects" if key == USER else str(without_layer(key))
