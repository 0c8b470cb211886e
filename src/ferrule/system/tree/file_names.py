"""Finds a workspace's files by a part of their path, for completing `@`."""

import asyncio
import difflib
import heapq
import itertools
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path

MOST_FILES = 50_000
_MOST_OFFERS = 100
_FRESH_SECONDS = 10


class FileNames:
    """The workspace's paths, as they were when last listed."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._paths: list[str] = []
        self._listed_at = -float("inf")

    def matching(self, typed: str) -> list[str]:
        return best(typed, self._paths) or _scattered(typed, self._paths)

    def nearest(self, typed: str) -> str | None:
        """The file that a wrong path may stand for. Empty if it only has the ending of some."""
        ending = os.path.splitext(typed)[1].lower()  # noqa: PTH122 (there may be 50,000)
        alike = {it: it for it in self._paths if ending and it.lower().endswith(ending)}
        alike = {it.rpartition("/")[2]: it for it in alike} | alike
        close = difflib.get_close_matches(typed[:200], alike, 1, 0.8)
        return alike[close[0]] if close else "" if alike else None

    async def relist(self) -> bool:
        """False if the list is fresh enough as it is."""
        if time.monotonic() - self._listed_at < _FRESH_SECONDS:
            return False
        # Until there is a first list, whoever asks has to wait for one.
        if self._paths:
            self._listed_at = time.monotonic()
        self._paths = await asyncio.to_thread(self._list)
        self._listed_at = time.monotonic()
        return True

    def _list(self) -> list[str]:
        from ferrule.system.tree.walk import walk

        return [
            it for it in itertools.islice(walk(self._workspace), MOST_FILES) if it.isprintable()
        ]


def _scattered(typed: str, names: Sequence[str]) -> list[str]:
    """Those that hold the typed characters in order, with others between."""
    pattern = re.compile("".join(f"[^{it}]*+{it}" for it in map(re.escape, typed)), re.IGNORECASE)
    return heapq.nsmallest(_MOST_OFFERS, filter(pattern.match, names), key=len)


def best(typed: str, names: Sequence[str]) -> list[str]:
    typed = typed.lower()

    def rank(name: str) -> tuple[bool, bool]:
        name = name.lower()
        starts = name.startswith(typed) or name.rpartition("/")[2].startswith(typed)
        return name != typed, not starts

    return heapq.nsmallest(_MOST_OFFERS, (it for it in names if typed in it.lower()), key=rank)
