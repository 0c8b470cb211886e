"""The main screen: the transcript, and under it the open question, the editor and the status."""

import asyncio
import time
from contextlib import suppress
from typing import ClassVar, Literal

from rich.text import Text
from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.screen import Screen
from textual.widgets import TextArea

from ferrule.app import Project, Session
from ferrule.contracts.errors import FerruleError, in_words
from ferrule.contracts.events import Level
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import count, printable
from ferrule.tui import activity, completion
from ferrule.tui import lines as ln
from ferrule.tui.chat_state import ChatState
from ferrule.tui.editor import Editor
from ferrule.tui.entries import CommandOutput, NoticeEntry
from ferrule.tui.history import PromptHistory
from ferrule.tui.keys import KEYS
from ferrule.tui.pager import Pager
from ferrule.tui.pasted_images import PastedImages
from ferrule.tui.prompt_box import PromptBox
from ferrule.tui.question_area import QuestionArea
from ferrule.tui.status import StatusLine
from ferrule.tui.transcript import Transcript

_ESCAPE_AGAIN = "Press esc again to rewind"
_FRAME_SECONDS = 1 / 30
_SPIN_SECONDS = 0.1
_ROOMY = 32
"""Rows from which open tasks are listed one to a line."""
_AROUND_A_QUESTION = 5
"""Rows: the editor's rules, the status line and the end of the transcript."""


