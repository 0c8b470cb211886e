"""The catalog's database and its folders.

A capability is built in a locked folder that no row names yet, and published by the transaction
that adds its row. So a kill at any point leaves at most a folder, which the next look sweeps up.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ferrule.catalog.descriptor import Kind, Permission, Source
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.text import one_line
from ferrule.mcpclient import AssignedServer, Definitions, ServerEntry
from ferrule.system.files import make_private, try_lock

VERSION = 1

_SCHEMA = (
    "CREATE TABLE entries (id TEXT PRIMARY KEY, folder TEXT NOT NULL, data BLOB NOT NULL)",
    "CREATE TABLE assignments (project BLOB, id TEXT, data BLOB, PRIMARY KEY (project, id))",
    f"PRAGMA user_version = {VERSION}",
)
_PATIENCE_SECONDS = 30


class CatalogEntry(Struct, frozen=True, kw_only=True):
    id: str
    kind: Kind
    source: Source
    hash: str
    description: str
    folder: str
    files_hash: str
    """Of the installed files, to notice tampering."""
    enabled: bool = False
    server: ServerEntry | None = None
    definitions: Definitions | None = None
    """What the server offered when it was last asked."""

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(self.definitions.tools) if self.definitions else ()

    def as_assigned(self, given: "Assignment") -> AssignedServer | None:
        """None for a skill."""
        pinned = given.pinned or self.definitions
        if not (self.server and pinned):
            return None
        return AssignedServer(self.id, self.server, pinned, given.allow, given.explicit)


class Assignment(Struct, frozen=True, kw_only=True):
    active: bool = True
    """False only keeps the grants that came with an install that did not activate."""
    allow: dict[str, Permission] = {}
    explicit: bool = False
    """`allow` is an `allowTools` list, not what a server offered at some moment."""
    pinned: Definitions | None = None
    """What the user saw when granting."""


class Tables:
    """One transaction."""

    def __init__(self, database: sqlite3.Connection, project: Path) -> None:
        self._run = database.execute
        self._project = os.fsencode(project)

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
        row = (entry.id, entry.folder, msgspec.json.encode(entry))
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", row)

    def delete(self, name: str) -> None:
        self._run("DELETE FROM entries WHERE id = ?", (name,))
        self._run("DELETE FROM assignments WHERE id = ?", (name,))

    def assignment(self, name: str) -> Assignment | None:
        query = "SELECT data FROM assignments WHERE project = ? AND id = ?"
        row = self._run(query, (self._project, name)).fetchone()
        return _decode(row[0], Assignment) if row else None

    def assign(self, name: str, assignment: Assignment | None) -> None:
        self._run("DELETE FROM assignments WHERE project = ? AND id = ?", (self._project, name))
        if assignment:
            row = (self._project, name, msgspec.json.encode(assignment))
            self._run("INSERT INTO assignments VALUES (?, ?, ?)", row)

    def assigned(self) -> list[tuple[CatalogEntry, Assignment]]:
        """This project's, enabled or not."""
        query = (
            "SELECT e.data, a.data FROM assignments a JOIN entries e USING (id) WHERE project = ?"
        )
        rows = self._run(f"{query} ORDER BY id", (self._project,))
        pairs = [(_decode(entry, CatalogEntry), _decode(data, Assignment)) for entry, data in rows]
        return [pair for pair in pairs if pair[1].active]

    def projects(self, name: str) -> list[str]:
        """Those that use a capability. One whose folder is gone no longer does."""
        rows = self._run("SELECT project, data FROM assignments WHERE id = ?", (name,))
        paths = (os.fsdecode(path) for path, data in rows if _decode(data, Assignment).active)
        return sorted(path for path in paths if Path(path).is_dir())

    def folders(self) -> set[str]:
        return {folder for (folder,) in self._run("SELECT folder FROM entries")}


def _decode(data: bytes, kind: Any) -> Any:
    return msgspec.json.decode(data, type=kind)


class CatalogStore:
    def __init__(self, database: Path, project: Path) -> None:
        self.folders = database.with_name("store")
        self._path = database
        self._project = project

    @contextmanager
    def open(self, *, write: bool = False) -> Iterator[Tables]:
        """Reading a catalog that does not exist makes none."""
        path = self._path if write or self._path.exists() else ":memory:"
        if write:
            make_private(self.folders)
        try:
            with closing(
                sqlite3.connect(path, timeout=_PATIENCE_SECONDS, isolation_level=None)
            ) as database:
                fresh = self._version(database) == 0
                database.execute("BEGIN IMMEDIATE" if write or fresh else "BEGIN")
                for statement in _SCHEMA if self._version(database) == 0 else ():
                    database.execute(statement)
                yield Tables(database, self._project)
                database.execute("COMMIT")
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise FerruleError(
                f"The catalog {self._path} cannot be used: {error}. If it is damaged, move it "
                "away and run `ferrule sync` in each project."
            ) from None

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
        if not (self._path.exists() and self.folders.is_dir()):
            return
        with self.open(write=True) as tables:
            used = tables.folders()
            stray = [folder for folder in self.folders.iterdir() if folder.name not in used]
            locks = {folder: _lock_if_there(folder) for folder in stray}
        for folder, lock in locks.items():
            if lock is not None:
                shutil.rmtree(folder, ignore_errors=True)
                os.close(lock)

    def _version(self, database: sqlite3.Connection) -> int:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise FerruleError(f"{self._path} was written by a newer Ferrule. Upgrade to open it.")
        return version


def _lock_if_there(folder: Path) -> int | None:
    """Another process's sweep may be removing it at this very moment."""
    try:
        return try_lock(folder)
    except FileNotFoundError:
        return None
