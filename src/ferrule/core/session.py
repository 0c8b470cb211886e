"""A session: operations go in, events come out. Extensions see it as an `SessionContext`."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.contracts import events as ev
from ferrule.contracts.blocks import Block
from ferrule.contracts.effects import Effect
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.extension import Extension, Signal, SlashCommand
from ferrule.contracts.messages import Json, Message, Note
from ferrule.contracts.models import ModelInfo, Provider
from ferrule.contracts.operations import Answer, Command, Interrupt, Operation, Prompt
from ferrule.contracts.text import encodable
from ferrule.core.bugs import report_bug
from ferrule.core.commands import is_command, run_command
from ferrule.core.event_log import EventLog
from ferrule.core.inbox import Inbox
from ferrule.core.loop import Turn
from ferrule.core.pipeline import authorize
from ferrule.core.questions import Questions
from ferrule.core.tool_table import ToolTable, spec_size
from ferrule.policy import Policy

Asker = Callable[[ev.Question], Awaitable[Answer | None]]


class Session:
    def __init__(
        self,
        *,
        folder: Path,
        config: Config,
        provider: Provider,
        policy: Policy,
        redact: Callable[[str], str],
        log: EventLog,
        interactive: bool,
        asker: Asker | None = None,
        max_gate: int = 3,
    ) -> None:
        """`asker` sends questions elsewhere, and `max_gate` narrows a policy that is shared."""
        self.id = folder.name
        self.config = config
        self.settings = config.settings
        self.workspace = config.places.workspace
        self.provider = provider
        self.policy = policy
        self.redact = redact
        self.log = log
        self.history = log.history
        self.interactive = interactive
        self.extensions: list[Extension] = []
        # Another model may have another tier, so it starts from that tier's own tools.
        same_model = log.history.instructed and log.history.instructed.model == provider.info.name
        offered = log.history.offered if same_model else ()
        self.tools = ToolTable(self.extensions, lambda: self.model, lambda: self.gate, offered)
        self.cleanup = AsyncExitStack()
        """Unwound after the extensions are closed."""
        self.closed = False
        self.inbox = Inbox(lambda prompt: Turn(self, prompt).run())
        self._folder = folder
        self._max_gate = max_gate
        self._window: int | None = None
        self._questions = Questions(self.emit)
        self._asker = asker
        self._notes: list[Note] = []
        self._said: set[str] = set()
        self._starting: asyncio.Task[None] | None = None
        self._commands: set[asyncio.Task[None]] = set()

    # What front ends use.

    def send(self, operation: Operation) -> None:
        if self.closed:
            raise Conflict(f"Session {self.id} is closed. Resume it to go on.")
        match operation:
            case Prompt(source="user") if is_command(operation.text):
                self.send(Command(operation.text, operation.ref))
            case Prompt():
                if not operation.text.strip() and not operation.images:
                    raise FerruleError("text: the prompt is empty.")
                self.inbox.put(operation)
            case Command():
                task = asyncio.create_task(self._run_command(operation))
                self._commands.add(task)
                task.add_done_callback(self._commands.discard)
            case Answer():
                self._questions.answer(operation)
            case Interrupt():
                for running in filter(None, (self.inbox.work, *self._commands)):
                    if not running.cancelling():
                        # Deferred, so that a task that has not begun still reports its end.
                        asyncio.get_running_loop().call_soon(_cancel_once, running)

    def events(self, after: int | None = 0) -> AsyncGenerator[ev.Event, None]:
        return self.log.follow(after)

    async def run(self, prompt: Prompt) -> AsyncGenerator[ev.Event, None]:
        """Sends a prompt or slash command, and gives the events up to its end."""
        ref, events = prompt.ref or os.urandom(6).hex(), self.events(after=None)
        self.send(replace(prompt, ref=ref))
        async for event in events:
            yield event
            if isinstance(event, ev.TurnEnded | ev.Shown) and event.ref == ref:
                return

    def commands(self) -> list[SlashCommand]:
        return [command for extension in self.extensions for command in extension.commands()]

    @property
    def window_used(self) -> int:
        """The next request's size in tokens, estimated."""
        system = self.history.instructed.system if self.history.instructed else ""
        return self.history.tokens(len(system) + sum(map(spec_size, self.tools.specs())))

    @property
    def has_work(self) -> bool:
        busy = not self.idle or bool(self._commands)
        return busy or any(extension.has_work() for extension in self.extensions)

    def start(self) -> asyncio.Task[None]:
        """Starts the extensions in the background, because they may have questions."""
        if self._starting is None:
            self._starting = asyncio.create_task(self._start_extensions())
            self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._starting

    async def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        self.inbox.close()
        tasks = [task for task in (self.inbox.work, self._starting, *self._commands) if task]
        await asyncio.sleep(0)
        for task in tasks:
            _cancel_once(task)
        await asyncio.gather(*tasks, return_exceptions=True)
        for extension in self.extensions:
            self.cleanup.push_async_callback(extension.close)
        try:
            await self.cleanup.aclose()
        finally:
            self.log.close()

    # What extensions use: see `SessionContext`.

    @property
    def scratch(self) -> Path:
        return self._folder / "files"

    @property
    def model(self) -> ModelInfo:
        info = self.provider.info
        return replace(info, window=self._window) if self._window else info

    @property
    def gate(self) -> int:
        return min(self.policy.gate, self._max_gate)

    @property
    def idle(self) -> bool:
        return self.inbox.work is None or self.inbox.work.done()

    @property
    def turns(self) -> int:
        return self.history.turns

    @property
    def messages(self) -> Sequence[Message]:
        return self.history.messages

    def emit(self, event: ev.Event) -> None:
        self.log.emit(event)

    def notify(self, text: str, level: ev.Level = "warning") -> None:
        if text not in self._said:
            self._said.add(text)
            self.emit(ev.Notice(self.redact(encodable(text)), level))

    def note(self, note: Note) -> None:
        others = [old for old in self._notes if not note.key or old.key != note.key]
        self._notes = [*others, Note(self.redact(encodable(note.text)), note.key)]

    def pinned_notes(self) -> Mapping[str, Note]:
        return self.history.pinned | {note.key: note for note in self._notes if note.key}

    def recorded(self, feature: str) -> Sequence[Json]:
        return self.history.records.get(feature, ())

    async def ask(self, question: ev.Question) -> Answer | None:
        if self._asker:
            return await self._asker(question)
        if not self.interactive:
            return None
        if question.kind != "trust":
            await self.signal("attention", question.title)
        return await self._questions.ask(question)

    async def authorize(self, effects: Sequence[Effect], preview: Sequence[Block] = ()) -> None:
        await authorize(self, effects, preview=tuple(preview))

    async def signal(self, name: Signal, payload: str, tool: str = "") -> None:
        for extension in self.extensions:
            await extension.on_signal(name, payload, tool)

    # What the loop and the session's own commands use.

    async def started(self) -> None:
        await asyncio.shield(self.start())

    def take_notes(self) -> list[Note]:
        notes, self._notes = self._notes, []
        return notes

    def learn_window(self, tokens: int | None) -> None:
        self._window = tokens or self._window

    def switch(self, provider: Provider, config: Config) -> None:
        self.provider, self.config, self._window = provider, config, None
        self.tools.reset()

    def report_bug(self, error: Exception) -> str:
        return report_bug(error, self.config.places.state, self.redact)

    async def _run_command(self, command: Command) -> None:
        if prompt := await run_command(self, command):
            self.inbox.put(prompt)

    async def _start_extensions(self) -> None:
        for extension in self.extensions:
            await extension.start()


def _cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancellation would cut short the clean-up of the first."""
    if not task.cancelling():
        task.cancel()
