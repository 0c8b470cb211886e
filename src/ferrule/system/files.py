"""Writing files so that a crash leaves the old content or the new, never a mix."""

import fcntl
import os
import stat
from contextlib import AbstractContextManager
from pathlib import Path


def write_atomic(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replaces a file, making its folders and keeping its mode. `private` is owner-only."""
    if private:
        make_private(path.parent)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.tmp")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if private else 0o666)
    try:
        with os.fdopen(descriptor, "wb") as file:
            if not private and path.exists():
                os.fchmod(descriptor, stat.S_IMODE(path.stat().st_mode))
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
