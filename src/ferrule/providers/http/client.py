"""JSON requests to one server, and its streamed events."""

import asyncio
import codecs
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Any

import msgspec

from ferrule import __version__
from ferrule.contracts.errors import FerruleError, ModelError, ModelSetupError
from ferrule.providers.http.transport import Dropped, Response, Transport
from ferrule.providers.target import ModelAddress
from ferrule.system.web import proxy_for, tls_context

MAX_REPLY_BYTES = 256 << 20
MAX_EVENT_BYTES = 16 << 20
LOCAL_IDLE_SECONDS = 1_800
"""A CPU can take this long to read a prompt, and most servers say nothing meanwhile."""
HOSTED_IDLE_SECONDS = 300

_log = logging.getLogger(__name__)


class HttpStatusError(Exception):
    """The server answered with an error. The status is 200 if that came in mid-stream."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status
        self.body = body
        self.headers = headers or {}


def encode(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        import json

        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def decode(data: bytes | str) -> Any:
    """A JSON value, or None. Half a surrogate pair or a cut character is no reason to fail."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, msgspec.DecodeError, RecursionError):
        import json

        try:
            text = data if isinstance(data, str) else data.decode(errors="replace")
            return json.loads(text, strict=False)
        except (ValueError, RecursionError):
            return None


class Client:
    def __init__(self, address: ModelAddress, env: Mapping[str, str]) -> None:
        self.address = address
        self.reached = False
        """The server has answered at least once, so its address is right."""
        self._env = env
        self._transport: Transport | None = None
        hosted = address.service.idle_seconds or HOSTED_IDLE_SECONDS
        self._idle = LOCAL_IDLE_SECONDS if address.local else hosted
        self._headers = {
            "user-agent": f"ferrule/{__version__}",
            "content-type": "application/json",
            **address.headers,
        }

    async def json(self, url: str, body: Any = None, seconds: float = 5) -> Any:
        data = None if body is None else encode(body)
        try:
            async with asyncio.timeout(seconds), self._request(url, data) as response:
                await self._accept(response)
                return decode(await _whole(response))
        except TimeoutError:
            raise Dropped(f"no answer in {seconds:g} s") from None

    async def events(self, url: str, body: bytes) -> AsyncGenerator[tuple[Any, int], None]:
        async with self._request(url, body) as response:
            await self._accept(response)
            if "html" in response.headers.get("content-type", ""):
                raise HttpStatusError(404, "a web page came back")
            async with aclosing(events_in(response.chunks)) as events:
                async for event in events:
                    yield event

    @asynccontextmanager
    async def _request(self, url: str, body: bytes | None) -> AsyncIterator[Response]:
        self._transport = self._transport or _transport(self.address, self._env)
        began = time.monotonic()
        if self.address.query:
            url += f"{'&' if '?' in url else '?'}{self.address.query}"
        if _log.isEnabledFor(logging.DEBUG):
            _log.debug("request to %s: %s", url, (body or b"no body").decode(errors="replace"))
        try:
            async with self._transport.request(url, self._headers, body, self._idle) as response:
                _log.debug("status %s after %.3f s", response.status, time.monotonic() - began)
                yield response
        finally:
            _log.debug("request to %s ended after %.3f s", url, time.monotonic() - began)

    async def _accept(self, response: Response) -> None:
        self.reached = True
        if response.status != 200:
            data = await _whole(response)
            body = decode(data) or data.decode(errors="replace")
            raise HttpStatusError(response.status, body, response.headers)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()


def _transport(address: ModelAddress, env: Mapping[str, str]) -> Transport:
    proxy = None if address.local else proxy_for(address.url, env)
    try:
        if proxy:
            from ferrule.providers.http.proxied import HttpxTransport

            return HttpxTransport(proxy, env)
        from ferrule.providers.http.direct import H11Transport

        return H11Transport(tls_context(env) if address.url.startswith("https:") else None)
    except FerruleError as error:
        raise ModelSetupError(str(error)) from None


async def _whole(response: Response) -> bytes:
    data = bytearray()
    async for chunk in response.chunks:
        data += chunk
        _within(len(data), MAX_EVENT_BYTES)
    return bytes(data)


async def events_in(chunks: AsyncIterator[bytes]) -> AsyncGenerator[tuple[Any, int], None]:
    """Each value, with its size, of server-sent events, JSON lines or a whole reply.

    `[DONE]` gives None.
    """
    unparsed, wasted = bytearray(), 0
    async for line in _lines(chunks):
        line = line.removeprefix(codecs.BOM_UTF8)
        if line.startswith((b":", b"event:", b"id:", b"retry:")):
            continue
        # llama.cpp has reported faults in a field of its own.
        failed = line.startswith(b"error:")
        line = line.removeprefix(b"data:").removeprefix(b"error:").strip()
        if line == b"[DONE]":
            if unparsed:
                break
            yield None, 0
            continue
        unparsed += line
        _within(len(unparsed), MAX_EVENT_BYTES)
        if not line.endswith(b"}"):
            continue
        if (value := decode(bytes(unparsed))) is not None:
            size, unparsed = len(unparsed), bytearray()
            yield {"error": value} if failed else value, size
        elif (wasted := wasted + len(unparsed)) > MAX_EVENT_BYTES:
            break  # After a broken event, each later line would be parsed with all before it.
    if unparsed:
        raise Dropped("a part of the reply was not valid JSON")


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    rest, total = bytearray(), 0
    async for chunk in chunks:
        total += len(chunk)
        _within(total, MAX_REPLY_BYTES)
        *lines, last = chunk.replace(b"\r", b"\n").split(b"\n")
        if lines:
            lines[0], rest = bytes(rest) + lines[0], bytearray()
        rest += last
        _within(len(rest), MAX_EVENT_BYTES)
        for line in filter(None, lines):
            yield line
    yield bytes(rest)


def _within(size: int, limit: int) -> None:
    if size > limit:
        raise ModelError(f"The server's reply passed the limit of {limit >> 20} MiB.")
