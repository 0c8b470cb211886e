"""Reads what earlier versions stored.

Version 1 had grants within assignments, and approvals in files of their own. Versions 1 and 2 had
one entry and one folder for all projects. Up to version 3, a worktree was a project of its own.

Files go only after the commit that took over their content, so a kill at any point loses nothing.
"""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule.catalog.folders.layout import (
    SKILL_FOLDER,
    folders_of,
    kept_data_of,
    new_folder_name,
    plugin_data_of,
)
from ferrule.catalog.folders.server_copies import copy_whole, relocated
from ferrule.catalog.folders.skill_trees import links_out
from ferrule.catalog.sources.npm_pins import read_pins
from ferrule.catalog.sources.pypi_pins import pins_of_environment
from ferrule.config.files import Warn
from ferrule.config.places import Places, key_of
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import encodable, one_line
from ferrule.mcpclient import Definitions, ServerEntry
from ferrule.mcpclient.definitions import digest
from ferrule.mcpclient.paths import file_stem
from ferrule.system.disk.files import make_private
from ferrule.system.disk.stored import load_stored


class OldApproval(Struct):
    basis: str
    """A hash of the entry, and of a catalog server's grant."""
    approved: Definitions | None = None
    seen: Definitions | None = None
    revision: str = ""


class _Entry(Struct):
    server: ServerEntry | None = None
    definitions: Definitions | None = None


class _Assignment(Struct):
    active: bool = True
    allow: dict[str, str] = {}
    explicit: bool = False
    pinned: Definitions | None = None


def old_approval_path(state: Path, scope: str, server: str) -> Path:
    """The name hides the scope, so a configured server's file is found only by that server."""
    return state / "mcp" / "approvals" / f"{file_stem(server, scope)}.json"


def read_old_approval(path: Path, warn: Warn) -> OldApproval | None:
    return load_stored(path, OldApproval, 1, warn)


def move_grants(database: sqlite3.Connection, state: Path) -> list[Path]:
    """Fills the new `grants` table. Gives the files to remove once that is committed."""
    query = "SELECT project, id, a.data, e.data FROM assignments a JOIN entries e USING (id)"
    spent = []
    for project, name, assignment, installed in database.execute(query).fetchall():
        given = msgspec.json.decode(assignment, type=_Assignment)
        entry = msgspec.json.decode(installed, type=_Entry)
        rest = (msgspec.json.encode({"active": given.active}), project, name)
        database.execute("UPDATE assignments SET data = ? WHERE project = ? AND id = ?", rest)
        if entry.server and (pinned := given.pinned or entry.definitions):
            scope = f"catalog {os.fsdecode(project)}"
            spent.append(path := old_approval_path(state, scope, name))
            grant: Json = {"allow": given.allow, "explicit": given.explicit, "approved": pinned}
            # A damaged file costs no grant: it held only what the server will tell again.
            old = read_old_approval(path, lambda _: None)
            if old and old.basis == digest([entry.server.digest, pinned.digests(), given.allow]):
                grant |= {"entry": entry.server.digest, "let_through": old.approved}
                grant |= {"seen": old.seen, "revision": old.revision}
            row = (os.fsencode(scope), name, msgspec.json.encode(grant))
            database.execute("INSERT INTO grants VALUES (?, ?, ?)", row)
    return spent


def split_by_project(database: sqlite3.Connection, places: Places) -> None:
    """Fills `installs`. No folder that exists is changed, and a copy counts only once committed."""
    query = "SELECT project, data FROM assignments WHERE id = ? ORDER BY project"
    for name, folder, data in database.execute("SELECT id, folder, data FROM entries").fetchall():
        entry, source = msgspec.json.decode(data, type=Json), folders_of(places) / folder
        if entry.pop("enabled", False):
            database.execute("INSERT INTO enabled VALUES (?)", (name,))
        entry |= _derived(entry, source)
        users = [
            (
                project,
                "assigned" if msgspec.json.decode(it, type=_Assignment).active else "installed",
            )
            for project, it in database.execute(query, (name,))
        ]
        has_data = entry["source"]["type"] in ("npm", "pypi", "preset") and source.is_dir()
        for number, (project, state) in enumerate(users or [(b".", "left")]):
            own = _copied(entry, source) if number and has_data else entry
            row = (project, name, own["folder"], state, msgspec.json.encode(own))
            database.execute("INSERT INTO installs VALUES (?, ?, ?, ?, '', ?)", row)
    database.execute("DROP TABLE entries")
    database.execute("DROP TABLE assignments")


def join_worktrees(database: sqlite3.Connection, places: Places) -> None:
    """Moves a worktree's installs, grants and data to its project.

    An id that the project has too stays with the worktree, where it wins, so no data is replaced.
    """
    run = database.execute
    taken = "SELECT 1 FROM installs WHERE project = ? AND id = ?"
    rows = run("SELECT project, id FROM installs WHERE instr(id, ':') = 0 ORDER BY rowid")
    for key, name in rows.fetchall():
        old = Path(os.fsdecode(key))
        if (new := _shared(places, old)) == old or run(taken, (os.fsencode(new), name)).fetchone():
            continue
        parts = (name, f"{name}:", f"{name};")
        run(
            "UPDATE installs SET project = ? WHERE project = ? AND (id = ? OR id BETWEEN ? AND ?)",
            (os.fsencode(new), key, *parts),
        )
        run(
            "UPDATE OR REPLACE grants SET scope = ? WHERE scope = ?"
            " AND (server = ? OR server BETWEEN ? AND ?)",
            (os.fsencode(f"catalog {new}"), b"catalog " + key, *parts),
        )
        _link_data(plugin_data_of(places, old) / name, plugin_data_of(places, new) / name)
        kept = kept_data_of(places) / name
        _link_data(kept / key_of(old), kept / key_of(new))
    for (scope,) in run("SELECT DISTINCT scope FROM grants").fetchall():
        kind, slash, path = os.fsdecode(scope).partition("/")
        if slash and kind in ("", "editor "):
            shared = os.fsencode(f"{kind}{_shared(places, Path(slash, path))}")
            run("UPDATE OR IGNORE grants SET scope = ? WHERE scope = ?", (shared, scope))


def _shared(places: Places, path: Path) -> Path:
    if not path.is_absolute() or encodable(str(path)) != str(path):
        return path
    return Places.of(path, {"HOME": str(places.home)}).shared(path)


def _link_data(old: Path, new: Path) -> None:
    """The old name keeps working, since a plugin's server has it in its stored entry."""
    if old.is_dir() and not os.path.lexists(new):
        make_private(new.parent)
        new.symlink_to(old)


def _derived(entry: Json, folder: Path) -> Json:
    """What an install records now, as far as the installed files tell it."""
    with suppress(OSError, msgspec.DecodeError):
        match entry["source"]["type"]:
            case "npm" | "preset":
                return {"dependencies": read_pins(folder)}
            case "local" | "git" | "marketplace":
                return {"links_out": links_out(folder / SKILL_FOLDER)}
            case "pypi":
                return {"dependencies": pins_of_environment(folder)}
    return {}


def _copied(entry: Json, source: Path) -> Json:
    target = source.with_name(new_folder_name())
    try:
        copy_whole(source, target)
    except OSError as error:
        shutil.rmtree(target, ignore_errors=True)
        raise FerruleError(
            f"The catalog cannot be upgraded: each project needs its own copy of {entry['id']}, "
            f"and copying {source} failed ({one_line(str(error), 200)}). Nothing was changed."
        ) from None
    server = relocated(msgspec.convert(entry["server"], ServerEntry), source, target)
    return entry | {"folder": target.name, "server": server}
