"""One connection to one server. Once it has ended it stays so, and its user opens another."""

import asyncio
import logging
import warnings
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import mcp_types as types
from mcp import Client
from mcp.shared.dispatcher import ProgressFnT
from mcp.shared.exceptions import (
    ConnectionClosedError,
    MCPDeprecationWarning,
    MCPError,
    SessionNotFoundError,
)
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError

from ferrule import __version__
from ferrule.config import Config
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output
from ferrule.mcpclient.callbacks import Callbacks
from ferrule.mcpclient.deadlines import Deadlines
from ferrule.mcpclient.definitions import Definitions
from ferrule.mcpclient.entry import ServerEntry, expand, fits, secrets, unexpanded
from ferrule.mcpclient.faults import Faults, root_cause
from ferrule.mcpclient.lenient import keep_good_members
from ferrule.mcpclient.listener import Listener, SessionLost
from ferrule.mcpclient.listing import as_json, collect, list_definitions
from ferrule.mcpclient.log import ServerLog
from ferrule.mcpclient.paths import log_path
from ferrule.mcpclient.probe import BriefProbe
from ferrule.mcpclient.results import content_output, tool_output
from ferrule.mcpclient.stdio import stdio
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.mcpclient.remote import HttpLink

T = TypeVar("T")


_CLOSE_SECONDS = 2.0

# The SDK would print tracebacks and deprecations over the user's terminal.
for _logger in map(logging.getLogger, ("mcp", "client")):
    _logger.addHandler(logging.NullHandler())
    _logger.propagate = False
warnings.filterwarnings("ignore", category=MCPDeprecationWarning)


