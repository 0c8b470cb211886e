"""What a path holds at one moment, as `KIND:DETAIL`.

| Kind | Detail |
|---|---|
| A file's mode in octal, or `file` if that is unknown | The SHA-256 of its content |
| `link` | The SHA-256 of its target's name |
| `folder` | Its mode, if that is known |
| `uncopied` | What tells this file or folder from any other, even after a move |
"""

import hashlib
import os
import stat
from typing import BinaryIO, Protocol

ABSENT = ""
MOVED_HERE = "moved"
"""Stands for the time before a file that came from a place of which there is no copy."""

MOST_COPIED = 256 << 20
MOST_IN_MEMORY = 1 << 20


class Keeper(Protocol):
    """Stores contents under their digests. Raises `OSError` if it has no room."""

    def keep(self, digest: str, content: bytes, path: str) -> None: ...

    def keep_large(self, file: BinaryIO, path: str) -> str:
        """Returns the digest of what it has read."""


def kind_of(state: str) -> str:
    return state.partition(":")[0]


def is_folder(state: str) -> bool:
    return state.startswith("folder")


def is_uncopied(state: str) -> bool:
    return state.startswith("uncopied")


def digest_of(state: str) -> str:
    """Empty if the state has no content to copy."""
    return "" if state.startswith(("folder", "uncopied")) else state.partition(":")[2]


def mode_of(state: str) -> int | None:
    octal = state[len("folder:") :] if is_folder(state) else kind_of(state)
    return int(octal, 8) if octal.isdecimal() else None


def is_same(one: str, other: str) -> bool:
    """Whether two states differ at most in their modes."""
    if one == other or (is_folder(one) and is_folder(other)):
        return True
    has_content = digest_of(one) and "link" not in (kind_of(one), kind_of(other))
    return bool(has_content) and digest_of(one) == digest_of(other)


def uncopied(status: os.stat_result) -> str:
    if stat.S_ISDIR(status.st_mode):
        return f"uncopied:{status.st_ino}"
    return f"uncopied:{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"


def links_of(status: os.stat_result | None) -> str:
    """For a file that has several names, its inode and their number, as `INODE-COUNT`."""
    is_linked = status and status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
    return f"{status.st_ino}-{status.st_nlink}" if status and is_linked else ""


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def state_of(path: str, status: os.stat_result | None, keeper: Keeper | None = None) -> str:
    """Follows no link, and opens nothing but a plain file. A pipe or a socket counts as absent."""
    if status is None:
        return ABSENT
    mode = f"{stat.S_IMODE(status.st_mode):o}"
    if stat.S_ISDIR(status.st_mode):
        return f"folder:{mode}"
    is_link = stat.S_ISLNK(status.st_mode)
    if not is_link and not stat.S_ISREG(status.st_mode):
        return ABSENT
    if status.st_size > MOST_COPIED:
        return uncopied(status)
    try:
        target = os.fsencode(os.readlink(path)) if is_link else b""  # noqa: PTH115 (as written)
        descriptor = -1 if is_link else os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        return ABSENT
    except OSError:
        return uncopied(status)
    if is_link:
        return f"link:{_digest(target, path, keeper)}"
    with os.fdopen(descriptor, "rb", buffering=0) as file:
        if status.st_size <= MOST_IN_MEMORY:
            return f"{mode}:{_digest(file.readall(), path, keeper)}"
        return f"{mode}:{keeper.keep_large(file, path) if keeper else digest_of_file(file)}"


def digest_of_file(file: BinaryIO) -> str:
    digest = hashlib.sha256()
    while chunk := file.read(MOST_IN_MEMORY):
        digest.update(chunk)
    return digest.hexdigest()


def _digest(content: bytes, path: str, keeper: Keeper | None) -> str:
    digest = hashlib.sha256(content).hexdigest()
    if keeper:
        keeper.keep(digest, content, path)
    return digest
