"""One connection to one server. Once it has ended it stays so, and its user opens another."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, TypeVar

from msgspec import ValidationError
from msgspec.structs import replace

from ferrule.config import Config
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output
from ferrule.mcpclient import protocol
from ferrule.mcpclient.callbacks import Callbacks
from ferrule.mcpclient.client import Client
from ferrule.mcpclient.deadlines import CEILING_SECONDS, Deadline, Deadlines
from ferrule.mcpclient.definitions import Definitions
from ferrule.mcpclient.entry import ServerEntry, expand, fits, secrets, unexpanded, variables
from ferrule.mcpclient.faults import Faults
from ferrule.mcpclient.launch import completed
from ferrule.mcpclient.listener import Listener, SessionLost
from ferrule.mcpclient.listing import collect, list_definitions
from ferrule.mcpclient.literals import literal_hider
from ferrule.mcpclient.log import ServerLog
from ferrule.mcpclient.paths import log_path
from ferrule.mcpclient.peer import Disconnected, OnProgress, Peer, Request, RpcError
from ferrule.mcpclient.results import content_output, tool_output
from ferrule.mcpclient.shapes import members, readable
from ferrule.mcpclient.stdio import StdioTransport
from ferrule.mcpclient.transport import HttpRefusal, SessionForgotten, Transport
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.mcpclient.remote import HttpLink
    from ferrule.mcpclient.sandbox import ServerSandbox

T = TypeVar("T")

_Way = Literal["probe", "handshake", "sse"]
"""`probe` tries the stateless revision first. `sse` is a handshake over the older transport."""

_LOCAL_PROBE_SECONDS = 1.0
_REMOTE_PROBE_SECONDS = 10.0
_RESUBSCRIBE_SECONDS = 5.0


class Connection:
    def __init__(
        self,
        name: str,
        entry: ServerEntry,
        config: Config,
        spawner: Spawner,
        listener: Listener,
        sandbox: "ServerSandbox | None" = None,
    ) -> None:
        self.name = name
        self.definitions = Definitions()
        self.revision = ""
        self.stale = False
        """The server has said that its lists changed since `definitions` was read."""
        self.fault = ""
        """Why it has ended."""
        self._entry = entry
        self._config = config
        self._env = config.env
        self._spawner = spawner
        self._listener = listener
        self._sandbox = sandbox
        self._deadlines = sandbox.deadlines if sandbox else Deadlines()
        self._faults = Faults(name, entry, config.env)
        self._log = ServerLog(log_path(config.places.state, name), self._faults.hide)
        self._callbacks = Callbacks(
            name, config.places.workspace, self._deadlines, listener.ask, self._warn
        )
        self._remote: HttpLink | None = None
        self._transport: Transport | None = None
        self._subscription: asyncio.Task[None] | None = None
        self._closing: asyncio.Task[None] | None = None
        self._client: Client

    async def open(self, revision: str) -> None:
        seconds = self._entry.startup_timeout_sec
        try:
            entry = await self._entry_to_run()
            async with self._deadlines.within(seconds):
                await self._negotiate(entry, revision)
                await self._list()
        except BaseException as error:
            slow = (
                f"it did not answer within {seconds:g} s. Raise startup_timeout_sec if it is slow."
            )
            reason = slow if isinstance(error, TimeoutError) else self._faults.reason(error)
            await self.aclose()
            if isinstance(error, Exception):
                raise self._faults.error(reason) from None
            raise

    async def aclose(self) -> None:
        self._end("it was closed.")
        if self._closing:
            await asyncio.shield(self._closing)

    async def log_in(self) -> bool:
        """Makes sure of a token. False if the server has no login."""
        remote = self._remote
        return remote is not None and await self._guarded(lambda _: remote.log_in())

    async def relist(self) -> None:
        await self._guarded(lambda _: self._list())

    async def request(self, method: str, params: Json, progress: OnProgress | None = None) -> Json:
        """The whole result of any request, or `ServerError`. Cancelling it tells the server."""

        def send(deadline: Deadline) -> Awaitable[Json]:
            def heard(done: float, total: float | None, message: str | None) -> None:
                deadline.restart()
                if progress:
                    progress(done, total, message and self._faults.hide(message))

            return self._client.request(method, params, heard)

        return await self._guarded(send)

    async def call(self, tool: str, arguments: Json, progress: OnProgress | None = None) -> Output:
        result = await self.request("tools/call", {"name": tool, "arguments": arguments}, progress)
        result |= {"content": list(map(readable, self._in(result, "content")))}
        return replace(tool_output(result), original=result)

    async def resources(self) -> list[Json]:
        """Resources, which have a `uri`, and templates, which have a `uriTemplate`."""

        async def both(_: Deadline) -> list[Json]:
            found = await collect(self._client, "resources", self._warn)
            return found + await collect(self._client, "resourceTemplates", self._warn)

        return await self._guarded(both)

    async def read(self, uri: str) -> Output:
        result = await self.request("resources/read", {"uri": uri})
        blocks = ({"type": "resource", "resource": it} for it in self._in(result, "contents"))
        return replace(content_output(map(readable, blocks)), original=result)

    async def prompt(self, name: str, arguments: dict[str, str]) -> Output:
        result = await self.request("prompts/get", {"name": name, "arguments": arguments})
        blocks = (table(it, "content") for it in self._in(result, "messages"))
        return replace(content_output(map(readable, blocks)), original=result)

    # What its peer passes on.

    async def answer(self, request: Request) -> Json:
        return await self._callbacks.provide(request.method, request.params)

    def hear(self, method: str, params: Json) -> None:
        if method in ("notifications/tools/list_changed", "notifications/prompts/list_changed"):
            self._outdate()
        elif method == "notifications/message":
            self._log.line(f"[{params.get('level')}] {params.get('data')}")

    def complain(self, text: str) -> None:
        self._log.line(text)

    def closed(self, error: Exception) -> None:
        if self.revision:  # Before that, there may be another way to try.
            self._end(self._faults.reason(error))

    # Getting connected.

    async def _entry_to_run(self) -> ServerEntry:
        """With its variables, keys and headers filled in. It is never stored or shown."""
        places, listener = self._config.places, self._listener
        unset = [name for name in variables(self._entry).names if not self._env.get(name)]
        if unset and listener.keys:
            self._faults.add_keys(keys := await listener.keys(unset))
            self._env = {**self._env, **keys}

        def hide(secret: str) -> None:
            self._faults.add_secret(secret)
            listener.hide(secret)

        entry = expand(self._entry, self._env, str(places.workspace))
        return await completed(self.name, entry, places, self._spawner, hide)

    async def _negotiate(self, entry: ServerEntry, known: str) -> None:
        """A server may exit at a request of the other era, so each way gets a fresh start."""
        first, second = _ways(entry, known)
        try:
            await self._greet(entry, first)
        except Exception as error:
            # A server with only the older transport refuses a POST in one of these ways.
            refused = isinstance(error, HttpRefusal) and error.status in (400, 404, 405)
            if second is None or isinstance(error, FerruleError) or (self._remote and not refused):
                raise
            await self._hang_up()
            try:
                await self._greet(entry, second)
            except Exception:
                raise error from None
        self.revision = self._client.revision
        if self._client.is_stateless:
            self._subscription = asyncio.create_task(self._subscribe())

    async def _greet(self, entry: ServerEntry, way: _Way) -> None:
        self._transport = transport = self._new_transport(entry, way)
        self._client = Client(Peer(transport.send, self), self._callbacks.provide)
        await transport.open(self._client.peer)
        patience = _REMOTE_PROBE_SECONDS if self._remote else _LOCAL_PROBE_SECONDS
        await self._client.greet(patience if way == "probe" else None)

    def _new_transport(self, entry: ServerEntry, way: _Way) -> Transport:
        if entry.type == "stdio":
            return StdioTransport(
                entry, self._config.places, self._spawner, self._log, self._sandbox
            )
        from ferrule.mcpclient.remote import HttpLink
        from ferrule.mcpclient.streams import LegacySse, StreamableHttp

        self._remote = self._remote or HttpLink(
            self.name, entry, self._config, self._listener, self._deadlines
        )
        if way == "sse":
            return LegacySse(self._remote, self._log.line)
        return StreamableHttp(self._remote, self._log.line, self._schema_of)

    def _schema_of(self, name: str) -> Json:
        return tool.schema if (tool := self.definitions.tools.get(name)) else {}

    async def _subscribe(self) -> None:
        """A stateless server tells of changes only when asked to."""
        offers = self._client.greeting.capabilities
        kinds = [it for it in ("tools", "prompts") if table(offers, it).get("listChanged")]
        if not kinds:
            return
        wanted = {"notifications": {f"{kind}ListChanged": True for kind in kinds}}
        with suppress(Exception):  # Then the next call lists again, and tells of any fault.
            while True:
                await self._client.request(protocol.LISTEN, wanted)
                await asyncio.sleep(_RESUBSCRIBE_SECONDS)
                self._outdate()
        self._outdate()

    async def _list(self) -> None:
        self.stale = False
        values, hide_literals = secrets(self._entry, self._env), literal_hider(self._entry)

        def hide(text: str) -> str:
            return hide_literals(unexpanded(values, text))

        try:
            offered = await list_definitions(self._client, hide, self._warn)
        except BaseException:
            self.stale = True
            raise
        entry, name = self._entry, self.name
        for glob in (*entry.exclude_tools, *(entry.include_tools or ())):
            if not any(fits(glob.lower(), name.lower(), tool.lower()) for tool in offered.tools):
                self._warn(
                    f"its filter names {one_line(glob, 80)!r}, which fits none of its tools."
                )
        self.definitions = offered.only({it for it in offered.tools if entry.admits(name, it)})

    # Failing and ending.

    async def _guarded(self, send: Callable[[Deadline], Awaitable[T]]) -> T:
        """Sends requests within the entry's time, and turns any failure into a `ServerError`."""
        if self.fault:
            raise self._faults.error(self.fault, SessionLost)
        try:
            async with self._deadlines.within(self._entry.timeout_sec) as deadline:
                return await send(deadline)
        except TimeoutError:
            raise self._faults.error(_too_slow(deadline)) from None
        except SessionForgotten as error:
            self._end(str(error))
            raise self._faults.error(self.fault, SessionLost) from None
        except Disconnected as error:
            self._end(self._faults.reason(error))
            again = "The request may have run, and is not repeated. The next one reconnects."
            raise self._faults.error(f"{self.fault} {again}") from None
        except Exception as error:
            reason = self._faults.reason(error)
            if self._client.is_stateless:
                if isinstance(error, RpcError) and error.code == protocol.HEADER_MISMATCH:
                    self._outdate()  # The tool's schema has changed since it was listed.
                    raise self._faults.error(reason, SessionLost) from None
            elif isinstance(error, HttpRefusal) and error.status == 400:
                self._end(reason)  # Many servers say this, and not 404, of a session they lost.
            if isinstance(error, HttpRefusal) and error.status == 401:
                self._end(reason)  # The next connection reads its keys and runs its helper again.
                raise self._faults.error(reason, SessionLost) from None
            raise self._faults.error(reason) from None
        finally:
            if not self._deadlines:
                self._callbacks.withdraw_questions()

    def _in(self, result: Json, key: str) -> list[object]:
        try:
            return members(result, key)
        except ValidationError as error:
            raise self._faults.error(self._faults.reason(error)) from None

    def _outdate(self) -> None:
        self.stale = True
        self._listener.changed()

    def _end(self, reason: str) -> None:
        if not self.fault:
            self.fault = self._faults.hide(reason)
            self._closing = asyncio.create_task(self._close())
            self._callbacks.withdraw_questions()
            self._listener.changed()

    async def _close(self) -> None:
        if self._subscription:
            self._subscription.cancel()
        await self._hang_up()
        if self._remote:
            await self._remote.aclose()
        if self._sandbox:
            self._sandbox.close()
        self._log.save()

    async def _hang_up(self) -> None:
        transport, self._transport = self._transport, None
        if transport:
            self._client.peer.close(Disconnected(self.fault))
            await transport.aclose()

    def _warn(self, text: str) -> None:
        self._log.line(text)
        self._listener.warn(str(self._faults.error(text)))


def _ways(entry: ServerEntry, known: str) -> tuple[_Way, _Way | None]:
    """What to try first and second. `known` is the revision that the server spoke last time."""
    if entry.type != "stdio":
        return ("sse", None) if entry.type == "sse" else ("probe", "sse")
    if known in protocol.HANDSHAKE_REVISIONS:
        return "handshake", "probe"
    return "probe", "handshake"


def _too_slow(deadline: Deadline) -> str:
    if deadline.at_ceiling:
        limit = max(CEILING_SECONDS, deadline.seconds)
        cause = f"it reported progress for {limit:,g} s, which is the limit, and gave no answer"
    else:
        cause = f"no answer within {deadline.seconds:g} s"
    return f"{cause}, so the request was cancelled. Raise timeout_sec for longer ones."
