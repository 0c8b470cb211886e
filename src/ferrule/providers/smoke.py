"""Asks a model once for a canned tool call, and keeps the verdict."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec import Struct

from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import ModelError, ModelSetupError
from ferrule.contracts.events import Notice, Progress, Replied, Spent
from ferrule.contracts.messages import Message, Text
from ferrule.contracts.models import Emit, ModelInfo, Provider, Request, SmokeVerdict, StreamEvent
from ferrule.contracts.tools import ToolSpec, parameters
from ferrule.providers.http import decode
from ferrule.providers.target import ModelAddress
from ferrule.system.disk.files import locked
from ferrule.system.disk.stored import load_stored, save_stored

VERSION = 1


_TOOL = ToolSpec("read_file", "Read a text file.", parameters("path", path="string"))
_PROBE = Request(
    "You are an agent that uses tools.",
    (Message("user", "ferrule", (Text("Call read_file to read the file notes.txt."),)),),
    (_TOOL,),
    max_tokens=1_024,
)


class _Store(Struct):
    servers: dict[str, dict[str, SmokeVerdict]]
    """By address, then by model."""


class Verdicts:
    """Those of one server's models."""

    def __init__(self, address: ModelAddress, config: Config, warn: Warn) -> None:
        self._server = "embedded" if address.service.name == "embedded" else address.url
        self._path = config.places.cache / "smoke.json"
        self._warn = warn
        mode = config.settings.model_smoke
        self.wanted = address.local and not address.service.hosted if mode == "auto" else mode

    def _store(self) -> _Store:
        return load_stored(self._path, _Store, VERSION, self._warn) or _Store({})

    def all(self) -> dict[str, SmokeVerdict]:
        return self._store().servers.get(self._server, {})

    async def probe(self, provider: Provider) -> AsyncGenerator[StreamEvent, None]:
        """Does nothing if there is a verdict. A fault of the set-up is none, and is raised."""
        if not self.wanted or provider.info.name in self.all():
            return
        verdict: SmokeVerdict = "error"
        try:
            async with aclosing(provider.stream(_PROBE)) as events:
                async for event in events:
                    if isinstance(event, Replied):
                        verdict = _judge(event)
                        yield Spent(event.usage, provider.info.name)
                    elif isinstance(event, Notice | Progress):
                        yield event
        except ModelSetupError:
            raise
        except ModelError:
            pass
        with locked(self._path):
            store = self._store()
            store.servers.setdefault(self._server, {})[provider.info.name] = verdict
            save_stored(self._path, store, VERSION)
        if verdict != "ok":
            yield Notice(
                f"{provider.info.name} failed a test of tool calls ({verdict}). Try another "
                'model, FERRULE_TOOLSHIM=1, or "tool_mode": "prompted" in its profile.',
                "warning",
            )


def _judge(reply: Replied) -> SmokeVerdict:
    if not reply.message.calls:
        return "invalid" if reply.stop in ("swallowed", "malformed") else "no call"
    call = reply.message.calls[0]
    arguments = decode(call.arguments)
    valid = isinstance(arguments, dict) and isinstance(arguments.get("path"), str)
    return "ok" if valid and call.name == _TOOL.name else "invalid"


class Probed:
    """A provider whose first request is the probe."""

    def __init__(self, inner: Provider, verdicts: Verdicts) -> None:
        self._inner = inner
        self._verdicts = verdicts
        self._probing = asyncio.Lock()
        self._done = False

    @property
    def info(self) -> ModelInfo:
        return self._inner.info

    def encode(self, request: Request) -> bytes:
        return self._inner.encode(request)

    async def prepare(self, emit: Emit) -> None:
        await self._inner.prepare(emit)

    async def stream(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        if not self._done:
            async with self._probing, aclosing(self._verdicts.probe(self._inner)) as events:
                async for event in events:
                    yield event
            self._done = True
        async with aclosing(self._inner.stream(request)) as events:
            async for event in events:
                yield event

    async def aclose(self) -> None:
        await self._inner.aclose()
