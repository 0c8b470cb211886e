"""Contents that are kept for going back, each in a file that is named by its digest.

They are exact, so they lie where the model cannot read.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ferrule.features.rewind.sealing import Seal
from ferrule.features.rewind.states import digest_of_file
from ferrule.system.disk.files import make_private, write_atomic

MOST_KEPT = 1 << 30
"""Bytes of copies in all of a project's sessions, unless their newest turns need more."""

_NEEDED = "undo-needed"
"""Lists the copies that a session still needed when it closed. Newer ones are needed too."""


class Copies:
    def __init__(self, owner: Path, seal: Seal) -> None:
        """`owner` is the folder of a session or of a snapshot."""
        self.folder = owner / "undo"
        self.seal = seal
        self._prefix = f"{self.folder}/"
        self._is_ready = False

    def path(self, digest: str) -> str:
        return self._prefix + digest

    def has(self, digest: str) -> bool:
        return os.access(self._prefix + digest, os.F_OK)

    def renew(self, digest: str) -> bool:
        """Marks a copy as just used, so that it is pruned last. False if there is none."""
        try:
            os.utime(self._prefix + digest)
        except FileNotFoundError:
            return False
        return True

    def keep(self, digest: str, content: bytes, path: str) -> None:
        if not self.renew(digest):
            self.store(digest, self.seal.stored(digest, content, path))

    def store(self, digest: str, stored: bytes) -> None:
        """For a content that is already in its stored form."""
        with self._draft() as (draft, name):
            draft.write(stored)
            draft.flush()
            os.replace(name, self._prefix + digest)  # noqa: PTH105 (for each file)

    def keep_large(self, file: BinaryIO, path: str) -> str:
        if self.renew(digest := digest_of_file(file)):
            return digest
        file.seek(0)
        if self.seal.is_secret(path):
            content = file.read()
            self.keep(digest := hashlib.sha256(content).hexdigest(), content, path)
            return digest
        with self._draft() as (draft, name):
            shutil.copyfileobj(file, draft, 1 << 20)
            draft.seek(0)
            digest = digest_of_file(draft)  # The file may have changed meanwhile.
            Path(name).replace(self.path(digest))
        return digest

    def take_from(self, other: "Copies", digest: str) -> bool:
        """Shares another's copy. False if that has none."""
        if not other.has(digest):
            return False
        self._prepare()
        with suppress(FileExistsError):
            os.link(other.path(digest), self.path(digest))
        return self.renew(digest)

    def read(self, digest: str, most: int | None = None) -> bytes | None:
        """None if the copy is gone, damaged, or longer than `most`."""
        with suppress(OSError):
            descriptor = os.open(self._prefix + digest, os.O_RDONLY)
            try:
                size = os.fstat(descriptor).st_size
                stored = os.read(descriptor, size) if most is None or size <= most else b""
            finally:
                os.close(descriptor)
            if hashlib.sha256(stored).hexdigest() == digest:
                return stored
            if hashlib.sha256(content := self.seal.opened(digest, stored)).hexdigest() == digest:
                return content
        return None

    def prune(self, needed: Iterable[str]) -> None:
        """Deletes the project's oldest copies that no session needs, down to the limit."""
        if not self.folder.is_dir():
            return
        with suppress(OSError):
            for draft in self.folder.glob("draft-*"):
                draft.unlink()
            listed = self.folder.with_name(_NEEDED)
            has_grown = listed.exists() and self.folder.stat().st_mtime >= listed.stat().st_mtime
            write_atomic(listed, "\n".join(needed).encode(), private=True, synced=False)
            if has_grown:
                _prune(self.folder.parents[1])

    def _prepare(self) -> None:
        if not (self._is_ready and os.access(self._prefix, os.F_OK)):
            make_private(self.folder)
            os.close(os.open(self.folder.with_name(_NEEDED), os.O_CREAT, 0o600))
            self._is_ready = True

    @contextmanager
    def _draft(self) -> Iterator[tuple[BinaryIO, str]]:
        """A draft that fails is removed at once, since it may be what fills the disk."""
        self._prepare()
        name = f"{self._prefix}draft-{os.urandom(6).hex()}"
        try:
            with os.fdopen(os.open(name, os.O_RDWR | os.O_CREAT, 0o600), "w+b") as draft:
                yield draft, name
        except BaseException:
            Path(name).unlink(missing_ok=True)
            raise


def _prune(sessions: Path) -> None:
    room, spare = MOST_KEPT, list[tuple[int, int, str]]()
    for folder in sessions.glob("*/undo"):
        listed = folder.with_name(_NEEDED)
        needed = set(listed.read_text().split()) if listed.exists() else set()
        closed = listed.stat().st_mtime_ns if listed.exists() else float("inf")
        for entry in os.scandir(folder):
            status = entry.stat()
            if entry.name in needed or status.st_mtime_ns > closed:
                room -= status.st_size
            else:
                spare.append((status.st_mtime_ns, status.st_size, entry.path))
    for _, size, path in sorted(spare, reverse=True):
        room -= size
        if room < 0:
            Path(path).unlink()
