"""Runs children, and passes what the user should know on to the parent."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, aclosing

from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.errors import ToolError
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters

MOST_AT_ONCE = 3

OpenChild = Callable[[ev.Configured], AbstractAsyncContextManager[SessionContext]]
"""Takes what sets the child apart from its parent, whose rights it can never exceed."""


class Subagents(Extension):
    def __init__(self, session: SessionContext, open_child: OpenChild) -> None:
        self._session = session
        self._open_child = open_child
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)
        schema = parameters(
            "prompt", prompt="string", description="string", read_only="boolean", model="string"
        )
        text = (
            "Delegate work to a subagent with a fresh context, and get its answer. "
            "It sees only the prompt. Up to three run at once."
        )
        self._tools = (Tool("task", text, schema, self._prepare, tier="full", changes_things=True),)

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def _prepare(self, arguments: Json) -> PreparedCall:
        if not arguments["prompt"].strip():
            raise ToolError("The prompt is empty.")
        title = one_line(arguments.get("description") or arguments["prompt"], 60)
        return PreparedCall(title, lambda: self._run(arguments, title), parallel=True)

    async def _run(self, arguments: Json, title: str) -> Output:
        async with self._slots:
            await self._session.signal("subagent_start", arguments["prompt"], "task")
            told = ev.Configured(model=arguments.get("model") or None)
            if arguments.get("read_only"):
                told = replace(told, gate=0, read_only=True)
            async with self._open_child(told) as child:
                try:
                    end = await self._follow(child, Prompt(arguments["prompt"], "parent"), title)
                finally:
                    self._session.emit(ev.Progress(child.id, title, finished=True))
        await self._session.signal("subagent_stop", end.text, "task")
        if end.stopped == "finished":
            return Output(end.text, denied=end.denied)
        text = f"The subagent did not finish: {end.error or end.stopped}\n{end.text}"
        return Output(text.strip(), is_error=True, denied=end.denied)

    async def _follow(self, child: SessionContext, prompt: Prompt, title: str) -> ev.TurnEnded:
        async with aclosing(child.run(prompt)) as events:
            async for event in events:
                match event:
                    case ev.Replied():
                        self._session.emit(ev.Spent(event.usage, event.message.model, True))
                    case ev.Spent():
                        self._session.emit(replace(event, by_subagent=True))
                    case ev.ToolStarted():
                        doing = f"{title}: {event.tool} {event.title}"
                        self._session.emit(ev.Progress(child.id, doing))
                    case ev.ToolFinished(denial=ev.Denial() as denial):
                        self._session.notify(f"Denied to a subagent: {denial.explain(event.title)}")
                    case ev.Notice():
                        self._session.notify(event.text, event.level)
                    case ev.TurnEnded():
                        return event
        raise ToolError("The subagent's session closed before it answered.")
