"""Answers a path that does not exist with the nearest real ones."""

import bisect
import difflib
import threading
import time
from pathlib import Path

from ferrule.contracts.details import MissingFile
from ferrule.contracts.errors import ToolError
from ferrule.contracts.text import encodable
from ferrule.contracts.tools import Output
from ferrule.features.files.encoding import UNREADABLE
from ferrule.features.files.tree import SearchTree

_SECONDS = 10
_SPELLING_SECONDS = 2
"""Comparing spellings is slow, so after this only the very name is looked for."""
_LEAST_LIKENESS = 0.6
_MOST_NAMED = 5
_MOST_EXAMPLES = 8


async def missing(tree: SearchTree, workspace: Path, written: str) -> Output:
    nearest = _Nearest(written)
    await tree.visit(workspace, nearest.visit, _SECONDS)
    near = nearest.paths()
    for name in near:
        if encodable(name) != name and encodable(name) == written.replace(UNREADABLE, "?"):
            raise ToolError(
                f"The real name of {written} is not UTF-8. Reach it with run_shell and a glob."
            )
    hint = f"Did you mean: {', '.join(near)}" if near else "The project folder is empty."
    details = MissingFile(tuple(map(encodable, near)))
    return Output(f"{written} does not exist. {hint}", is_error=True, details=details)


class _Nearest:
    def __init__(self, written: str) -> None:
        self._parts = written.rstrip("/").lower()[-200:].split("/")
        self._spelling = difflib.SequenceMatcher(b=self._parts[-1])
        self._deadline = time.monotonic() + _SPELLING_SECONDS
        self._best: list[tuple[float, int, int, str]] = []
        self._shallowest: list[tuple[int, str]] = []
        self._folders: set[str] = set()
        """Those of the last file. Names come folder by folder."""

    def visit(self, file: str, _: threading.Event) -> bool:
        self._consider(file)
        folder = file.rpartition("/")[0]
        if folder not in self._folders:
            above = {str(it) for it in Path(file).parents} - {"."}
            for new in above - self._folders:
                self._consider(new)
            self._folders = above | {""}
        return True

    def paths(self) -> list[str]:
        if self._has_namesake():
            return [path for likeness, *_, path in self._best if likeness == -1]
        return [it[-1] for it in self._best] or [path for _, path in self._shallowest]

    def _has_namesake(self) -> bool:
        return bool(self._best) and self._best[0][0] == -1

    def _consider(self, path: str) -> None:
        parts = path.lower().split("/")
        if likeness := self._likeness(parts[-1]):
            rank = (-likeness, -len(set(parts) & set(self._parts)), len(parts), path)
            if rank not in self._best:
                bisect.insort(self._best, rank)
                del self._best[_MOST_NAMED:]
        elif not self._best and (len(parts), path) not in self._shallowest:
            bisect.insort(self._shallowest, (len(parts), path))
            del self._shallowest[_MOST_EXAMPLES:]

    def _likeness(self, name: str) -> float:
        if name == self._parts[-1]:
            return 1
        if self._has_namesake() or time.monotonic() > self._deadline:
            return 0
        least = -self._best[-1][0] if len(self._best) == _MOST_NAMED else _LEAST_LIKENESS
        spelling = self._spelling
        spelling.set_seq1(name)
        if spelling.real_quick_ratio() < least or spelling.quick_ratio() < least:
            return 0
        return ratio if (ratio := spelling.ratio()) >= least else 0
