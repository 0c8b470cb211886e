"""A screen on which to tick several members of a collection, narrowed by typing."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Input

from ferrule.catalog.types.reports import Option
from ferrule.tui import lines as ln
from ferrule.tui.pager import Pager
from ferrule.tui.picker import Row, Rows, narrowed

_KEYS = [
    ("↑↓", "move"),
    ("space", "tick"),
    ("ctrl+a", "all"),
    ("enter", "go on"),
    ("esc", "cancel"),
]


class ManyPicker(Screen[list[str]]):
    """Ends with the names that were ticked, or else with the one under the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space,tab", "tick", priority=True),
        Binding("ctrl+a", "tick_all", priority=True),
        Binding("escape,ctrl+c", "cancel", priority=True),
    ]

    def __init__(self, options: Sequence[Option]) -> None:
        super().__init__(classes="page")
        self._options = options
        self._ticked: set[str] = set()
        self._head = Pager(self._head_lines)
        self._field = _Search(placeholder="Type to narrow the list", compact=True)
        self._rows = Rows()

    def compose(self) -> ComposeResult:
        yield from (self._head, self._field, self._rows)
        yield Pager(lambda width: ln.keys(_KEYS, width), id="keys")

    def on_mount(self) -> None:
        self._fill(keep=False)

    def on_input_changed(self) -> None:
        self._fill(keep=False)

    def on_input_submitted(self) -> None:
        names = [it.name for it in self._options if it.name in self._ticked]
        if (names or self._rows.current) and self.is_current:
            self.dismiss(names or [it.value for it in filter(None, [self._rows.current])])

    def on_key(self, event: events.Key) -> None:
        if self._rows.take_key(event.key):
            event.stop()

    def action_tick(self) -> None:
        if row := self._rows.current:
            self._ticked ^= {row.value}
            self._fill(keep=True)

    def action_tick_all(self) -> None:
        """Of those that are shown. One in another repository is only ever ticked by itself."""
        near = {it.name for it in self._options if not it.elsewhere}
        shown = near.intersection(row.value for row in self._rows.rows)
        self._ticked = self._ticked - shown if shown <= self._ticked else self._ticked | shown
        self._fill(keep=True)

    def action_cancel(self) -> None:
        if self.is_current:
            self.dismiss([])

    def _fill(self, *, keep: bool) -> None:
        rows = narrowed(
            [
                Row(it.name, it.name, it.description, "elsewhere" if it.elsewhere else it.kind)
                for it in self._options
            ],
            self._field.value,
        )
        marks = ("[x]" if row.value in self._ticked else "[ ]" for row in rows)
        ticked = [
            row._replace(label=f"{mark} {row.label}") for row, mark in zip(rows, marks, strict=True)
        ]
        self._rows.fill(ticked, "Nothing matches.", keep=keep)
        self._head.redraw()

    def _head_lines(self, width: int) -> ln.Lines:
        title = Text.assemble(("◆ ", ln.ACCENT), ("Choose from this source", "bold"))
        tally = Text(f"{len(self._ticked):,} of {len(self._options):,} ticked", ln.MUTED)
        return [ln.spread(title, tally, min(width, 110))]


class _Search(Input):
    def check_consume_key(self, key: str, character: str | None) -> bool:
        return key != "space" and super().check_consume_key(key, character)


class _Alone(App[list[str]]):
    CSS_PATH = "style.tcss"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, options: Sequence[Option]) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self._options = options

    def on_mount(self) -> None:
        self.push_screen(ManyPicker(self._options), self.exit)


async def choose_many(options: Sequence[Option]) -> list[str]:
    """For the command line. It takes over the terminal until the user has chosen."""
    return await _Alone(options).run_async(mouse=False) or []
