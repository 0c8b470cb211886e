"""Learns from Linux which folders have changed. A process has one queue for all its readers."""

import ctypes
import os
import struct
import threading
from collections import deque
from contextlib import suppress
from functools import cache
from pathlib import Path

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO = 0x2, 0x4, 0x8, 0x40, 0x80
_CREATE, _DELETE, _DELETE_SELF, _MOVE_SELF = 0x100, 0x200, 0x400, 0x800
_UNMOUNT, _OVERFLOW = 0x2000, 0x4000
_ONLY_FOLDER, _NO_LINK, _IS_FOLDER = 0x1000000, 0x2000000, 0x40000000
_WANTED = (
    (_MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE)
    | (_DELETE_SELF | _MOVE_SELF)
    | (_ONLY_FOLDER | _NO_LINK)
)
_HEAD = struct.Struct("iIII")
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "bcachefs", "f2fs", "zfs", "tmpfs", "overlay")
"""On any other file system, another machine may make changes that this kernel never sees."""


class Reports:
    """What has happened in one reader's folders since it last asked."""

    def __init__(self) -> None:
        self.watched: dict[str, int] = {}
        self.names: dict[str, set[str]] = {}
        """The changed entries of each folder. The empty name stands for the folder itself."""
        self.moved: set[str] = set()
        """Paths that now lead to another folder, so that all below them may differ too."""
        self.overflowed = False


class Inotify:
    def __init__(self) -> None:
        """Raises `OSError` where the kernel cannot report changes."""
        limit = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())
        self._most = limit // 2  # The user's editor needs watches too.
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._queue = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._queue < 0:
            raise OSError(ctypes.get_errno(), "inotify is not available")
        self._readers: dict[int, set[tuple[Reports, str]]] = {}
        self._lock = threading.Lock()
        self.abandoned: deque[Reports] = deque()
        """Those whose reader is gone. A finalizer adds them, and so must take no lock."""

    def watch(self, reports: Reports, path: str) -> bool:
        """Reports this folder's changes from now on. False if that cannot be done."""
        with self._lock:
            number = -1
            with suppress(OSError):
                has_room = path in reports.watched or len(self._readers) < self._most
                if has_room and _is_local(os.lstat(path).st_dev):
                    number = self._libc.inotify_add_watch(self._queue, os.fsencode(path), _WANTED)
            if reports.watched.get(path) != number:
                self._forget(reports, path)
            if number >= 0:
                reports.watched[path] = number
                self._readers.setdefault(number, set()).add((reports, path))
            return number >= 0

    def forget(self, reports: Reports, path: str) -> None:
        with self._lock:
            self._forget(reports, path)

    def take(self, reports: Reports) -> tuple[dict[str, set[str]], set[str], bool]:
        """Returns a reader's `names`, `moved` and `overflowed`, and empties them."""
        with self._lock:
            while self.abandoned:
                gone = self.abandoned.pop()
                for path in list(gone.watched):
                    self._forget(gone, path)
            with suppress(BlockingIOError):
                while True:
                    self._deliver(os.read(self._queue, 1 << 18))
            news = reports.names, reports.moved, reports.overflowed
            reports.names, reports.moved, reports.overflowed = {}, set(), False
            return news

    def _forget(self, reports: Reports, path: str) -> None:
        if (number := reports.watched.pop(path, None)) is not None:
            self._readers[number].discard((reports, path))
            if not self._readers[number]:
                del self._readers[number]
                self._libc.inotify_rm_watch(self._queue, number)

    def _deliver(self, events: bytes) -> None:
        at = 0
        while at < len(events):
            number, mask, _, length = _HEAD.unpack_from(events, at)
            at += _HEAD.size + length
            name = os.fsdecode(events[at - length : at].rstrip(b"\0"))
            if mask & _OVERFLOW:
                for reports, _ in (it for readers in self._readers.values() for it in readers):
                    reports.overflowed = True
            for reports, path in self._readers.get(number, ()):
                reports.names.setdefault(path, set()).add(name)
                if mask & (_MOVE_SELF | _UNMOUNT):
                    reports.moved.add(path)
                elif mask & _IS_FOLDER and mask & (_MOVED_FROM | _MOVED_TO):
                    reports.moved.add(f"{path}/{name}")


@cache
def shared() -> Inotify | None:
    """This process's queue, or None on a system without one."""
    with suppress(OSError, AttributeError):
        return Inotify()
    return None


@cache
def _is_local(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        mount, _, source = os.fsdecode(line).partition(" - ")
        if mount.split()[2] == number:
            return source.split()[0] in _LOCAL
    return os.major(device) == 0  # A btrfs subvolume has a number and no mount of its own.
