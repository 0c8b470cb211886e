"""The generic blocks of tool results, questions and commands, as lines."""

import re
from collections.abc import Iterable
from itertools import groupby

from rich.text import Text

from ferrule.contracts.blocks import (
    Block,
    CheckItem,
    ChecklistBlock,
    DiffBlock,
    TableBlock,
    TextBlock,
)
from ferrule.tui import lines as ln
from ferrule.tui.code import code_lines
from ferrule.tui.diff import diff_lines, diff_size
from ferrule.tui.lines import ACCENT, GOOD, MUTED, WARNING, Lines, indent, row, safe, spaced, wrap
from ferrule.tui.table import table_lines

_MOST_BLANK = 3
_CHECKS = {
    "todo": ("○", MUTED, ""),
    "in_progress": ("●", ACCENT, "bold"),
    "blocked": ("!", WARNING, ""),
    "done": ("✓", GOOD, MUTED),
    "cancelled": ("-", MUTED, "dim strike"),
}


def block_lines(blocks: Iterable[Block], width: int, *, exact: bool = False) -> Lines:
    """`exact` is for what the user approves: Markdown shows as its source, which hides nothing."""
    lines = spaced(_block(block, width, exact) for block in blocks)
    return _without_gaps(lines) if exact else lines


def check_line(item: CheckItem) -> Text:
    mark, mark_style, style = _CHECKS[item.status]
    return Text.assemble((f"{mark} ", mark_style), row(item.text, style))


def _block(block: Block, width: int, exact: bool) -> Lines:
    match block:
        case TextBlock(language="markdown") if not exact:
            from ferrule.tui.markdown import markdown_lines

            return markdown_lines(block.text, width)
        case TextBlock(language=""):
            texts = block.text.rstrip("\n").split("\n")
            return [line for text in texts for line in _plain(text, width)]
        case TextBlock(language="bash"):
            command = code_lines(block.text.removesuffix("\n"), "bash", width - 2)
            return indent(command, Text("$ ", ACCENT))
        case TextBlock():
            return code_lines(block.text.removesuffix("\n"), block.language, width)
        case DiffBlock():
            title = Text.assemble(safe(block.path, "bold"), "  ", diff_size(block.diff))
            return [*wrap(title, width), *diff_lines(block.diff, width, block.path)]
        case TableBlock():
            rows = [
                [row(cell, "" if column else ln.CODE) for column, cell in enumerate(cells)]
                for cells in block.rows
            ]
            return table_lines([row(name) for name in block.columns], rows, width)
        case ChecklistBlock():
            return [line for item in block.items for line in ln.hang(check_line(item), width, 2)]
    return [row(f"[an image, {block.media_type}, {len(block.data) * 3 // 4:,} bytes]", MUTED)]


def _without_gaps(lines: Lines) -> Lines:
    """A run of blank lines is counted, so that it pushes nothing out of sight."""
    kept = Lines()
    for blank, group in groupby(lines, lambda line: not line.plain.strip()):
        run = list(group)
        gap = blank and len(run) > _MOST_BLANK
        kept += [Text(f"⋮ {len(run):,} blank lines", WARNING)] if gap else run
    return kept


def _plain(line: str, width: int) -> Lines:
    """A long line goes on under its own indent, or after its `Label:`."""
    text = safe(line.removesuffix("\r"))
    label = re.match(r" {0,8}[A-Za-z]{1,10}: +", text.plain)
    if label and label[0].strip() == "Warning:":
        text.stylize(WARNING)
    return ln.hang(text, width, label.end() if label else None)
