"""Puts a session's parts together. Extensions see the whole as a `SessionContext`."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.contracts import events as ev
from ferrule.contracts.agent import AgentSpec
from ferrule.contracts.blocks import Block
from ferrule.contracts.effects import Effect
from ferrule.contracts.errors import Conflict
from ferrule.contracts.extension import Extension, PastPrompt, Signal
from ferrule.contracts.messages import Json, Message, Note, ToolCall
from ferrule.contracts.models import ModelInfo, Provider
from ferrule.contracts.operations import Answer, Prompt
from ferrule.contracts.text import encodable
from ferrule.contracts.tools import Call, Output, Tool, running_call
from ferrule.core.agent import Agent
from ferrule.core.arguments import CallReader
from ferrule.core.event_log import EventLog
from ferrule.core.inbox import Inbox, cancel_once
from ferrule.core.loop import Loop, Turn
from ferrule.core.permissions import Permissions
from ferrule.core.pipeline import NestedCall, Pipeline, bound_output, whole_output
from ferrule.core.prompt import RequestBuilder
from ferrule.core.questions import Attendant, Questions
from ferrule.core.tool_table import ToolTable
from ferrule.policy import Policy
from ferrule.system.diagnostics import report_bug

T = TypeVar("T")


class LiveContext:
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
        parent: "LiveContext | None",
    ) -> None:
        """A `parent` caps the agent's rights, and gets its questions."""
        self.id = folder.name
        self.folder = folder
        self.scratch: Path = parent.scratch if parent else folder / "files"
        self.workspace = config.places.workspace
        self.interactive = interactive
        self.log = log
        self.extensions: list[Extension] = []
        self.starting: asyncio.Task[None] | None = None
        self._attendant: Attendant | None = None
        self._parent = parent
        self._redact = redact
        self._state = config.places.state
        self._said: set[str] = set()

        settings, extensions = config.settings, self.extensions
        self.agent: Agent = Agent(
            log,
            settings,
            provider,
            extensions,
            parent.agent if parent else None,
            interactive=interactive,
        )
        self.tools = ToolTable(extensions, self.agent, log)
        self.questions = Questions(log.emit)
        self.inbox = Inbox(log, lambda queued: Turn(self.loop, self.inbox, queued).run())
        reader = CallReader(self.tools, extensions, settings.aids)
        self.requests = RequestBuilder(
            log, self.agent, self.tools, extensions, reader, self.workspace
        )
        pipeline = Pipeline(
            reader,
            Permissions(policy, self.agent, extensions, self.ask),
            extensions,
            log,
            self.workspace,
            redact,
            lambda output: bound_output(output, self.model, self.scratch, redact),
        )
        self.loop: Loop = Loop(
            log=log,
            agent=self.agent,
            tools=self.tools,
            requests=self.requests,
            pipeline=pipeline,
            extensions=extensions,
            settings=settings,
            started=lambda: asyncio.shield(self.start()),
            report_bug=self.report_bug,
        )

    def start(self) -> asyncio.Task[None]:
        """Starts the extensions in the background, because they may have questions."""
        if self.starting is None:
            self.starting = asyncio.create_task(self._start_extensions())
            self.starting.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self.starting

    def attend(self, attendant: Attendant) -> None:
        """Hands all later events and questions straight to a front end."""
        self._attendant, self.log.listener = attendant, attendant.emit

    def restore(self) -> None:
        for extension in self.extensions:
            extension.restore()

    def notices(self) -> list[str]:
        """What the user has been told since the session was opened."""
        new = (event for event in self.log.past() if event.id > self.log.resumed_after)
        return [event.text for event in new if isinstance(event, ev.Notice)]

    def report_bug(self, error: Exception) -> str:
        return report_bug(error, self._state, self._redact)

    async def _start_extensions(self) -> None:
        for extension in self.extensions:
            await extension.start()

    # The rest is described by `SessionContext`.

    @property
    def first_id(self) -> str:
        return next((opened.session_id for opened in self.log.lasting.opened), self.id)

    @property
    def model(self) -> ModelInfo:
        return self.agent.model

    @property
    def spec(self) -> AgentSpec:
        return self.agent.spec

    @property
    def system_prompt(self) -> str | None:
        return self.requests.system_prompt

    @property
    def idle(self) -> bool:
        return self.inbox.idle

    @property
    def turns(self) -> int:
        return self.log.lasting.turns

    @property
    def messages(self) -> Sequence[Message]:
        return self.log.history.messages

    @property
    def prompts(self) -> Sequence[PastPrompt]:
        return self.log.history.prompts

    @property
    def spent(self) -> Sequence[ev.Spent]:
        return self.log.lasting.spent

    @property
    def last_event_id(self) -> int:
        return self.log.last_id

    def send(self, prompt: Prompt) -> None:
        if self.inbox.closed:
            raise Conflict(f"Session {self.id} is closed. Resume it to go on.")
        self.inbox.put(prompt)

    async def run(self, prompt: Prompt) -> AsyncGenerator[ev.Event, None]:
        ref, events = prompt.ref or os.urandom(6).hex(), self.log.follow(None)
        self.send(replace(prompt, ref=ref))
        async for event in events:
            yield event
            if isinstance(event, ev.TurnEnded) and event.ref == ref:
                return

    def interrupt(self) -> None:
        if self.inbox.work:
            cancel_once(self.inbox.work)

    async def run_exclusive(self, work: Callable[[], Awaitable[T]]) -> T:
        return await self.inbox.run_exclusive(work)

    def rewind(self, prompt: PastPrompt) -> None:
        self.emit(ev.Rewound(prompt.after, prompt.text))
        self.restore()

    def redo_rewind(self) -> None:
        self.emit(ev.Redone())
        self.restore()

    def emit(self, event: ev.Event) -> None:
        self.log.emit(event)

    def notify(self, text: str, level: ev.Level = "warning") -> None:
        if text not in self._said:
            self._said.add(text)
            self.emit(ev.Notice(self._redact(encodable(text)), level))

    def note(self, note: Note) -> None:
        self.emit(ev.Noted(replace(note, text=self._redact(encodable(note.text)))))

    def pinned_notes(self) -> Mapping[str, Note]:
        return self.log.history.pinned_notes()

    def recorded(self, feature: str) -> Sequence[Json]:
        return self.log.history.records.get(feature, ())

    async def ask(self, question: ev.Question) -> Answer | None:
        if self._parent:
            title = f"Subagent “{self.log.lasting.title}” asks. {question.title}"
            return await self._parent.ask(replace(question, title=title))
        if self._attendant:
            return await self._attendant.ask(question)
        if not self.interactive:
            return None
        if question.kind != "trust":
            await self.signal("attention", question.title)
        return await self.questions.ask(question)

    async def authorize(self, effects: Sequence[Effect], preview: Sequence[Block] = ()) -> None:
        permissions = self.loop.pipeline.permissions
        await permissions.check_effects(running_call.get(), effects, "", tuple(preview))

    async def call_tool(
        self,
        tool: str | Tool,
        arguments: Json,
        caller: ev.Caller = "user",
        *,
        whole: bool = False,
        call_id: str = "",
    ) -> Output:
        if self.starting:
            await asyncio.shield(self.starting)
        pipeline, call_id = self.loop.pipeline, call_id or f"nested_{os.urandom(6).hex()}"
        if whole:
            pipeline = replace(pipeline, bound=partial(whole_output, redact=self._redact))
        name, call = (
            (tool, None) if isinstance(tool, str) else (tool.name, Call(call_id, tool, arguments))
        )
        written = ToolCall(call_id, name, json.dumps(arguments))
        return await NestedCall(pipeline, written, caller).output(call)

    async def signal(self, name: Signal, payload: str, tool: str = "") -> None:
        for extension in self.extensions:
            await extension.on_signal(name, payload, tool)
