"""Which projects' assignments hold in a folder, and which project a change goes to."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.catalog.folders.layout import LOCKFILE
from ferrule.catalog.types.parts import plugin_of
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
        for folder in reversed(enclosing(places))
        for name, data, hooks in database.execute(query, (os.fsencode(folder),))
    }
    owners = {name: nearest[name][0] for name in nearest.keys() & enabled}
    return [row for name, row in sorted(nearest.items()) if owners.get(plugin_of(name)) == row[0]]
