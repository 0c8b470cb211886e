"""The conversation. Only its end is drawn, and earlier parts as the user scrolls to them."""

from collections.abc import Callable

from rich.text import Text
from textual import events

from ferrule.tui.entries import TranscriptEntry
from ferrule.tui.lines import Lines
from ferrule.tui.pager import Pager

_AHEAD = 100
"""Lines that are drawn above the visible ones."""
_MOST_KEPT = 2_000


class Transcript(Pager):
    def __init__(self, moved: Callable[[], None]) -> None:
        super().__init__(id="transcript")
        self.following = True
        self._moved = moved
        self._passed = 0
        """How many entries there were when the user last scrolled."""
        self._entries: list[TranscriptEntry] = []
        self._unfolded = False
        self._first: int | None = None
        """The earliest entry that is drawn. None: as many as fill the screen."""
        self._owners: list[TranscriptEntry] = []
        """The entry of each line."""

    def open(self, entries: list[TranscriptEntry]) -> None:
        self._entries, self._first = entries, None
        self.follow()

    def follow(self) -> None:
        self.following, self._passed = True, len(self._entries)
        self.redraw()

    def toggle_all(self) -> None:
        self._unfolded = not self._unfolded
        for entry in self._entries:
            entry.unfolded = None
        self._reflow()

    def redraw(self) -> None:
        if not self._width:
            return
        overgrown = len(self.lines) > _MOST_KEPT and not self.text_selection
        if self._first is None or (self.following and overgrown):
            self._first = self._reach_back(len(self._entries), self.size.height + _AHEAD)
        self._lay_out(self._first)
        end = max(len(self.lines) - self.size.height, 0)
        self.top = min(self._reading_starts() if self.following else self.top, end)
        self.refresh()

    def move(self, lines: int) -> None:
        if self._first and self.top + lines < 0:
            before = len(self.lines)
            self._first = self._reach_back(self._first, _AHEAD - lines)
            self._lay_out(self._first)
            self.top += len(self.lines) - before
        super().move(lines)
        if lines:
            self.following, self._passed = not self.below, len(self._entries)

    def resized(self) -> None:
        if self._width == self.size.width:
            self.redraw()
        else:
            self._width = self.size.width
            self._reflow()
        self._moved()

    def on_click(self, event: events.Click) -> None:
        index = self.top + event.y - self.gutter.top
        if self.text_selection or not 0 <= index < len(self._owners):
            return
        entry = self._owners[index]
        entry.unfolded = not (self._unfolded if entry.unfolded is None else entry.unfolded)
        # The line that was clicked stays where it is.
        self.following = False
        self.redraw()
        self.following = not self.below

    def _reading_starts(self) -> int:
        if len(self._entries) > self._passed and (last := self._entries[-1]).read_from_top:
            return len(self.lines) - len(last.lines(self._width, self._unfolded))
        return len(self.lines)

    def _reflow(self) -> None:
        """When every entry changes its height, the one at the top keeps its place."""
        anchor = self._owners[self.top : self.top + 1] if not self.following else []
        # A reply that was started over has left the entries since it was drawn.
        self._first = next((at for at, it in enumerate(self._entries) if it in anchor), None)
        before = [at for at, it in enumerate(self._owners) if it in anchor]
        top, self.top = self.top, 0
        self.redraw()
        # The old count may include the blank line above the entry.
        height = sum(it in anchor for it in self._owners)
        if before and len(before) - height in (0, 1):
            self.move(height - (before[-1] + 1 - top))

    def _reach_back(self, index: int, lines: int) -> int:
        while index > 0 and lines > 0:
            index -= 1
            lines -= len(self._entries[index].lines(self._width, self._unfolded))
        return index

    def _lay_out(self, first: int) -> None:
        self.lines, self._owners, joins = Lines(), [], True
        for entry in self._entries[first:]:
            lines = entry.lines(self._width, self._unfolded)
            if not lines:
                continue
            if self.lines and not (joins and entry.tight):
                self.lines.append(Text())
                self._owners.append(entry)
            self.lines += lines
            self._owners += [entry] * len(lines)
            joins = entry.tight and len(lines) == 1
