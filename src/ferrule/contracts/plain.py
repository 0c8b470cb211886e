"""Blocks as plain text, for front ends that have no richer way to show them."""

from collections.abc import Iterable, Sequence

from ferrule.contracts.blocks import Block, ChecklistBlock, DiffBlock, TableBlock, TextBlock

MARKS = {"todo": " ", "in_progress": ">", "blocked": "!", "done": "x", "cancelled": "-"}


def plain(blocks: Iterable[Block]) -> str:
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
