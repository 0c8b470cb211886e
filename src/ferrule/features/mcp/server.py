"""One server: its connection, and the rule that nothing unapproved is offered or called."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from ferrule.contracts.errors import Denied, FerruleError, ToolError
from ferrule.features.mcp import wording
from ferrule.features.mcp.approvals import Approvals, Held, compare
from ferrule.features.mcp.setting import Setting
from ferrule.features.mcp.sources import Source
from ferrule.mcpclient import Definitions, Listener, SessionLost, open_connection
from ferrule.mcpclient.entry import secrets

if TYPE_CHECKING:
    from ferrule.mcpclient.connection import Connection

T = TypeVar("T")

_RELIST_SECONDS = 0.25


class Server:
    def __init__(self, source: Source, setting: Setting, changed: Callable[[], None]) -> None:
        self.source = source
        self.name = source.name
        self.approvals = Approvals(setting.config.places, source, setting.audience.notify)
        self.live: Definitions | None = None
        """What it offered when it was last asked, in this process."""
        self.held = Held(Definitions(), Definitions())
        self.usable = Definitions()
        """What is approved and, as far as is known, still offered unchanged."""
        self.trusted = False
        self._setting = setting
        self._notify = setting.audience.notify
        self._changed = changed
        self._connection: Connection | None = None
        self._failure = ""
        self._syncing: asyncio.Task[Connection] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        self._reviewing = asyncio.Lock()
        self._declined: Held | None = None
        self._relisting = False
        for value in secrets(source.entry, setting.config.env).values():
            setting.redactor.add(value)
        self._settle()

    # Its state.

    @property
    def state(self) -> str:
        if self.source.entry.disabled:
            return "disabled"
        if not self.trusted:
            return "untrusted"
        if self._syncing and not self._syncing.done() and not self._is_connected():
            return "connecting"
        if self.fault:
            return "failed"
        if self.approvals.approved is None:
            return "held"
        return "connected" if self._is_connected() else "idle"

    @property
    def fault(self) -> str:
        ended = self._connection.fault if self._connection else ""
        return self._failure or (ended and f"MCP server {self.name}: {ended}")

    @property
    def approve_command(self) -> str:
        return f"ferrule mcp approve {shlex.quote(self.name)}"

    def concerns(self) -> list[str]:
        return wording.concerns(self)

    def tell(self) -> None:
        for text in self.concerns():
            self._notify(text)

    def reload(self) -> None:
        """Takes in an approval or a revocation from another process."""
        if self.approvals.reload():
            self._settle()

    def check_trust(self) -> bool:
        """Reads the workspace's file and scripts again, since the model may have edited them."""
        item, trust = self.source.item, self._setting.trust
        trusted = item is None
        if item and trust.state(item) == "trusted":
            found = trust.file(self._setting.config.places.workspace / item.name)
            trusted = found is not None and found[0].digest == item.digest
        if trusted != self.trusted:
            self.trusted = trusted
            self._settle()
        return trusted

    # Approval.

    @property
    def awaits_variable(self) -> bool:
        """Whether connecting would approve something that is known to be waiting."""
        settings = self._setting.config.settings
        if self.approvals.approved is None:
            return settings.mcp_allow_any
        seen = self.approvals.record.seen
        waiting = seen and compare(self.source, self.approvals.approved, seen).items
        return bool(settings.mcp_approve_drift and waiting)

    def approve(self, shown: Held) -> None:
        """Approves what the user saw, which the server may have changed again by now."""
        self._accept(shown)
        if assigned := self.source.assigned:
            from ferrule.catalog.pins import repin

            repin(self._setting.config.places, assigned, shown.after, self._notify)

    def _accept(self, shown: Held) -> None:
        self.approvals.update(approved=shown.after, seen=None)
        self._remember()

    def revoke(self) -> None:
        self.approvals.revoke()
        self.live, self.held = None, Held(Definitions(), Definitions())
        self._settle()

    async def review(self, *, again: bool = False) -> None:
        """Asks about what is held, unless the user has turned down the very same."""
        async with self._reviewing:
            while (question := wording.question(self)) and (again or self.held != self._declined):
                shown, again = self.held, False
                answer = await self._setting.audience.ask(question)
                if answer and answer.choice == "y":
                    self.approve(shown)
                else:
                    self._declined = shown
        self.tell()

    # The connection.

    async def sync(self) -> "Connection":
        """A connection whose lists have been compared. Callers share one attempt."""
        if self.source.entry.disabled:
            raise FerruleError(f'MCP server {self.name} is disabled. Remove its "disabled" key.')
        if not self.check_trust():
            self.tell()
            reason = f"MCP server {self.name} is held: {self.source.origin} is not trusted."
            raise Denied(reason, "ferrule trust")
        if self._syncing is None or self._syncing.done():
            self._syncing = self._spawn(self._sync())
            self._syncing.add_done_callback(lambda _: self._changed())
            self._changed()
        return await asyncio.shield(self._syncing)

    async def attend(self) -> None:
        """Connects and asks about what is held. A failure is told, not raised."""
        try:
            await self.sync()
        except FerruleError:
            self.tell()
        else:
            await self.review()

    def attend_later(self) -> None:
        self._spawn(self.attend())

    async def use(self, item: str, request: Callable[["Connection"], Awaitable[T]]) -> T:
        """Sends a request about an item, such as `tool search`, if that is still as approved."""
        try:
            return await self._use(item, request)
        except SessionLost:
            return await self._use(item, request)

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        tasks = list(self._tasks)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if connection:
            await connection.aclose()

    async def _use(self, item: str, request: Callable[["Connection"], Awaitable[T]]) -> T:
        self.reload()
        known = self.held
        connection = await self.sync()
        if item in self.held.items:
            await self.review()
        elif self.held and self.held != known:
            self._spawn(self.review())
        self._check(item)
        result = await request(connection)
        if connection.stale and not connection.fault:
            # The call changed the server's tools, and the next step should know.
            await asyncio.wait([self._spawn(self.sync())], timeout=5)
        return result

    def _check(self, item: str) -> None:
        kind, _, name = item.partition(" ")
        if self.approvals.approved is None:
            raise Denied(f"MCP server {self.name} is not approved.", self.approve_command)
        if item in self.held.items:
            reason = f"This {kind} of MCP server {self.name} changed after it was approved."
            raise Denied(f"{reason} It is held.", self.approve_command)
        if name and name not in (self.usable.tools if kind == "tool" else self.usable.prompts):
            raise ToolError(f"MCP server {self.name} no longer offers this {kind}.")

    async def _sync(self) -> "Connection":
        connection = self._connection
        try:
            if connection is None or connection.fault:
                connection = await self._connect()
            elif connection.stale:
                await connection.relist()
            if connection.stale:  # Servers announce late tools just as they are first asked.
                await connection.relist()
        except FerruleError as error:
            self._failure = str(error)
            self.approvals.update(revision="")  # It may have moved to another era.
            self.tell()
            raise
        self._failure = ""
        if connection.definitions is not self.live:
            self.live = connection.definitions
            self._settle()
            self._apply_variables()
            self._remember()
        if connection.stale:
            self._heard()
        return connection

    async def _connect(self) -> "Connection":
        setting, old, self._connection = self._setting, self._connection, None
        if old:
            await old.aclose()
        listener = Listener(
            warn=self._notify,
            ask=setting.audience.ask,
            changed=self._heard,
            open_url=partial(setting.send_to_login, self.name) if setting.send_to_login else None,
        )
        self._connection = await open_connection(
            self.name,
            self.source.entry,
            setting.config,
            setting.spawner,
            listener,
            self.approvals.record.revision,
        )
        return self._connection

    def _heard(self) -> None:
        if self._connection is None:
            return
        if self._connection.fault:
            self.tell()
            self._changed()
        elif not self._relisting:
            self._relisting = True
            self._spawn(self._relist())

    async def _relist(self) -> None:
        await asyncio.sleep(_RELIST_SECONDS)  # A storm of notices costs one listing.
        self._relisting = False
        if self._is_connected() and not self._reviewing.locked():
            await self.attend()
        elif self._is_connected():
            await self.sync()

    def _apply_variables(self) -> None:
        settings = self._setting.config.settings
        if self.approvals.approved is None:
            if settings.mcp_allow_any:
                self._accept(self.held)
        elif settings.mcp_approve_drift and (items := self.held.items):
            self._accept(self.held)
            text = f"FERRULE_MCP_APPROVE_DRIFT approved changes to MCP server {self.name}"
            self._notify(f"{text}: {wording.few(items)}.", "info")

    def _remember(self) -> None:
        self._settle()
        if self.approvals.approved is not None and self._connection:
            seen = self.live if self.held else None
            self.approvals.update(seen=seen, revision=self._connection.revision)

    def _settle(self) -> None:
        usable = self.approvals.approved or Definitions()
        if live := self.live:
            self.held = compare(self.source, usable, live)
            same = usable.digests().keys() & live.digests().keys() - set(self.held.items)
            usable = replace(
                usable,
                tools={n: it for n, it in usable.tools.items() if f"tool {n}" in same},
                prompts={n: it for n, it in usable.prompts.items() if f"prompt {n}" in same},
                instructions=usable.instructions if "instructions" in same else "",
                resources=live.resources and self.approvals.approved is not None,
            )
        usable = usable if self.trusted and not self.source.entry.disabled else Definitions()
        if usable != self.usable:
            self.usable = usable
        self._changed()

    def _is_connected(self) -> bool:
        return self._connection is not None and not self._connection.fault

    def _spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, FerruleError):
            self._notify(f"MCP server {self.name}: {error!r}", "error")
