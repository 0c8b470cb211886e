"""`ferrule providers check`: a short, made-up session. No tool runs, and no file is sent."""

import base64
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Literal

import msgspec
from msgspec import Struct

from ferrule.contracts.agent import Effort
from ferrule.contracts.errors import ModelError, ModelSetupError, Unavailable
from ferrule.contracts.events import Notice, ReasoningDelta, Replied, Spent, TextDelta
from ferrule.contracts.messages import Image, Message, Reasoning, Text, ToolResult, Usage
from ferrule.contracts.models import Provider, Request
from ferrule.contracts.tools import ToolSpec, parameters

Verdict = Literal["passed", "failed", "skipped"]

_SYSTEM = "You are being tested. Do just what is asked, and answer in a few words."
_READ = ToolSpec("read_file", "Read a text file.", parameters("path", path="string"))
_SEARCH = ToolSpec("search_tools", "Find more tools.", parameters("query", query="string"))
_WEATHER = ToolSpec("weather", "Get the weather of a city.", parameters("city", city="string"))
_RESULTS = {"read_file": "apples", "search_tools": "Call weather.", "weather": "Sunny."}
_MOST_STEPS = 4


class CheckStep(Struct, frozen=True):
    name: str
    verdict: Verdict
    detail: str = ""


class _Skipped(Exception):
    pass


class Journey:
    def __init__(self, provider: Provider, effort: Effort | None) -> None:
        self.usage = Usage()
        self.notices: list[str] = []
        self._provider = provider
        self._effort = effort or "low"
        self._history: list[Message] = []
        self._tools: tuple[ToolSpec, ...] = (_READ, _SEARCH)

    async def steps(self) -> AsyncIterator[CheckStep]:
        """After a failure it goes on from before that step, unless nothing can work."""
        steps: dict[str, Callable[[], Awaitable[str]]] = {
            "thinking": self._thinking,
            "parallel calls": self._parallel_calls,
            "a tool found mid-turn": self._found_tool,
            "an image": self._image,
            "an interrupt": self._interrupt,
            "a compaction": self._compaction,
            "a rewind and a resume": self._rewind_and_resume,
        }
        for name, step in steps.items():
            before = list(self._history)
            try:
                yield CheckStep(name, "passed", await step())
            except _Skipped as reason:
                yield CheckStep(name, "skipped", str(reason))
            except ModelError as error:
                yield CheckStep(name, "failed", str(error))
                if isinstance(error, ModelSetupError | Unavailable):
                    return
                self._history = before

    async def _thinking(self) -> str:
        [*_, last] = replies = await self._turn("What is 17 times 23?")
        thought = any(isinstance(part, Reasoning) for it in replies for part in it.parts)
        if not last.text.strip() and not last.calls:
            raise ModelError("The reply was empty.")
        return "" if thought else "It answered without thinking."

    async def _parallel_calls(self) -> str:
        replies = await self._turn("Read a.txt and b.txt with read_file, both at once.")
        if not (most := max(len(reply.calls) for reply in replies)):
            raise ModelError("The model made no tool call.")
        return "" if most > 1 else "It made one call at a time."

    async def _found_tool(self) -> str:
        replies = await self._turn("Find a weather tool with search_tools, and call it for Oslo.")
        if _WEATHER not in self._tools:
            self._tools += (_WEATHER,)
            replies = await self._turn("Call the weather tool for Oslo.")
        if not any(call.name == _WEATHER.name for reply in replies for call in reply.calls):
            raise ModelError("The model did not call the new tool.")
        return ""

    async def _image(self) -> str:
        if not self._provider.info.images:
            raise _Skipped("The model takes no images.")
        from PIL import Image as pillow

        pillow.new("RGB", (96, 96), "red").save(file := io.BytesIO(), "PNG")
        image = Image("image/png", base64.b64encode(file.getvalue()).decode())
        [*_, last] = await self._turn("What colour is this?", image)
        return "" if "red" in last.text.lower() else "It was taken, but the model named no red."

    async def _interrupt(self) -> str:
        self._history.append(Message("user", "user", (Text("Count from 1 to 50."),)))
        async with aclosing(self._provider.stream(self._request())) as events:
            async for event in events:
                if isinstance(event, TextDelta | ReasoningDelta):
                    break
        self._history.append(Message("assistant", "model", (Text("1, 2\n\n[interrupted]"),)))
        await self._turn("Stop counting. Say OK.")
        return ""

    async def _compaction(self) -> str:
        """Its tail holds replies whose thinking was made for a longer history."""
        starts = [at for at, message in enumerate(self._history) if message.role == "user"]
        head = Message("user", "ferrule", (Text("[A summary:] Files were read."),))
        self._history = [head, *self._history[starts[len(starts) // 3] if starts else 0 :]]
        await self._turn("Say OK.")
        return ""

    async def _rewind_and_resume(self) -> str:
        starts = [at for at, message in enumerate(self._history) if message.role == "user"]
        stored = msgspec.json.encode(self._history[: max(starts, default=0)])
        self._history = msgspec.json.decode(stored, type=list[Message])
        await self._turn("Say done.")
        return ""

    async def _turn(self, text: str, *images: Image) -> list[Message]:
        self._history.append(Message("user", "user", (Text(text), *images)))
        replies: list[Message] = []
        while len(replies) < _MOST_STEPS and (not replies or replies[-1].calls):
            replies.append(await self._reply())
            self._history.append(replies[-1])
            for call in replies[-1].calls:
                result = ToolResult(call.id, call.name, _RESULTS.get(call.name, "No such tool."))
                self._history.append(Message("tool", "ferrule", (result,)))
                if call.name == _SEARCH.name and _WEATHER not in self._tools:
                    self._tools += (_WEATHER,)
        return replies

    async def _reply(self) -> Message:
        async with aclosing(self._provider.stream(self._request())) as events:
            async for event in events:
                if isinstance(event, Notice):
                    self.notices.append(event.text)
                if isinstance(event, Spent | Replied):
                    self.usage += event.usage
                if isinstance(event, Replied):
                    message = event.message
        return message

    def _request(self) -> Request:
        return Request(
            _SYSTEM,
            tuple(self._history),
            self._tools,
            max_tokens=256 if self._provider.info.tier == "tiny" else 2_048,
            effort=self._effort,
            conversation="providers-check",
        )
