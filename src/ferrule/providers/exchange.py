"""One request and its streamed reply, tried again after a fault that may pass."""

from asyncio import sleep, timeout
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager, suppress

from msgspec import MsgspecError

from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import ModelError, Unavailable
from ferrule.contracts.events import Notice, Spent, StreamReset
from ferrule.contracts.models import Request, StreamEvent
from ferrule.contracts.text import one_line
from ferrule.providers.error_bodies import failed_generation
from ferrule.providers.faults import WIRE_FAULTS, Transient, declined, explain
from ferrule.providers.formats import wire_of
from ferrule.providers.formats.partial import PartialReply
from ferrule.providers.http.client import Client, HttpStatusError, encode
from ferrule.providers.http.transport import Dropped
from ferrule.providers.optional import without
from ferrule.providers.target import ModelTarget

TRIES = 5
MAX_WAIT_SECONDS = 120
_CLOSING_SECONDS = 0.05
_MISSHAPEN = (
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    OverflowError,
    RecursionError,
    MsgspecError,
)
"""What reading an event raises if a field is absent or of another type."""


def body_of(target: ModelTarget, request: Request) -> bytes:
    return encode(without(wire_of(target).body(target, request), target.quirks.without))


async def exchange(
    client: Client, target: ModelTarget, request: Request
) -> AsyncGenerator[StreamEvent, None]:
    body = body_of(target, request)
    for tries in range(1, TRIES + 1):
        begun = False
        try:
            async with aclosing(_attempt(client, target, body)) as events:
                async for event in events:
                    begun = True
                    yield event
            return
        except WIRE_FAULTS as error:
            fault = explain(error, target.address, target.model, reached=client.reached)
        if not isinstance(fault, Transient):
            raise fault
        wait = fault.wait or (0.125 if target.address.local else 0.5) * 2**tries
        if wait > MAX_WAIT_SECONDS:
            raise Unavailable(
                f"{fault} It asks for a pause of {wait:,.0f} s. Try again after that."
            )
        if tries == TRIES:
            raise Unavailable(
                f"{fault} That was try {TRIES}. Check the server, or try again later."
            )
        if begun:
            yield StreamReset()
        yield Notice(f"{fault} Trying again in {wait:.3g} s.", "warning")
        await sleep(wait)


async def _attempt(
    client: Client, target: ModelTarget, body: bytes
) -> AsyncGenerator[StreamEvent, None]:
    draft = PartialReply()
    try:
        async with aclosing(_read(client, target, body, draft)) as events:
            async for news in events:
                yield news
    except HttpStatusError as error:
        if (written := failed_generation(error)) is None:
            raise
        draft.write("text", f"\n\n{written}" if draft.pieces and written else written)
        draft.stop = "malformed"
    for news in draft.take_news(last=True):
        yield news
    if not draft.stop:
        raise Dropped("the stream ended before the reply was whole")
    with _in_format(target):
        reply = draft.finish(target.name)
        reason = one_line(draft.reason, 2_000)
    if draft.stop not in ("declined", "unknown"):
        yield reply
        return
    yield Spent(reply.usage, target.name)
    if draft.stop == "declined":
        yield StreamReset()
        raise declined(target.name, reason)
    raise ModelError(
        f"{target.name} stopped for a reason that Ferrule does not know ({reason[:200]}), so its "
        "reply may not be whole. Ask it to go on."
    )


async def _read(
    client: Client, target: ModelTarget, body: bytes, draft: PartialReply
) -> AsyncGenerator[StreamEvent, None]:
    wire = wire_of(target)
    async with aclosing(client.events(target.address.url + wire.PATH, body)) as events:
        async for event, size in events:
            with _in_format(target):
                if event is None:
                    draft.stop, draft.ended = draft.stop or "stop", True
                elif event.get("error"):
                    raise HttpStatusError(_status(event["error"]), event)
                else:
                    wire.read(event, draft)
                draft.count(size)
            for news in draft.take_news():
                yield news
            if draft.ended:
                await _let_end(events)
                break


async def _let_end(events: AsyncGenerator[object, None]) -> None:
    """A connection can be used again if its response ends now. Some servers keep it open."""
    with suppress(TimeoutError, ModelError, *WIRE_FAULTS):
        async with timeout(_CLOSING_SECONDS):
            async for _ in events:
                pass


@contextmanager
def _in_format(target: ModelTarget) -> Iterator[None]:
    try:
        yield
    except _MISSHAPEN:
        raise ModelError(
            f"{target.address.url} does not answer in the format of "
            f"{target.service.name}. Check {Fix('setting', 'base_url')} and the provider's name."
        ) from None


def _status(error: object) -> int:
    """An error in mid-stream may name the status that it would have had."""
    code = error.get("code") if isinstance(error, dict) else None
    return code if isinstance(code, int) and 400 <= code < 600 else 200
