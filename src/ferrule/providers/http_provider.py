"""A model behind an HTTP server: the steps between a request and its reply."""

import os
import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.contracts.errors import ContextOverflow, ModelError, ModelSetupError
from ferrule.contracts.events import Notice, Replied, Spent, StreamReset
from ferrule.contracts.messages import Part, ToolCall, Usage
from ferrule.contracts.models import BYTES_PER_TOKEN, Emit, ModelInfo, Request, StreamEvent
from ferrule.providers.discover import facts_of
from ferrule.providers.exchange import body_of, exchange
from ferrule.providers.faults import WIRE_FAULTS, NoToolSupport, PlanLimit, Rejected, explain
from ferrule.providers.history import adapt, words
from ferrule.providers.http import Client, decode
from ferrule.providers.layout import lay_out
from ferrule.providers.library import look_up
from ferrule.providers.memo import Memo, with_memo, without_refused
from ferrule.providers.prices import cost_of
from ferrule.providers.quirks import DAY, Lessons, Quirks
from ferrule.providers.recovery import Remedy, RequestRefused, remarks, remedy_for
from ferrule.providers.schemas import WireSchemas
from ferrule.providers.target import ModelTarget
from ferrule.providers.text_calls import salvaged

Events = AsyncGenerator[StreamEvent, None]

MOST_REMEDIES = 10
THINKING_ROOM = 12_000


