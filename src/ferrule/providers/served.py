"""A model behind an HTTP server."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.contracts.models import ModelInfo, Request, StreamEvent
from ferrule.providers.discover import facts_of
from ferrule.providers.exchange import body_of, exchange
from ferrule.providers.faults import WIRE_FAULTS
from ferrule.providers.history import adapt
from ferrule.providers.http import Client
from ferrule.providers.target import Target


class Served:
    def __init__(self, target: Target, config: Config) -> None:
        self._target = target
        self._client = Client(target.address, config.env)

    @property
    def info(self) -> ModelInfo:
        return self._target.info

    async def discover(self) -> None:
        try:
            facts = await facts_of(self._client, self._target.model)
        except WIRE_FAULTS:
            return
        self._target = replace(self._target, facts=facts)

    def encode(self, request: Request) -> bytes:
        return body_of(self._target, self._outgoing(request))

    def _outgoing(self, request: Request) -> Request:
        return replace(request, messages=adapt(request.messages, self._target))

    async def stream(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        async with aclosing(
            exchange(self._client, self._target, self._outgoing(request))
        ) as events:
            async for event in events:
                yield event

    async def aclose(self) -> None:
        await self._client.aclose()
