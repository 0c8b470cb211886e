"""Finds the files and folders that deny rules cover now, for the sandbox to close."""

import os
import threading
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from msgspec import Struct

from ferrule.policy.book import RuleBook
from ferrule.system.disk.stamps import stamp_of
from ferrule.system.protected import real
from ferrule.system.sandbox.view import DeniedPaths
from ferrule.system.tree.folder_cache import FolderCache, Names
from ferrule.system.tree.globs import PathGlob, States

_Place = tuple[str, tuple[States, ...]]


class _Matches(Struct, frozen=True):
    """What the patterns cover in one folder."""

    stamp: int
    paths: list[str]
    below: list[_Place]
    cost: int = 1
    is_linked: bool = False


class DeniedPathFinder:
    def __init__(self, book: RuleBook, visible: Sequence[Path]) -> None:
        """A pattern with `**` is followed only within the `visible` folders."""
        self._hidden = _Search(book.globs("deny", writes=False), visible)
        self._read_only = _Search(book.globs("deny", writes=True), visible)
        self._turn = threading.Lock()

    def find(self) -> DeniedPaths:
        with self._turn:
            return DeniedPaths(self._hidden.paths(), self._read_only.paths())


class _Search:
    def __init__(self, globs: list[PathGlob], visible: Sequence[Path]) -> None:
        self._whole = [str(glob.base) for glob in globs if glob.is_match(glob.start)]
        self._globs = [glob for glob in globs if not glob.is_match(glob.start)]
        self._visible = visible
        self._folders: FolderCache[_Place, _Matches] = FolderCache(itemgetter(0), self._read)

    def paths(self) -> tuple[Path, ...]:
        tops = dict.fromkeys(str(top) for glob in self._globs for top in self._starts(glob))
        starts = [(top, tuple(it.states_at(top) for it in self._globs)) for top in tops]
        for _ in self._folders.refresh(starts):
            pass
        found = self._whole + [it for each in self._folders.entries.values() for it in each.paths]
        return tuple(dict.fromkeys(real(it) for it in found if os.access(it, os.F_OK)))

    def _starts(self, glob: PathGlob) -> Iterator[Path]:
        if "**" not in glob.names or any(map(glob.base.is_relative_to, self._visible)):
            yield glob.base
        else:
            yield from (it for it in self._visible if it.is_relative_to(glob.base))

    def _read(self, place: _Place, known: _Matches | None, _: Names) -> _Matches | None:
        (path, states), globs = place, self._globs
        try:
            found = _Matches(stamp_of(os.stat(path)), [], [])  # noqa: PTH116 (for each folder)
            if known and known.stamp and known.stamp == found.stamp:
                return known
            with os.scandir(path) as listed:
                entries = list(listed)
        except OSError:
            return None
        for entry in entries:
            inner = tuple(glob.step(it, entry.name) for glob, it in zip(globs, states, strict=True))
            if any(map(PathGlob.is_match, globs, inner)):
                found.paths.append(entry.path)
            elif any(inner) and entry.name != ".git" and entry.is_dir(follow_symlinks=False):
                found.below.append((entry.path, inner))
        return found
