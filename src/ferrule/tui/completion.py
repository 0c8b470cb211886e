"""Completion of `/commands`, `$skills` and `@files`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rich.text import Text

from ferrule.contracts.extension import SlashCommand
from ferrule.system.tree.file_names import FileNames, best
from ferrule.tui.lines import KEY, MUTED, Lines, clip, row, spread

_ROWS = 7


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
        for name in best(word[1:], names)
    ]


class FileCompleter(FileNames):
    def offers(self, word: str) -> list[Completion]:
        paths = self.matching(word[1:])
        return [Completion(f'@"{path}"' if " " in path else f"@{path}") for path in paths]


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
