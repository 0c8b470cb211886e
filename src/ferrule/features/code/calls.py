"""The tool calls of one program. Each passes the pipeline, and is remembered for the report."""

import asyncio
import itertools
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.errors import Refusal
from ferrule.contracts.events import Denial, SubagentCall
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Json, Note, ToolState
from ferrule.contracts.text import count, one_line
from ferrule.contracts.tools import Output, Tool
from ferrule.system.disk.files import write_atomic

MOST_CALLS = 1_000

_MOST_AT_ONCE = 8
_MOST_LISTED = 40


class Callee(Struct, frozen=True):
    """A tool that a program can call."""

    tool: Tool
    call: Callable[[Json], Coroutine[None, None, Output]]
    """Takes it through the pipeline, and gives its whole result."""


class _Made(Struct):
    tool: str
    arguments: str
    state: ToolState = "interrupted"


class InnerCalls:
    def __init__(
        self, session: SessionContext, outer_id: str, redact: Callable[[str], str]
    ) -> None:
        self._redact = redact
        self.denied: list[Denial] = []
        self.notes: list[Note] = []
        self.refusal: Refusal | None = None
        """One that ends the turn, which the program must not be able to catch."""
        self._session = session
        self._outer_id = outer_id
        self._made: list[_Made] = []
        self._running: set[asyncio.Task[Output]] = set()
        self._readers = asyncio.Semaphore(_MOST_AT_ONCE)
        self._writer = asyncio.Lock()
        self._is_over = False
        self._unfinished = 0
        """Calls that were asked for and have not returned, also those that wait for their turn."""

    def function(self, callee: Callee) -> Callable[..., Awaitable[Any]]:
        tool = callee.tool

        async def call(*positional: object, **arguments: object) -> Any:
            if positional:
                raise TypeError(f"{tool.name} takes keyword arguments only")
            # A call that may change something has the others of its kind wait, in their order.
            given = _as_json(arguments)
            self._unfinished += 1
            async with self._writer if tool.gate or tool.changes_things else self._readers:
                output = await self._call(callee, given)
            self._unfinished -= 1
            if output.is_error:
                raise RuntimeError(output.text)
            return output.text if output.data is None else output.data

        return call

    async def end(self) -> None:
        """Stops the calls that the program has left behind."""
        self._is_over = True
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def summary(self) -> str:
        made = self._made
        if self._unfinished:
            warning = "Some calls were not awaited or were refused, and may not have run."
            return f"{warning} {self.listing()}"
        failed = sum(it.state != "ok" for it in made)
        return f"[{count(len(made), 'call')}{f', of which {failed} failed' * bool(failed)}.]"

    def listing(self) -> str:
        """Which calls ran. A long list is saved whole, and only its end is shown."""
        lines = [
            f"{at}. {it.tool} {it.arguments}: {it.state}" for at, it in enumerate(self._made, 1)
        ]
        head = "These calls were made:" if lines else "No call was made."
        if len(lines) > _MOST_LISTED:
            path = self._session.scratch / f"calls-{os.urandom(3).hex()}.txt"
            write_atomic(path, "\n".join(lines).encode(errors="replace"), private=True)
            runs = itertools.groupby(self._made, key=lambda it: (it.tool, it.state))
            counts = ", ".join(f"{len([*same])} {tool} {state}" for (tool, state), same in runs)
            head = f"{len(lines)} calls were made ({one_line(counts, 300)}), as {path} lists."
            lines = lines[-10:]
        return "\n".join([head, *lines])

    async def _call(self, callee: Callee, arguments: Json) -> Output:
        tool = callee.tool
        if self._is_over or self.refusal or len(self._made) >= MOST_CALLS:
            raise RuntimeError(f"No more calls can be made: a program may make {MOST_CALLS:,}.")
        written = self._redact(msgspec.json.encode(arguments).decode())
        made = _Made(tool.label or tool.name, one_line(written, 120))
        self._made.append(made)
        title = one_line(self._redact(", ".join(f"{k}: {v}" for k, v in arguments.items())), 120)
        row = SubagentCall(self._outer_id, str(len(self._made)), made.tool, title, "running")
        self._session.emit(row)
        task = asyncio.create_task(callee.call(arguments))
        self._running.add(task)
        try:
            output = await asyncio.shield(task)
            made.state = "denied" if output.denied else "error" if output.is_error else "ok"
        except Refusal as refusal:
            self.refusal, made.state = refusal, "denied"
            raise RuntimeError(str(refusal)) from None
        finally:
            if task.done():
                self._running.discard(task)
            self._session.emit(replace(row, state=made.state))
        self.denied += output.denied
        self.notes += output.notes
        return output


def _as_json(arguments: dict[str, object]) -> Json:
    """Bytes are refused, since the tool would get them in base64 and take that for the text."""

    def check(value: object) -> None:
        if isinstance(value, bytes):
            raise TypeError("A tool takes text, not bytes. Use .decode().")
        if isinstance(value, dict | list | tuple):
            for it in value.values() if isinstance(value, dict) else value:
                check(it)

    check(arguments)
    return dict(msgspec.to_builtins(arguments))
