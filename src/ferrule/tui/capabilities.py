"""The capabilities screen: what is installed, the marketplaces, and installing from a source."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Input
from textual.worker import Worker

from ferrule.app import Project
from ferrule.catalog import browse
from ferrule.catalog.types.reports import FileEntry, Listing, Option
from ferrule.contracts.advice import shown_on
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Progress, Question
from ferrule.contracts.operations import Answer
from ferrule.tui import lines as ln
from ferrule.tui.activity import progress_lines
from ferrule.tui.blocks import block_lines
from ferrule.tui.catalog_actions import CatalogActions, UserDeclined
from ferrule.tui.choosing_many import ManyPicker
from ferrule.tui.pager import Pager
from ferrule.tui.picker import Row, Rows, narrowed
from ferrule.tui.question import QuestionPanel

_INSTALLED, _SOURCE = "Installed", "From a source"
_TONES = {"": ln.MUTED, "good": ln.GOOD, "warn": ln.WARNING}
_NONE_YET = "Nothing is installed yet. Tab leads to the marketplaces."
_SOURCES = (
    ("./folder", "a skill, a plugin or a collection on this machine"),
    ("owner/repo", "the same in a git repository; any git URL works too"),
    ("npm:PACKAGE", "an MCP server from npm"),
    ("pypi:PACKAGE", "an MCP server from PyPI"),
    ("{…}", "pasted mcpServers JSON or a descriptor, or a file with one"),
    ("browser", "lets the model use this machine's Chrome"),
)


class Field(Input):
    """Takes a paste whole, where `Input` would keep its first line."""

    pasted = ""

    @property
    def whole(self) -> str:
        return self.pasted if self.value == ln.row(self.pasted).plain else self.value.strip()

    def _on_paste(self, event: events.Paste) -> None:
        event.prevent_default().stop()
        self.pasted = event.text.replace("\r\n", "\n").replace("\r", "\n")
        self.replace(ln.row(self.pasted).plain, *self.selection)


class CapabilitiesScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "turn(1)"),
        Binding("shift+tab", "turn(-1)"),
        Binding("escape", "back"),
    ]

    def __init__(self, project: Project) -> None:
        super().__init__(classes="page")
        self._project = project
        self._catalog = project.catalog
        self._actions = CatalogActions(self._catalog, self._ask, self._advance, self._choose)
        self._markets: Sequence[str] = browse.PROVIDERS
        self._tab = _INSTALLED
        self._listings: dict[str, Listing] = {}
        self._files: dict[str, FileEntry] = {}
        self._searched = ""
        self._work: Worker[None] | None = None
        self._progress: Progress | None = None
        self._panel: QuestionPanel | None = None
        self._head = Pager(self._head_lines)
        self._field = Field(compact=True, select_on_focus=False)
        self._rows = Rows()
        self._result = Pager(id="result")
        self._foot = Pager(self._foot_lines, id="keys")

    def compose(self) -> ComposeResult:
        yield from (self._head, self._field, self._result, self._rows, self._foot)

    def on_mount(self) -> None:
        self._open(_INSTALLED)
        self._run("Reading the catalog", self._reload)
        self.set_interval(0.1, self._tick)

    def on_input_changed(self) -> None:
        self._show([])
        if self._tab == _INSTALLED:
            self._list_installed(keep=False)

    def on_input_submitted(self) -> None:
        text, row, actions = self._field.whole, self._rows.current, self._actions
        if self._tab == _INSTALLED and row and row.value in self._files:
            entry = self._files[row.value]
            self._run("Working", partial(actions.manage_file, entry, self._project))
        elif self._tab == _INSTALLED and row:
            self._run("Working", partial(actions.manage, self._listings[row.value]))
        elif self._tab == _SOURCE and text:
            self._run("Checking the source", partial(actions.install_source, text))
        elif self._tab in self._markets and row and text == self._searched:
            self._run(f"Checking {row.value}", partial(actions.install_entry, self._tab, row.value))
        elif self._tab in self._markets and text:
            self._run(f"Searching {self._tab}", partial(self._search, text))

    def on_key(self, event: events.Key) -> None:
        if self._panel and event.key in ("pageup", "pagedown"):
            self._panel.body.page(1 if event.key == "pagedown" else -1)
        elif not self._panel:
            self._rows.take_key(event.key)

    def action_turn(self, step: int) -> None:
        if self._panel:
            self._panel.take_keys()
        elif not self._work:
            tabs = self._tabs()
            self._open(tabs[(tabs.index(self._tab) + step) % len(tabs)])

    def action_back(self) -> None:
        if self._panel:
            self._panel.decline()
        elif self._work:
            self._work.cancel()
        elif self.is_current:
            self.dismiss()

    def _tabs(self) -> list[str]:
        return [_INSTALLED, *self._markets, _SOURCE]

    def _open(self, tab: str) -> None:
        # A query is worth trying on the next marketplace too.
        if not (tab in self._markets and self._tab in self._markets):
            self._field.value = ""
        self._tab, self._searched = tab, ""
        self._head.redraw()
        self._show([])
        if tab == _INSTALLED:
            self._field.placeholder = "Type to narrow the list"
            self._list_installed(keep=False)
        elif tab == _SOURCE:
            self._field.placeholder = "Type or paste a source. It is checked before it is installed"
            self._rows.fill([], partial(ln.legend, _SOURCES))
        else:
            self._field.placeholder = f"Search {tab}"
            self._rows.fill([], "Type a few words, and press enter.")

    def _list_installed(self, *, keep: bool) -> None:
        rows = [
            Row(
                it.id,
                it.id,
                " · ".join(
                    filter(None, (it.kind, it.confinement, it.layer, it.description or it.origin))
                ),
                it.status,
                _TONES[it.tone],
            )
            for it in self._listings.values()
        ]
        rows += (
            Row(key, it.id, f"{it.kind} · {it.origin}", "Imported" if it.import_id else "File")
            for key, it in self._files.items()
        )
        empty = "Nothing matches." if rows else _NONE_YET
        self._rows.fill(narrowed(rows, self._field.value), empty, keep=keep)

    async def _search(self, query: str) -> Sequence[Block]:
        hits = await browse.search_any(self._catalog, query, self._tab)
        rows = [
            Row(it.id, it.id, it.description, f"{it.installs:,} installs" if it.installs else "")
            for it in hits
        ]
        self._searched = query
        self._rows.fill(rows, "Nothing was found.")
        return ()

    async def _reload(self) -> Sequence[Block]:
        listings = await asyncio.to_thread(self._catalog.listings)
        self._listings = {it.id: it for it in await self._project.with_shadows(listings)}
        self._files = {f"#{n}": it for n, it in enumerate(await self._project.in_files())}
        if self._tab == _INSTALLED:
            self._markets = [it.name for it in browse.marketplaces(self._catalog.config)]
            self._head.redraw()
            self._list_installed(keep=True)
        return ()

    def _run(self, label: str, action: Callable[[], Awaitable[Sequence[Block]]]) -> None:
        async def work() -> None:
            try:
                with shown_on("terminal"):
                    result = await action()
                if result:
                    await self._reload()
                    self._show(result)
            except UserDeclined:
                return
            except (FerruleError, OSError) as error:
                self._show([TextBlock(str(error))], failed=True)

        if not self._work:
            self._show([])
            self._progress = Progress("install", label)
            self._work = self.run_worker(work)

    def on_worker_state_changed(self, event: Worker.StateChanged) -> None:
        if event.worker is self._work and event.worker.is_finished:
            self._work = None
            self.set_focus(self._field)

    def _show(self, blocks: Sequence[Block], *, failed: bool = False) -> None:
        mark = Text("✗ ", ln.BAD) if failed else Text("✓ ", ln.GOOD)
        self._result.display = bool(blocks)
        self._result.show(lambda width: ln.indent(block_lines(blocks, width - 2), mark))

    def _advance(self, progress: Progress) -> None:
        self._progress = self._progress if progress.finished else progress

    async def _ask(self, question: Question) -> Answer:
        answered: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        panel = QuestionPanel("", question, answered.set_result, lambda _: self.set_focus(None))
        self._panel = panel
        self.add_class("asking")
        self.set_focus(None)
        await self.mount(panel, before=self._foot)
        self._tick()
        try:
            return await answered
        finally:
            self._panel = None
            self.remove_class("asking")
            panel.remove()

    async def _choose(self, options: Sequence[Option]) -> Sequence[str]:
        if names := await self.app.push_screen_wait(ManyPicker(options)):
            return names
        raise UserDeclined

    def _tick(self) -> None:
        if self._panel:
            self._panel.fit(self.size.height - self._head.size.height)
        self._foot.redraw()

    def _head_lines(self, width: int) -> ln.Lines:
        tabs = (
            Text(f" {it} ", "reverse bold" if it == self._tab else ln.MUTED) for it in self._tabs()
        )
        title = Text.assemble(("◆ ", ln.ACCENT), ("Capabilities", "bold"))
        lines = [Text(" ")]
        for tab in tabs:
            if lines[-1].cell_len + tab.cell_len > width:
                lines.append(Text(" "))
            lines[-1].append(tab)
        return [title, *lines]

    def _foot_lines(self, width: int) -> ln.Lines:
        if self._work and self._progress:
            cancel = Text("esc cancels", ln.MUTED)
            [line] = progress_lines([self._progress], width - len(cancel) - 2)
            return [ln.spread(line, cancel, width)]
        found = self._rows.current and self._field.whole == self._searched
        action = "manage" if self._tab == _INSTALLED else "check"
        action = "search" if self._tab in self._markets and not found else action
        return ln.keys(
            [("↑↓", "move"), ("enter", action), ("tab", "next page"), ("esc", "back")], width
        )
