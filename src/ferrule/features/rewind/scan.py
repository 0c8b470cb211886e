"""Reads one folder of a snapshot: the state of each file, with a copy of what is new."""

import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ferrule.features.rewind.disposable import is_disposable
from ferrule.features.rewind.ignored import IgnoredBudget
from ferrule.features.rewind.states import (
    ABSENT,
    Keeper,
    is_uncopied,
    links_of,
    state_of,
    uncopied,
)
from ferrule.system.disk.stamps import stamp_of
from ferrule.system.tree.folder_cache import Names

MOST_FILES = 500_000
MOST_BYTES = 4 << 30
LARGE = 8 << 20
MOST_WITH_LARGE = 1 << 30
"""A large file is copied only while the snapshot stays under this size."""

File = tuple[int, str, int]
"""Its stamp, its state, and the size of its copy."""


class WorkspaceTooLarge(OSError):
    """There are too many files to keep track of."""


class Folder(Struct, frozen=True, gc=False):
    stamp: int
    state: str
    kind: Literal["copied", "disposable", "left out", "closed"] = "copied"
    """A `closed` one cannot be listed now, and keeps the files that it was last seen with."""
    below: list[str] = []
    files: dict[str, File] = {}
    links: dict[str, str] = {}
    """The `links_of` each file that has other names too."""
    uncopied: list[str] = []
    size: int = 0

    @property
    def cost(self) -> int:
        return 1 + len(self.files)

    @property
    def is_linked(self) -> bool:
        return bool(self.links) or self.kind == "closed"


class FolderReader:
    """For one look."""

    def __init__(
        self,
        root: str,
        known: Collection[Folder],
        skipped: Collection[str],
        keeper: Keeper,
        budget: IgnoredBudget,
        is_tracked: Callable[[str], bool],
    ) -> None:
        self._root = root
        self._known = known
        self._skipped = skipped
        self._keeper = keeper
        self._budget = budget
        self._is_tracked = is_tracked
        self._totals: list[int] | None = None

    def read(self, path: str, known: Folder | None, names: Names) -> Folder | None:
        """Returns `known` itself if nothing differs, and None if no folder is there."""
        try:
            status = os.lstat(path)
        except PermissionError:
            return known
        except OSError:
            return None
        if not stat.S_ISDIR(status.st_mode):
            return None
        here = Folder(stamp_of(status), state_of(path, status))
        try:
            new = self._read(path, status, here, known, names)
        except _Unlisted:
            is_copied = known and known.kind in ("copied", "closed")
            if known and is_copied:
                new = replace(known, stamp=0, state=here.state, kind="closed")
            else:
                new = Folder(0, uncopied(status), "left out")
        return known if new == known else new

    def _read(
        self, path: str, status: os.stat_result, here: Folder, known: Folder | None, names: Names
    ) -> Folder:
        is_same_listing = known and known.stamp and known.stamp == here.stamp
        if known and known.kind in ("copied", "closed"):
            # What has been copied once stays so, whatever marks a command puts in it.
            if names is not None and known.kind == "copied":
                return self._updated(path, here, known, {*names, *known.links})
            listed = known.files.keys() if is_same_listing else _entries(path).keys()
            inner = (it.rpartition("/")[2] for it in ([] if is_same_listing else known.below))
            return self._updated(path, here, known, {*listed, *known.files, *inner})
        if known and is_same_listing:
            return known
        entries = _entries(path)
        if path != self._root and is_disposable(path, entries, self._is_tracked):
            return Folder(here.stamp, ABSENT, "disposable")
        if not self._budget.admits(path, is_work_tree=".git" in entries) and path != self._root:
            return Folder(here.stamp, uncopied(status), "left out")
        self._has_room(0, None)  # A folder counts as a file.
        return self._updated(path, here, here, entries)

    def _updated(self, path: str, here: Folder, known: Folder, names: Collection[str]) -> Folder:
        """`known`, with these entries looked at again."""
        files, links, below = dict(known.files), dict(known.links), dict.fromkeys(known.below)
        for name in names:
            inner = f"{path}/{name}"
            try:
                status = os.lstat(inner)
            except PermissionError:
                raise _Unlisted from None
            except OSError:
                status = None
            old = files.pop(name, None)
            links.pop(name, None)
            if status and stat.S_ISDIR(status.st_mode) and inner not in self._skipped:
                below[inner] = None
                continue
            below.pop(inner, None)
            if status and (new := self._file(inner, status, old)):
                files[name] = new
                if status.st_nlink > 1:
                    links[name] = links_of(status)
        if files == known.files:
            left, size = known.uncopied, known.size
        else:
            left = [name for name, it in files.items() if not it[2] and is_uncopied(it[1])]
            size = sum(it[2] for it in files.values())
        return Folder(here.stamp, here.state, "copied", list(below), files, links, left, size)

    def _file(self, path: str, status: os.stat_result, old: File | None) -> File | None:
        stamp = stamp_of(status)
        if old and stamp and old[0] == stamp:
            return old
        if stat.S_ISDIR(status.st_mode):
            return None
        if (old and old[1] == uncopied(status)) or not self._has_room(status.st_size, old):
            return stamp, uncopied(status), 0
        state = state_of(path, status, self._keeper)
        return (stamp, state, 0 if is_uncopied(state) else status.st_size) if state else None

    def _has_room(self, size: int, old: File | None) -> bool:
        if self._totals is None:
            self._totals = [sum(it.cost for it in self._known), sum(it.size for it in self._known)]
        self._totals[0] += old is None
        if self._totals[0] > MOST_FILES:
            raise WorkspaceTooLarge(f"there are over {MOST_FILES:,} files to keep track of")
        total = self._totals[1] + size - (old[2] if old else 0)
        if total > (MOST_WITH_LARGE if size > LARGE else MOST_BYTES):
            return False
        self._totals[1] = total
        return True


class _Unlisted(Exception):
    """A folder's entries cannot be read."""


def _entries(path: str) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(path) as entries:
            return {entry.name: entry for entry in entries}
    except OSError:
        raise _Unlisted from None


def differences(
    folders: Mapping[str, tuple[Folder | None, Folder | None]],
) -> Iterator[tuple[str, str, str]]:
    """Each path whose state differs, with both states, given each changed folder's two readings."""
    befores, afters, unknown = dict[str, str](), dict[str, str](), list[str]()
    for path, (old, new) in folders.items():
        if old and new and old.kind in ("disposable", "left out") and old.kind != new.kind:
            unknown.append(f"{path}/")  # Its files only seem to be new.
            continue
        for states, one, other in ((befores, old, new), (afters, new, old)):
            if one and one.state:
                states[path] = one.state
            if one and not (other and one.files is other.files):
                differing = one.files.items() - other.files.items() if other else one.files.items()
                states.update((f"{path}/{name}", it[1]) for name, it in differing)
    skipped = tuple(unknown)
    for path in befores.keys() | afters.keys():
        before, after = befores.get(path, ABSENT), afters.get(path, ABSENT)
        if before != after and not path.startswith(skipped):
            yield path, before, after