class HttpProvider:
    def __init__(self, target: ModelTarget, config: Config) -> None:
        cache = config.places.cache
        self._lessons = Lessons(cache, f"{target.name} at {target.address.url}")
        listed = look_up(target.service, target.model, cache)
        self._target = replace(target, listed=listed, quirks=self._lessons.quirks())
        self._client = Client(target.address, config.env)
        self._discovered = False
        self._told: set[str] = set()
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
        request, _ = self._prepared(request, self._target, Memo())
        if self._target.prompted:
            from ferrule.providers.prompted import as_prompt

            request = as_prompt(request, aids=self._target.settings.aids)
        return body_of(self._target, request)

    async def prepare(self, emit: Emit) -> None:
        return None

    async def stream(self, request: Request) -> Events:
        """A remedy is a guess, so it is told and remembered only once the server has taken it."""
        if not self._discovered:
            await self.discover()
        tried: list[Remedy] = []
        refusals, remedies, complaint = Memo(), 0, ""
        while True:
            target = self._trial_target(tried)
            sent, memo = self._prepared(request, target, refusals)
            for notice in self._offer.take_notices():
                yield notice
            begun = False
            try:
                async with aclosing(self._events(sent, target)) as events:
                    async for event in events:
                        if not begun and not isinstance(event, Notice):
                            for notice in self._accepted(tried, request):
                                yield notice
                            begun, tried = True, []
                        yield self._finished(event, request, sent, memo)
                return
            except ModelError as error:
                if (remedies := remedies + 1) > MOST_REMEDIES + len(request.tools):
                    raise
                remedy = self._remedy(error, target, sent, refusals)
                before, complaint = complaint, re.sub(r"\d", "", str(error))
            if tried and complaint == before and not tried[-1].memo:
                tried[-1] = replace(tried[-1], notice="", seconds=0)  # It changed nothing.
            if begun:
                yield StreamReset()
            tried.append(remedy)
            refusals = remedy.memo or refusals

    def _trial_target(self, tried: list[Remedy]) -> ModelTarget:
        """The same object for as long as nothing changes, since converted messages hang on it."""
        quirks = self._lessons.quirks()
        if quirks != self._target.quirks:
            self._target = replace(self._target, quirks=quirks)
        for remedy in tried:
            quirks |= remedy.quirks
        return replace(self._target, quirks=quirks) if tried else self._target

    def _remedy(self, error: ModelError, target: ModelTarget, sent: Request, memo: Memo) -> Remedy:
        """Raises the error if there is none."""
        if isinstance(error, NoToolSupport) and self._may_prompt(sent):
            self._target = replace(self._target, facts=replace(target.facts, tools=False))
            return Remedy(
                "has no tool support on this server, so tools are described in its prompt. "
                "A model with tool support does better."
            )
        if isinstance(error, PlanLimit):
            return self._under_plan(error, target)
        body = decode(body_of(target, sent))
        names = [tool.get("function", tool)["name"] for tool in body.get("tools", ())]
        if self._offer.withhold_blamed(names, str(error)):
            return Remedy("")
        remedy = isinstance(error, Rejected) and remedy_for(
            RequestRefused(error.words, target, sent, body, memo)
        )
        if not remedy or remedy.memo == memo or (not remedy.memo and not _is_new(remedy, target)):
            raise error
        return remedy

    def _under_plan(self, error: PlanLimit, target: ModelTarget) -> Remedy:
        """First the reply gets less room. If that is not enough, the history has to shrink."""
        if target.quirks.plan_limit == error.limit:
            raise ContextOverflow(str(error), target.info.window)
        self._lessons.learn(Quirks(plan_limit=error.limit), DAY)
        return Remedy("")

    def _accepted(self, tried: list[Remedy], request: Request) -> list[Notice]:
        for remedy in tried:
            if remedy.quirks != Quirks():
                # What runs on the user's own server changes more often.
                seconds = min(remedy.seconds, DAY) if self._target.address.local else remedy.seconds
                self._lessons.learn(remedy.quirks, seconds)
        standing = [it for it in remarks(self._trial_target([]), request) if it not in self._told]
        self._told.update(standing)
        texts = dict.fromkeys([*(remedy.notice for remedy in tried), *standing])
        return [Notice(f"{self.info.name} {text}", "warning") for text in texts if text]

    def _may_prompt(self, request: Request) -> bool:
        return bool(request.tools) and not (self._target.prompted or self._target.profile.tool_mode)

    def _prepared(self, request: Request, target: ModelTarget, memo: Memo) -> tuple[Request, Memo]:
        limit = request.max_tokens
        if limit and target.window >= 64_000:
            limit += THINKING_ROOM
        request = replace(
            request,
            messages=without_refused(adapt(request.messages, target), target, memo),
            tools=self._offer.sendable(request.tools),
            max_tokens=min(filter(None, (limit, target.longest_reply)), default=None),
        )
        return lay_out(request, target, memo)

    def _finished(
        self, event: StreamEvent, asked: Request, sent: Request, memo: Memo
    ) -> StreamEvent:
        if isinstance(event, Spent):
            return replace(event, usage=_priced(event.usage, self._target, sent, ""))
        if not isinstance(event, Replied):
            return event
        # Ollama's Responses format calls a reply complete that it has cut off.
        full = event.stop == "stop" and event.usage.output_tokens == sent.max_tokens
        if full and self._target.service.wire == "responses":
            event = replace(event, stop="length")
        usage = _priced(event.usage, self._target, sent, event.message.text)
        return with_ids(replace(event, message=with_memo(event.message, memo), usage=usage), asked)

    def _events(self, request: Request, target: ModelTarget) -> Events:
        client, aids = self._client, target.settings.aids
        if target.guided and not request.tools:
            return exchange(client, target, request)
        if target.prompted:
            from ferrule.providers.prompted import prompted

            return prompted(lambda sent: exchange(client, target, sent), request, target)
        events = exchange(client, target, request)
        return salvaged(events, request) if aids or request.find_calls else events

    async def aclose(self) -> None:
        await self._client.aclose()


def _is_new(remedy: Remedy, target: ModelTarget) -> bool:
    return target.quirks | remedy.quirks != target.quirks


def _priced(usage: Usage, target: ModelTarget, sent: Request, text: str) -> Usage:
    """OpenRouter says what it has billed. A server that counts nothing still bills something."""
    if (
        usage.cost_usd is not None
        and target.service.name == "openrouter"
        and not target.profile.price
    ):
        return usage
    counted = usage
    if target.price and not usage.input_tokens:
        size = len(sent.system) + sum(len(words(message)) for message in sent.messages)
        counted = Usage(int(size / BYTES_PER_TOKEN), int(len(text) / BYTES_PER_TOKEN))
    return replace(usage, cost_usd=cost_of(target.price, counted, time.time()))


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
