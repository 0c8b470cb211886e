"""What people are shown. Front ends render these and never branch on a tool's name."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from ferrule.contracts.messages import Image, Value

MARKS = {"todo": " ", "in_progress": ">", "blocked": "!", "done": "x", "cancelled": "-"}

_CONTEXT = 3
_MOST_COMPARED = 600_000


class TextBlock(Value, tag="text", frozen=True):
    text: str
    language: str = ""
    """A hint for highlighting, such as `bash`, `json` or `markdown`."""


class DiffBlock(Value, tag="diff", frozen=True):
    path: str
    diff: str
    """Unified diff hunks, without file headers."""


class TableBlock(Value, tag="table", frozen=True):
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]


class CheckItem(Value, frozen=True):
    text: str
    status: Literal["todo", "in_progress", "blocked", "done", "cancelled"]


class ChecklistBlock(Value, tag="checklist", frozen=True):
    items: tuple[CheckItem, ...]


Block = TextBlock | DiffBlock | TableBlock | ChecklistBlock | Image


def diff_block(path: str, before: str, after: str) -> DiffBlock:
    return _diff_of(path, 0, before.splitlines(), after.splitlines())


def quick_diff(path: str, before: str, after: str) -> DiffBlock | None:
    """For files of any size. None if the stretch that differs would take too long to compare."""
    old, new = before.splitlines(), after.splitlines()
    start = _spare_lines(old, new)
    end = _spare_lines(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if sum(len(line) + 1 for line in old + new) > _MOST_COMPARED:
        return None
    return _diff_of(path, start, old, new)


def _spare_lines(old: Sequence[str], new: Sequence[str]) -> int:
    """How many of the first lines are the same, and are not needed as context."""
    differing = (at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1])
    return max(next(differing, min(len(old), len(new))) - _CONTEXT, 0)


def _diff_of(path: str, skipped: int, old: Sequence[str], new: Sequence[str]) -> DiffBlock:
    import difflib

    def renumbered(head: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda it: str(int(it[0]) + skipped), head)

    lines = list(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""))[2:]
    return DiffBlock(path, "\n".join(renumbered(it) if it[0] == "@" else it for it in lines))


def plain(blocks: Iterable[Block]) -> str:
    """For front ends that have no richer way to show blocks."""
    return "\n".join(map(_plain, blocks))


def _plain(block: Block) -> str:
    match block:
        case TextBlock():
            return block.text
        case DiffBlock():
            return f"--- {block.path}\n+++ {block.path}\n{block.diff}"
        case TableBlock():
            return _table([block.columns, *block.rows])
        case ChecklistBlock():
            return "\n".join(f"[{MARKS[item.status]}] {item.text}" for item in block.items)
    return f"[an image, {block.media_type}]"


def _table(rows: Sequence[Sequence[str]]) -> str:
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells, strict=False)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
