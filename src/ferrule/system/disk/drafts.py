"""The next content of a file, while it is being written beside it."""

import os
import stat
from contextlib import suppress
from pathlib import Path


class Draft:
    """Where the system allows, it has no name until it is whole, so a kill leaves nothing."""

    def __init__(self, folder: Path, mode: int) -> None:
        self._path = folder / f".ferrule-{os.urandom(6).hex()}.tmp"
        nameless = _open_nameless(folder, mode)
        self._is_named = nameless is None
        if nameless is None:
            self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        else:
            self._descriptor = nameless

    def take_after(self, path: Path, status: os.stat_result) -> None:
        """Takes a file's owner, mode and extended attributes, or raises `PermissionError`."""
        own = os.fstat(self._descriptor)
        if (own.st_uid, own.st_gid) != (status.st_uid, status.st_gid):
            os.fchown(self._descriptor, status.st_uid, status.st_gid)
        if hasattr(os, "listxattr"):
            with suppress(OSError):
                for name in os.listxattr(path):
                    with suppress(OSError):
                        os.setxattr(self._descriptor, name, os.getxattr(path, name))
        os.fchmod(self._descriptor, stat.S_IMODE(status.st_mode))

    def write(self, data: bytes, *, synced: bool = True) -> None:
        mode = stat.S_IMODE(os.fstat(self._descriptor).st_mode)
        with open(self._descriptor, "wb", closefd=False) as file:
            file.write(data)
        if mode & (stat.S_ISUID | stat.S_ISGID):  # Writing clears these.
            os.fchmod(self._descriptor, mode)
        if synced:
            os.fsync(self._descriptor)

    def replace(self, path: Path) -> None:
        if not self._is_named:
            self._link(self._path)
        self._path.replace(path)

    def create(self, path: Path) -> None:
        """Raises `FileExistsError` if another process has been quicker."""
        try:
            self._link(path)
        except FileExistsError:
            raise
        except OSError:  # The file system has no hard links.
            self.replace(path)

    def close(self) -> None:
        os.close(self._descriptor)
        self._path.unlink(missing_ok=True)

    def _link(self, path: Path) -> None:
        if self._is_named:
            os.link(self._path, path)
        else:
            # Only with a descriptor does Python call `linkat`, which can follow this link.
            os.link(f"/proc/self/fd/{self._descriptor}", path, src_dir_fd=self._descriptor)


def _open_nameless(folder: Path, mode: int) -> int | None:
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_WRONLY | os.O_TMPFILE, mode)
    return None
