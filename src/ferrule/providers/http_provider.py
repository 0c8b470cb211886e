"""A model behind an HTTP server: the steps between a request and its reply."""

import os
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.contracts.errors import ModelError, ModelSetupError
from ferrule.contracts.events import Notice, Replied
from ferrule.contracts.messages import Part, ToolCall
from ferrule.contracts.models import ModelInfo, Request, StreamEvent
from ferrule.providers.discover import facts_of
from ferrule.providers.exchange import body_of, exchange
from ferrule.providers.faults import WIRE_FAULTS, NoToolSupport, explain
from ferrule.providers.history import adapt
from ferrule.providers.http import Client
from ferrule.providers.schemas import WireSchemas
from ferrule.providers.target import Target
from ferrule.providers.text_calls import salvaged

Events = AsyncGenerator[StreamEvent, None]


class HttpProvider:
    def __init__(self, target: Target, config: Config) -> None:
        self._target = target
        self._client = Client(target.address, config.env)
        self._discovered = False
        clean = config.settings.schema_clean
        self._offer = WireSchemas(clean=target.service.clean_schemas if clean is None else clean)

    @property
    def info(self) -> ModelInfo:
        return self._target.info

    async def discover(self) -> None:
        """Learns the window and tool support. If the server is down, the next request does."""
        target = self._target
        try:
            self._target = replace(target, facts=await facts_of(self._client, target.model))
            self._discovered = True
        except WIRE_FAULTS as error:
            fault = explain(error, target.address, target.model, reached=False)
            if self._client.reached and isinstance(fault, ModelSetupError):
                raise fault from None

    def encode(self, request: Request) -> bytes:
        request = self._offered(request)
        if self._target.guided and request.tools:
            from ferrule.providers.guided import first_request

            request = first_request(request)
        elif self._target.prompted:
            from ferrule.providers.prompted import as_prompt

            request = as_prompt(request, aids=self._target.settings.aids)
        return body_of(self._target, request)

    async def stream(self, request: Request) -> Events:
        if not self._discovered:
            await self.discover()
        while True:
            offered = self._offered(request)
            for notice in self._offer.take_notices():
                yield notice
            try:
                async with aclosing(self._events(offered)) as events:
                    async for event in events:
                        yield with_ids(event, request) if isinstance(event, Replied) else event
                return
            except ModelError as error:
                if isinstance(error, NoToolSupport) and self._may_prompt(offered):
                    self._target = replace(
                        self._target, facts=replace(self._target.facts, tools=False)
                    )
                    yield Notice(
                        f"{self.info.name} has no tool support on this server, so tools are "
                        "described in its prompt. A model with tool support does better."
                    )
                elif not self._offer.withhold_blamed(offered.tools, str(error)):
                    raise

    def _may_prompt(self, request: Request) -> bool:
        return bool(request.tools) and not (self._target.prompted or self._target.profile.tool_mode)

    def _offered(self, request: Request) -> Request:
        messages = adapt(request.messages, self._target)
        return replace(request, messages=messages, tools=self._offer.sendable(request.tools))

    def _events(self, request: Request) -> Events:
        client, target, aids = self._client, self._target, self._target.settings.aids
        if target.guided and request.tools:
            from ferrule.providers.guided import guided

            return guided(lambda sent: exchange(client, target, sent), request, target.name)
        if target.prompted:
            from ferrule.providers.prompted import prompted

            return prompted(lambda sent: exchange(client, target, sent), request, target)
        events = exchange(client, target, request)
        return salvaged(events, request) if aids else events

    async def aclose(self) -> None:
        await self._client.aclose()


def with_ids(reply: Replied, request: Request) -> Replied:
    """Gives each call an id of its own. Some servers send none, or the same one every time."""
    if not reply.message.calls:
        return reply
    taken = {call.id for message in request.messages for call in message.calls}
    parts: list[Part] = []
    for part in reply.message.parts:
        if isinstance(part, ToolCall):
            if part.id in taken or not re.fullmatch(r"[!-~]{1,200}", part.id):
                part = replace(part, id=f"call_{os.urandom(6).hex()}")
            taken.add(part.id)
        parts.append(part)
    return replace(reply, message=replace(reply.message, parts=tuple(parts)))
