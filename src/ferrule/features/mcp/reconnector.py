"""Keeps one server connected and its lists fresh. It knows nothing of approvals."""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ferrule.contracts.errors import FerruleError
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.reach import ServerReach
from ferrule.features.mcp.sources import ServerSource
from ferrule.mcpclient import Listener, open_connection

if TYPE_CHECKING:
    from ferrule.mcpclient.connection import Connection

T = TypeVar("T")

_RELIST_SECONDS = 0.25


class Owner(Protocol):
    """Who hears what becomes of a connection."""

    def on_listed(self, connection: "Connection") -> None: ...

    def on_failed(self) -> None:
        """It could not connect or list."""

    def on_lost(self) -> None:
        """An open connection has ended."""

    async def on_outdated(self) -> None:
        """The server has said that its lists changed."""

    async def keys(self, names: Sequence[str]) -> Mapping[str, str]:
        """The stored keys of these names that the server may have."""


class Reconnector:
    def __init__(
        self,
        source: ServerSource,
        context: ServerContext,
        owner: Owner,
        reach: ServerReach,
        changed: Callable[[], None],
    ) -> None:
        self.connection: Connection | None = None
        self.requests = 0
        """How many are under way."""
        self._source = source
        self._context = context
        self._owner = owner
        self._reach = reach
        self._changed = changed
        self._failure = ""
        self._syncing: asyncio.Task[Connection] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._relisting = False
        self._users = 0
        self._stopped: Connection | None = None
        """One that was idle. It may still be ending, and holding its port or its files."""
        self._idle_timer: asyncio.TimerHandle | None = None

    @property
    def is_connected(self) -> bool:
        return self.connection is not None and not self.connection.fault

    @property
    def is_connecting(self) -> bool:
        return bool(self._syncing and not self._syncing.done() and not self.is_connected)

    @property
    def fault(self) -> str:
        ended = self.connection.fault if self.connection else ""
        return self._failure or (ended and f"MCP server {self._source.name}: {ended}")

    async def sync(self, revision: str) -> "Connection":
        """Callers share one attempt. `revision` is the one that the server spoke last time."""
        ready = self._ready()
        fits = ready and (self.requests or not await self._reach.needs_restart())
        if ready and fits and ready is self._ready():
            self._owner.on_listed(ready)
            return ready
        if self._syncing is None or self._syncing.done():
            self._syncing = self.spawn(self._sync(revision))
            self._syncing.add_done_callback(lambda _: self._changed())
            self._changed()
        with self.in_use():
            return await asyncio.shield(self._syncing)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps the server from being stopped as idle. Its `idle_sec` counts from the last end."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            self._wait_for_idleness()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Work in the background, which `close` ends."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def close(self) -> None:
        connection, self.connection = self.connection, None
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._relisting = False
        if self._idle_timer:
            self._idle_timer.cancel()
        await asyncio.gather(*(it.aclose() for it in (connection, self._stopped) if it))

    def stop(self) -> None:
        """Ends the server, which its next use starts again."""
        if self.connection:
            self._stopped, self.connection = self.connection, None
            self.spawn(self._stopped.aclose())
            self._changed()

    def _wait_for_idleness(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if seconds := self._source.entry.idle_sec:
            self._idle_timer = asyncio.get_running_loop().call_later(seconds, self._stop_if_idle)

    def _stop_if_idle(self) -> None:
        if self._syncing and not self._syncing.done():
            self._wait_for_idleness()
        elif not self._users and self.connection and not self.connection.fault:
            self.stop()

    def _ready(self) -> "Connection | None":
        """The connection, if a call in progress can use it as it is."""
        connection, is_settled = self.connection, self._syncing and self._syncing.done()
        is_sound = connection and not (connection.fault or connection.stale or self._failure)
        return connection if self._users and is_settled and is_sound else None

    async def _sync(self, revision: str) -> "Connection":
        connection = self.connection
        try:
            if connection is None or connection.fault or await self._is_outgrown():
                connection = await self._connect(revision)
            elif connection.stale:
                await connection.relist()
            if connection.stale:  # Servers announce late tools just as they are first asked.
                await connection.relist()
        except FerruleError as error:
            self._failure = str(error)
            self._owner.on_failed()
            raise
        self._failure = ""
        self._owner.on_listed(connection)
        if connection.stale:
            self._heard()
        return connection

    async def _is_outgrown(self) -> bool:
        """Whether it must be started again, in another sandbox. A running call is let finish."""
        if self.requests or not await self._reach.needs_restart():
            return False
        text = "is started again, because its reach or the files to hide from it have changed."
        self._context.user.notify(f"MCP server {self._source.name} {text}", "info")
        return True

    async def _connect(self, revision: str) -> "Connection":
        context, name = self._context, self._source.name
        old, self.connection = self.connection or self._stopped, None
        if old:
            await old.aclose()
        listener = Listener(
            warn=context.user.notify,
            ask=context.user.ask,
            changed=self._heard,
            keys=self._owner.keys,
            hide=context.redactor.add,
            open_url=partial(context.send_to_login, name) if context.send_to_login else None,
        )
        config, sandbox = self._source.config_in(context.config), self._reach.new_sandbox()
        self.connection = await open_connection(
            name, self._source.entry, config, context.spawner, listener, revision, sandbox
        )
        return self.connection

    def _heard(self) -> None:
        if self.connection is None:
            return
        if self.connection.fault:
            self._owner.on_lost()
            self._changed()
        elif not self._relisting:
            self._relisting = True
            self.spawn(self._relist())

    async def _relist(self) -> None:
        await asyncio.sleep(_RELIST_SECONDS)  # A storm of notices costs one listing.
        self._relisting = False
        if self.is_connected:
            await self._owner.on_outdated()

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, FerruleError):
            self._context.user.notify(f"MCP server {self._source.name}: {error!r}", "error")
