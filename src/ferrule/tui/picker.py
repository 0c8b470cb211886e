"""A screen on which to choose one row of many, narrowed by typing."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Input
from textual.worker import Worker

from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError, in_words
from ferrule.contracts.text import count
from ferrule.tui import lines as ln
from ferrule.tui.blocks import block_lines
from ferrule.tui.pager import Pager

_PAUSE_SECONDS = 0.15
"""Slow work for a query or a row starts once no key has come for this long."""


class Row(NamedTuple):
    value: str
    label: str
    detail: str = ""
    state: str = ""
    style: str = ln.MUTED
    """Of the state."""


class Rows(Pager):
    """A list with a cursor. Its screen passes the keys on, so typing can go to a field."""

    def __init__(self) -> None:
        super().__init__(self._lines, id="rows")
        self.rows: Sequence[Row] = ()
        self._empty: str | ln.Draw = ""
        self._cursor = 0

    @property
    def current(self) -> Row | None:
        return self.rows[self._cursor] if self.rows else None

    def fill(self, rows: Sequence[Row], empty: str | ln.Draw, *, keep: bool = False) -> None:
        self.rows, self._empty = rows, empty
        self._cursor = max(min(self._cursor, len(rows) - 1), 0) if keep else 0
        self.redraw()

    def move(self, lines: int) -> None:
        self._cursor = max(min(self._cursor + lines, len(self.rows) - 1), 0)
        self.redraw()

    def resized(self) -> None:
        self._width = self.size.width
        self.redraw()

    def take_key(self, key: str) -> bool:
        page = self.size.height
        lines = {"up": -1, "down": 1, "pageup": -page, "pagedown": page}.get(key, 0)
        self.move(lines)
        return bool(lines)

    def _lines(self, width: int) -> ln.Lines:
        if not self.rows:
            if callable(self._empty):
                return ln.indent(self._empty(width - 2))
            return ln.indent(ln.wrap(ln.safe(self._empty, ln.MUTED), width - 2))
        height = self.size.height
        first = max(min(self._cursor - height // 2, len(self.rows) - height), 0)
        shown = self.rows[first : first + height]
        column = max((ln.row(row.label).cell_len for row in shown), default=0)
        column = min(column, width * 3 // 5 if any(row.detail for row in shown) else width)
        lines = ln.Lines()
        for index, row in enumerate(shown, first):
            active = index == self._cursor
            label = ln.clip(ln.row(row.label, ln.KEY if active else ""), column)
            label.align("left", column)
            detail = ln.row(row.detail[:300], ln.MUTED)
            left = Text.assemble(("❯ " if active else "  ", ln.KEY), label, "  ", detail)
            left.rstrip()
            lines.append(ln.spread(left, ln.row(row.state, row.style), width))
        return lines


class Picker(Screen[str | None]):
    def __init__(
        self,
        title: str,
        rows: Sequence[Row],
        intro: str = "",
        free: str = "",
        *,
        search: Callable[[str], Sequence[Row]] | None = None,
        preview: Callable[[str], Awaitable[Sequence[Block]]] | None = None,
        fixed: bool = False,
        start: int = 0,
    ) -> None:
        """`free` invites a value that is not listed, and is the field's placeholder.

        `search` finds more rows for a query, and `preview` says what choosing a value would do.
        A `fixed` list is short, and has no field to type in. `start` is the cursor's first row.
        """
        super().__init__(classes="page")
        self._is_fixed = fixed
        self._start = start
        self._search = search
        self._preview = preview
        self._searching: Worker[None] | None = None
        self._previewing: Worker[None] | None = None
        self._pane = Pager(id="preview")
        self._keys = Pager(self._key_lines, id="keys")
        self._heading = title
        self._intro = intro
        self._all = rows
        self._free = free
        self._rows = Rows()

    def compose(self) -> ComposeResult:
        yield Pager(lambda width: _heading(self._heading, self._intro, width))
        if not self._is_fixed:
            invitation = "Type to search" if self._search else "Type to narrow the list"
            yield Input(placeholder=self._free or invitation, compact=True)
        yield self._rows
        if self._preview:
            self._rows.styles.max_height = len(self._all)
            yield self._pane
        yield self._keys

    def on_mount(self) -> None:
        self._narrow("")
        self._rows.move(self._start)

    def on_input_changed(self, event: Input.Changed) -> None:
        self._narrow(event.value.strip())

    def on_input_submitted(self) -> None:
        if self._rows.current and self.is_current:
            self.dismiss(self._rows.current.value)

    def on_key(self, event: events.Key) -> None:
        if event.key == "escape" and self.is_current:
            self.dismiss(None)
        elif event.key == "enter" and self._is_fixed:
            self.on_input_submitted()
        elif self._preview and event.key in ("pageup", "pagedown"):
            self._pane.page(1 if event.key == "pagedown" else -1)
            self._keys.redraw()
        elif self._rows.take_key(event.key):
            self._moved()
        else:
            return
        event.stop()

    def _narrow(self, typed: str) -> None:
        rows = narrowed(self._all, typed)
        if self._free and typed and all(row.value != typed for row in rows):
            rows.append(Row(typed, typed, state="as typed"))
        none = "Searching…" if self._search else "Nothing matches."
        self._rows.fill(rows, none if typed else "There is nothing here yet.")
        self._moved()
        if self._searching:
            self._searching.cancel()
        if self._search and typed:
            self._searching = self.run_worker(partial(self._add_found, self._search, typed))

    async def _add_found(self, search: Callable[[str], Sequence[Row]], typed: str) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        shown = {row.value for row in self._rows.rows}
        found = [row for row in await asyncio.to_thread(search, typed) if row.value not in shown]
        self._rows.fill([*self._rows.rows, *found], "Nothing matches.", keep=True)

    def _moved(self) -> None:
        if self._previewing:
            self._previewing.cancel()
        if self._preview:
            self._show(())
            self._previewing = self.run_worker(partial(self._show_preview, self._preview))

    async def _show_preview(self, preview: Callable[[str], Awaitable[Sequence[Block]]]) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        try:
            blocks = await preview(row.value) if (row := self._rows.current) else ()
        except (FerruleError, OSError) as error:
            blocks = [TextBlock(in_words(error))]
        self._show(blocks)

    def _show(self, preview: Sequence[Block]) -> None:
        self._pane.show(partial(block_lines, preview))
        self._keys.redraw()

    def _key_lines(self, width: int) -> ln.Lines:
        keys = [("↑↓", "move"), ("enter", "choose"), ("esc", "cancel")]
        keys += [("pgup", "back")] if self._pane.top else []
        keys += [("pgdn", count(self._pane.below, "more line"))] if self._pane.below else []
        return ln.keys(keys, width)


def narrowed(rows: Sequence[Row], typed: str) -> list[Row]:
    words = typed.lower().split()
    texts = (f"{row.value} {row.label} {row.detail}".lower() for row in rows)
    return [row for row, text in zip(rows, texts, strict=True) if all(it in text for it in words)]


def _heading(title: str, intro: str, width: int) -> ln.Lines:
    lines = [ln.row(title, "bold"), *(ln.wrap(ln.safe(intro), width - 2) if intro else ())]
    return [*ln.indent(lines, Text("◆ ", ln.ACCENT)), Text()]
