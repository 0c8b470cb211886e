"""The client's side of MCP over any transport: it agrees on a revision, and speaks that."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from ferrule import __version__
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.text import one_line
from ferrule.mcpclient import protocol
from ferrule.mcpclient.peer import OnProgress, Peer, RpcError
from ferrule.mcpclient.protocol import HANDSHAKE_REVISIONS, STATELESS_REVISION
from ferrule.mcpclient.shapes import Greeting, InputRequired

MAX_INPUT_ROUNDS = 10

_ABOUT = {"name": "ferrule", "version": __version__}
_CAPABILITIES = {"elicitation": {"form": {}, "url": {}}, "roots": {"listChanged": True}}
_ENVELOPE = {
    protocol.REVISION_KEY: STATELESS_REVISION,
    protocol.CLIENT_KEY: _ABOUT,
    protocol.CAPABILITIES_KEY: _CAPABILITIES,
}


class Client:
    def __init__(self, peer: Peer, provide: Callable[[str, Json], Awaitable[Json]]) -> None:
        """`provide` gives the input that a stateless server asks for in place of a result."""
        self.peer = peer
        self.revision = ""
        self.greeting = Greeting()
        self._provide = provide

    @property
    def is_stateless(self) -> bool:
        return self.revision == STATELESS_REVISION

    async def greet(self, patience: float | None) -> None:
        """Agrees on a revision. With no `patience`, it does not try the stateless one.

        An older server may never answer `server/discover`, so `initialize` follows after
        `patience` seconds. A newer one may only be slow to start, so its late answer still counts.
        """
        if patience is None:
            return self._shake_hands(await self._initialize())
        probe, handshake = _begin(self._discover()), None
        try:
            await asyncio.wait([probe], timeout=patience)
            if probe.done() and (greeting := probe.result()):
                return self._go_stateless(greeting)
            handshake = _begin(self._initialize())
            await asyncio.wait([probe, handshake], return_when=asyncio.FIRST_COMPLETED)
            if _succeeded(probe) and (greeting := probe.result()):
                await asyncio.wait([handshake], timeout=patience)
                if not _succeeded(handshake):
                    return self._go_stateless(greeting)
            return self._shake_hands(await handshake)
        except RpcError as error:
            if STATELESS_REVISION in _supported(error) and (greeting := await self._discover()):
                return self._go_stateless(greeting)
            raise
        finally:
            probe.cancel()
            if handshake:
                handshake.cancel()

    async def request(self, method: str, params: Json, progress: OnProgress | None = None) -> Json:
        """The final result, once the server has had the input that it asks for on the way."""
        if not self.is_stateless:
            return await self.peer.request(method, params, progress)
        params, given = params | {"_meta": table(params, "_meta") | _ENVELOPE}, dict[str, Any]()
        for _ in range(MAX_INPUT_ROUNDS + 1):
            result = await self.peer.request(method, params | given, progress)
            if result.get("resultType") != "input_required":
                return result
            given = await self._input_for(msgspec.convert(result, InputRequired))
        raise RpcError(
            protocol.INTERNAL_ERROR, f"it still asks for input after {MAX_INPUT_ROUNDS} rounds"
        )

    async def _input_for(self, wanted: InputRequired) -> Json:
        given: Json = {} if wanted.request_state is None else {"requestState": wanted.request_state}
        if wanted.input_requests:
            given["inputResponses"] = {
                key: await self._provide(it.method, it.params or {})
                for key, it in wanted.input_requests.items()
            }
        else:
            await asyncio.sleep(0.2)  # It only asks to be called again.
        return given

    async def _discover(self) -> Greeting | None:
        """None if the server wants a handshake."""
        try:
            result = await self.peer.request("server/discover", {"_meta": _ENVELOPE})
            greeting = msgspec.convert(result, Greeting)
        except msgspec.ValidationError:
            return None
        except RpcError as error:
            named = _supported(error)
            if STATELESS_REVISION in named or (
                named and set(named).isdisjoint(HANDSHAKE_REVISIONS)
            ):
                raise
            return None
        return greeting if STATELESS_REVISION in greeting.supported_versions else None

    async def _initialize(self) -> Greeting:
        offer = {"protocolVersion": HANDSHAKE_REVISIONS[-1], "capabilities": _CAPABILITIES}
        result = await self.peer.request("initialize", offer | {"clientInfo": _ABOUT})
        return msgspec.convert(result, Greeting)

    def _shake_hands(self, greeting: Greeting) -> None:
        if (revision := greeting.protocol_version) not in HANDSHAKE_REVISIONS:
            text = f"it speaks revision {one_line(revision, 40)!r} of MCP, which Ferrule does not"
            raise RpcError(protocol.UNSUPPORTED_REVISION, text)
        self.revision, self.greeting = revision, greeting
        self.peer.notify("notifications/initialized")

    def _go_stateless(self, greeting: Greeting) -> None:
        self.revision, self.greeting = STATELESS_REVISION, greeting


def _supported(error: RpcError) -> list[str]:
    """The revisions that a server names when it refuses ours."""
    named = table(error.data).get("supported")
    is_list = error.code == protocol.UNSUPPORTED_REVISION and isinstance(named, list)
    return list(map(str, named or ())) if is_list else []


def _begin(request: Awaitable[Any]) -> "asyncio.Future[Any]":
    future = asyncio.ensure_future(request)
    future.add_done_callback(_succeeded)  # Marks a failure as seen.
    return future


def _succeeded(future: "asyncio.Future[Any]") -> bool:
    return future.done() and not future.cancelled() and future.exception() is None
