"""Paths as models write them."""

from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.errors import ToolError
from ferrule.contracts.text import encodable


def shown(places: Places, path: Path) -> str:
    inside = path.is_relative_to(places.workspace)
    return encodable(str(path.relative_to(places.workspace) if inside else path))


def writable(places: Places, written: str) -> Path:
    """Refuses a made-up prefix such as `/home/user/`, which no user would want created."""
    if written.endswith("/"):
        raise ToolError(f"{written} names a folder. Write a file in it, and the folder is made.")
    path = places.resolve(written)
    if not path.is_relative_to(places.workspace):
        top = Path(*path.parent.parts[: 3 if path.parts[1:2] in (("home",), ("Users",)) else 2])
        if not top.exists():
            raise ToolError(
                f"{top} does not exist. Use a path relative to the project folder, "
                f"such as {path.name}"
            )
    return path
