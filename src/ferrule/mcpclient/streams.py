"""The two transports over HTTP: Streamable HTTP, and the older one with a single SSE stream."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any

import httpx2
from msgspec import Struct

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.text import one_line
from ferrule.mcpclient import protocol
from ferrule.mcpclient.framing import Framer
from ferrule.mcpclient.limits import MAX_MESSAGE_BYTES, MessageTooLarge
from ferrule.mcpclient.peer import Disconnected, Peer, RpcError, error_in
from ferrule.mcpclient.remote import HttpLink, same_origin
from ferrule.mcpclient.routing import routing_headers
from ferrule.mcpclient.transport import HttpRefusal, SessionForgotten

_EVENTS = "text/event-stream"
_POSTING = {"Accept": f"application/json, {_EVENTS}", "Content-Type": "application/json"}
_LISTENING = {"Accept": _EVENTS, "Cache-Control": "no-store"}
_GOODBYE_SECONDS = 2.0
_RECONNECTIONS = 2
"""Failed tries in a row, after which a broken stream is given up."""


class _HttpTransport:
    """Each message is one POST. Requests go side by side, and notifications keep their order."""

    def __init__(self, link: HttpLink, noise: Callable[[str], None]) -> None:
        self._link = link
        self._noise = noise
        self._parse = Framer(noise).whole
        self._tasks: set[asyncio.Task[None]] = set()
        self._requests: dict[object, asyncio.Task[None]] = {}
        self._last_notice: asyncio.Task[None] | None = None
        self._peer: Peer

    def send(self, message: Json) -> None:
        task = self._spawn(self._post_after(self._last_notice, message))
        if _is_request(message):
            self._requests[message["id"]] = task
            task.add_done_callback(lambda _: self._requests.pop(message["id"]))
        elif "method" in message:
            self._last_notice = task

    async def aclose(self) -> None:
        try:
            with suppress(TimeoutError, Disconnected, FerruleError):
                async with asyncio.timeout(_GOODBYE_SECONDS):
                    await self._take_leave()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _take_leave(self) -> None:
        if self._last_notice:  # It may be the cancellation of a call.
            await asyncio.wait([self._last_notice])

    async def _post(self, message: Json) -> None:
        raise NotImplementedError

    async def _post_after(self, earlier: "asyncio.Task[None] | None", message: Json) -> None:
        if earlier and not earlier.done():
            await asyncio.wait([earlier], timeout=_GOODBYE_SECONDS)
        try:
            await self._post(message)
        except MessageTooLarge as error:
            self._peer.close(Disconnected(str(error)))
        except Exception as error:
            if _is_request(message):
                self._peer.fail(message["id"], error)
            elif isinstance(error, Disconnected):
                self._peer.close(error)
            else:
                self._noise(f"{message.get('method', 'A reply')} was not delivered: {error}")

    async def _refusal(self, response: httpx2.Response) -> HttpRefusal:
        is_json = _kind(response) == "application/json"
        replies = self._parse(await response.aread()) if is_json else []
        code = protocol.METHOD_NOT_FOUND if response.status_code == 404 else protocol.INTERNAL_ERROR
        said = error_in(replies[0]) if replies else None
        return HttpRefusal(self._link.url, response.status_code, said or RpcError(code, ""))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


class _Position(Struct):
    """Where to take up a stream of events again, and after how long."""

    event_id: str = ""
    seconds: float = 1.0


class StreamableHttp(_HttpTransport):
    def __init__(
        self, link: HttpLink, noise: Callable[[str], None], schema_of: Callable[[str], Json]
    ) -> None:
        super().__init__(link, noise)
        self._schema_of = schema_of
        self._session: dict[str, str] = {}
        """The headers that a handshake has settled."""

    async def open(self, peer: Peer) -> None:
        self._peer = peer

    def send(self, message: Json) -> None:
        if message.get("method") == protocol.CANCELLED:
            if task := self._requests.get(message["params"]["requestId"]):
                task.cancel()
            if not self._session:  # For a stateless server, closing the stream is the notice.
                return
        super().send(message)

    async def _take_leave(self) -> None:
        await super()._take_leave()
        if "Mcp-Session-Id" in self._session:
            async with self._link.request("DELETE", self._link.url, self._session):
                pass

    async def _post(self, message: Json) -> None:
        headers, position = _POSTING | self._session, _Position()
        if revision := table(message, "params", "_meta").get(protocol.REVISION_KEY):
            headers |= {"MCP-Protocol-Version": revision} | routing_headers(
                message, self._schema_of
            )
        try:
            async with self._link.request("POST", self._link.url, headers, message) as response:
                await self._take(response, message, position)
        except Disconnected:
            if not position.event_id:
                raise
        if message.get("method") == "notifications/initialized":
            if "Mcp-Session-Id" in self._session:
                self._spawn(self._listen())
        elif _is_request(message) and self._peer.awaits(message["id"]):
            if position.event_id:
                await self._follow(position, message)
            raise Disconnected("its stream ended before the reply came.")

    async def _take(self, response: httpx2.Response, sent: Json, position: _Position) -> None:
        if response.status_code == 404 and "Mcp-Session-Id" in self._session:
            raise SessionForgotten
        if not response.is_success:
            raise await self._refusal(response)
        if not _is_request(sent):
            await response.aread()  # Only then can the connection be used again.
            return
        if sent["method"] == "initialize" and (name := response.headers.get("mcp-session-id")):
            self._session["Mcp-Session-Id"] = name
        if _kind(response) == _EVENTS and response.status_code != 202:
            await self._read_events(response, position, sent)
            return
        if _kind(response) == "application/json":
            self._deliver(await response.aread(), sent)
        if self._peer.awaits(sent["id"]):
            what = f"HTTP {response.status_code}, {one_line(_kind(response), 60) or 'no content'}"
            raise RpcError(protocol.PARSE_ERROR, f"its answer is not a JSON-RPC reply ({what})")

    async def _listen(self) -> None:
        """Reads what the server says outside any request."""
        try:
            await self._follow(_Position(), None)
        except MessageTooLarge as error:
            self._peer.close(Disconnected(str(error)))

    async def _follow(self, position: _Position, sent: Json | None) -> None:
        """Opens a stream again each time that it ends, until `sent` has its reply."""
        failures, wait = 0, sent is not None
        while failures < _RECONNECTIONS and (sent is None or self._peer.awaits(sent["id"])):
            await asyncio.sleep(position.seconds if wait else 0)
            failures, wait = failures + 1, True
            resume = {"Last-Event-ID": position.event_id} if position.event_id else {}
            headers = _LISTENING | self._session | resume
            try:
                async with self._link.request("GET", self._link.url, headers) as response:
                    if response.status_code == 405:
                        return
                    if response.is_success and _kind(response) == _EVENTS:
                        failures = 0
                        await self._read_events(response, position, sent)
            except MessageTooLarge:
                raise
            except (Disconnected, FerruleError) as error:
                self._noise(f"Its stream of events broke: {error}")

    async def _read_events(
        self, response: httpx2.Response, position: _Position, sent: Json | None
    ) -> None:
        async for event in _events(response):
            position.event_id = event.id or position.event_id
            if event.retry is not None:
                position.seconds = max(event.retry / 1_000, 0.05)
            if event.event == "message" and event.data:
                self._deliver(event.data.encode(), sent)
            if sent and not self._peer.awaits(sent["id"]):
                return

    def _deliver(self, data: bytes, sent: Json | None) -> None:
        for message in self._parse(data):
            if sent and "method" not in message:
                message["id"] = sent["id"]  # An error may come with none.
                revision = table(message, "result").get("protocolVersion")
                if sent["method"] == "initialize" and revision in protocol.HANDSHAKE_REVISIONS:
                    self._session["MCP-Protocol-Version"] = revision
            self._peer.receive(message)


class LegacySse(_HttpTransport):
    """All replies come on one stream, whose first event says where to post."""

    _endpoint = ""

    async def open(self, peer: Peer) -> None:
        self._peer, ready = peer, asyncio.Event()
        self._spawn(self._read(ready))
        await ready.wait()

    async def _read(self, ready: asyncio.Event) -> None:
        try:
            async with self._link.request("GET", self._link.url, _LISTENING) as response:
                if not response.is_success:
                    raise await self._refusal(response)
                async for event in _events(response):
                    if event.event == "endpoint":
                        self._endpoint = self._checked(event.data)
                        ready.set()
                    elif event.event == "message":
                        for message in self._parse(event.data.encode()):
                            self._peer.receive(message)
            raise Disconnected("it closed its stream.")
        except Exception as error:
            self._peer.close(Disconnected(str(error)))
        finally:
            ready.set()

    def _checked(self, address: str) -> str:
        base = httpx2.URL(self._link.url)
        if not same_origin(base, endpoint := base.join(address)):
            raise Disconnected("it wants its messages sent to another host, which is refused.")
        return str(endpoint)

    async def _post(self, message: Json) -> None:
        async with self._link.request("POST", self._endpoint, _POSTING, message) as response:
            if response.status_code == 404:
                raise SessionForgotten
            if not response.is_success:
                raise await self._refusal(response)
            await response.aread()


def _events(response: httpx2.Response) -> AsyncIterator[httpx2.ServerSentEvent]:
    return aiter(httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES))


def _kind(response: httpx2.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _is_request(message: Json) -> bool:
    return "id" in message and "method" in message
