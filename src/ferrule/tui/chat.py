"""The main screen: the transcript, and under it the open question, the editor and the status."""

import asyncio
import time
from contextlib import suppress
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.screen import Screen
from textual.widgets import Static

from ferrule.app import Project
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Level
from ferrule.contracts.operations import Answer, Interrupt
from ferrule.contracts.text import count
from ferrule.core import Session
from ferrule.tui import completion, status
from ferrule.tui import lines as ln
from ferrule.tui.editor import Editor
from ferrule.tui.entries import Output, Remark
from ferrule.tui.feed import Feed
from ferrule.tui.history import History
from ferrule.tui.keys import KEYS
from ferrule.tui.pager import Pager
from ferrule.tui.question import QUIET_SECONDS, QuestionPanel
from ferrule.tui.transcript import Transcript

_FRAME_SECONDS = 1 / 30
_SPIN_SECONDS = 0.1
_HINT_SECONDS = 2.5
_FILES_SECONDS = 10


class Chat(Screen[None]):
    AUTO_FOCUS = "#editor"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "interrupt"),
        Binding("tab", "switch"),
        Binding("ctrl+c", "cancel", priority=True),
        Binding("ctrl+d", "leave", priority=True),
        Binding("ctrl+o", "unfold", priority=True),
        Binding("ctrl+r", "copy_reply"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("ctrl+end", "follow", priority=True),
    ]

    def __init__(self, project: Project) -> None:
        super().__init__()
        self.session: Session | None = None
        self.feed = Feed()
        self.sandbox = Text()
        self.editor = Editor(History(project), self._complete)
        self.transcript = Transcript()
        self.panel: QuestionPanel | None = None
        self._last_key = 0.0
        self._project = project
        self._displays = [
            Pager(self._activity, id="activity"),
            Pager(self._offers, id="offers"),
            Pager(self._status, id="status"),
        ]
        self._changed = asyncio.Event()
        self._asked_at: float | None = None
        self._hint = ("", 0.0)
        self._used = (-1, 0)
        self._files: list[str] = []
        self._listed_at = -float("inf")

    def compose(self) -> ComposeResult:
        activity, offers, line = self._displays
        yield from (self.transcript, activity, offers)
        yield Horizontal(Static("❯", id="mark"), self.editor, id="prompt")
        yield line

    def on_mount(self) -> None:
        self.run_worker(self._paint())

    def attach(self, session: Session, feed: Feed) -> None:
        self.session, self.feed, self._used = session, feed, (-1, 0)
        self.transcript.open(feed.entries)
        session.start().add_done_callback(lambda _: self.touch())
        self.touch()

    def touch(self) -> None:
        """Asks for a new frame. Many changes share one."""
        self._changed.set()

    def remark(self, text: str, level: Level = "warning") -> None:
        self.feed.entries.append(Remark(text, level))
        self.touch()

    def hint(self, text: str) -> None:
        self._hint = (text, time.monotonic() + _HINT_SECONDS)
        self.touch()

    def keep_unsent(self) -> None:
        if text := self.editor.whole.strip():
            History(self._project).add(text)

    # Keys

    def on_editor_offered(self) -> None:
        self.touch()

    def on_editor_keys_wanted(self) -> None:
        self.feed.entries.append(Output("Keys", [KEYS]))
        self.transcript.follow()

    def intercept(self, event: events.Key | events.Paste) -> bool:
        """Sees input before any widget does, and says whether it is used up.

        Text that answers nothing moves the focus at once, so that no later letter of it can answer.
        """
        self._last_key = time.monotonic()
        asking = self.is_current and self.focused is self.panel and not event.is_forwarded
        if self.panel is None or not asking:
            return False
        if isinstance(event, events.Key):
            if not event.is_printable:
                return False
            if self.panel.take(event.character or ""):
                return True
        self.set_focus(self.editor)
        return False

    def action_switch(self) -> None:
        self._asked_at = None
        if self.panel and self.editor.has_focus:
            self.panel.take_keys()
        else:
            self.set_focus(self.editor)

    def action_interrupt(self) -> None:
        if self.session and self.feed.busy:
            self.session.send(Interrupt())
        elif self.panel and self.panel.has_focus_within:
            self.panel.decline()
        else:
            self.clear_selection()
            self.transcript.follow()

    def action_cancel(self) -> None:
        again = "Press ctrl+c again to quit"
        if text := self.editor.selected_text or self.get_selected_text():
            self.copy(text)
            self.clear_selection()
        elif self.editor.text:
            self.editor.shelve()
        elif self._shown_hint == again:
            self.app.exit()
        else:
            if self.feed.busy:
                self.action_interrupt()
            self.hint(again)

    def action_leave(self) -> None:
        if self.editor.text or not self.editor.has_focus:
            raise SkipAction
        self.app.exit()

    def action_unfold(self) -> None:
        self.transcript.toggle_all()

    def action_copy_reply(self) -> None:
        self.copy(self.feed.last_reply)

    def action_page(self, direction: int) -> None:
        body = self.panel.body if self.panel else None
        (body if body and (body.top or body.below) else self.transcript).page(direction)

    def action_follow(self) -> None:
        self.transcript.follow()

    def copy(self, text: str) -> None:
        if text:
            self.app.copy_to_clipboard(text)
            self.hint(f"Copied {count(len(text), 'character')}")

    # Drawing

    async def _paint(self) -> None:
        while True:
            self._changed.clear()
            start = time.monotonic()
            await self._frame()
            # A slow frame earns a longer pause, so that keys and the session keep their share.
            await asyncio.sleep(max(_FRAME_SECONDS, 2 * (time.monotonic() - start)))
            moving = self.feed.busy or self.feed.progress or self.panel or self._shown_hint
            with suppress(TimeoutError):
                async with asyncio.timeout(_SPIN_SECONDS if moving or self._hint[0] else None):
                    await self._changed.wait()

    async def _frame(self) -> None:
        self._hint = self._hint if self._shown_hint else ("", 0.0)
        if self.session and (refused := self.feed.take_refused(self.session)):
            self.editor.put("\n".join(filter(None, [*refused, self.editor.whole])))
            self.remark("That prompt was not sent. It is back in the editor.", "info")
        for call in self.feed.calls.values():
            call.changed()
        await self._show_question()
        answering = self.panel and self.panel.has_focus_within
        invitation = "Type to steer" if self.feed.busy else "Ask for anything"
        self.editor.placeholder = "tab to write here" if answering else invitation
        self.transcript.redraw()
        for display in self._displays:
            display.redraw()

    async def _show_question(self) -> None:
        if self.panel and self.panel.name not in self.feed.questions:
            self.set_focus(self.editor)
            panel, self.panel = self.panel, None
            await panel.remove()
        if self.panel is None and self.feed.questions:
            self.panel = QuestionPanel(*next(iter(self.feed.questions.items())), self._answer)
            await self.mount(self.panel, before="#offers")
            self._asked_at = time.monotonic()
            if not (self.app.app_focus and self.is_current):
                self.app.bell()
        if self.panel is None:
            return
        self.panel.fit(self.size.height - self.editor.size.height - 6)
        if self._asked_at is None:
            return
        if self.editor.text or not self.is_current:
            self._asked_at = time.monotonic()
        elif time.monotonic() - max(self._asked_at, self._last_key) > QUIET_SECONDS:
            self._asked_at = None
            self.panel.take_keys()

    def await_quiet(self) -> None:
        """After a prompt is sent, an open question may take the keys again."""
        self._asked_at = time.monotonic()

    def _answer(self, answer: Answer) -> None:
        self.set_focus(self.editor)
        # The question may have been withdrawn since the last frame.
        with suppress(FerruleError):
            if self.session:
                self.session.send(answer)

    @property
    def _shown_hint(self) -> str:
        return self._hint[0] if time.monotonic() < self._hint[1] else ""

    def _activity(self, width: int) -> ln.Lines:
        first = Text()
        if not self.transcript.following and self.transcript.below:
            more = f"↓ {count(self.transcript.below, 'more line')} (ctrl+end)"
            first = ln.spread(first, Text(more, ln.ACCENT), width)
        tasks = ln.Lines()
        if self.session and not self.panel and not self.editor.offers:
            statuses = self.session.log.statuses.values()
            tasks = status.panel_lines(statuses, max(self.size.height // 8, 1), width - 2)
        return [first, *status.activity_lines(self.feed, width), *ln.indent(tasks)]

    def _offers(self, width: int) -> ln.Lines:
        return completion.offer_lines(self.editor.offers, self.editor.chosen, width)

    def _status(self, width: int) -> ln.Lines:
        session = self.session
        if self._shown_hint or session is None:
            return [ln.row(self._shown_hint or "Starting…", ln.ACCENT)]
        # Sizing the tools waits for the skills, and streamed text does not change the size.
        stamp = len(session.messages) + session.history.usage.input_tokens
        if stamp != self._used[0] and session.messages and session.start().done():
            self._used = (stamp, session.window_used)
        return [status.status_line(session, self._used[1], self.sandbox, width)]

    def _complete(self, word: str) -> list[completion.Offer]:
        if not word.startswith("@"):
            return completion.command_offers(word, self.session.commands() if self.session else [])
        if time.monotonic() - self._listed_at > _FILES_SECONDS:
            self._listed_at = time.monotonic()
            self.run_worker(self._list_files())
        return completion.file_offers(word, self._files)

    async def _list_files(self) -> None:
        workspace = self._project.config.places.workspace
        self._files = await asyncio.to_thread(completion.list_files, workspace)
        self.editor.offer(again=True)
