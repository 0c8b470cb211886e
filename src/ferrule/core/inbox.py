"""The one queue that feeds a session. It runs one turn at a time."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ferrule.contracts.errors import Conflict, NotFound
from ferrule.contracts.events import Queued, Withdrawn
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.core.event_log import EventLog

T = TypeVar("T")

MOST_WAITING = 1_000


class Inbox:
    """The waiting prompts are in the journal. One that starts a turn at once never gets there."""

    def __init__(self, log: EventLog, run_turn: Callable[[Queued], Awaitable[None]]) -> None:
        self.work: asyncio.Task[Any] | None = None
        self.closed = False
        self._log = log
        self._run_turn = run_turn
        self._waiting = log.lasting.waiting
        self._parked = set(self._waiting)
        """Left from an earlier run. Opening a session starts nothing, so they await the user."""
        for queued in list(self._waiting.values()):
            if queued.prompt.source not in ("user", "job"):
                self.give_back(queued)

    @property
    def idle(self) -> bool:
        return self.work is None or self.work.done()

    def put(self, prompt: Prompt) -> None:
        queued = Queued(f"p{os.urandom(4).hex()}", prompt)
        if self.work is None:
            if _steers(queued):
                self._log.announce(queued)
            self._start(queued)
        elif len(self._waiting) < MOST_WAITING:
            self._log.emit(queued)
        else:
            raise Conflict(f"{MOST_WAITING:,} prompts are waiting, which is the limit.")

    def withdraw(self, prompt_id: str) -> None:
        if prompt_id not in self._waiting:
            raise NotFound(f"prompt_id: no prompt {one_line(prompt_id)!r} is waiting.")
        self.give_back(self._waiting[prompt_id], taken_back=True)

    def give_back(self, queued: Queued, *, taken_back: bool = False) -> None:
        """Says that a prompt will not be delivered."""
        prompt = queued.prompt
        text = (prompt.typed or prompt.text) if prompt.source == "user" else ""
        if self.is_waiting(queued):
            self._log.emit(Withdrawn(queued.prompt_id, text, taken_back))
        elif _steers(queued) or prompt.typed:
            self._log.announce(Withdrawn(queued.prompt_id, text))

    def is_waiting(self, queued: Queued) -> bool:
        return queued.prompt_id in self._waiting

    def parked(self) -> list[Queued]:
        return [it for it in self._waiting.values() if it.prompt_id in self._parked]

    def steering(self) -> list[Queued]:
        """The prompts that join the running turn, where others wait for their own."""
        return [it for it in self._ready() if _steers(it)]

    async def run_exclusive(self, work: Callable[[], Awaitable[T]]) -> T:
        """Runs work that changes the history. Prompts wait for it."""
        if self.work:
            raise Conflict("A turn is running. Wait for it, or interrupt it first.")
        return await self._occupy(work)

    def _ready(self) -> list[Queued]:
        return [it for it in self._waiting.values() if it.prompt_id not in self._parked]

    def _start(self, queued: Queued) -> None:
        # If the turn cannot even store that it failed, its prompt must not start another.
        self._parked.add(queued.prompt_id)
        self._occupy(lambda: self._run_turn(queued))

    def _occupy(self, work: Callable[[], Awaitable[T]]) -> asyncio.Task[T]:
        async def run() -> T:
            return await work()

        self.work = task = asyncio.create_task(run())
        task.add_done_callback(self._next_turn)
        return task

    def _next_turn(self, _finished: object) -> None:
        self.work = None
        self._parked &= self._waiting.keys()
        if not self.closed and (ready := self._ready()):
            self._start(ready[0])


def _steers(queued: Queued) -> bool:
    return queued.prompt.source in ("user", "job") and not queued.prompt.ref


def cancel_once(task: asyncio.Task[Any]) -> None:
    """A second cancellation would cut short the clean-up of the first."""
    if not task.cancelling():
        task.cancel()
