"""What a path holds at one moment, as `KIND:DIGEST`, and the copies that digests name.

The kind is a file's mode in octal, `file` if that is unknown, `link`, or `uncopied`.
"""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ferrule.system.disk.files import make_private

ABSENT, FOLDER = "", "folder"
MOVED_HERE = "moved"
"""Stands for the time before a file that came from a place of which there is no copy."""

MOST_COPIED = 64 << 20
MOST_KEPT = 1 << 30
"""Bytes of copies in all of a project's sessions."""

Keep = Callable[[str, bytes], None]


def kind_of(state: str) -> str:
    return state.partition(":")[0]


def digest_of(state: str) -> str:
    """Empty if the state has no content to copy."""
    return "" if kind_of(state) == "uncopied" else state.partition(":")[2]


def is_same(one: str, other: str) -> bool:
    """A file's mode does not count."""
    if "link" in (kind_of(one), kind_of(other)) or not digest_of(one):
        return one == other
    return digest_of(one) == digest_of(other)


def state_of(path: str | Path, keep: Keep | None = None) -> str:
    """Follows no link, and opens nothing but a plain file."""
    try:
        status = os.lstat(path)
    except OSError:
        return ABSENT
    if stat.S_ISDIR(status.st_mode):
        return FOLDER
    with suppress(OSError):
        if stat.S_ISLNK(status.st_mode):
            return _named("link", os.fsencode(Path(path).readlink()), keep)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MOST_COPIED:
            flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            with os.fdopen(os.open(path, flags), "rb", buffering=0) as file:
                content = file.readall()
            return _named(f"{stat.S_IMODE(status.st_mode):o}", content, keep)
    return f"uncopied:{status.st_mtime_ns}-{status.st_size}"


def _named(kind: str, content: bytes, keep: Keep | None) -> str:
    digest = hashlib.sha256(content).hexdigest()
    if keep:
        keep(digest, content)
    return f"{kind}:{digest}"


class Copies:
    """A session's copies. They are not redacted, so they lie where the model cannot read."""

    def __init__(self, session_folder: Path) -> None:
        self._folder = session_folder / "undo"
        self._has_grown = False

    def keep(self, digest: str, content: bytes) -> None:
        if self.has(digest):
            return
        draft = make_private(self._folder) / f"draft-{os.urandom(4).hex()}"
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(content)
        draft.replace(self._folder / digest)
        self._has_grown = True

    def has(self, digest: str) -> bool:
        return (self._folder / digest).exists()

    def read(self, digest: str) -> bytes | None:
        """None if the copy is gone or damaged."""
        with suppress(OSError):
            content = (self._folder / digest).read_bytes()
            if hashlib.sha256(content).hexdigest() == digest:
                return content
        return None

    def prune(self) -> None:
        """Deletes the project's oldest copies, until the rest are within the limit."""
        if not self._has_grown:
            return
        self._has_grown, room = False, MOST_KEPT
        with suppress(OSError):
            copies = [(path.stat(), path) for path in self._folder.parents[1].glob("*/undo/*")]
            for status, path in sorted(copies, key=lambda it: it[0].st_mtime, reverse=True):
                room -= status.st_size
                if room < 0:
                    path.unlink()
