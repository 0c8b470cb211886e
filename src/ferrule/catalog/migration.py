"""Reads what version 1 stored: grants within assignments, and approvals in files of their own.

Files go only after the commit that took over their content, so a kill at any point loses nothing.
"""

import os
import sqlite3
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule.config.files import Warn
from ferrule.contracts.messages import Json
from ferrule.mcpclient import Definitions, ServerEntry
from ferrule.mcpclient.definitions import digest
from ferrule.mcpclient.paths import file_stem
from ferrule.system.stored import load_stored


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
