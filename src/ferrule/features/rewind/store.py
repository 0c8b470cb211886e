"""The database of one snapshot: each folder as it was last read, and the contents of its files."""

import marshal
import os
import sqlite3
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import astuple

from ferrule.features.rewind.copies import Copies
from ferrule.features.rewind.scan import Folder
from ferrule.features.rewind.sealing import Seal

NAME = "snapshot.db"

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, version INTEGER, folder BLOB);
CREATE INDEX IF NOT EXISTS versions ON folders (version);
CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, content BLOB);
"""


class SnapshotStore:
    """One transaction. Small contents are rows, which is quicker, and large ones are files."""

    def __init__(self, folder: Path, seal: Seal) -> None:
        self._seal = seal
        self._large = Copies(folder, seal)
        self.added: set[str] = set()
        """The digests of contents that it did not have before."""
        self.added_bytes = 0
        (folder / NAME).touch(0o600)
        self._database = sqlite3.connect(folder / NAME)
        self._database.executescript("PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;")

    def identity(self) -> int:
        """A random number that tells whether the database has been made anew."""
        number: int = self._database.execute("PRAGMA user_version").fetchone()[0]
        if not number:
            number = int.from_bytes(os.urandom(3)) + 1
            self._database.executescript(f"{_SCHEMA} PRAGMA user_version = {number};")
        return number

    def folders_after(self, version: int) -> tuple[dict[str, Folder], int]:
        """The folders that were saved after a version, and the newest version."""
        query = "SELECT path, version, folder FROM folders WHERE version > ?"
        found = {}
        for path, saved, folder in self._database.execute(query, [version]).fetchall():
            found[os.fsdecode(path)], version = Folder(*marshal.loads(folder)), max(version, saved)
        return found, version

    def save(self, folders: Mapping[str, Folder | None], version: int) -> None:
        for path, folder in folders.items():
            if folder is None:
                self._database.execute("DELETE FROM folders WHERE path = ?", [os.fsencode(path)])
            else:
                # Unlike JSON, `marshal` holds names that are not UTF-8.
                row = os.fsencode(path), version, marshal.dumps(astuple(folder), 4)
                self._database.execute("REPLACE INTO folders VALUES (?, ?, ?)", row)
        self._database.commit()

    def keep(self, digest: str, content: bytes, path: str) -> None:
        row = digest, self._seal.stored(digest, content, path)
        if self._database.execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", row).rowcount:
            self.added.add(digest)
            self.added_bytes += len(content)

    def keep_large(self, file: BinaryIO, path: str) -> str:
        before = set(self._large_names())
        if (digest := self._large.keep_large(file, path)) not in before:
            self.added.add(digest)
            self.added_bytes += file.tell()
        return digest

    def hand_over(self, digest: str, copies: Copies) -> bool:
        """Gives a session its own copy of a content. False if there is none."""
        if copies.renew(digest):
            return True
        query = "SELECT content FROM contents WHERE digest = ?"
        if row := self._database.execute(query, [digest]).fetchone():
            copies.store(digest, row[0])
        return bool(row) or copies.take_from(self._large, digest)

    def drop_all_but(self, digests: Collection[str]) -> None:
        stored = self._database.execute("SELECT digest FROM contents").fetchall()
        unused = [row for row in stored if row[0] not in digests]
        self._database.executemany("DELETE FROM contents WHERE digest = ?", unused)
        self._database.commit()
        for name in self._large_names():
            if name not in digests:
                (self._large.folder / name).unlink()

    def close(self) -> None:
        self._database.close()

    def _large_names(self) -> list[str]:
        folder = self._large.folder
        return [it.name for it in folder.iterdir()] if folder.is_dir() else []
