"""Tool calls and the user's own commands in the transcript, while they run and after."""

import itertools
import time
from collections.abc import Sequence

from rich.text import Text

from ferrule.contracts import events as ev
from ferrule.contracts.blocks import DiffBlock, TextBlock
from ferrule.contracts.messages import Image, ToolResult
from ferrule.contracts.text import count
from ferrule.tui import lines as ln
from ferrule.tui.blocks import block_lines
from ferrule.tui.diff import diff_lines, diff_size
from ferrule.tui.entries import PromptEntry, TranscriptEntry, folded_away, spinner
from ferrule.tui.lines import Lines, indent, row, safe, wrap

_STATES = {
    "ok": ("✓", ln.GOOD, ""),
    "error": ("✗", ln.BAD, "failed"),
    "denied": ("⊘", ln.WARNING, "denied"),
    "interrupted": ("■", ln.WARNING, "interrupted"),
}
_DIFF_LINES = 24
_ERROR_LINES = 3
_LIVE_LINES = 5
_LIVE_CALLS = 3
_FEWEST_FOLDED = 5


class CallRow(TranscriptEntry):
    tight = True

    def __init__(self, event: ev.ToolStarted | ev.ToolFinished) -> None:
        super().__init__()
        self.event = event
        self.printed = ""
        """The last lines that it showed while it ran."""
        self.was_answered = False
        """It put a question of its own, so its result holds the user's choice."""
        self.inner: dict[str, ev.SubagentCall] = {}
        self._likes: list[CallRow] = []
        """The run of like calls that it is folded into. The last of them draws all."""

    @property
    def like(self) -> str:
        """Its tool, if it went well and has nothing that must be seen."""
        event = self.event
        is_plain = isinstance(event, ev.ToolFinished) and event.state == "ok" and not _diffs(event)
        return event.tool if is_plain and not self.was_answered else ""

    def draw(self, width: int, unfolded: bool) -> Lines:
        if not self._likes:
            return self._alone(width, unfolded)
        if self is not self._likes[-1]:
            return []
        size = Text(f"  {count(len(self._likes), 'call')}", ln.MUTED)
        titles = row(", ".join(it.event.title for it in self._likes[:20]))
        name = Text(" ").join([row(self.like, "bold"), titles])
        head = Text.assemble(("✓ ", ln.GOOD), ln.clip(name, width - 2 - size.cell_len), size)
        # A click lists the calls, and ctrl+o also shows what each gave.
        rows = (it._alone(width - 2, self.unfolded is None) for it in self._likes if unfolded)
        return [head, *indent([line for lines in rows for line in lines])]

    def _alone(self, width: int, unfolded: bool) -> Lines:
        event = self.event
        name = Text(" ").join(filter(None, [row(event.tool, "bold"), row(event.title)]))
        if isinstance(event, ev.ToolStarted):
            mark, facts = Text(f"{spinner()} ", ln.ACCENT), [_time(time.time() - event.time)]
            body = _last_lines(self.printed, width - 4, unfolded)
        else:
            sign, style, state = _STATES[event.state]
            mark = Text(f"{sign} ", style)
            size = [Text(count(len(self.inner), "call"), ln.MUTED)] if self.inner else _size(event)
            facts = [Text(state, style)] if state else size
            facts += [_time(event.seconds)] if event.seconds or not state else []
            body = _output(event, width - 4) if unfolded else self._folded(event, width - 4)
        if unfolded or isinstance(event, ev.ToolStarted):
            calls = list(self.inner.values())[None if unfolded else -_LIVE_CALLS :]
            body = [*(_inner_line(call, width - 4) for call in calls), *body]
        tail = Text("  ").join([Text(), *facts])
        room = width - 2 - tail.cell_len
        head = wrap(name, room) if unfolded else [ln.clip(name, room)]
        head[-1] = Text.assemble(head[-1], tail)
        bar = Text("  │ ", ln.MUTED)
        return [*indent(head, mark), *indent(body, bar, bar)]

    def _folded(self, event: ev.ToolFinished, width: int) -> Lines:
        """What could be read while it ran stays."""
        was_read = (self.printed or self.was_answered) and not self.inner and not event.denial
        if was_read or (event.state == "interrupted" and "\n" in _result(event)):
            return _last_lines(_result(event), width, unfolded=False)
        return _glance(event, width)


