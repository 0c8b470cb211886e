"""The generic blocks of tool results, questions and commands, as lines."""

import re
from collections.abc import Iterable

from rich.text import Text

from ferrule.contracts.blocks import (
    Block,
    CheckItem,
    ChecklistBlock,
    DiffBlock,
    TableBlock,
    TextBlock,
)
from ferrule.tui.code import code_lines, diff_lines, diff_size
from ferrule.tui.lines import ACCENT, GOOD, MUTED, WARNING, Lines, indent, row, safe, spaced, wrap
from ferrule.tui.table import table_lines

_CHECKS = {
    "todo": ("○", MUTED, ""),
    "in_progress": ("●", ACCENT, "bold"),
    "blocked": ("!", WARNING, ""),
    "done": ("✓", GOOD, MUTED),
    "cancelled": ("-", MUTED, "dim strike"),
}


def block_lines(blocks: Iterable[Block], width: int, *, exact: bool = False) -> Lines:
    """`exact` is for what the user approves: Markdown shows as its source, which hides nothing."""
    return spaced(_block(block, width, exact) for block in blocks)


def check_lines(item: CheckItem, width: int) -> Lines:
    mark, mark_style, style = _CHECKS[item.status]
    return indent(wrap(safe(item.text, style), width - 2), Text(f"{mark} ", mark_style))


def _block(block: Block, width: int, exact: bool) -> Lines:
    match block:
        case TextBlock(language="markdown") if not exact:
            from ferrule.tui.markdown import markdown_lines

            return markdown_lines(block.text, width)
        case TextBlock(language=""):
            return [
                line for text in block.text.rstrip("\n").split("\n") for line in _hung(text, width)
            ]
        case TextBlock():
            return code_lines(block.text.removesuffix("\n"), block.language, width)
        case DiffBlock():
            title = Text.assemble(safe(block.path, "bold"), "  ", diff_size(block.diff))
            return [*wrap(title, width), *diff_lines(block.diff, width)]
        case TableBlock():
            rows = [[row(cell) for cell in cells] for cells in block.rows]
            return table_lines([row(name) for name in block.columns], rows, width)
        case ChecklistBlock():
            return [line for item in block.items for line in check_lines(item, width)]
    return [row(f"[an image, {block.media_type}, {len(block.data) * 3 // 4:,} bytes]", MUTED)]


def _hung(line: str, width: int) -> Lines:
    """A long line goes on under its own indent, or after its `Label:`."""
    lead = re.match(r" {0,8}(\w{1,10}: +)?", line[:24])
    cut = lead.end() if lead else 0
    return indent(wrap(safe(line[cut:].removesuffix("\r")), width - cut), line[:cut])
