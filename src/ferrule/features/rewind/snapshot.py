"""One copy of a project's files, which all its sessions share, to learn what a command changed.

It is a cache: deleting it costs only the time to make it again.
"""

import fcntl
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from ferrule.config.places import Places
from ferrule.features.rewind import scan
from ferrule.features.rewind.ignored import GitIgnores
from ferrule.features.rewind.states import ABSENT, MOVED_HERE, Copies, digest_of, state_of
from ferrule.features.rewind.steps import RecordedChange
from ferrule.system.disk.files import make_private

UNUSED_DAYS = 14

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, folder BLOB);
CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, content BLOB);
CREATE TABLE IF NOT EXISTS replaced (digest TEXT PRIMARY KEY);
"""


class Snapshot:
    """Its methods block, and take turns."""

    def __init__(self, folder: Path, places: Places, env: Mapping[str, str]) -> None:
        self._folder = folder
        self._places = places
        self._git = GitIgnores(places, env, folder / "git")
        self._tree: scan.Tree = {}
        self._taken = 0
        self._identity = 0
        self._in_use: int | None = None
        self._turn = threading.Lock()

    def begin(self, stop: threading.Event) -> None:
        """Catches up with the user's changes. No process drops a copy from now until `end`."""
        with self._turn:
            if self._in_use is None:
                self._in_use = os.open(make_private(self._folder), os.O_RDONLY)
                fcntl.flock(self._in_use, fcntl.LOCK_SH)
            with self._database() as database:
                self._update(database, stop)

    def changes(self, copies: Copies) -> list[RecordedChange]:
        """What has changed since the last look, with both sides put in `copies`."""
        with self._turn, self._database(keep_tree=True) as database:
            old, since = self._tree, self._taken
            self._update(database, threading.Event())
            changes = list(self._compare(old, since))
            states = (state for change in changes for state in (change.before, change.after))
            for digest in filter(None, set(map(digest_of, states))):
                query = "SELECT content FROM contents WHERE digest = ?"
                if not copies.has(digest) and (row := database.execute(query, [digest]).fetchone()):
                    copies.keep(digest, row[0])
            return changes

    def end(self) -> None:
        """Drops the contents that no file has any longer, unless another session is watching."""
        with self._turn:
            descriptor, self._in_use = self._in_use, None
            if descriptor is None:
                return
            try:
                with suppress(OSError, sqlite3.Error):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._drop_replaced()
            finally:
                os.close(descriptor)

    @contextmanager
    def _database(self, *, keep_tree: bool = False) -> Iterator[sqlite3.Connection]:
        path = make_private(self._folder) / "snapshot.db"
        path.touch(0o600)
        try:
            with closing(sqlite3.connect(path, timeout=30)) as database, database:
                database.executescript(_SCHEMA)
                identity = _identity(database)
                if identity != self._identity and not keep_tree:
                    self._tree, self._identity = _load(database), identity
                    _prune_unused(self._folder.parent)
                yield database
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            if not isinstance(error, sqlite3.OperationalError):
                path.unlink(missing_ok=True)
            raise OSError(f"{path}: {error}") from error

    def _update(self, database: sqlite3.Connection, stop: threading.Event) -> None:
        def keep(digest: str, content: bytes) -> None:
            database.execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", (digest, content))

        old, taken = self._tree, time.time_ns()
        new = scan.FolderScan(self._places, self._git, old, stop).run(keep)
        changed = [(os.fsencode(it), _packed(new[it])) for it in new if new[it] is not old.get(it)]
        database.executemany("REPLACE INTO folders VALUES (?, ?)", changed)
        gone = [(os.fsencode(path),) for path in old.keys() - new.keys()]
        database.executemany("DELETE FROM folders WHERE path = ?", gone)
        replaced = [(digest_of(before),) for _, before, _ in scan.differences(old, new) if before]
        database.executemany("INSERT OR IGNORE INTO replaced VALUES (?)", replaced)
        database.commit()
        self._tree, self._taken = new, taken

    def _compare(self, old: scan.Tree, since: int) -> Iterator[RecordedChange]:
        """A file that only seems new must never be taken for one that a rewind may remove."""
        known: set[str] = set()
        for path, before, after in scan.differences(old, self._tree):
            file = self._places.workspace / path
            if after == ABSENT:
                after = state_of(file)  # It may only have become ignored, or unreadable.
            elif before == ABSENT and scan.is_ignored(path, old):
                continue
            elif before == ABSENT and digest_of(after) and _is_older(file, since):
                known = known or _digests(old)
                before = ABSENT if digest_of(after) in known else MOVED_HERE
            if before != after:
                yield RecordedChange.of(path, before, after)

    def _drop_replaced(self) -> None:
        with self._database(keep_tree=True) as database:
            if replaced := {row[0] for row in database.execute("SELECT digest FROM replaced")}:
                unused = [(digest,) for digest in replaced - _digests(self._tree)]
                database.executemany("DELETE FROM contents WHERE digest = ?", unused)
                database.execute("DELETE FROM replaced")


def _identity(database: sqlite3.Connection) -> int:
    """A random number that tells whether the database has been made anew."""
    number: int = database.execute("PRAGMA user_version").fetchone()[0]
    if not number:
        number = int.from_bytes(os.urandom(3)) + 1
        database.execute(f"PRAGMA user_version = {number}")
    return number


def _packed(folder: scan.Folder) -> bytes:
    """Empty for a folder with a name that is not UTF-8, which is then listed each time."""
    try:
        return msgspec.msgpack.encode(folder)
    except UnicodeEncodeError:
        return b""


def _load(database: sqlite3.Connection) -> scan.Tree:
    decode = msgspec.msgpack.Decoder(scan.Folder).decode
    rows = database.execute("SELECT path, folder FROM folders")
    return {os.fsdecode(path): decode(folder) for path, folder in rows if folder}


def _digests(tree: scan.Tree) -> set[str]:
    return {state[-64:] for folder in tree.values() for state in folder.states}


def _is_older(file: Path, moment_ns: int) -> bool:
    with suppress(OSError):
        written = file.lstat().st_mtime_ns
        return written < moment_ns - scan.clock_tick(written)
    return False


def _prune_unused(snapshots: Path) -> None:
    for path in snapshots.glob("*/snapshot.db"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > UNUSED_DAYS * 86_400:
                shutil.rmtree(path.parent)
