"""Opens sessions, moves between them, and passes what the user sends to the open one."""

import asyncio
import os
import signal
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, ClassVar

from textual import events
from textual.app import App
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.worker import WorkerFailed

from ferrule import __version__
from ferrule.app import Host, Project, Session
from ferrule.app.models import for_model
from ferrule.config import Config
from ferrule.contracts.errors import FerruleError, ModelError
from ferrule.contracts.events import Leave, TurnEnded
from ferrule.contracts.operations import Command, Prompt
from ferrule.tui.chat import Chat
from ferrule.tui.chat_state import ChatState
from ferrule.tui.commands import TerminalCommands
from ferrule.tui.editor import Editor
from ferrule.tui.entries import Welcome
from ferrule.tui.modes import to_next_mode
from ferrule.tui.question import QuestionPanel

Action = Callable[[Session], Awaitable[None]]

_FIRST_RUN = "Welcome to Ferrule. These models were found, and your choice will be saved."


class FerruleApp(App[None]):
    CSS_PATH = "style.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+z", "suspend_process", priority=True)]

    def __init__(
        self, host: Host, config: Config, resume: str | None, fork: bool = False, prompt: str = ""
    ) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.config = config
        self.project = Project(config, lambda text: self.chat.remark(text))
        self.chat: Chat = Chat(self.project)
        self.failure: BaseException | None = None
        self._host = host
        self._resume = resume
        self._fork = fork
        self._inbox: deque[Prompt | Command | Leave | Action] = deque()
        self._inbox += [Prompt(prompt)] if prompt else []
        self._arrived = asyncio.Event()

    @property
    def session(self) -> Session | None:
        return self.chat.session

    def get_default_screen(self) -> Screen[Any]:
        return self.chat

    def on_load(self) -> None:
        # Textual starts tasks eagerly where Python can, and a session expects them to wait.
        asyncio.get_running_loop().set_task_factory(None)

    def on_mount(self) -> None:
        self.run_worker(self._serve())

    async def on_unmount(self) -> None:
        await self.project.aclose()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent | events.Resize):
            self.chat.touch()
        if isinstance(event, events.Key | events.Paste) and self._intercept(event):
            return
        await super().on_event(event)

    def _intercept(self, event: events.Key | events.Paste) -> bool:
        """Keys are judged here, in order, so that each goes where the one before left the focus."""
        if event.is_forwarded:
            return False
        for widget in self.focused.ancestors_with_self if self.focused else ():
            if isinstance(widget, QuestionPanel):
                return widget.intercept(event)
        return self.chat.question_area.intercept(event)

    def on_text_selected(self) -> None:
        self.chat.copy(self.screen.get_selected_text() or "")

    def on_editor_submitted(self, event: Editor.Submitted) -> None:
        self._inbox.append(event.sent)
        self._arrived.set()
        self.chat.transcript.follow()
        if self.chat.question_area.panel and isinstance(event.sent, Prompt):
            self.chat.status.flash("That is no answer. Press tab, then the answer's key")

    def on_chat_wanted(self, event: Chat.Wanted) -> None:
        self._inbox.append(self._pick_rewind if event.what == "rewind" else self._next_mode)
        self._arrived.set()

    def signalled(self, number: int) -> None:
        """A ctrl+c in the user's own editor reaches this process too."""
        if not (number == signal.SIGINT and self.chat.is_lent):
            self.exit(None, 128 + number)

    def action_suspend_process(self) -> None:
        """Textual's own stops one process, so the shell would go on waiting for a launcher."""
        with self.suspend():
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.kill(0, signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)

    def action_help_quit(self) -> None:
        """On the other screens, ctrl+c does what escape does."""
        self.post_message(events.Key("escape", None))

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print every local variable, and with them the user's keys."""
        self.failure = self.failure or (error.error if isinstance(error, WorkerFailed) else error)
        super()._handle_exception(error)
        self._exit_renderables.clear()

    async def _serve(self) -> None:
        """One thing at a time, so that what is typed while a session opens reaches that session."""
        try:
            await self._open_first()
        except (FerruleError, OSError) as error:
            self.failure = FerruleError(error)
        if self.session is None:
            self.exit()
            return
        self.run_worker(self._probe_sandbox())
        self.run_worker(self._offer_import())
        while session := self.session:
            while not self._inbox:
                self._arrived.clear()
                await self._arrived.wait()
            item = self._inbox.popleft()
            try:
                if isinstance(item, Leave):
                    await self._leave(session, item)
                elif callable(item):
                    await item(session)
                elif screen := self._screens.get(item.text):
                    await screen(session)
                else:
                    self.chat.state.send(session, item)
                    # The `Leave` of a `/new` must overtake what was typed after it.
                    await asyncio.sleep(0.01)
            except (FerruleError, OSError) as error:
                self.chat.remark(str(error), "error")
            self.chat.touch()

    async def _offer_import(self) -> None:
        with suppress(FerruleError, OSError):
            if await asyncio.to_thread(lambda: self.project.importer.is_first_offer()):
                self._inbox.append(Command("/import"))
                self._arrived.set()

    @property
    def _screens(self) -> dict[str, Action]:
        """Commands that open a screen here when they have no argument."""
        return {
            "/resume": self._pick_session,
            "/rewind": self._pick_rewind,
            "/model": self._pick_model,
            "/effort": self._pick_effort,
            "/capabilities": self._capabilities,
        }

    async def _open_first(self) -> None:
        config = self.config
        if self._resume == "":
            from ferrule.tui.choosing import pick_session

            if (chosen := await pick_session(self, self.project, "")) is None:
                return
            self._resume = chosen
        first_run = not (config.settings.model or config.settings.base_url)
        intro, name = _FIRST_RUN if first_run else "", None
        while True:
            try:
                if intro:
                    from ferrule.tui.choosing import pick_model

                    if (name := await pick_model(self, self.config, intro)) is None:
                        return
                    config = for_model(self.config, name)
                await self._open(config, resume=self._resume, fork=self._fork)
                self.config = config
                break
            except ModelError as error:
                intro = f"That model cannot be used. {error}"
        if first_run and name:
            self._remember(name)

    def _remember(self, name: str) -> None:
        from ferrule.tui.choosing import remember_model

        try:
            path = remember_model(self.config.places, name)
            self.chat.remark(f"Saved {name} as the model in {self._short(str(path))}.", "info")
        except (FerruleError, OSError) as error:
            self.chat.remark(f"The choice of model was not saved: {error}")

    async def _open(self, config: Config, **how: Any) -> None:
        """`how` is for `Host.open`."""
        old, own = self.session, [TerminalCommands(self.chat)]
        session = await self._host.open(config, extensions=own, screen="terminal_chat", **how)
        state = ChatState(Welcome(__version__, self._short(str(self.config.places.workspace))))
        for event in session.past():
            state.apply(event)
        state.returned.clear()
        self.chat.attach(session, state)
        self.run_worker(self._follow(session, state))
        if old:
            if old.state().has_work:
                way = f"/resume {old.id[-6:]} goes back to it"
                self.chat.remark(f"The work in the last session was stopped. {way}.")
            await old.close()

    async def _follow(self, session: Session, state: ChatState) -> None:
        async for event in session.events(state.last_id):
            if isinstance(event, TurnEnded) and state.busy and not self.app_focus:
                self.bell()
            state.apply(event)
            if isinstance(event, Leave):
                self._inbox.appendleft(event)
                self._arrived.set()
            self.chat.touch()

    async def _leave(self, session: Session, leave: Leave) -> None:
        if leave.to == "quit":
            self.exit()
        elif leave.to == "new":
            await self._open(self.config, told=session.state().configured)
        elif leave.session_id != session.id:
            config = self.config if leave.to == "fork" else self.config.as_defaults()
            await self._open(config, resume=leave.session_id)
            if leave.text:
                self.chat.remark(leave.text, "info")

    async def _pick_session(self, session: Session) -> None:
        from ferrule.tui.choosing import pick_session

        if chosen := await pick_session(self, self.project, session.id):
            await self._leave(session, Leave("resume", chosen))

    async def _pick_rewind(self, session: Session) -> None:
        from ferrule.tui.rewinding import pick_rewind

        if command := await pick_rewind(self, session):
            self.chat.state.send(session, Command(command))

    async def _next_mode(self, session: Session) -> None:
        for operation in to_next_mode(session.state()):
            session.send(operation)
        await asyncio.sleep(0)  # The command runs before the next key is looked at.

    async def _pick_model(self, session: Session) -> None:
        from ferrule.tui.choosing import pick_model

        self.chat.status.flash("Looking for models…")
        intro = f"This session uses {session.state().model.name}."
        if chosen := await pick_model(self, self.config, intro):
            self.chat.state.send(session, Command(f"/model {chosen}"))

    async def _pick_effort(self, session: Session) -> None:
        from ferrule.tui.choosing import pick_effort

        if chosen := await pick_effort(self, session.state().spec.effort):
            self.chat.state.send(session, Command(f"/effort {chosen}"))

    async def _capabilities(self, session: Session) -> None:
        from ferrule.tui.capabilities import CapabilitiesScreen

        await self.push_screen_wait(CapabilitiesScreen(self.project))

    async def _probe_sandbox(self) -> None:
        spawner, backend = self.project.spawner, None
        if self.config.settings.sandbox != "off":
            backend = await asyncio.to_thread(lambda: spawner.backend)
        self.chat.status.sandbox = backend or ""
        self.chat.touch()

    def _short(self, path: str) -> str:
        home = str(self.config.places.home)
        return f"~{path.removeprefix(home)}" if f"{path}/".startswith(f"{home}/") else path
