"""One server, under the rule that nothing unapproved is offered or called."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from ferrule.contracts.errors import Denied, FerruleError, ToolError
from ferrule.contracts.events import Question
from ferrule.features.mcp import wording
from ferrule.features.mcp.approvals import Approvals, Held, compare
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.reconnector import Reconnector
from ferrule.features.mcp.sources import Source
from ferrule.mcpclient import Definitions, SessionLost
from ferrule.mcpclient.entry import secrets

if TYPE_CHECKING:
    from ferrule.mcpclient.connection import Connection

T = TypeVar("T")


class Server:
    def __init__(self, source: Source, context: ServerContext, changed: Callable[[], None]) -> None:
        self.source = source
        self.name = source.name
        self.approvals = Approvals(context.config.places, source, context.user.notify)
        self.live: Definitions | None = None
        """What it offered when it was last asked, in this process."""
        self.held = Held(Definitions(), Definitions())
        self.usable = Definitions()
        """What is approved and, as far as is known, still offered unchanged."""
        self.trusted = False
        self._context = context
        self._notify = context.user.notify
        self._changed = changed
        self._reconnector = Reconnector(source, context, self, changed)
        self._reviewing = asyncio.Lock()
        self._declined: Held | None = None
        for value in secrets(source.entry, context.config.env).values():
            context.redactor.add(value)
        self._update_usable()

    # Its state.

    @property
    def state(self) -> str:
        if self.source.entry.disabled:
            return "disabled"
        if not self.trusted:
            return "untrusted"
        if self._reconnector.is_connecting:
            return "connecting"
        if self.fault:
            return "failed"
        if self.approvals.approved is None:
            return "held"
        return "connected" if self._reconnector.is_connected else "idle"

    @property
    def fault(self) -> str:
        return self._reconnector.fault

    @property
    def approve_command(self) -> str:
        return wording.approve_command(self.name)

    def concerns(self) -> list[str]:
        return wording.concerns(self._snapshot())

    def question(self) -> Question | None:
        return wording.question(self._snapshot())

    def _snapshot(self) -> wording.ServerState:
        approved, seen, held = self.approvals.approved, self.approvals.record.seen, self.held
        if approved and seen and not self.live:
            held = compare(self.source, approved, seen)
        return wording.ServerState(
            source=self.source,
            trusted=self.trusted,
            fault=self.fault,
            approved=approved,
            outdated=self.approvals.outdated,
            live=self.live,
            held=held,
        )

    def report_problems(self) -> None:
        for text in self.concerns():
            self._notify(text)

    def reload(self) -> None:
        """Takes in an approval or a revocation from another process."""
        if self.approvals.reload():
            self._update_usable()

    def check_trust(self) -> bool:
        """Reads the workspace's file and scripts again, since the model may have edited them."""
        item, trust = self.source.item, self._context.trust
        trusted = item is None
        if item and trust.state(item) == "trusted":
            found = trust.file(self._context.config.places.workspace / item.name)
            trusted = found is not None and found[0].digest == item.digest
        if trusted != self.trusted:
            self.trusted = trusted
            self._update_usable()
        return trusted

    # Approval.

    @property
    def awaits_variable(self) -> bool:
        """Whether connecting would approve something that is known to be waiting."""
        settings = self._context.config.settings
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

            repin(self._context.config.places, assigned, shown.after, self._notify)

    def _accept(self, shown: Held) -> None:
        self.approvals.update(approved=shown.after, seen=None)
        self._remember()

    def revoke(self) -> None:
        self.approvals.revoke()
        self.live, self.held = None, Held(Definitions(), Definitions())
        self._update_usable()

    async def review(self, *, again: bool = False) -> None:
        """Asks about what is held, unless the user has turned down the very same."""
        async with self._reviewing:
            while (question := self.question()) and (again or self.held != self._declined):
                shown, again = self.held, False
                answer = await self._context.user.ask(question)
                if answer and answer.choice == "y":
                    self.approve(shown)
                else:
                    self._declined = shown
        self.report_problems()

    # Using it.

    async def sync(self) -> "Connection":
        """A connection whose lists have been compared. Callers share one attempt."""
        if self.source.entry.disabled:
            raise FerruleError(f'MCP server {self.name} is disabled. Remove its "disabled" key.')
        if not self.check_trust():
            self.report_problems()
            reason = f"MCP server {self.name} is held: {self.source.origin} is not trusted."
            raise Denied(reason, "ferrule trust")
        return await self._reconnector.sync(self.approvals.record.revision)

    async def connect_and_review(self) -> None:
        """Connects and asks about what is held. A failure is told, not raised."""
        try:
            await self.sync()
        except FerruleError:
            self.report_problems()
        else:
            await self.review()

    def connect_and_review_later(self) -> None:
        self._reconnector.spawn(self.connect_and_review())

    async def use(self, item: str, request: Callable[["Connection"], Awaitable[T]]) -> T:
        """Sends a request about an item, such as `tool search`, if that is still as approved."""
        try:
            return await self._use(item, request)
        except SessionLost:
            return await self._use(item, request)

    async def close(self) -> None:
        await self._reconnector.close()

    async def _use(self, item: str, request: Callable[["Connection"], Awaitable[T]]) -> T:
        self.reload()
        known = self.held
        connection = await self.sync()
        if item in self.held.items:
            await self.review()
        elif self.held and self.held != known:
            self._reconnector.spawn(self.review())
        self._check(item)
        result = await request(connection)
        if connection.stale and not connection.fault:
            # The call changed the server's tools, and the next step should know.
            await asyncio.wait([self._reconnector.spawn(self.sync())], timeout=5)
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

    # What its reconnector tells.

    def on_listed(self, connection: "Connection") -> None:
        if connection.definitions is not self.live:
            self.live = connection.definitions
            self._update_usable()
            self._apply_variables()
            self._remember()

    def on_failed(self) -> None:
        self.approvals.update(revision="")  # It may have moved to another era.
        self.report_problems()

    def on_lost(self) -> None:
        self.report_problems()

    async def on_outdated(self) -> None:
        await (self.sync() if self._reviewing.locked() else self.connect_and_review())

    # What is usable.

    def _apply_variables(self) -> None:
        settings = self._context.config.settings
        if self.approvals.approved is None:
            if settings.mcp_allow_any:
                self._accept(self.held)
        elif settings.mcp_approve_drift and (items := self.held.items):
            self._accept(self.held)
            text = f"FERRULE_MCP_APPROVE_DRIFT approved changes to MCP server {self.name}"
            self._notify(f"{text}: {wording.few(items)}.", "info")

    def _remember(self) -> None:
        self._update_usable()
        if self.approvals.approved is not None and (connection := self._reconnector.connection):
            seen = self.live if self.held else None
            self.approvals.update(seen=seen, revision=connection.revision)

    def _update_usable(self) -> None:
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
        usable = usable.only({it for it in usable.tools if self.source.entry.admits(self.name, it)})
        usable = usable if self.trusted and not self.source.entry.disabled else Definitions()
        if usable != self.usable:
            self.usable = usable
        self._changed()
