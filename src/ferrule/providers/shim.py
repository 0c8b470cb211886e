"""A second request that recovers a call which a reply only described in prose."""

import asyncio
import os
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.contracts.errors import ModelError
from ferrule.contracts.events import Notice, Replied, Spent
from ferrule.contracts.messages import Message, Text
from ferrule.contracts.models import Emit, ModelInfo, Provider, Request, StreamEvent
from ferrule.providers.services import SERVICES
from ferrule.providers.text_calls.stream import resolver

PER_TURN = 2

_ID = "shim_"
_SYSTEM = (
    "An assistant wrote the message below. If it describes a tool call that the assistant means "
    "to make now, make exactly that call. If not, answer NONE."
)
_INTENT = (
    r"(?i)\b(I('| wi)ll|I('| a)m going to|I (need|have|want) to|I (should|must|would)"
    r"|let('s| me(?! know))|(call|use|run|invok)\w* .{0,40}\b(tool|function|command))\b"
)

Opener = Callable[[Config], Awaitable[Provider]]


def shimmed(provider: Provider, config: Config, open_other: Opener) -> Provider:
    name = (config.settings.toolshim or "").strip()
    if name.lower() in ("0", "false", "off", "no"):
        return provider
    if name.lower() in ("1", "true", "on", "yes"):
        return _Shimmed(provider, None, open_other)
    own = provider.info.name.partition("/")[0]
    if name.partition("/")[0] not in SERVICES:
        name = f"{own}/{name}"
    settings = replace(config.settings, model=name, toolshim=None, model_smoke=False)
    if not name.startswith(f"{own}/"):
        settings = replace(settings, base_url=None, api_key=None, api_key_command=None)
    return _Shimmed(provider, replace(config, settings=settings), open_other)


class _Shimmed:
    def __init__(self, inner: Provider, other: Config | None, open_other: Opener) -> None:
        self._inner = inner
        self._other = other
        self._open_other = open_other
        self._opened: Provider | None = None
        self._opening = asyncio.Lock()

    @property
    def info(self) -> ModelInfo:
        return self._inner.info

    def encode(self, request: Request) -> bytes:
        return self._inner.encode(request)

    async def prepare(self, emit: Emit) -> None:
        await self._inner.prepare(emit)

    async def stream(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        async with aclosing(self._inner.stream(request)) as events:
            async for event in events:
                if isinstance(event, Replied) and _worth_asking(event, request):
                    try:
                        answer = await self._ask(event.message.text, request)
                    except ModelError as error:
                        yield Notice(f"FERRULE_TOOLSHIM did not help: {error}", "warning")
                    else:
                        yield Spent(answer.usage, answer.message.model)
                        event = _with_call(event, answer, request)
                yield event

    async def _ask(self, prose: str, request: Request) -> Replied:
        async with self._opening:
            if self._other and not self._opened:
                self._opened = await self._open_other(self._other)
        messages = (Message("user", "ferrule", (Text(prose),)),)
        asked = Request(_SYSTEM, messages, request.tools, request.resolve, 2_048)
        async with aclosing((self._opened or self._inner).stream(asked)) as events:
            [reply] = [event async for event in events if isinstance(event, Replied)]
        return reply

    async def aclose(self) -> None:
        await self._inner.aclose()
        if self._opened:
            await self._opened.aclose()


def _worth_asking(reply: Replied, request: Request) -> bool:
    text = reply.message.text
    if reply.message.calls or reply.stop != "stop" or not request.tools:
        return False
    named = any(tool.name in text for tool in request.tools)
    return (named or bool(re.search(_INTENT, text))) and _tries(request.messages) < PER_TURN


def _tries(messages: tuple[Message, ...]) -> int:
    """Those of this turn, read from history: each left a marked call, or a reply with none."""
    tries = 0
    for message in reversed(messages):
        if message.role == "user" and message.source != "ferrule":
            break
        if message.role == "assistant":
            tries += all(call.id.startswith(_ID) for call in message.calls)
    return tries


def _with_call(reply: Replied, answer: Replied, request: Request) -> Replied:
    resolve = resolver(request)
    call = next((call for call in answer.message.calls if resolve(call.name)), None)
    if call is None or answer.stop != "stop":
        return reply
    call = replace(call, id=_ID + os.urandom(6).hex(), opaque=None)
    return replace(reply, message=replace(reply.message, parts=(*reply.message.parts, call)))
