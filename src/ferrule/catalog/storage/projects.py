"""Which projects' assignments hold in a folder, and which project a change goes to."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ferrule.catalog.folders.layout import LOCKFILE
from ferrule.catalog.types.layers import USER, key_in, layer_of, without_layer
from ferrule.catalog.types.parts import Switches, plugin_of
from ferrule.config.places import Places

if TYPE_CHECKING:
    from sqlite3 import Connection


def enclosing(places: Places) -> list[Path]:
    """The projects that hold here, the nearest first: the workspace and the folders above it.

    In a worktree each also goes by its shared name. Home is no project of other folders.
    """
    home, folders = Path(os.path.realpath(places.home)), [places.workspace]
    for parent in places.workspace.parents:
        if (folders[-1] / ".git").exists() or home.is_relative_to(parent):
            break
        folders.append(parent)
    return list(dict.fromkeys(it for own in folders for it in (own, places.shared(own))))


def holding(places: Places) -> list[Path]:
    """The keys whose assignments hold here. The first that has an id wins, so the team's do."""
    folders = enclosing(places)
    return [*folders, *(key_in("personal", it) for it in folders), USER]


def is_present(key: Path) -> bool:
    """False for a project whose folder is gone, and for no project at all."""
    folder = without_layer(key)
    return key == USER or (folder.is_absolute() and os.path.isdir(folder))  # noqa: PTH112


def switches_in(database: "Connection", name: str, keys: Collection[Path]) -> Switches:
    """All that these keys have switched of an id."""
    found = Switches()
    for key, data in database.execute("SELECT project, data FROM switches WHERE id = ?", (name,)):
        if Path(os.fsdecode(key)) in keys:
            found = found.plus(msgspec.json.decode(data, type=Switches))
    return found


def switching(holder: Path, keys: Collection[Path]) -> list[Path]:
    """Whose switches count. They only narrow, so a user's own apply to the team's entries too."""
    return [it for it in keys if it == holder or layer_of(it) != "team"]


def project_of(database: "Connection", places: Places) -> Path:
    """The shared name of the nearest folder with assignments or a lockfile, or else of the root.

    Outside git nothing says that a folder's neighbours belong with it, so they gain nothing.
    """
    query = "SELECT 1 FROM installs WHERE project = ? AND state != 'left'"
    for folder in reversed(places.layers()[1:]):
        key = (os.fsencode(places.shared(folder)),)
        if places.at(folder).has_project_file(LOCKFILE) or database.execute(query, key).fetchone():
            return places.shared(folder)
    return places.identity


def live_rows(database: "Connection", places: Places) -> list[tuple[Path, bytes, str]]:
    """Each enabled assignment that holds here: its project, its entry, and its accepted hooks."""
    query = "SELECT id, data, hooks FROM installs WHERE project = ? AND state = 'assigned'"
    enabled = {name for (name,) in database.execute("SELECT id FROM enabled")}
    nearest = {
        name: (folder, data, hooks)
        for folder in reversed(holding(places))
        for name, data, hooks in database.execute(query, (os.fsencode(folder),))
    }
    owners = {name: nearest[name][0] for name in nearest.keys() & enabled}
    return [row for name, row in sorted(nearest.items()) if owners.get(plugin_of(name)) == row[0]]
