"""The Streamable HTTP transport, apart from any web framework. Its caller checks the token."""

import asyncio
import itertools
import os
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress

from msgspec import Struct

from ferrule.app import Project
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.gateway.conversation import Conversation, is_stateless
from ferrule.gateway.gateway import Gateway
from ferrule.gateway.tools import Listing
from ferrule.mcpclient import protocol
from ferrule.mcpclient.peer import Disconnected, Peer, RpcError
from ferrule.mcpclient.routing import decoded, routing_headers

SESSION_HEADER = "mcp-session-id"
MOST_CLIENTS = 200
"""Past this, the one that was heard from longest ago has to shake hands again."""
IDLE_SECONDS = 3_600

_REVISION_HEADER = "mcp-protocol-version"
_PLAIN_SECONDS = 0.5
"""A reply that takes longer comes in a stream, which notices a client that hangs up."""
_STATUSES = {
    protocol.METHOD_NOT_FOUND: 404,
    protocol.INVALID_PARAMS: 400,
    protocol.INVALID_REQUEST: 400,
    protocol.HEADER_MISMATCH: 400,
    protocol.UNSUPPORTED_REVISION: 400,
}


class HttpReply(Struct, frozen=True):
    status: int = 200
    message: Json | None = None
    stream: AsyncGenerator[Json, None] | None = None
    session_id: str = ""


class _Client:
    """Each of its requests has a peer of its own, whose messages go in that request's reply."""

    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.peers: set[Peer] = set()
        self.heard = time.monotonic()
        self._ids = itertools.count(1)

    async def take(self, message: Json, *, is_stateless: bool) -> HttpReply:
        self.heard = time.monotonic()
        if "method" not in message or message.get("id") is None:
            for peer in [] if is_stateless else list(self.peers):
                if "method" in message or peer.awaits(message.get("id")):
                    peer.receive(message)
            return HttpReply(202)
        peer, outbox = self._open()
        peer.receive(message)
        answering = asyncio.gather(*peer.answers(), return_exceptions=True)
        answering.add_done_callback(lambda _: outbox.put_nowait(None))
        with suppress(TimeoutError):
            async with asyncio.timeout(_PLAIN_SECONDS):
                first = await outbox.get()
            if first is None or "method" in first:
                return HttpReply(stream=self._stream(peer, outbox, [first]))
            self.peers.discard(peer)
            code = table(first, "error").get("code", 0) if is_stateless else 0
            return HttpReply(_STATUSES.get(code, 200), first)
        return HttpReply(stream=self._stream(peer, outbox, []))

    async def changes(self) -> AsyncGenerator[Json, None]:
        peer, outbox = self._open()
        watch = self.conversation.watch(lambda it: peer.notify(f"notifications/{it}/list_changed"))
        watching = asyncio.create_task(watch)
        try:
            while message := await outbox.get():
                yield message
        finally:
            watching.cancel()
            self.peers.discard(peer)

    def close(self) -> None:
        self.conversation.close()
        for peer in self.peers:
            peer.close(Disconnected("The session has ended."))
            peer.send({})

    def _open(self) -> tuple[Peer, "asyncio.Queue[Json | None]"]:
        outbox: asyncio.Queue[Json | None] = asyncio.Queue()
        self.peers.add(peer := Peer(outbox.put_nowait, self.conversation, self._ids))
        return peer, outbox

    async def _stream(
        self, peer: Peer, outbox: "asyncio.Queue[Json | None]", taken: list[Json | None]
    ) -> AsyncGenerator[Json, None]:
        """No stream can be resumed, so a client that hangs up cancels its request."""
        try:
            while message := taken.pop() if taken else await outbox.get():
                yield message
        finally:
            self.peers.discard(peer)
            self.heard = time.monotonic()
            peer.close(Disconnected("The client has hung up."))


