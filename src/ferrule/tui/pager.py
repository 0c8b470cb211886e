"""A widget that shows lines. They can be scrolled and selected, and only visible ones cost time."""

import textwrap

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from ferrule.tui.lines import Draw, Lines, console

_WHEEL_LINES = 3
_GUTTERS = ("┃ ", "  │ ")


class Pager(Widget):
    def __init__(self, draw: Draw = lambda width: [], *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines = Lines()
        self.top = 0
        self._draw = draw
        self._width = 0

    @property
    def below(self) -> int:
        """How many lines lie under the last visible one."""
        return max(len(self.lines) - self.top - self.size.height, 0)

    def show(self, draw: Draw) -> None:
        self._draw, self.top = draw, 0
        self.redraw()

    def redraw(self) -> None:
        before = self.lines
        self.lines = self._draw(self._width) if self._width else []
        if len(before) != len(self.lines):
            self.refresh(layout=True)
        elif any(old != new for old, new in zip(before, self.lines, strict=True)):
            self.refresh()

    def move(self, lines: int) -> None:
        self.top = max(min(self.top + lines, len(self.lines) - self.size.height), 0)
        self.refresh()

    def page(self, direction: int) -> None:
        self.move(direction * max(self.size.height - 2, 1))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        if width != self._width:
            self._width, self.lines = width, self._draw(width)
        return len(self.lines)

    def on_resize(self) -> None:
        self.resized()

    def resized(self) -> None:
        if self._width != self.size.width:
            self._width = self.size.width
            self.redraw()
        self.move(0)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.move(-_WHEEL_LINES)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.move(_WHEEL_LINES)

    def render_line(self, y: int) -> Strip:
        index = self.top + y
        line = self.lines[index] if index < len(self.lines) else Text()
        if self.text_selection and (span := self.text_selection.get_span(index)):
            line = line.copy()
            line.stylize("reverse", span[0], None if span[1] == -1 else span[1])
        strip = Strip(Text.assemble(line).render(console())).adjust_cell_length(self.size.width)
        return strip.apply_style(self.rich_style).apply_offsets(0, index)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        """Without the margin or the breaks of wrapping, so that code can be pasted as it is."""
        picked, goes_on = [], False
        for index, line in enumerate(self.lines):
            if span := selection.get_span(index):
                start, end = span
                start = max([start, *(len(bar) for bar in _GUTTERS if line.plain.startswith(bar))])
                text = (" " * start + line.plain[start : None if end < 0 else end]).rstrip()
                picked += [text.lstrip() if goes_on else text, line.end]
                goes_on = line.end != "\n"
        return textwrap.dedent("".join(picked)).strip(), "\n"