def fold_like_calls(entries: Sequence[TranscriptEntry]) -> None:
    """Makes one row of each run of like calls among the newest entries."""
    newest = itertools.takewhile(lambda it: isinstance(it, CallRow), reversed(entries))
    calls = [it for it in newest if isinstance(it, CallRow)][::-1]
    for tool, run in itertools.groupby(calls, lambda it: it.like):
        if tool and len(likes := list(run)) >= _FEWEST_FOLDED:
            opened = next((it.unfolded for it in reversed(likes) if it.unfolded), None)
            for call in likes:
                call._likes, call.unfolded = likes, None
                call.changed()
            likes[-1].unfolded = opened


class ChangedFiles(TranscriptEntry):
    """What a command did to files."""

    def __init__(self, event: ev.FilesChanged) -> None:
        super().__init__()
        self._blocks = event.blocks

    def draw(self, width: int, unfolded: bool) -> Lines:
        lines = block_lines(self._blocks, width - 2)
        if not unfolded and (hidden := len(lines) - _DIFF_LINES) > 1:
            lines = [*lines[:_DIFF_LINES], folded_away(count(hidden, "more line"))]
        return indent(lines)


class OwnCommand(TranscriptEntry):
    """The user's `!command` while it runs."""

    def __init__(self, command: str) -> None:
        super().__init__()
        self._command = PromptEntry(command)
        self.printed = ""

    def draw(self, width: int, unfolded: bool) -> Lines:
        body = _last_lines(self.printed, width - 2, unfolded=True)
        return [*self._command.draw(width, unfolded), *indent(body)]


def _last_lines(text: str, width: int, unfolded: bool) -> Lines:
    texts = text.rstrip().split("\n") if text.strip() else []
    if unfolded:
        return [line for it in texts for line in wrap(safe(it, ln.MUTED), width)]
    return [ln.clip(safe(it[: width * 2], ln.MUTED), width) for it in texts[-_LIVE_LINES:]]


def _inner_line(call: ev.SubagentCall, width: int) -> Text:
    sign, style, _ = _STATES.get(call.state) or ("…", ln.ACCENT, "")
    return ln.clip(Text.assemble((f"{sign} ", style), row(f"{call.tool} {call.title}")), width)


def _diffs(event: ev.ToolFinished) -> list[str]:
    return [block.diff for block in event.blocks if isinstance(block, DiffBlock) and block.diff]


def _path(event: ev.ToolFinished) -> str:
    return next(block.path for block in event.blocks if isinstance(block, DiffBlock))


def _result(event: ev.ToolFinished) -> str:
    return "".join(part.text for part in event.message.parts if isinstance(part, ToolResult))


def _size(event: ev.ToolFinished) -> list[Text]:
    """How much changed, or how much there is to unfold."""
    if diffs := _diffs(event):
        return [diff_size("\n".join(diffs))]
    lines = 0 if event.blocks else len(_result(event).splitlines())
    return [Text(count(lines, "line"), ln.MUTED)] if lines > 1 else []


def _output(event: ev.ToolFinished, width: int) -> Lines:
    if len(_diffs(event)) == len(event.blocks) == 1:
        return diff_lines(_diffs(event)[0], width, _path(event))
    images = [part for part in event.message.parts if isinstance(part, Image)]
    return block_lines(event.blocks or [TextBlock(_result(event)), *images], width)


def _glance(event: ev.ToolFinished, width: int) -> Lines:
    """What shows without being asked for: a change, or why the call failed."""
    if event.denial:
        fix = f" Allow it with {event.denial.fix}." if event.denial.fix else ""
        return wrap(safe(event.denial.reason + fix, ln.MUTED), width)
    if event.state == "error":
        lines = wrap(safe(_result(event).strip(), ln.MUTED), width)
        if (hidden := len(lines) - _ERROR_LINES) > 1:
            return [folded_away(count(hidden, "earlier line")), *lines[hidden:]]
        return lines
    diffs = _diffs(event)
    if len(diffs) == len(event.blocks) == 1:
        # Only the start is drawn, since a new file may have any size.
        start = "\n".join(diffs[0][: _DIFF_LINES * width * 2].split("\n")[: _DIFF_LINES * 2])
        lines, undrawn = diff_lines(start, width, _path(event)), diffs[0].count("\n", len(start))
    else:
        lines, undrawn = _output(event, width) if diffs else [], 0
    if (hidden := len(lines) + undrawn - _DIFF_LINES) > 1:
        return [*lines[:_DIFF_LINES], folded_away(count(hidden, "more line"))]
    return lines


def _time(seconds: float) -> Text:
    brief = f"{max(seconds * 1000, 1):.0f}ms"
    return Text(ln.duration(seconds) if seconds >= 0.1 else brief, ln.MUTED)
