"""The things that a transcript is made of. Each draws itself, and keeps what it drew."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from ferrule.contracts import events as ev
from ferrule.contracts.blocks import Block, DiffBlock, TextBlock
from ferrule.contracts.messages import Image, Source, ToolResult
from ferrule.contracts.text import count
from ferrule.tui import lines as ln
from ferrule.tui.blocks import block_lines
from ferrule.tui.diff import diff_lines, diff_size
from ferrule.tui.lines import Lines, indent, row, safe, wrap

if TYPE_CHECKING:
    from ferrule.tui.markdown import StreamingMarkdown

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_STATES = {
    "ok": ("✓", ln.GOOD, ""),
    "error": ("✗", ln.BAD, "failed"),
    "denied": ("⊘", ln.WARNING, "denied"),
    "interrupted": ("■", ln.WARNING, "interrupted"),
}
_LEVELS = {"info": ("·", ln.MUTED), "warning": ("!", "bold yellow"), "error": ("✗", ln.BAD)}
_SIGNS = (("/", "commands and skills"), ("@", "files"), ("!", "shell"), ("?", "keys"))
_STARTS = (
    ("/capabilities", "add skills and MCP servers"),
    ("/resume", "go on with an earlier session"),
    ("/model", "switch the model"),
    ("shift+tab", "switch between ask, auto and plan"),
)
_PROMPT_LINES = 12
_DIFF_LINES = 24
_ERROR_LINES = 3
_LIVE_LINES = 5
_LIVE_CALLS = 3
_MOST_CHARACTERS = 100_000
"""Of one prompt or command output, unfolded."""


def spinner() -> str:
    return _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]


class TranscriptEntry:
    tight = False
    """One-line entries follow each other with no blank line between."""
    read_from_top = False
    """If it is the newest entry and taller than the screen, its start shows and not its end."""

    def __init__(self) -> None:
        self.unfolded: bool | None = None
        """None follows the transcript's own setting."""
        self._drawn: tuple[int, bool, Lines] | None = None

    def lines(self, width: int, unfolded: bool) -> Lines:
        unfolded = unfolded if self.unfolded is None else self.unfolded
        if self._drawn is None or self._drawn[:2] != (width, unfolded):
            self._drawn = (width, unfolded, self.draw(width, unfolded))
        return self._drawn[2]

    def changed(self) -> None:
        self._drawn = None

    def draw(self, width: int, unfolded: bool) -> Lines:
        raise NotImplementedError


class Welcome(TranscriptEntry):
    def __init__(self, version: str, folder: str) -> None:
        super().__init__()
        self._title = Text.assemble(("Ferrule ", "bold"), row(f"{version} in {folder}", ln.MUTED))

    def draw(self, width: int, unfolded: bool) -> Lines:
        signs, starts = ln.legend(_SIGNS, width - 2), ln.legend(_STARTS, width)
        column = max(line.cell_len for line in signs) + 5
        if column + max(line.cell_len for line in starts) <= width - 2:
            for sign, start in zip(signs, starts, strict=True):
                sign.append(" " * (column - sign.cell_len)).append(start)
        body = [*wrap(self._title, width - 2), Text(), *signs]
        return indent(body, Text("◆ ", ln.ACCENT))


class PromptEntry(TranscriptEntry):
    """A prompt, from the user or from a machine."""

    def __init__(self, text: str, source: Source = "user", typed: str = "") -> None:
        """The command that was `typed` stands for the text until that is unfolded."""
        super().__init__()
        self.text = text
        self._typed = typed
        self._by_user = source == "user"

    def draw(self, width: int, unfolded: bool) -> Lines:
        text = self.text if unfolded else self._typed or self.text
        head = text[: _MOST_CHARACTERS if unfolded else _PROMPT_LINES * width]
        lines = wrap(safe(head, "bold" if self._by_user else ln.MUTED), width - 2)
        if not unfolded and (len(lines) > _PROMPT_LINES or head != text):
            lines = [*lines[:_PROMPT_LINES], _more(f"{len(text):,} characters in all")]
        elif head != text:
            lines += wrap(Text("… /export saves the rest", ln.MUTED), width - 2)
        bar = Text("┃ ", ln.ACCENT if self._by_user else ln.MUTED)
        return indent(lines, bar, bar)


