"""Writing files so that a crash leaves the old content or the new, never a mix."""

import errno
import fcntl
import os
import stat
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path

from ferrule.system.disk.drafts import Draft

_NOT_REPLACEABLE = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.EBUSY, errno.EROFS)
"""The file is another user's, its folder is closed, or it is mounted by itself."""


class Overtaken(Exception):
    """Another process has changed the file."""


def write_atomic(
    path: Path,
    data: bytes,
    *,
    private: bool = False,
    checked: bool = False,
    over: bytes | None = None,
    synced: bool = True,
) -> None:
    """Replaces a file's content, making its folders. `private` makes it owner-only.

    Any other file keeps its mode, owner and hard links. Where a new file could not, the old one is
    written in place. If `checked`, it must hold `over` or be as absent, or this raises `Overtaken`.
    """
    if private:
        make_private(path.parent)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
    status = path.stat() if not private and path.exists() else None

    def check() -> None:
        if checked and (path.read_bytes() if path.exists() else None) != over:
            raise Overtaken

    if status is None or status.st_nlink == 1:
        try:
            with closing(Draft(path.parent, 0o600 if private or status else 0o666)) as draft:
                if status:
                    draft.take_after(path, status)
                draft.write(data, synced=synced)
                check()
                return draft.create(path) if checked and over is None else draft.replace(path)
        except FileExistsError:
            raise Overtaken from None
        except OSError as error:
            if status is None or error.errno not in _NOT_REPLACEABLE:
                raise
    check()
    return _write_in_place(path, data)


def _write_in_place(path: Path, data: bytes) -> None:
    """What lies past the old end goes first, so that a full disk leaves the old content whole."""
    descriptor = os.open(path, os.O_WRONLY)
    try:
        status = os.fstat(descriptor)
        try:
            _write_at(descriptor, data[status.st_size :], status.st_size)
        except OSError:
            os.ftruncate(descriptor, status.st_size)
            raise
        _write_at(descriptor, data[: status.st_size], 0)
        os.ftruncate(descriptor, len(data))
        if os.fstat(descriptor).st_mode != status.st_mode:
            with suppress(PermissionError):
                os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _write_at(descriptor: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(descriptor, data, offset)
        data, offset = data[written:], offset + written


def make_private(folder: Path) -> Path:
    """Makes a folder, and any missing parents, for the owner alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def locked(path: Path) -> AbstractContextManager[object]:
    """Keeps other processes out while a stored file is read, changed and written back."""
    from filelock import FileLock

    return FileLock(make_private(path.parent) / f"{path.name}.lock", timeout=30)


def try_lock(path: Path, *, create: bool = False) -> int | None:
    """Locks a folder or a lock file until the descriptor is closed. None if another has it."""
    descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT if create else 0), 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def set_aside(path: Path) -> Path:
    """Renames a damaged file, so that it is never overwritten, and gives its new path."""
    return path.rename(path.with_name(f"{path.name}.damaged-{os.urandom(3).hex()}"))


def git_root(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if (up / ".git").exists()), None)
