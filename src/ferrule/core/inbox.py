"""The one queue that feeds a session. It runs one turn at a time."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from ferrule.contracts.errors import Conflict
from ferrule.contracts.operations import Prompt

Work = Coroutine[Any, Any, Any]


class Inbox:
    def __init__(self, run_turn: Callable[[Prompt], Work]) -> None:
        self.work: asyncio.Task[Any] | None = None
        self._run_turn = run_turn
        self._waiting: list[Prompt] = []
        self._closed = False

    @property
    def has_steering(self) -> bool:
        return any(map(_steers, self._waiting))

    def take_steering(self) -> list[Prompt]:
        """The prompts that join the running turn, where others wait for their own."""
        taken = [prompt for prompt in self._waiting if _steers(prompt)]
        self._waiting = [prompt for prompt in self._waiting if not _steers(prompt)]
        return taken

    def put(self, prompt: Prompt) -> None:
        self._waiting.append(prompt)
        if self.work is None:
            self._next_turn()

    def run_exclusive(self, work: Work) -> asyncio.Task[Any]:
        """Runs a turn, or other work that changes the history. Prompts wait for it."""
        if self.work:
            work.close()
            raise Conflict("A turn is running. Wait for it, or interrupt it first.")
        self.work = asyncio.create_task(work)
        self.work.add_done_callback(self._next_turn)
        return self.work

    def close(self) -> None:
        """No further turn starts."""
        self._closed = True

    def _next_turn(self, _finished: object = None) -> None:
        self.work = None
        if self._waiting and not self._closed:
            self.run_exclusive(self._run_turn(self._waiting.pop(0)))


def _steers(prompt: Prompt) -> bool:
    return prompt.source in ("user", "job") and not prompt.ref
