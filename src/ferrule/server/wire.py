"""JSON in, and JSON or server-sent events out."""

import asyncio
import re
from collections.abc import AsyncGenerator, Coroutine, Mapping
from contextlib import aclosing
from typing import Any

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ferrule.contracts.errors import Conflict, FerruleError, NotFound
from ferrule.contracts.text import encodable

BODY_LIMIT = 8 * 1024 * 1024
TOO_LARGE = "The body is above the limit of 8 MiB."
EVENT_STREAM = "text/event-stream"
CODES = {
    400: "invalid",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    500: "internal",
}
_QUIET_SECONDS = 15


class Failure(msgspec.Struct):
    error: str
    code: str


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=str)


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, "application/json")


def failure(status: int, text: str, headers: Mapping[str, str] | None = None) -> Response:
    return reply(Failure(encodable(text), CODES.get(status, "invalid")), status, headers)


def failure_of(error: Exception) -> Failure:
    own = error.code if isinstance(error, FerruleError) else ""
    return Failure(encodable(str(error)), own or CODES[status_of(error)])


def status_of(error: Exception) -> int:
    return 404 if isinstance(error, NotFound) else 409 if isinstance(error, Conflict) else 400


async def read_body(request: Request, kind: Any) -> Any:
    """No body is the same as `{}`."""
    data = bytearray()
    async for chunk in request.stream():
        data += chunk
        if len(data) > BODY_LIMIT:
            raise HTTPException(413, TOO_LARGE)
    try:
        return msgspec.json.decode(data.decode("utf-8-sig").strip() or "{}", type=kind)
    except msgspec.ValidationError as error:
        raise FerruleError(f"The body is wrong: {error}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FerruleError(f"The body is not JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise FerruleError("The body is nested too deeply.") from None


def read_query(request: Request, kind: Any) -> Any:
    try:
        return msgspec.convert(dict(request.query_params), kind, strict=False)
    except msgspec.ValidationError as error:
        raise FerruleError(f"The query is wrong: {error}.") from None


def read_event_id(field: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{0,18}", text):
        raise FerruleError(f"{field}: must be the id of an event, which is a whole number.")
    return int(text or 0)


def frame(value: object, event_id: int | None = None) -> bytes:
    head = b"" if event_id is None else b"id: %d\n" % event_id
    return b"%sdata: %s\n\n" % (head, encode(value))


class EventStream(Response):
    """Takes a frame only when the last one is sent, so a slow reader needs no buffer."""

    media_type = EVENT_STREAM

    def __init__(self, frames: AsyncGenerator[bytes, None]) -> None:
        self._frames = frames
        self.init_headers()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(data: bytes) -> None:
            await send({"type": "http.response.body", "body": data, "more_body": True})

        async def pump() -> None:
            async with aclosing(self._frames):
                async for data in self._frames:
                    await write(data)
                    # A long replay never has to wait, and must not keep the loop to itself.
                    await asyncio.sleep(0)

        async def keep_alive() -> None:
            while True:
                await asyncio.sleep(_QUIET_SECONDS)
                await write(b":\n\n")

        async def hang_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await until_one_ends(pump(), keep_alive(), hang_up())
        await send({"type": "http.response.body"})


async def until_one_ends(*work: Coroutine[Any, Any, None]) -> None:
    tasks = [asyncio.create_task(it) for it in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    for task in done:
        task.result()
