"""Lets a guided turn be written as one coroutine, while the loop takes it step by step."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Coroutine, Sequence
from contextlib import aclosing

from ferrule.contracts.events import ReasoningDelta, Replied, Spent, StreamReset, TextDelta
from ferrule.contracts.messages import Json, Message, Note, Part, Text, ToolCall, ToolResult, Usage
from ferrule.contracts.models import Provider, Request, StreamEvent
from ferrule.contracts.text import encodable

_WORDS = TextDelta | ReasoningDelta | StreamReset


class GuidedStage:
    def __init__(self, provider: Provider, request: Request) -> None:
        self.request = request
        """What the loop would have sent, as of the latest step."""
        self.is_over = False
        self._provider = provider
        self._events: asyncio.Queue[StreamEvent | Exception] = asyncio.Queue()
        self._next_step = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def start(self, turn: Coroutine[None, None, str]) -> None:
        """What `turn` returns is the answer."""

        async def play() -> None:
            try:
                self._reply([Text(await turn)])
            except Exception as error:
                self._events.put_nowait(error)
            self.is_over = True

        self._task = asyncio.create_task(play())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def step(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        self.request = request
        self._next_step.set()
        while True:
            if isinstance(event := await self._events.get(), Exception):
                raise event
            yield event
            if isinstance(event, Replied):
                return

    async def ask(self, request: Request, *, shown: bool = False) -> Replied:
        """One request to the model, which is no part of the conversation."""
        async with aclosing(self._provider.stream(request)) as events:
            async for event in events:
                if isinstance(event, Replied):
                    reply = event
                elif shown or not isinstance(event, _WORDS):
                    self._events.put_nowait(event)
        self._events.put_nowait(Spent(reply.usage, reply.message.model))
        return reply

    def take_back_shown(self) -> None:
        self._events.put_nowait(StreamReset())

    async def call(self, *wanted: tuple[str, Json]) -> list[ToolResult]:
        """Makes calls as the model would, so that they pass the same checks."""
        calls = [
            ToolCall(f"call_{os.urandom(6).hex()}", name, encodable(_json(arguments)))
            for name, arguments in wanted
        ]
        if not calls:
            return []
        self._reply(calls)
        self._next_step.clear()
        await self._next_step.wait()
        parts = (part for message in self.request.messages for part in message.parts)
        results = {it.call_id: it for it in parts if isinstance(it, ToolResult)}
        lost = "Its result was too long to keep."
        return [results.get(it.id) or ToolResult(it.id, it.name, lost, True) for it in calls]

    def notes(self) -> list[Note]:
        """Those that have come since the last answer, and the pinned ones."""
        found: list[Note] = []
        for message in self.request.messages:
            if message.role == "assistant" and not message.calls:
                found = [note for note in found if note.key]
            for note in (part for part in message.parts if isinstance(part, Note)):
                found = [*(it for it in found if not note.key or it.key != note.key), note]
        return found

    def _reply(self, parts: Sequence[Part]) -> None:
        message = Message("assistant", "model", tuple(parts), self._provider.info.name)
        self._events.put_nowait(Replied(message, Usage()))


def _json(arguments: Json) -> str:
    return json.dumps(arguments, ensure_ascii=False)
