"""The things that a transcript is made of. Each draws itself, and keeps what it drew."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from ferrule.contracts import events as ev
from ferrule.contracts.blocks import Block
from ferrule.contracts.messages import Source
from ferrule.contracts.text import count
from ferrule.tui import lines as ln
from ferrule.tui.blocks import block_lines
from ferrule.tui.lines import Lines, indent, row, safe, wrap

if TYPE_CHECKING:
    from ferrule.tui.markdown import StreamingMarkdown

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LEVELS = {"info": ("·", ln.MUTED), "warning": ("!", "bold yellow"), "error": ("✗", ln.BAD)}
_SIGNS = (("/", "commands and skills"), ("@", "files"), ("!", "shell"), ("?", "keys"))
_STARTS = (
    ("/capabilities", "add skills and MCP servers"),
    ("/resume", "go on with an earlier session"),
    ("/model", "switch the model"),
    ("shift+tab", "switch between ask, auto and plan"),
)
_PROMPT_LINES = 12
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

    def __init__(
        self, text: str, source: Source = "user", typed: str = "", images: int = 0
    ) -> None:
        """The command that was `typed` stands for the text until that is unfolded."""
        super().__init__()
        self.text = text
        self._typed = typed
        self._images = images
        self._by_user = source == "user"

    def draw(self, width: int, unfolded: bool) -> Lines:
        text = self.text if unfolded else self._typed or self.text
        head = text[: _MOST_CHARACTERS if unfolded else _PROMPT_LINES * width]
        lines = wrap(safe(head, "bold" if self._by_user else ln.MUTED), width - 2)
        if not unfolded and (len(lines) > _PROMPT_LINES or head != text):
            lines = [*lines[:_PROMPT_LINES], folded_away(f"{len(text):,} characters in all")]
        elif head != text:
            lines += wrap(Text("… /export saves the rest", ln.MUTED), width - 2)
        if self._images:
            lines.append(Text(f"{count(self._images, 'image')} attached", ln.MUTED))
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


class CommandOutput(TranscriptEntry):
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


def folded_away(what: str) -> Text:
    return Text(f"… {what} (ctrl+o unfolds)", ln.MUTED)
