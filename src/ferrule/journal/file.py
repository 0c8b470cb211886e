"""One journal: a line of JSON for each stored event, written by one process at a time."""

import contextlib
import errno
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import Conflict, StorageError
from ferrule.contracts.events import Event, Opened
from ferrule.contracts.text import encodable
from ferrule.journal.partial import PartialText
from ferrule.journal.upgrade import upgraded
from ferrule.system.disk.files import make_private, try_lock, write_atomic
from ferrule.system.disk.stored import check_version

VERSION = 3
NAME = "journal.jsonl"


def read_journal(path: Path) -> tuple[list[Event], list[bytes], list[bytes]]:
    """The events, the lines that held them, and the lines that are damaged."""
    decoder = msgspec.json.Decoder(Event)
    events, whole, damaged = [], [], []
    # A power cut can leave a run of NULs where the end of a line was.
    for line in filter(None, path.read_bytes().replace(b"\0", b"\n").split(b"\n")):
        try:
            event = decoder.decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            damaged.append(line)
            continue
        if isinstance(event, Opened):
            check_version(path, event.version, VERSION)
        events.append(event)
        whole.append(line)
    return list(upgraded(events)), whole, damaged


def lock_folder(folder: Path) -> int:
    """Takes a session's folder for this writer. Closing the descriptor gives it back."""
    descriptor = try_lock(folder)
    if descriptor is None:
        raise Conflict(
            f"Session {folder.name} is open elsewhere. Close it there, or start a new one."
        )
    return descriptor


class Journal:
    """Nothing is created until the first `append` or `recover`."""

    def __init__(self, folder: Path, redact: Callable[[str], str]) -> None:
        self.path = folder / NAME
        self.partial = PartialText(folder / "partial.txt")
        self._redact = redact
        self._lock: int | None = None
        self._file: int | None = None
        self._size = 0

    def recover(self, warn: Callable[[str], None]) -> list[Event]:
        """Every whole record. Damage moves to a file of its own, so that appending is safe."""
        self._lock = lock_folder(self.path.parent)
        try:
            events, whole, damaged = read_journal(self.path)
            if damaged:
                aside = self.path.with_name(f"damaged-{os.urandom(3).hex()}.txt")
                write_atomic(aside, b"\n".join(damaged), private=True)
                warn(f"A damaged stretch of the journal was set aside in {aside}.")
            if self.path.stat().st_size != sum(map(len, whole)) + len(whole):
                write_atomic(self.path, b"".join(line + b"\n" for line in whole), private=True)
        except BaseException:
            self.close()
            raise
        return events

    def append(self, *events: Event) -> None:
        """Stores all of the events or none."""
        data = b"".join(
            msgspec.json.encode(self._clean(msgspec.to_builtins(event))) + b"\n" for event in events
        )
        try:
            file = self._file if self._file is not None else self._open()
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(file, rest) :]
        except OSError as error:
            if self._file is not None:
                with contextlib.suppress(OSError):
                    os.ftruncate(self._file, self._size)
            way_out = f"What was stored is safe. Free some space, then {Fix('go_on')}."
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                way_out = "Mend that folder, or set XDG_STATE_HOME to one that you can write."
            raise StorageError(f"Cannot write {self.path}: {error.strerror}. {way_out}") from None
        self._size += len(data)

    def sync(self) -> None:
        """Records survive a killed process as they are written, and a power cut after this."""
        if self._file is not None:
            with contextlib.suppress(OSError):
                os.fsync(self._file)

    def close(self) -> None:
        self.partial.close()
        for descriptor in (self._file, self._lock):
            if descriptor is not None:
                os.close(descriptor)
        self._file = self._lock = None

    def _open(self) -> int:
        if self._lock is None:
            self._lock = lock_folder(make_private(self.path.parent))
        self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._size = os.fstat(self._file).st_size
        return self._file

    def _clean(self, value: Any) -> Any:
        if isinstance(value, str):
            return encodable(self._redact(value) if len(value) > 7 else value)
        if isinstance(value, dict):
            if value.get("type") == "image":
                return value
            return {k: v if k == "opaque" else self._clean(v) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self._clean(item) for item in value]
        return value
