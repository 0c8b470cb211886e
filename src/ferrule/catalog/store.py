"""The catalog's entries and assignments, and their folders.

A capability is built in a locked folder that no row names yet, and published by the transaction
that adds its row. So a kill at any point leaves at most a folder, which the next look sweeps up.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ferrule.catalog.database import transaction
from ferrule.catalog.descriptor import Kind, Package, Preset, Source
from ferrule.catalog.grants import Grant, GrantTable, catalog_scope
from ferrule.catalog.layout import database_of, folders_of
from ferrule.catalog.server_data import Handover, Install
from ferrule.config.places import Places
from ferrule.contracts.errors import NotFound
from ferrule.contracts.text import one_line
from ferrule.mcpclient import AssignedServer, Definitions, ServerEntry
from ferrule.system.files import make_private, try_lock


class CatalogEntry(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    source: Source
    hash: str
    description: str
    folder: str
    files_hash: str
    """Of a skill's files, or of the list of a server's, to notice tampering."""
    enabled: bool = False
    server: ServerEntry | None = None
    definitions: Definitions | None = None
    """What the server offered when it was last asked."""

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(self.definitions.tools) if self.definitions else ()

    def as_assigned(self, given: "Assignment") -> AssignedServer | None:
        """None for a skill."""
        grant = given.grant
        if not (self.server and grant.approved):
            return None
        return AssignedServer(
            self.id, self.server, grant.approved.digest, grant.tools, grant.explicit
        )


class Assignment(Struct, frozen=True, kw_only=True):
    active: bool = True
    """False only keeps the grant that came with an install that did not activate."""
    grant: Grant = Grant()
    """Stored in the `grants` table. A skill's is empty."""


class Tables:
    """One transaction."""

    def __init__(self, database: sqlite3.Connection, places: Places) -> None:
        self.handover = Handover(places)
        self._database = database
        self._run = database.execute
        self._project = os.fsencode(places.workspace)
        self._grants = GrantTable(database, catalog_scope(places.workspace))

    def entries(self) -> list[CatalogEntry]:
        return [
            _decode(data, CatalogEntry)
            for (data,) in self._run("SELECT data FROM entries ORDER BY id")
        ]

    def find(self, name: str) -> CatalogEntry | None:
        wanted = (name.encode(errors="replace").decode(),)
        row = self._run("SELECT data FROM entries WHERE id = ?", wanted).fetchone()
        return _decode(row[0], CatalogEntry) if row else None

    def entry(self, name: str) -> CatalogEntry:
        if found := self.find(name):
            return found
        raise NotFound(
            f"id: {one_line(name, 60)!r} is not installed. `ferrule capability list` shows what is."
        )

    def put(self, entry: CatalogEntry) -> None:
        old = self.find(entry.id)
        if old is None or old.folder != entry.folder:
            self.handover.replace(_install(old), _install(entry))
        row = (entry.id, entry.folder, msgspec.json.encode(entry))
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", row)

    def delete(self, name: str) -> None:
        self.handover.replace(_install(self.find(name)), None)
        for (project,) in self._run("SELECT project FROM assignments WHERE id = ?", (name,)):
            GrantTable(self._database, catalog_scope(Path(os.fsdecode(project)))).put(name, None)
        self._run("DELETE FROM entries WHERE id = ?", (name,))
        self._run("DELETE FROM assignments WHERE id = ?", (name,))

    def assignment(self, name: str) -> Assignment | None:
        query = "SELECT data FROM assignments WHERE project = ? AND id = ?"
        row = self._run(query, (self._project, name)).fetchone()
        return self._with_grant(name, row[0]) if row else None

    def assign(self, name: str, assignment: Assignment | None) -> None:
        self._run("DELETE FROM assignments WHERE project = ? AND id = ?", (self._project, name))
        if assignment:
            row = (self._project, name, msgspec.json.encode({"active": assignment.active}))
            self._run("INSERT INTO assignments VALUES (?, ?, ?)", row)
        grant = assignment.grant if assignment and assignment.grant.approved else None
        self._grants.put(name, grant)

    def assigned(self) -> list[tuple[CatalogEntry, Assignment]]:
        """This project's, enabled or not."""
        query = "SELECT id, e.data, a.data FROM assignments a JOIN entries e USING (id)"
        rows = self._run(f"{query} WHERE project = ? ORDER BY id", (self._project,))
        pairs = [
            (_decode(entry, CatalogEntry), self._with_grant(name, data))
            for name, entry, data in rows
        ]
        return [pair for pair in pairs if pair[1].active]

    def projects(self, name: str) -> list[str]:
        """Those that use a capability. One whose folder is gone no longer does."""
        rows = self._run("SELECT project, data FROM assignments WHERE id = ?", (name,))
        paths = (os.fsdecode(path) for path, data in rows if _decode(data, Assignment).active)
        return sorted(path for path in paths if Path(path).is_dir())

    def folders(self) -> set[str]:
        return {folder for (folder,) in self._run("SELECT folder FROM entries")}

    def _with_grant(self, name: str, data: bytes) -> Assignment:
        active = _decode(data, Assignment).active
        return Assignment(active=active, grant=self._grants.get(name) or Grant())


def _install(entry: CatalogEntry | None) -> Install | None:
    """None for what runs no code of its own folder."""
    if entry is None or not isinstance(entry.source, Package | Preset):
        return None
    return Install(entry.id, entry.source, entry.folder, entry.files_hash)


def _decode(data: bytes, kind: Any) -> Any:
    return msgspec.json.decode(data, type=kind)


class CatalogStore:
    def __init__(self, places: Places) -> None:
        self.folders = folders_of(places)
        self._places = places

    @contextmanager
    def open(self, *, write: bool = False) -> Iterator[Tables]:
        with transaction(self._places, write=write) as database:
            yield (tables := Tables(database, self._places))
        tables.handover.finish()

    @contextmanager
    def stage(self) -> Iterator[Path]:
        """A new folder. Unless a row names it by the end, it is removed."""
        with self.open(write=True):
            folder = make_private(self.folders / os.urandom(8).hex())
            lock = try_lock(folder)
        try:
            yield folder
        finally:
            if lock is not None:
                os.close(lock)
            self.sweep()

    def sweep(self) -> None:
        """Removes the folders that no row names and no running install holds."""
        if not (database_of(self._places).exists() and self.folders.is_dir()):
            return
        with self.open(write=True) as tables:
            used = tables.folders()
            stray = [folder for folder in self.folders.iterdir() if folder.name not in used]
            locks = {folder: _lock_if_there(folder) for folder in stray}
        for folder, lock in locks.items():
            if lock is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(lock)


def _lock_if_there(folder: Path) -> int | None:
    """Another process's sweep may be removing it at this very moment."""
    try:
        return try_lock(folder)
    except FileNotFoundError:
        return None
