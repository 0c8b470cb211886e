"""A session as a program sees it. All that is public here is promised, so it stays small."""

import json
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, TypeVar

from ferrule import app
from ferrule.api.functions import Function, Functions, tool_of
from ferrule.config import load_config
from ferrule.contracts.blocks import plain
from ferrule.contracts.errors import Conflict, NotFound
from ferrule.contracts.events import Asked, Event, Shown, TurnEnded
from ferrule.contracts.messages import Usage
from ferrule.contracts.operations import Answer, Interrupt, Prompt

F = TypeVar("F", bound=Function)


class Session:
    """One conversation. `open_session` makes it."""

    def __init__(self, session: app.Session, functions: Functions) -> None:
        self._session = session
        self._functions = functions
        self._seen = session.state().resumed_after

    @property
    def id(self) -> str:
        """What `open_session(resume=…)` and `ferrule --resume` take."""
        return self._session.id

    def add_tool(self, function: F, *, ask: bool = False) -> F:
        """Gives the model a function, described by its name, annotations and docstring.

        With `ask`, a call needs permission as a command does. Also works as a decorator.
        """
        tool = tool_of(function, ask=ask)
        if self._session.context.tools.find(tool.name):
            raise Conflict(f"There is already a tool {tool.name}. Give the function another name.")
        self._functions.add(tool)
        return function

    async def stream(self, prompt: str) -> AsyncGenerator[Event, None]:
        """Sends a prompt or slash command, and gives the events. The last is a `TurnEnded`.

        The turn waits at each `Asked` until `answer` is called. Leaving early interrupts it.
        """
        ref, ended = os.urandom(6).hex(), False
        self._session.send(Prompt(prompt, ref=ref))
        try:
            async with aclosing(self._session.events(self._seen)) as events:
                async for event in events:
                    self._seen = event.id
                    if end := _end_of(event, ref):
                        ended = True
                        yield end
                        return
                    if not isinstance(event, TurnEnded):
                        yield event
            yield TurnEnded("interrupted", "", Usage())
        finally:
            if not ended and not self._is_superseded(ref):
                self.interrupt()

    async def run(self, prompt: str) -> TurnEnded:
        """Sends a prompt and waits for its end. Every question is answered with no."""
        async with aclosing(self.stream(prompt)) as events:
            async for event in events:
                if isinstance(event, Asked):
                    # A reason would have a plan written again, and then again.
                    reason = "nobody is there to approve it." * (event.question.kind != "plan")
                    with suppress(NotFound):
                        self.answer(event, "n", reason=reason)
        assert isinstance(event, TurnEnded)
        return event

    def answer(
        self,
        asked: Asked,
        choice: str,
        *,
        reason: str = "",
        values: Mapping[str, Any] | None = None,
    ) -> None:
        """`choice` is the key of one of the question's choices. `values` fills in its form."""
        form = None if values is None else dict(values)
        self._session.send(Answer(asked.question_id, choice, reason, form))

    def interrupt(self) -> None:
        """Ends the running turn, if there is one."""
        if not self._session.closed:
            self._session.send(Interrupt())

    def _is_superseded(self, ref: str) -> bool:
        """Python closes an abandoned generator late, when the next turn may be the one running."""
        return any(_end_of(event, ref) for event in reversed(self._session.past()))


def _end_of(event: Event, ref: str) -> TurnEnded | None:
    if isinstance(event, Shown) and event.ref == ref:
        if event.failed:
            return TurnEnded("blocked", "", Usage(), error=plain(event.blocks))
        return TurnEnded("finished", plain(event.blocks), Usage())
    return event if isinstance(event, TurnEnded) and event.ref == ref else None


def _as_setting(name: str, value: object) -> object:
    if name == "json_schema" and isinstance(value, Mapping):
        return json.dumps(value)
    if isinstance(value, list | tuple):
        return [_as_setting(name, item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


@asynccontextmanager
async def open_session(
    workspace: str | os.PathLike[str] = ".",
    *,
    resume: str | None = None,
    env: Mapping[str, str] | None = None,
    **settings: object,
) -> AsyncIterator[Session]:
    """Opens a session on a folder. Leaving the block ends all that the session started.

    `settings` are those of `config.toml`, such as `model` and `perms`, and beat it and the
    environment. `env` stands in for the process's environment.
    """
    settings = {name: _as_setting(name, value) for name, value in settings.items()}
    config = load_config(os.fspath(workspace), settings, env)
    config.changed(**settings)  # Refuses a misspelt name, which `load_config` passes over.
    if config.settings.debug:
        print(f"Debug log: {app.Project(config, print).start_debug_log()}", file=sys.stderr)
    functions = Functions()
    async with app.Host() as host:
        yield Session(await host.open(config, resume=resume, extensions=[functions]), functions)
