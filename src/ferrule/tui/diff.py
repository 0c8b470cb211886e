"""Diffs with line numbers. Where a line was edited, the words that changed stand out."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from rich.text import Text

from ferrule.tui.code import highlighted
from ferrule.tui.lines import BAD, GOOD, MUTED, Lines, hang, indent, safe

_STYLES = {"+": GOOD, "-": BAD, " ": MUTED}
_MOST_HIGHLIGHTED = 200
_LEAST_SHARED = 0.4
"""Of the shorter line. Lines that share less are not an edit of each other."""


class _Row(NamedTuple):
    number: str
    sign: str
    text: Text


def diff_lines(diff: str, width: int, path: str = "") -> Lines:
    """Red and green mean a change, so only the lines around it are highlighted."""
    rows = list(_rows(diff))
    suffix = path.rpartition(".")[2] if "." in path else ""
    for row in [row for row in rows if row.sign == " "][:_MOST_HIGHLIGHTED]:
        for span in list(highlighted(row.text, suffix).spans):
            row.text.stylize_before("not dim", span.start, span.end)
    runs = [list(run) for _, run in groupby(rows, lambda row: row.sign)]
    for old, new in pairwise(runs):
        if (old[0].sign, new[0].sign) == ("-", "+") and len(old) == len(new):
            for before, after in zip(old, new, strict=True):
                _mark_change(before.text, after.text)
    digits = max((len(row.number) for row in rows), default=0)
    lines = Lines()
    for number, sign, text in rows:
        gutter = Text.assemble((f"{number:>{digits}} ", MUTED), (f"{sign} ", _STYLES[sign]))
        lines += indent(hang(text, width - len(gutter)), gutter)
    return lines


def diff_size(diff: str) -> Text:
    signs = [line[:1] for line in diff.split("\n")]
    return Text.assemble((f"+{signs.count('+')}", GOOD), " ", (f"-{signs.count('-')}", BAD))


def _rows(diff: str) -> Iterator[_Row]:
    old = new = 1
    for index, line in enumerate(diff.split("\n")):
        if hunk := re.match(r"@@ -(\d{1,9})\S* \+(\d{1,9})", line):
            old, new = int(hunk[1]), int(hunk[2])
            if index:
                yield _Row("⋮", " ", Text())
            continue
        sign = line[0] if line.startswith(("+", "-")) else " "
        text = safe(line.removeprefix(sign), _STYLES[sign])
        yield _Row(str(old if sign == "-" else new), sign, text)
        old += sign != "+"
        new += sign != "-"


def _mark_change(before: Text, after: Text) -> None:
    old, new = (re.findall(r"\w+|.", text.plain) for text in (before, after))
    head = _shared(old, new)
    tail = _shared(old[len(head) :][::-1], new[len(head) :][::-1])
    shorter = min(len(text.plain.strip()) for text in (before, after))
    if len("".join(head + tail).strip()) >= max(shorter * _LEAST_SHARED, 1):
        for text in (before, after):
            text.stylize("reverse", sum(map(len, head)), len(text) - sum(map(len, tail)))


def _shared(old: list[str], new: list[str]) -> list[str]:
    return [word for word, _ in takewhile(lambda it: it[0] == it[1], zip(old, new, strict=False))]
