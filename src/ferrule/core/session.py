"""A session as front ends see it: operations go in, and events come out."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from msgspec import Struct

from ferrule.contracts import events as ev
from ferrule.contracts import operations as op
from ferrule.contracts.advice import current_screen, shown_on
from ferrule.contracts.agent import AgentSpec
from ferrule.contracts.blocks import Block
from ferrule.contracts.errors import Conflict, FerruleError, StorageError
from ferrule.contracts.extension import PastPrompt, SlashCommand
from ferrule.contracts.messages import Usage
from ferrule.contracts.models import ModelInfo
from ferrule.core.commands import commands_of, run_command
from ferrule.core.context import LiveContext
from ferrule.core.inbox import cancel_once


class SessionState(Struct, frozen=True):
    workspace: Path
    title: str
    """Empty until it is renamed."""
    spec: AgentSpec
    configured: ev.Configured
    """What the session itself was told, for a new one that is to keep it."""
    model: ModelInfo
    usage: Usage
    turns: int
    statuses: tuple[ev.Status, ...]
    prompts: tuple[PastPrompt, ...]
    """Those that a rewind can go back to."""
    waiting: tuple[ev.Queued, ...]
    open_calls: tuple[str, ...]
    running: tuple[op.Command, ...]
    idle: bool
    busy: bool
    """A turn or a command runs."""
    asking: bool
    """A question waits for its answer."""
    has_work: bool
    """Closing it now would end something that the user is waiting for."""
    stored: bool
    """It has a journal, so it can be resumed."""
    last_event_id: int
    resumed_after: int
    """Events with a greater id were made since it was opened."""


class Session:
    def __init__(self, context: LiveContext) -> None:
        self.id = context.id
        self.context = context
        """What its extensions see. This is for wiring, and not for front ends."""
        self.call_tool = context.call_tool
        """For a front end that makes calls itself. `SessionContext` describes it."""
        self.cleanup = AsyncExitStack()
        """Unwound after the extensions are closed."""
        self._screen = current_screen.get()
        self._log = context.log
        self._inbox = context.inbox
        self._commands: dict[asyncio.Task[None], op.Command] = {}

    @property
    def closed(self) -> bool:
        return self._inbox.closed

    def send(self, operation: op.Operation) -> None:
        with shown_on(self._screen):
            self._send(operation)

    def _send(self, operation: op.Operation) -> None:
        if self.closed:
            raise Conflict(f"Session {self.id} is closed. Resume it to go on.")
        match operation:
            case op.Prompt(source="user") if op.is_command(operation.text):
                self.send(op.Command(operation.text, operation.ref))
            case op.Prompt():
                if not operation.text.strip() and not operation.images:
                    raise FerruleError("text: the prompt is empty.")
                self._inbox.put(operation)
            case op.Withdraw():
                self._inbox.withdraw(operation.prompt_id)
            case op.Configure():
                self._log.emit(ev.Configured(gate=operation.gate, perms=operation.perms))
                self._log.flush()
            case op.Command():
                task = asyncio.create_task(run_command(self.context, operation))
                self._commands[task] = operation
                task.add_done_callback(self._commands.pop)
            case op.Answer():
                self.context.questions.answer(operation)
            case op.Interrupt():
                for running in filter(None, (self._inbox.work, *self._commands)):
                    # Deferred, so that a task that has not begun still reports its end.
                    asyncio.get_running_loop().call_soon(cancel_once, running)

    def events(self, after: int | None = 0) -> AsyncGenerator[ev.Event, None]:
        """Events with a greater id, then live ones until the session closes. None: only live."""
        return self._log.follow(after)

    def past(self) -> Sequence[ev.Event]:
        """The events so far, without waiting for more."""
        return tuple(self._log.past())

    def commands(self) -> list[SlashCommand]:
        return commands_of(self.context.extensions)

    async def consult(self, name: str, words: str = "") -> Sequence[Block]:
        """What a built-in command would show, for a screen of its own. No `Shown` comes of it."""
        outcome = await next(it for it in self.commands() if it.name == name).run(words)
        return outcome if isinstance(outcome, Sequence) else ()

    def state(self) -> SessionState:
        context, log = self.context, self._log
        busy = not self._inbox.idle or bool(self._commands)
        return SessionState(
            workspace=context.workspace,
            title=log.lasting.title,
            spec=context.spec,
            configured=ev.Configured(**log.lasting.configured),
            model=context.model,
            usage=log.lasting.usage,
            turns=log.lasting.turns,
            statuses=tuple(log.statuses.values()),
            prompts=tuple(log.history.prompts),
            waiting=tuple(log.lasting.waiting.values()),
            open_calls=tuple(call.id for call in log.history.open_calls),
            running=tuple(self._commands.values()),
            idle=self._inbox.idle,
            busy=busy,
            asking=context.questions.any_open,
            has_work=busy or any(extension.has_work() for extension in context.extensions),
            stored=log.is_stored,
            last_event_id=log.last_id,
            resumed_after=log.resumed_after,
        )

    def notify(self, text: str) -> None:
        """Puts a front end's own warning among the events."""
        self.context.notify(text)

    def window_used(self) -> int:
        """The next request's size in tokens, estimated. It waits for the tools to be known."""
        return self.context.requests.tokens()

    def started(self) -> asyncio.Task[None]:
        """Done once the extensions have started."""
        return self.context.start()

    async def close(self) -> None:
        if self.closed:
            return
        self._inbox.closed = True
        await asyncio.sleep(0)
        tasks = [it for it in (self._inbox.work, self.context.starting, *self._commands) if it]
        for task in tasks:
            cancel_once(task)
        await asyncio.gather(*tasks, return_exceptions=True)
        for extension in self.context.extensions:
            self.cleanup.push_async_callback(extension.close)
        try:
            await self.cleanup.aclose()
        except StorageError:
            pass  # The turn's own outcome stands. What is left open is closed at the next resume.
        finally:
            self._log.close()
