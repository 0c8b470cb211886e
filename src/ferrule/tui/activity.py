"""What stands above the editor: work under way, queued prompts and open tasks."""

import time
from collections.abc import Iterable, Sequence

from rich.text import Text

from ferrule.contracts.blocks import ChecklistBlock
from ferrule.contracts.events import Progress, Status
from ferrule.tui import lines as ln
from ferrule.tui.blocks import block_lines, check_line
from ferrule.tui.chat_state import ChatState
from ferrule.tui.entries import spinner
from ferrule.tui.lines import MUTED, Lines, row

_BAR = 20
_MOST_ROWS = 3
_LEAST_TASK = 16
"""Columns. A task is counted and not shown, rather than cut shorter than this."""


def progress_lines(works: Sequence[Progress], width: int) -> Lines:
    labels = [Text.assemble((f"{spinner()} ", ln.ACCENT), row(it.label)) for it in works]
    column = min(max((label.cell_len for label in labels), default=0), width - _BAR - 7)
    lines = Lines()
    for work, label in zip(works, labels, strict=True):
        if work.total:
            share = min(max(work.done / work.total, 0), 1)
            filled = round(share * _BAR)
            bar = (("━" * filled, ln.ACCENT), ("─" * (_BAR - filled), MUTED), f" {share:.0%}")
            lines.append(Text.assemble(ln.spread(label, Text(), column), "  ", *bar))
        else:
            lines.append(ln.clip(label, width))
    return lines


def work_lines(state: ChatState, width: int) -> Lines:
    lines = progress_lines(list(state.progress.values())[:_MOST_ROWS], width)
    if state.busy and not state.questions:
        spent = ln.duration(time.time() - state.since)
        mark = "  " if lines else f"{spinner()} "
        doing = ln.clip(Text.assemble((mark, ln.ACCENT), row(state.doing)), width - 28)
        lines.append(Text.assemble(doing, (f"  {spent} · esc interrupts", MUTED)))
    queued = list(state.queued.values())[-_MOST_ROWS:]
    for number, text in enumerate(queued, 1):
        hint = Text("↑ takes it back" if number == len(queued) else "", MUTED)
        lines.append(ln.spread(row(f"↳ queued: {text[: width * 2]}", MUTED), hint, width))
    return lines


def standing_lines(statuses: Iterable[Status], rows: int, width: int) -> Lines:
    lines = Lines()
    for block in (block for status in statuses for block in status.blocks):
        if isinstance(block, ChecklistBlock):
            lines += _open_tasks(block, rows, width)
        else:
            lines += block_lines([block], width)[:rows]
    return lines


def _open_tasks(block: ChecklistBlock, rows: int, width: int) -> Lines:
    """One to a row, or side by side where there is only one row."""
    items = [item for item in block.items if item.status not in ("done", "cancelled")]
    items.sort(key=lambda item: item.status != "in_progress")
    title = Text(f"▪ Tasks {len(block.items) - len(items)}/{len(block.items)}  ", MUTED)
    room = width - len(title) - len(f"  +{len(items)} more")
    lines = Lines()
    for shown, task in enumerate(map(check_line, items)):
        if len(lines) < rows:
            lines.append(ln.clip(task, room))
        elif rows == 1 and room - lines[0].cell_len - 3 >= min(task.cell_len, _LEAST_TASK):
            lines[0] = ln.clip(Text.assemble(lines[0], "   ", task), room)
        else:
            lines[-1].append(f"  +{len(items) - shown} more", MUTED)
            break
    return ln.indent(lines, title)
