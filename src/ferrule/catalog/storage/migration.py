"""Reads what earlier versions stored.

Version 1 had grants within assignments, and approvals in files of their own. Versions 1 and 2 had
one entry and one folder for all projects.

Files go only after the commit that took over their content, so a kill at any point loses nothing.
"""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule.catalog.folders.layout import SKILL_FOLDER, folders_of, new_folder_name
from ferrule.catalog.folders.server_copies import copy_whole, relocated
from ferrule.catalog.folders.skill_trees import links_out
from ferrule.catalog.sources.npm_pins import read_pins
from ferrule.catalog.sources.pypi_pins import pins_of_environment
from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.mcpclient import Definitions, ServerEntry
from ferrule.mcpclient.definitions import digest
from ferrule.mcpclient.paths import file_stem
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
