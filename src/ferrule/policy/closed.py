"""Finds the files and folders that deny rules cover now, for the sandbox to close."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ferrule.policy.book import RuleBook
from ferrule.policy.globs import PathGlob, States
from ferrule.system.protected import real
from ferrule.system.sandbox.view import DeniedPaths
from ferrule.system.tree.listing import is_settled

_Place = tuple[str, tuple[States, ...]]


class DeniedPathFinder:
    """A folder is listed again only if its time has changed."""

    def __init__(self, book: RuleBook, visible: Sequence[Path]) -> None:
        """A pattern with `**` is followed only within the `visible` folders."""
        self.book = book
        self._visible = visible
        self._listed: dict[tuple[bool, _Place], tuple[object, list[str], list[_Place]]] = {}

    def find(self) -> DeniedPaths:
        return DeniedPaths(hidden=self._matches(writes=False), read_only=self._matches(writes=True))

    def _matches(self, *, writes: bool) -> tuple[Path, ...]:
        globs = self.book.globs("deny", writes=writes)
        found = [str(glob.base) for glob in globs if glob.is_match(glob.start)]
        globs = [glob for glob in globs if not glob.is_match(glob.start)]
        starts = dict.fromkeys(str(start) for glob in globs for start in self._starts(glob))
        pending: list[_Place] = [(it, tuple(g.states_at(it) for g in globs)) for it in starts]
        seen = set()
        for place in pending:
            if place not in seen:
                seen.add(place)
                matches, folders = self._list(place, globs, writes)
                found += matches
                pending += folders
        return tuple(dict.fromkeys(real(it) for it in found if os.access(it, os.F_OK)))

    def _starts(self, glob: PathGlob) -> Iterator[Path]:
        if "**" not in glob.names or any(map(glob.base.is_relative_to, self._visible)):
            yield glob.base
        else:
            yield from (it for it in self._visible if it.is_relative_to(glob.base))

    def _list(
        self, place: _Place, globs: list[PathGlob], writes: bool
    ) -> tuple[list[str], list[_Place]]:
        path, states = place
        matches: list[str] = []
        folders: list[_Place] = []
        try:
            status = os.stat(path)  # noqa: PTH116 (for each folder)
            stamp = (status.st_ino, status.st_ctime_ns)
            if (known := self._listed.get((writes, place))) and known[0] == stamp:
                return known[1:]
            with os.scandir(path) as entries:
                for entry in entries:
                    inner = tuple(
                        glob.step(it, entry.name) for glob, it in zip(globs, states, strict=True)
                    )
                    if any(map(PathGlob.is_match, globs, inner)):
                        matches.append(entry.path)
                    elif (
                        any(inner) and entry.name != ".git" and entry.is_dir(follow_symlinks=False)
                    ):
                        folders.append((entry.path, inner))
        except OSError:
            return matches, folders
        if is_settled(status):
            self._listed[writes, place] = stamp, matches, folders
        return matches, folders