class Connection:
    """A task of its own holds the SDK's client, whose failures cancel the task that entered it."""

    def __init__(
        self, name: str, entry: ServerEntry, config: Config, spawner: Spawner, listener: Listener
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
        self._spawner = spawner
        self._listener = listener
        self._deadlines = Deadlines()
        self._remote: HttpLink | None = None
        if entry.type != "stdio":
            from ferrule.mcpclient import remote

            login = (listener.open_url, self._deadlines)
            self._remote = remote.HttpLink(name, entry, config, login, self._end)
        self._faults = Faults(name, entry, config.env, self._remote)
        self._log = ServerLog(log_path(config.places.state, name), self._faults.hide)
        self._callbacks = Callbacks(
            name, config.places.workspace, self._deadlines, listener.ask, self._warn
        )
        self._over = asyncio.Event()
        self._holder: asyncio.Task[None] | None = None
        self._client: Client

    async def open(self, revision: str) -> None:
        seconds = self._entry.startup_timeout_sec
        try:
            async with self._deadlines.within(seconds):
                await self._negotiate(revision)
                await self._list()
        except BaseException as error:
            slow = (
                f"it did not answer within {seconds:g} s. Raise startup_timeout_sec if it is slow."
            )
            reason = (
                slow
                if isinstance(error, TimeoutError)
                else self.fault or self._faults.reason(error)
            )
            await self.aclose()
            if isinstance(error, Exception):
                raise self._faults.error(reason) from None
            raise

    async def aclose(self) -> None:
        self._end("it was closed.")
        if self._holder:
            if not self.revision or (await asyncio.wait([self._holder], timeout=_CLOSE_SECONDS))[1]:
                self._holder.cancel()
            await asyncio.wait([self._holder])
        self._log.save()

    async def log_in(self) -> bool:
        """Makes sure of a token. False if the server has no login."""
        return self._remote is not None and await self._request(self._remote.log_in)

    async def relist(self) -> None:
        await self._request(self._list)

    async def call(self, tool: str, arguments: Json, progress: ProgressFnT | None = None) -> Output:
        """Raises `ServerError` if no result comes. Cancelling it tells the server."""
        result = await self._request(
            lambda: self._client.call_tool(tool, arguments, progress_callback=progress)
        )
        return tool_output(as_json(result))

    async def resources(self) -> list[Json]:
        """Resources, which have a `uri`, and templates, which have a `uriTemplate`."""

        async def both() -> list[Json]:
            client, warn = self._client, self._warn
            found = await collect(client.list_resources, "resources", warn)
            return found + await collect(client.list_resource_templates, "resource_templates", warn)

        return await self._request(both)

    async def read(self, uri: str) -> Output:
        result = as_json(await self._request(lambda: self._client.read_resource(uri)))
        return content_output({"type": "resource", "resource": it} for it in result["contents"])

    async def prompt(self, name: str, arguments: dict[str, str]) -> Output:
        result = as_json(await self._request(lambda: self._client.get_prompt(name, arguments)))
        return content_output(message["content"] for message in result["messages"])

    # Getting connected.

    async def _negotiate(self, revision: str) -> None:
        entry = expand(self._entry, self._config.env, str(self._config.places.workspace))
        # A server may exit at a request of the other era, so each way gets a fresh start.
        if self._remote:
            ways = ["sse"] if entry.type == "sse" else ["auto", "sse"]
        else:
            ways = (
                ["legacy", "auto"]
                if revision in HANDSHAKE_PROTOCOL_VERSIONS
                else ["auto", "legacy"]
            )
        reasons: list[str] = []
        for way in ways:
            self.fault, self._over = "", asyncio.Event()
            ready = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(entry, way, ready))
            if (error := await asyncio.shield(ready)) is None:
                return
            await asyncio.wait([self._holder])
            reasons.append(self.fault)
            if isinstance(error, FerruleError) or (self._remote and not self._remote.was_refused):
                break
        self.fault = reasons[0]
        raise FerruleError(self.fault)

    async def _hold(
        self, entry: ServerEntry, way: str, ready: "asyncio.Future[BaseException | None]"
    ) -> None:
        try:
            async with self._new_client(entry, way) as client:
                self._client, self.revision = client, client.protocol_version
                ready.set_result(None)
                watcher = asyncio.create_task(self._subscribe())
                try:
                    await self._over.wait()
                finally:
                    watcher.cancel()
        except Exception as error:
            self._end(self._faults.reason(error))
            if not ready.done():
                ready.set_result(root_cause(error))
        finally:
            self._end("the connection was lost.")

    def _new_client(self, entry: ServerEntry, way: str) -> Client:
        probe = [] if self._remote else [BriefProbe()]
        return Client(
            self._transport(entry, way),
            mode="legacy" if way in ("legacy", "sse") else "auto",
            client_info=types.Implementation(name="ferrule", version=__version__),
            middleware=[keep_good_members(self._skipped), *probe],
            list_roots_callback=self._callbacks.roots,
            elicitation_callback=self._callbacks.elicit,
            message_handler=self._hear,
            validate_tool_results=False,
            cache=None,
        )

    def _transport(self, entry: ServerEntry, way: str) -> AbstractAsyncContextManager[Any]:
        if self._remote:
            return self._remote.transport(entry, sse=way == "sse")
        return stdio(entry, self._config.places, self._spawner, self._log, self._end)

    async def _subscribe(self) -> None:
        """A stateless server tells of changes only when asked to."""
        offers = self._client.server_capabilities
        tools, prompts = (bool(it and it.list_changed) for it in (offers.tools, offers.prompts))
        if self.revision in HANDSHAKE_PROTOCOL_VERSIONS or not (tools or prompts):
            return
        with suppress(MCPError, RuntimeError, ValidationError):
            while True:
                listen = self._client.listen(tools_list_changed=tools, prompts_list_changed=prompts)
                async with listen as changes:
                    async for _ in changes:
                        self._outdate()
                await asyncio.sleep(5)
                self._outdate()
        self._outdate()

    async def _list(self) -> None:
        self.stale = False
        hide = partial(unexpanded, secrets(self._entry, self._config.env))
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

    # Requests and notices.

    async def _request(self, send: Callable[[], Awaitable[T]]) -> T:
        seconds = self._entry.timeout_sec
        if self.fault:
            raise self._faults.error(self.fault, SessionLost)
        try:
            async with self._deadlines.within(seconds):
                return await send()
        except TimeoutError:
            slow = f"no answer within {seconds:g} s, so the request was cancelled."
            raise self._faults.error(f"{slow} Raise timeout_sec for longer ones.") from None
        except SessionNotFoundError:
            self._end("it has forgotten this session.")
            raise self._faults.error(self.fault, SessionLost) from None
        except ConnectionClosedError as error:
            if self._holder and not self.fault:
                await asyncio.wait([self._holder], timeout=0.2)  # It may know the cause.
            self._end(self._faults.reason(error))
            again = "The request may have run, and is not repeated. The next one reconnects."
            raise self._faults.error(f"{self.fault} {again}") from None
        except Exception as error:
            reason = self._faults.reason(error)
            refused = self._remote and self._remote.status == 400
            if refused and self.revision in HANDSHAKE_PROTOCOL_VERSIONS:
                self._end(reason)  # Many servers say this, and not 404, of a session they lost.
            raise self._faults.error(reason) from None
        finally:
            if not self._deadlines:
                self._callbacks.withdraw_questions()

    async def _hear(self, message: object) -> None:
        match message:
            case types.ToolListChangedNotification() | types.PromptListChangedNotification():
                self._outdate()
            case types.LoggingMessageNotification(params=params):
                self._log.line(f"[{params.level}] {params.data}")

    def _outdate(self) -> None:
        self.stale = True
        self._listener.changed()

    def _end(self, reason: str) -> None:
        if not self.fault:
            self.fault = self._faults.hide(reason)
            self._over.set()
            self._callbacks.withdraw_questions()
            self._listener.changed()

    def _skipped(self, name: str, reason: str) -> None:
        self._warn(f"{one_line(name, 80)} is skipped, because it is malformed ({reason}).")

    def _warn(self, text: str) -> None:
        self._log.line(text)
        self._listener.warn(str(self._faults.error(text)))
