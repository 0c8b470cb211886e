"""Paths as models write them. A wrong one is answered with the nearest real ones."""

import itertools
import os
from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.errors import ToolError
from ferrule.contracts.text import encodable
from ferrule.features.files.encoding import UNREADABLE

_MOST_COMPARED = 5_000


def shown(places: Places, path: Path) -> str:
    inside = path.is_relative_to(places.workspace)
    return encodable(str(path.relative_to(places.workspace) if inside else path))


def existing(places: Places, written: str) -> Path:
    path = places.resolve(written)
    if os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it takes any text)
        return path
    near = _nearest(places.workspace, written)
    for name in near:
        if encodable(name) != name and encodable(name) == written.replace(UNREADABLE, "?"):
            raise ToolError(
                f"The real name of {written} is not UTF-8. Reach it with run_shell and a glob."
            )
    hint = f"Did you mean: {', '.join(near)}" if near else "The project folder is empty."
    raise ToolError(f"{written} does not exist. {hint}")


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


def _nearest(workspace: Path, written: str) -> list[str]:
    import difflib

    from ferrule.system.walk import walk

    files = list(itertools.islice(walk(workspace), _MOST_COMPARED))
    files += sorted({parent for file in files if (parent := file.rpartition("/")[0])})
    wanted = written.rstrip("/").lower()[-200:]
    names: dict[str, list[str]] = {}
    for file in files:
        names.setdefault(file.rpartition("/")[2].lower(), []).append(file)
    name = wanted.rpartition("/")[2]
    close = [name] if name in names else difflib.get_close_matches(name, names, n=3)
    found = [file for each in close for file in names[each]]
    found.sort(key=lambda file: (not wanted.endswith(file.lower()), file.count("/")))
    return found[:5] or sorted(files, key=lambda file: file.count("/"))[:8]
