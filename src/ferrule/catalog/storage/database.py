"""The catalog's SQLite file: its schema, and transactions on it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import msgspec

from ferrule.catalog.folders.layout import database_of
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.system.disk.files import make_private
from ferrule.system.disk.stored import check_version

VERSION = 4

_SCHEMA = (
    "installs (project BLOB, id TEXT, folder TEXT NOT NULL, state TEXT NOT NULL,"
    " hooks TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (id, project))",
    "switches (project BLOB, id TEXT, data BLOB NOT NULL, PRIMARY KEY (id, project))",
    "enabled (id TEXT PRIMARY KEY)",
    "marketplaces (name TEXT PRIMARY KEY, data BLOB NOT NULL)",
    "grants (scope BLOB, server TEXT, data BLOB NOT NULL, PRIMARY KEY (scope, server))",
)
_PATIENCE_SECONDS = 30


@contextmanager
def transaction(places: Places, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Reading a catalog that does not exist makes none."""
    path = database_of(places)
    if write:
        make_private(path.parent)
    target = path if write or path.exists() else ":memory:"
    try:
        with closing(
            sqlite3.connect(target, timeout=_PATIENCE_SECONDS, isolation_level=None)
        ) as database:
            if _version(database, places) < VERSION:
                _upgrade(database, places)
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield database
            database.execute("COMMIT")
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise FerruleError(
            f"The catalog {path} cannot be used: {error}. If it is damaged, move it away, run "
            "`ferrule sync` in each project, and approve your MCP servers again."
        ) from None


def _version(database: sqlite3.Connection, places: Places) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    check_version(database_of(places), version, VERSION)
    return version


def _upgrade(database: sqlite3.Connection, places: Places) -> None:
    database.execute("BEGIN IMMEDIATE")
    spent = []
    version = _version(database, places)  # Another process may have been faster.
    for table in _SCHEMA:
        database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
    if 0 < version < VERSION:
        from ferrule.catalog.storage import migration

        spent = migration.move_grants(database, places.state) if version == 1 else []
        if version < 3:
            migration.split_by_project(database, places)
        migration.join_worktrees(database, places)
    database.execute(f"PRAGMA user_version = {VERSION}")
    database.execute("COMMIT")
    for path in spent:
        path.unlink(missing_ok=True)