class Chat(Screen[None]):
    AUTO_FOCUS = "#editor"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "interrupt"),
        Binding("tab", "write"),
        Binding("ctrl+c", "cancel", priority=True),
        Binding("ctrl+d", "leave", priority=True),
        Binding("ctrl+o", "unfold", priority=True),
        Binding("shift+tab", "next_mode"),
        Binding("ctrl+g", "own_editor"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("ctrl+end", "follow", priority=True),
    ]

    class Wanted(Message):
        """A key asks for something that must wait for what was sent before."""

        def __init__(self, what: Literal["rewind", "next mode"]) -> None:
            super().__init__()
            self.what = what

    def __init__(self, project: Project) -> None:
        super().__init__()
        self.session: Session | None = None
        self.state = ChatState()
        self.is_lent = False
        """The user's own editor has the terminal."""
        images = PastedImages(project.config.places)
        self.editor = Editor(PromptHistory(project), images, self._complete, self._take_back)
        self.transcript = Transcript(self.touch)
        self.question_area = QuestionArea(self.editor, self._answer)
        self.status = StatusLine()
        self._prompt = PromptBox(self.editor)
        self._env = project.config.env
        self._activity = Pager(self._activity_lines)
        self._offers = Pager(self._offer_lines)
        self._files = completion.FileCompleter(project.config.places.workspace)
        self._changed = asyncio.Event()

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self._activity, self.question_area, self._offers)
        yield from (self._prompt, self.status)

    def on_mount(self) -> None:
        self.run_worker(self._paint())

    def attach(self, session: Session, state: ChatState) -> None:
        self.session, self.state = session, state
        self.status.attach(session)
        self.transcript.open(state.entries)
        session.started().add_done_callback(lambda _: self.touch())
        self.touch()

    def touch(self) -> None:
        """Asks for a new frame. Many changes share one."""
        self._changed.set()

    def remark(self, text: str, level: Level = "warning") -> None:
        self.state.entries.append(NoticeEntry(text, level))
        self.touch()

    # Keys

    def on_editor_offered(self) -> None:
        self.touch()

    def on_text_area_changed(self) -> None:
        self.touch()

    def on_editor_keys_wanted(self) -> None:
        self.transcript.follow()
        self.state.entries.append(CommandOutput("Keys", [KEYS]))
        self.touch()

    def on_editor_refused(self, event: Editor.Refused) -> None:
        self.remark(event.reason)

    def on_editor_own_editor_wanted(self) -> None:
        self.action_own_editor()

    def action_own_editor(self) -> None:
        area = self.focused if isinstance(self.focused, TextArea) else self.editor
        if not self.is_lent and not self.editor.before_search:
            self.is_lent = True
            self.run_worker(self._edit_outside(area))

    async def _edit_outside(self, area: TextArea) -> None:
        from ferrule.tui.own_editor import edit

        try:
            if isinstance(area, Editor):
                was_shell = area.is_shell
                area.put(await edit(self.app, self._env, area.whole), is_shell=was_shell)
            else:
                area.load_text(printable(await edit(self.app, self._env, area.text)))
        except (FerruleError, OSError) as error:
            self.remark(in_words(error))
        finally:
            self.is_lent = False
            self.touch()

    def action_next_mode(self) -> None:
        if self.question_area.has_focus_within:
            self.focus_previous()
        else:
            self.post_message(self.Wanted("next mode"))

    def action_write(self) -> None:
        self.set_focus(self.editor)

    def action_interrupt(self) -> None:
        if self.session and self.state.busy:
            self.state.interrupt(self.session)
        elif self.question_area.panel and self.question_area.has_focus_within:
            self.question_area.panel.decline()
        elif self.status.hint == _ESCAPE_AGAIN:
            self.status.flash("")
            self.post_message(self.Wanted("rewind"))
        else:
            self.clear_selection()
            self.transcript.follow()
            if self.session and self.session.state().prompts:
                self.status.flash(_ESCAPE_AGAIN)

    def action_cancel(self) -> None:
        again = "Press ctrl+c again to quit"
        if text := self.editor.selected_text or self.get_selected_text():
            self.copy(text)
            self.clear_selection()
        elif self.editor.text or self.editor.before_search:
            self.editor.shelve()
        elif self.status.hint == again:
            self.app.exit()
        else:
            if self.state.busy:
                self.action_interrupt()
            self.status.flash(again)

    def action_leave(self) -> None:
        if self.editor.text or not self.editor.has_focus:
            raise SkipAction
        self.app.exit()

    def action_unfold(self) -> None:
        self.transcript.toggle_all()

    def action_page(self, direction: int) -> None:
        body = self.question_area.panel.body if self.question_area.panel else None
        (body if body and (body.top or body.below) else self.transcript).page(direction)

    def action_follow(self) -> None:
        self.transcript.follow()

    def copy(self, text: str) -> None:
        if text:
            self.app.copy_to_clipboard(text)
            self.status.flash(f"Copied {count(len(text), 'character')}")

    # Drawing

    async def _paint(self) -> None:
        while True:
            self._changed.clear()
            start = time.monotonic()
            await self._frame()
            # A slow frame earns a longer pause, so that keys and the session keep their share.
            await asyncio.sleep(max(_FRAME_SECONDS, 2 * (time.monotonic() - start)))
            moving = self.state.busy or self.state.progress or self.question_area.panel
            with suppress(TimeoutError):
                async with asyncio.timeout(_SPIN_SECONDS if moving else None):
                    await self._changed.wait()

    async def _frame(self) -> None:
        if self.state.rewound:
            self.state.rewound = False
            self.transcript.open(self.state.entries)
        if self.state.returned and not self.is_lent:
            self.editor.give_back(self.state.returned)
            self.state.returned.clear()
        for call in self.state.calls.values():
            call.changed()
        for display in (self.transcript, self._activity, self._offers, self.status):
            display.redraw()
        taken = len(self._activity.lines) + len(self._offers.lines) + self.editor.size.height
        await self.question_area.show(
            self.state.questions, self.size.height - taken - _AROUND_A_QUESTION
        )
        self._prompt.show(self.session.state() if self.session else None, self._invitation())

    def _invitation(self) -> str:
        if self.question_area.has_focus_within:
            return "tab to write here"
        if self.question_area.panel:
            return "tab to answer, or type a message"
        return "Type to steer" if self.state.busy else "Ask for anything"

    def _take_back(self) -> bool:
        return bool(self.session and self.state.take_back(self.session))

    def _answer(self, answer: Answer) -> None:
        self.transcript.follow()
        # The question may have been withdrawn since the last frame.
        with suppress(FerruleError):
            if self.session:
                self.session.send(answer)

    def _activity_lines(self, width: int) -> ln.Lines:
        first = Text()
        if below := self.transcript.below:
            more = f"↓ {count(below, 'more line')} (pgdn, ctrl+end)"
            first = ln.spread(first, Text(more, ln.ACCENT), width)
        statuses = self.session.state().statuses if self.session else ()
        roomy = self.size.height >= _ROOMY and not self.state.questions
        tasks = activity.standing_lines(statuses, self.size.height // 8 if roomy else 1, width)
        return [first, *activity.work_lines(self.state, width), *tasks]

    def _offer_lines(self, width: int) -> ln.Lines:
        return completion.offer_lines(self.editor.offers, self.editor.chosen, width)

    def _complete(self, word: str) -> list[completion.Completion]:
        if not word.startswith("@"):
            return completion.command_offers(word, self.session.commands() if self.session else [])
        self.run_worker(self._relist_files())
        return self._files.offers(word)

    async def _relist_files(self) -> None:
        if await self._files.relist():
            self.editor.offer(again=True)
