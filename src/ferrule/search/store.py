"""The index file: batches that are written once, and dropped when nobody has used them of late."""

import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from zlib import crc32

import msgspec

from ferrule.search.postings import IndexEntry, Postings
from ferrule.system.disk.files import make_private

KEPT_DAYS = 14

_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS batches (id INTEGER PRIMARY KEY, used INTEGER);
CREATE TABLE IF NOT EXISTS entries (stamp BLOB PRIMARY KEY, batch, entry, sum) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS postings (term, batch, pairs, sum, PRIMARY KEY (term, batch))
    WITHOUT ROWID;
COMMIT;
"""
_BUSY_OR_UNWRITABLE = ("BUSY", "LOCKED", "READONLY", "CANTOPEN", "FULL", "PERM", "IOERR")


class Damaged(Exception):
    """The file cannot be believed."""


class IndexUnavailable(Exception):
    """The file cannot be opened or written now."""


class IndexStore:
    """Every method may raise `Damaged` or `IndexUnavailable`. No connection outlives a call."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def entries(self, stamps: Sequence[bytes]) -> list[IndexEntry | None]:
        decode = msgspec.msgpack.Decoder(IndexEntry).decode
        found: dict[bytes, IndexEntry] = {}
        with self._open() as database:
            for start in range(0, len(stamps), 500):
                some = stamps[start : start + 500]
                marks = ",".join("?" * len(some))
                rows = database.execute(
                    f"SELECT stamp, entry, sum FROM entries WHERE stamp IN ({marks})", some
                )
                found.update((row[0], decode(_checked(*row))) for row in rows)
        return [found.get(stamp) for stamp in stamps]

    def postings(
        self, terms: Sequence[str], batches: Collection[int]
    ) -> list[tuple[str, int, bytes]] | None:
        """None if a batch is gone, as when the cache has been deleted."""
        with self._open() as database:
            if not {row[0] for row in database.execute("SELECT id FROM batches")} >= set(batches):
                return None
            return [
                (term, batch, _checked(term.encode(), pairs, crc))
                for term in terms
                for batch, pairs, crc in database.execute(
                    "SELECT batch, pairs, sum FROM postings WHERE term = ?", (term,)
                )
                if batch in batches
            ]

    def add(
        self, stamps: Sequence[bytes], entries: Sequence[IndexEntry], postings: Postings
    ) -> None:
        batch = entries[0].batch
        encoded = map(msgspec.msgpack.encode, entries)
        with self._open() as database:
            database.execute("INSERT INTO batches VALUES (?, ?)", (batch, _today()))
            database.executemany(
                "INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)",
                (
                    (s, batch, data, crc32(s + data))
                    for s, data in zip(stamps, encoded, strict=True)
                ),
            )
            database.executemany(
                "INSERT INTO postings VALUES (?, ?, ?, ?)",
                (
                    (term, batch, pairs, crc32(term.encode() + pairs))
                    for term, pairs in sorted(postings.items())
                ),
            )

    def keep(self, batches: Collection[int]) -> None:
        """Marks batches as used today, and drops those that have gone out of use."""
        today = _today()
        with self._open() as database:
            days = dict(database.execute("SELECT id, used FROM batches WHERE used < ?", (today,)))
            used = [(today, batch) for batch in days if batch in batches]
            if used:
                database.executemany("UPDATE batches SET used = ? WHERE id = ?", used)
            if any(day < today - KEPT_DAYS for batch, day in days.items() if batch not in batches):
                old = "SELECT id FROM batches WHERE used < ?"
                for table, column in (
                    ("postings", "batch"),
                    ("entries", "batch"),
                    ("batches", "id"),
                ):
                    database.execute(
                        f"DELETE FROM {table} WHERE {column} IN ({old})", (today - KEPT_DAYS,)
                    )

    def remove(self) -> None:
        with _translated():
            self._path.unlink(missing_ok=True)
            self._path.with_name(f"{self._path.name}-journal").unlink(missing_ok=True)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """A connection of its own suits threads, and a cache folder that is deleted at any time."""
        with _translated():
            make_private(self._path.parent)
            database = sqlite3.connect(self._path, timeout=5)
            try:
                database.execute("PRAGMA synchronous = OFF")  # What a power cut spoils is rebuilt.
                if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
                    database.executescript(_SCHEMA)
                with database:
                    yield database
            finally:
                database.close()


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise IndexUnavailable(error.strerror) from None
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        raise (IndexUnavailable if name.startswith(_BUSY_OR_UNWRITABLE) else Damaged)(
            error
        ) from None
    except (UnicodeDecodeError, TypeError) as error:
        raise Damaged(error) from None


def _checked(key: bytes, data: bytes, crc: int) -> bytes:
    """SQLite notices a broken page structure, but not changed bytes within a value."""
    if crc32(key + data) != crc:
        raise Damaged("a checksum differs")
    return data


def _today() -> int:
    return int(time.time() // 86_400)
