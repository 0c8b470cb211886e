"""Keeps something about each folder of a tree up to date, at a cost that follows what changed.

A small tree is simply checked again. In a large one the kernel says which folders have changed,
and where it cannot, or has lost count, they are all checked.
"""

import weakref
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

if TYPE_CHECKING:
    from ferrule.system.tree.inotify import Inotify, Reports

MOST_CHECKED = 1_000
"""Calls of `stat`. Up to here, a check of everything is cheaper than watching."""

K = TypeVar("K", bound=Hashable)


class Facts(Protocol):
    """What is kept about one folder."""

    @property
    def below(self) -> Sequence[Any]:
        """The folders to go on with."""

    @property
    def cost(self) -> int:
        """How many files and folders a check of it looks at."""

    @property
    def is_linked(self) -> bool:
        """Whether it can change through another folder, in which case nothing is reported."""


V = TypeVar("V", bound=Facts)
Names = Collection[str] | None
"""The entries of a folder that may have changed. None stands for all."""


class FolderCache(Generic[K, V]):
    def __init__(
        self, path_of: Callable[[K], str], read: Callable[[K, V | None, Names], V | None]
    ) -> None:
        """`read` returns a folder's `Facts`: the known ones if they hold, None if it is gone."""
        self.entries: dict[K, V] = {}
        self._path_of = path_of
        self._read = read
        self._starts: Sequence[K] = ()
        self._parents: Counter[K] = Counter()
        self._keys: dict[str, set[K]] = {}
        self._due: OrderedDict[K, set[str] | None] = OrderedDict()
        self._unwatched: set[K] = set()
        self._cost = 0
        self._kernel: tuple[Inotify, Reports] | None = None

    def refresh(self, starts: Sequence[K]) -> Iterator[tuple[K, V | None, V | None]]:
        """Yields each folder that was checked or dropped, with its old and its new facts.

        It may be abandoned after any folder. The next call then does the rest.
        """
        self._collect()
        if starts != self._starts:
            gone, self._starts = self._starts, starts
            yield from self._relink(gone, starts)
        while self._due:
            key, names = next(iter(self._due.items()))
            is_watched = self._watch(key)
            old = self.entries.get(key)
            new = self._read(key, old, names)
            del self._due[key]
            if new is None or not is_watched or new.is_linked:
                self._unwatched.add(key)
            yield from self._store(key, new) if new is not old else [(key, old, new)]

    def doubt(self) -> None:
        """Makes the next refresh check every folder."""
        self._mark(self._parents)

    def adopt(self, found: Mapping[K, V], starts: Sequence[K]) -> None:
        """Takes over facts that were gathered elsewhere. The next refresh checks them."""
        if not self._starts:
            self._starts = starts
            self._relink((), starts)
        waiting = dict(found)
        while ready := [key for key in waiting if key in self._parents]:
            for key in ready:
                if key in self._parents:
                    self._store(key, waiting.pop(key))
                    self._due[key] = None

    def _collect(self) -> None:
        suspects, self._unwatched = self._unwatched, set()
        if self._kernel:
            inotify, reports = self._kernel
            changed, moved, overflowed = inotify.take(reports)
            if overflowed or len(moved) > 100:
                suspects = set(self._parents)
            elif moved:
                tops = tuple(f"{path}/" for path in moved)
                found = (it for path, it in self._keys.items() if f"{path}/".startswith(tops))
                suspects.update(*found)
            for path, names in changed.items():
                for key in self._keys.get(path, ()):
                    if (known := self._due.setdefault(key, set())) is not None:
                        self._due[key] = None if "" in names else known | names
        self._mark(suspects)

    def _mark(self, keys: Iterable[K]) -> None:
        """A parent comes first, so that no folder is read through a link that replaced one."""
        self._due.update(dict.fromkeys(keys))
        self._due = OrderedDict(sorted(self._due.items(), key=lambda it: len(self._path_of(it[0]))))

    def _watch(self, key: K) -> bool:
        if self._kernel is None and self._cost > MOST_CHECKED:
            from ferrule.system.tree import inotify

            if queue := inotify.shared():
                self._kernel = queue, inotify.Reports()
                weakref.finalize(self, queue.abandoned.append, self._kernel[1])
        return bool(self._kernel and self._kernel[0].watch(self._kernel[1], self._path_of(key)))

    def _store(self, key: K, new: V | None) -> list[tuple[K, V | None, V | None]]:
        old = self.entries.pop(key, None)
        before: Sequence[K] = ()
        after: Sequence[K] = ()
        if old is not None:
            self._cost, before = self._cost - old.cost, old.below
        if new is not None:
            self.entries[key] = new
            self._cost, after = self._cost + new.cost, new.below
        return [(key, old, new), *(self._relink(before, after) if before != after else ())]

    def _relink(self, before: Sequence[K], after: Sequence[K]) -> list[tuple[K, V | None, None]]:
        """Queues the folders that have been reached, and drops those that no longer are."""
        for key in after:
            self._parents[key] += 1
            if self._parents[key] == 1:
                self._due[key] = None
                self._keys.setdefault(self._path_of(key), set()).add(key)
        dropped: list[tuple[K, V | None, None]] = []
        pending = list(before)
        for key in pending:
            self._parents[key] -= 1
            if self._parents[key] == 0 and (old := self._drop(key)) is not None:
                self._cost -= old.cost
                dropped.append((key, old, None))
                pending += old.below
        return dropped

    def _drop(self, key: K) -> V | None:
        del self._parents[key]
        self._due.pop(key, None)
        self._unwatched.discard(key)
        path = self._path_of(key)
        self._keys[path].discard(key)
        if not self._keys[path]:
            del self._keys[path]
            if self._kernel:
                self._kernel[0].forget(self._kernel[1], path)
        return self.entries.pop(key, None)