class Streamed(TranscriptEntry):
    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.text = text

    def add(self, text: str) -> None:
        self.text += text
        self.changed()


class Reply(Streamed):
    _growing: "StreamingMarkdown | None" = None

    def draw(self, width: int, unfolded: bool) -> Lines:
        from ferrule.tui.markdown import StreamingMarkdown

        if self._growing is None or self._growing.width != width - 2:
            self._growing = StreamingMarkdown(width - 2)
        return indent(self._growing.lines(self.text))


class Thought(Streamed):
    tight = True

    def draw(self, width: int, unfolded: bool) -> Lines:
        size = count(len(self.text.split()), "word")
        head = Text(f"{'▾' if unfolded else '▸'} Reasoning, {size}", ln.MUTED)
        body = wrap(safe(self.text.strip(), "dim italic"), width - 2) if unfolded else []
        return [head, *indent(body)]


class Call(TranscriptEntry):
    tight = True

    def __init__(self, event: ev.ToolStarted | ev.ToolFinished) -> None:
        super().__init__()
        self.event = event
        self.printed = ""
        """The last lines that it showed while it ran."""
        self.inner: dict[str, ev.SubagentCall] = {}

    def draw(self, width: int, unfolded: bool) -> Lines:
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
        was_read = self.printed and not self.inner and not event.denial
        if was_read or (event.state == "interrupted" and "\n" in _result(event)):
            return _last_lines(_result(event), width, unfolded=False)
        return _glance(event, width)


class NoticeEntry(TranscriptEntry):
    tight = True

    def __init__(self, text: str, level: ev.Level = "info") -> None:
        super().__init__()
        self._text = text
        self._level = level

    def draw(self, width: int, unfolded: bool) -> Lines:
        mark, style = _LEVELS[self._level]
        text = safe(self._text, "" if self._level == "warning" else style)
        text.highlight_regex(r"`[^`\n]+`", ln.CODE)
        return indent(wrap(text, width - 2), Text(f"{mark} ", style))


class Output(TranscriptEntry):
    """What a command showed."""

    def __init__(self, command: str, blocks: Sequence[Block], failed: bool = False) -> None:
        super().__init__()
        self._command = PromptEntry(command)
        self._blocks = blocks
        self._failed = failed
        self.read_from_top = not command.startswith("!")

    def draw(self, width: int, unfolded: bool) -> Lines:
        mark = Text("✗ ", ln.BAD) if self._failed else "  "
        body = indent(block_lines(self._blocks, width - 2), mark)
        return [*self._command.draw(width, unfolded), *body]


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
        return diff_lines(_diffs(event)[0], width)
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
            return [_more(count(hidden, "earlier line")), *lines[hidden:]]
        return lines
    diffs = _diffs(event)
    if len(diffs) == len(event.blocks) == 1:
        # Only the start is drawn, since a new file may have any size.
        start = "\n".join(diffs[0][: _DIFF_LINES * width * 2].split("\n")[: _DIFF_LINES * 2])
        lines, undrawn = diff_lines(start, width), diffs[0].count("\n", len(start))
    else:
        lines, undrawn = _output(event, width) if diffs else [], 0
    if (hidden := len(lines) + undrawn - _DIFF_LINES) > 1:
        return [*lines[:_DIFF_LINES], _more(count(hidden, "more line"))]
    return lines


def _time(seconds: float) -> Text:
    brief = f"{max(seconds * 1000, 1):.0f}ms"
    return Text(ln.duration(seconds) if seconds >= 0.1 else brief, ln.MUTED)


def _more(what: str) -> Text:
    return Text(f"… {what} (ctrl+o unfolds)", ln.MUTED)