class HttpGateway:
    """One project's gateway, for any number of clients."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self._gateway = Gateway(project)
        self._clients: dict[str, _Client] = {}
        self._stateless: dict[Listing | None, _Client] = {}

    @property
    def is_idle(self) -> bool:
        clients = (*self._clients.values(), *self._stateless.values())
        return all(not it.peers and time.monotonic() > it.heard + IDLE_SECONDS for it in clients)

    async def post(
        self, message: Json, headers: Mapping[str, str], listing: Listing | None
    ) -> HttpReply:
        method, params = message.get("method"), table(message, "params")
        revision = headers.get(_REVISION_HEADER, protocol.HANDSHAKE_REVISIONS[-1])
        if is_stateless(method, params) or revision == protocol.STATELESS_REVISION:
            if error := await self._mismatch(message, headers):
                return _refusal(400, error, message)
            if listing not in self._stateless:
                self._stateless[listing] = _Client(
                    Conversation(self._gateway, listing, shared=True)
                )
            return await self._stateless[listing].take(message, is_stateless=True)
        if revision not in protocol.HANDSHAKE_REVISIONS:
            error = RpcError(protocol.INVALID_REQUEST, "MCP-Protocol-Version is not supported.")
            return _refusal(400, error, message)
        if method == "initialize":
            if len(self._clients) >= MOST_CLIENTS:
                self._clients.pop(
                    min(self._clients, key=lambda it: self._clients[it].heard)
                ).close()
            session_id = os.urandom(16).hex()
            client = self._clients[session_id] = _Client(Conversation(self._gateway, listing))
            reply = await client.take(message, is_stateless=False)
            return HttpReply(reply.status, reply.message, reply.stream, session_id)
        if known := self._clients.get(headers.get(SESSION_HEADER, "")):
            return await known.take(message, is_stateless=False)
        return _no_session(headers, message)

    def get(self, headers: Mapping[str, str]) -> HttpReply:
        client = self._clients.get(headers.get(SESSION_HEADER, ""))
        return HttpReply(stream=client.changes()) if client else _no_session(headers, {})

    def delete(self, headers: Mapping[str, str]) -> HttpReply:
        if (client := self._clients.pop(headers.get(SESSION_HEADER, ""), None)) is None:
            return _no_session(headers, {})
        client.close()
        return HttpReply(204)

    async def close(self) -> None:
        clients = (*self._clients.values(), *self._stateless.values())
        answers = [task for client in clients for it in client.peers for task in it.answers()]
        for client in clients:
            client.close()
        await asyncio.gather(*answers, return_exceptions=True)
        await self._gateway.close()
        await self.project.aclose()

    async def _mismatch(self, message: Json, headers: Mapping[str, str]) -> RpcError | None:
        """A stateless request's headers must say what its body does."""
        if message.get("id") is None or not isinstance(message.get("method"), str):
            return None
        if (revision := table(message, "params", "_meta").get(protocol.REVISION_KEY)) is None:
            return RpcError(protocol.INVALID_PARAMS, f"_meta needs {protocol.REVISION_KEY}.")
        offer = await self._gateway.offer(thorough=False)

        def schema_of(name: str) -> Json:
            return found.tool.schema if (found := offer.find_tool(name)) else {}

        try:
            expected = routing_headers(message, schema_of) | {_REVISION_HEADER: str(revision)}
            wrong = [
                name
                for name, value in expected.items()
                if name.lower() not in headers or decoded(headers[name.lower()]) != decoded(value)
            ]
        except (KeyError, AttributeError):  # Its name or URI is missing, or is no string.
            return RpcError(protocol.INVALID_PARAMS, "The request names nothing.")
        except ValueError:
            wrong = ["A header"]
        text = f"{', '.join(wrong)} does not match the body."
        return RpcError(protocol.HEADER_MISMATCH, text) if wrong else None


def _no_session(headers: Mapping[str, str], message: Json) -> HttpReply:
    error = RpcError(protocol.INVALID_REQUEST, "There is no such session. Send `initialize`.")
    return _refusal(404 if SESSION_HEADER in headers else 400, error, message)


def _refusal(status: int, error: RpcError, message: Json) -> HttpReply:
    return HttpReply(status, {"jsonrpc": "2.0", "id": message.get("id"), "error": error.as_json()})
