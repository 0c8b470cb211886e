"""One request and its streamed reply, tried again after a fault that may pass."""

from asyncio import sleep
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager

from msgspec import ValidationError

from ferrule.contracts.errors import ModelError
from ferrule.contracts.events import Notice, StreamReset
from ferrule.contracts.models import Request, StreamEvent
from ferrule.providers.faults import WIRE_FAULTS, Transient, explain
from ferrule.providers.formats import wire_of
from ferrule.providers.formats.partial import PartialReply
from ferrule.providers.http.client import Client, HttpStatusError, encode
from ferrule.providers.http.transport import Dropped
from ferrule.providers.target import Target

TRIES = 5
MAX_WAIT_SECONDS = 120


def body_of(target: Target, request: Request) -> bytes:
    return encode(wire_of(target).body(target, request))


async def exchange(
    client: Client, target: Target, request: Request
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
            raise ModelError(f"{fault} It asks for a pause of {wait:,.0f} s. Try again after that.")
        if tries == TRIES:
            raise ModelError(f"{fault} That was try {TRIES}. Check the server, or try again later.")
        if begun:
            yield StreamReset()
        yield Notice(f"{fault} Trying again in {wait:.3g} s.", "warning")
        await sleep(wait)


async def _attempt(
    client: Client, target: Target, body: bytes
) -> AsyncGenerator[StreamEvent, None]:
    wire, draft = wire_of(target), PartialReply()
    async with aclosing(client.events(target.address.url + wire.PATH, body)) as events:
        async for event in events:
            if event is None:
                draft.stop = draft.stop or "stop"
                continue
            with _in_format(target):
                if event.get("error"):
                    raise HttpStatusError(_status(event["error"]), event)
                wire.read(event, draft)
            for news in draft.take_news():
                yield news
    if not draft.stop:
        raise Dropped("the stream ended before the reply was whole")
    with _in_format(target):
        reply = draft.finish(target.name)
    yield reply


@contextmanager
def _in_format(target: Target) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValidationError):
        raise ModelError(
            f"{target.address.url} does not answer in the format of "
            f"{target.service.name}. Check --base-url and the provider's name."
        ) from None


def _status(error: object) -> int:
    """An error in mid-stream may name the status that it would have had."""
    code = error.get("code") if isinstance(error, dict) else None
    return code if isinstance(code, int) and 400 <= code < 600 else 200
