"""The standing displays around the editor: work under way, open tasks and the status line."""

import time
from collections.abc import Iterable

from rich.text import Text

from ferrule.contracts.blocks import ChecklistBlock
from ferrule.contracts.events import Progress, Status
from ferrule.core import Session
from ferrule.tui import lines as ln
from ferrule.tui.blocks import block_lines, check_lines
from ferrule.tui.entries import spinner
from ferrule.tui.feed import Feed
from ferrule.tui.lines import MUTED, Lines, row

_BAR = 20
_MOST_ROWS = 3
_DOT = Text(" · ", MUTED)


def progress_line(progress: Progress, width: int) -> Text:
    label = Text.assemble((f"{spinner()} ", ln.ACCENT), row(progress.label))
    if not progress.total:
        return ln.clip(label, width)
    share = min(max(progress.done / progress.total, 0), 1)
    filled = round(share * _BAR)
    bar = Text.assemble(("━" * filled, ln.ACCENT), ("─" * (_BAR - filled), MUTED), f" {share:.0%}")
    return Text.assemble(ln.clip(label, width - _BAR - 7), "  ", bar)


def activity_lines(feed: Feed, width: int) -> Lines:
    lines = [progress_line(it, width) for it in list(feed.progress.values())[:_MOST_ROWS]]
    if feed.busy and not feed.questions:
        spent = ln.duration(time.time() - feed.since)
        mark = "  " if lines else f"{spinner()} "
        doing = ln.clip(Text.assemble((mark, ln.ACCENT), row(feed.doing)), width - 28)
        lines.append(Text.assemble(doing, (f"  {spent} · esc interrupts", MUTED)))
    for text in feed.waiting[-_MOST_ROWS:]:
        lines.append(ln.clip(row(f"↳ queued: {text[: width * 2]}", MUTED), width))
    return lines


def panel_lines(statuses: Iterable[Status], rows: int, width: int) -> Lines:
    lines = Lines()
    for block in (block for status in statuses for block in status.blocks):
        if isinstance(block, ChecklistBlock):
            lines += _open_items(block, rows, width)
        else:
            lines += block_lines([block], width)[:rows]
    return lines


def _open_items(block: ChecklistBlock, rows: int, width: int) -> Lines:
    items = [item for item in block.items if item.status not in ("done", "cancelled")]
    items.sort(key=lambda item: item.status != "in_progress")
    title = f"Tasks: {len(block.items) - len(items)} of {len(block.items)} done"
    more = f" · /todo shows {len(items) - rows} more" if len(items) > rows else ""
    firsts = (check_lines(item, 10_000)[0] for item in items[:rows])
    return [Text(title + more, MUTED), *(ln.clip(line, width) for line in firsts)]


def status_line(session: Session, used: int, sandbox: Text, width: int) -> Text:
    """Parts take their short forms when the line is too narrow, the model's name first."""
    model, usage, perms = session.model, session.history.usage, session.policy.perms
    share = min(used / model.window, 1)
    window = Text(f"{share:.0%} of {ln.short(model.window)}", ln.WARNING if share > 0.8 else MUTED)
    tokens = Text(f"↑{ln.short(usage.input_tokens)} ↓{ln.short(usage.output_tokens)}", MUTED)
    mode = Text(perms, {"ask": MUTED, "allow": ln.WARNING, "yolo": "bold red"}[perms])
    gate = Text(f"gate {session.gate}", MUTED)
    others = [row(it.text, MUTED) for it in session.log.statuses.values() if it.text]
    name = model.name.rpartition("/")[2]
    for label, with_gate in ((model.name, True), (name, True), (name, session.gate != 2)):
        right = _DOT.join(filter(None, [mode, gate if with_gate else None, sandbox, *others]))
        left = _DOT.join([row(label), window, tokens])
        if left.cell_len + right.cell_len + 2 <= width:
            break
    else:
        right = ln.clip(right, width // 2)
        room = width - right.cell_len - window.cell_len - tokens.cell_len - 8
        left = _DOT.join([ln.clip(row(name), max(room, 8)), window, tokens])
    return ln.spread(left, right, width)
