"""Where snapshots lie in the state folder, and the files by which sessions pass on changes."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from ferrule.features.rewind.activity import Activity, Claim, activities
from ferrule.features.rewind.steps import RecordedChange, Step, quoted, unquoted
from ferrule.system.disk.files import make_private, write_atomic

T = TypeVar("T")

_INBOX = "undo-waiting"


class Shelf:
    def __init__(self, state: Path) -> None:
        self.folder = state / "snapshots"
        self.running = self.folder / "running"

    def snapshot(self, root: str) -> Path:
        return self.folder / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]

    def lock(self, root: str) -> BinaryIO:
        """The file to lock while a snapshot is in use. It outlives the snapshot."""
        return (make_private(self.folder) / f"{self.snapshot(root).name}.lock").open("ab")

    def forget(self, root: str) -> None:
        """Deletes a snapshot, unless it holds the only record of how a command found its files."""
        import shutil

        if self.snapshot(root).is_dir():
            with self.lock(root) as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if all(it.root != quoted(root) for it in activities(self.running)):
                    shutil.rmtree(self.snapshot(root), ignore_errors=True)

    def claim(
        self, owner: Activity, changes: Sequence[RecordedChange], running: Sequence[Activity]
    ) -> None:
        """Tells the other snapshots in which somebody is at work that these changes are taken."""
        others = {it.root: it for it in running if not it.before and it.root != owner.root}
        for root, other in others.items():
            if seen := [it for it in changes if other.covers(it.quoted)]:
                _post(self.snapshot(unquoted(root)) / "claims", Claim(owner.session, seen))

    def claims(self, root: str) -> dict[Path, Claim]:
        return dict(_posted(self.snapshot(root) / "claims", Claim))


def deliver(owner: Activity, changes: Sequence[RecordedChange]) -> None:
    """Leaves changes for their session to put in its journal."""
    _post(
        Path(unquoted(owner.session), _INBOX),
        Step(0, owner.turn, tuple(changes), bool(owner.before)),
    )


def delivered(session_folder: Path) -> Iterator[tuple[Path, Step]]:
    return _posted(session_folder / _INBOX, Step)


def _post(folder: Path, value: object) -> None:
    name = f"{time.time_ns()}-{os.urandom(3).hex()}.json"
    write_atomic(folder / name, msgspec.json.encode(value), private=True, synced=False)


def _posted(folder: Path, kind: type[T]) -> Iterator[tuple[Path, T]]:
    for file in sorted(folder.glob("*.json")):
        with suppress(msgspec.DecodeError):
            yield file, msgspec.json.decode(file.read_bytes(), type=kind)
