"""What people are shown. Front ends render these and never branch on a tool's name."""

from collections.abc import Iterable, Sequence
from typing import Literal

from ferrule.contracts.messages import Image, Value

MARKS = {"todo": " ", "in_progress": ">", "blocked": "!", "done": "x", "cancelled": "-"}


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
    import difflib

    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="")
    return DiffBlock(path, "\n".join(list(lines)[2:]))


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
