"""Completion of `/commands`, `$skills` and `@files`."""

import asyncio
import heapq
import itertools
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rich.text import Text

from ferrule.contracts.extension import SlashCommand
from ferrule.tui.lines import KEY, MUTED, Lines, clip, row, spread

MOST_FILES = 50_000
_MOST_OFFERS = 100
_ROWS = 7
_FRESH_SECONDS = 10


class Completion(NamedTuple):
    text: str
    usage: str = ""
    help: str = ""


def word_at(before: str) -> str:
    """The word to complete, given all text up to the cursor. Empty if there is none."""
    if re.fullmatch(r"/[^\s/]*", before):
        return before
    found = re.search(r"(?:^|\s)([@$]\S{0,200})\Z", before[-202:])
    return found[1] if found and not before.startswith("!") else ""


def command_offers(word: str, commands: Sequence[SlashCommand]) -> list[Completion]:
    sign = word[0]
    wanted = [it for it in commands if it.name != "!" and not (sign == "$" and it.listed)]
    named = {it.name: it for it in reversed(wanted)}
    names = [*dict.fromkeys(it.name for it in sorted(wanted, key=lambda it: not it.listed))]
    return [
        Completion(sign + name, named[name].usage, named[name].help)
        for name in _best(word[1:], names)
    ]


class Files:
    """The workspace's paths, as they were when last listed."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._paths: list[str] = []
        self._listed_at = -float("inf")

    def offers(self, word: str) -> list[Completion]:
        paths = _best(word[1:], self._paths) or _scattered(word[1:], self._paths)
        return [Completion(f'@"{path}"' if " " in path else f"@{path}") for path in paths]

    async def relist(self) -> bool:
        """False if the list is fresh enough as it is."""
        if time.monotonic() - self._listed_at < _FRESH_SECONDS:
            return False
        self._listed_at = time.monotonic()
        self._paths = await asyncio.to_thread(self._list)
        return True

    def _list(self) -> list[str]:
        from ferrule.system.walk import walk

        return [
            it for it in itertools.islice(walk(self._workspace), MOST_FILES) if it.isprintable()
        ]


def _scattered(typed: str, names: Sequence[str]) -> list[str]:
    """Those that hold the typed characters in order, with others between."""
    pattern = re.compile("".join(f"[^{it}]*+{it}" for it in map(re.escape, typed)), re.IGNORECASE)
    return heapq.nsmallest(_MOST_OFFERS, filter(pattern.match, names), key=len)


def _best(typed: str, names: Sequence[str]) -> list[str]:
    typed = typed.lower()

    def rank(name: str) -> tuple[bool, bool]:
        name = name.lower()
        starts = name.startswith(typed) or name.rpartition("/")[2].startswith(typed)
        return name != typed, not starts

    return heapq.nsmallest(_MOST_OFFERS, (it for it in names if typed in it.lower()), key=rank)


def offer_lines(offers: Sequence[Completion], chosen: int, width: int) -> Lines:
    first = max(min(chosen - _ROWS // 2, len(offers) - _ROWS), 0)
    shown = offers[first : first + _ROWS]
    longest = max((len(it.text) + len(it.usage) + 1 for it in shown), default=0)
    column = min(longest, width // 2) if any(it.help for it in shown) else width - 12
    lines = Lines()
    for index, offer in enumerate(shown, first):
        active = index == chosen
        name = Text.assemble(row(offer.text, KEY if active else ""), " ", row(offer.usage, MUTED))
        name = clip(name, column)
        name.align("left", column)
        about = row(offer.help[:300], "" if active else MUTED)
        line = Text.assemble(("❯ " if active else "  ", KEY), name, "  ", about)
        place = f"{chosen + 1}/{len(offers)}" if active and len(offers) > _ROWS else ""
        lines.append(spread(line, Text(place, MUTED), width))
    return lines
