"""One server, under the rule that nothing unapproved is offered or called."""

import asyncio
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from ferrule.catalog.storage.grants import Held, ServerGrant
from ferrule.contracts.errors import Denied, FerruleError, ToolError
from ferrule.contracts.events import Question
from ferrule.features.mcp import wording
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.keys import ServerKeys
from ferrule.features.mcp.reach import ServerReach
from ferrule.features.mcp.reconnector import Reconnector
from ferrule.features.mcp.sources import ServerSource
from ferrule.mcpclient import Definitions, OfferedItem, SessionLost
from ferrule.mcpclient.entry import secrets
from ferrule.mcpclient.literals import literal_secrets

if TYPE_CHECKING:
    from ferrule.mcpclient.connection import Connection

T = TypeVar("T")


class McpServer:
    def __init__(
        self, source: ServerSource, context: ServerContext, changed: Callable[[], None]
    ) -> None:
        self.source = source
        self.name = source.name
        granted = source.assigned.allow if source.assigned else None
        self.grant = ServerGrant(
            context.config.places,
            source.scope,
            source.name,
            source.entry,
            granted,
            context.user.notify,
        )
        self.live: Definitions | None = None
        """What it offered when it was last asked, in this process."""
        self.held = Held()
        self.usable = Definitions()
        """What is approved and, as far as is known, still offered unchanged."""
        self.trusted = False
        self._context = context
        self._notify = context.user.notify
        self._changed = changed
        self.reach = ServerReach(source, context, self.grant, self._update_lockfile)
        self._reconnector = Reconnector(source, context, self, self.reach, changed)
        self._reviewing = asyncio.Lock()
        self._declined: Held | None = None
        self._keys = ServerKeys(source, context)
        written = literal_secrets(msgspec.to_builtins(source.entry))
        for value in (*secrets(source.entry, context.config.env).values(), *written):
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
        if self._awaited_keys():
            return "waiting"
        if self.fault:
            return "failed"
        if self.approved is None:
            return "held"
        if self.grant.current.awaited is not None:
            return "waiting"
        return "connected" if self._reconnector.is_connected else "idle"

    @property
    def approved(self) -> Definitions | None:
        return self.grant.current.in_force

    @property
    def fault(self) -> str:
        return self._reconnector.fault

    @property
    def approve_command(self) -> str:
        return wording.approve_command(self.name)

    @property
    def awaits_review(self) -> bool:
        """Whether it is known, without starting it, that the user has something to approve."""
        return self.approved is None or bool(self.grant.current.held(self.source.entry).items)

    @property
    def ungranted(self) -> list[str]:
        """The tools that it has, or last had, and that its grant or `allowTools` leaves out."""
        grant, allow = self.grant.current, self.source.allow
        known = self.live or grant.seen or grant.approved
        if allow is None or known is None or not self.trusted or self.source.entry.disabled:
            return []
        return [name for name, it in known.tools.items() if name not in allow and not it.hidden]

    def concerns(self) -> list[str]:
        return wording.concerns(self._snapshot())

    def question(self) -> Question | None:
        return wording.question(self._snapshot(), self.reach)

    def _awaited_keys(self) -> list[str]:
        return self._keys.missing() if self.grant.current.awaited is not None else []

    def _snapshot(self) -> wording.ServerState:
        return wording.ServerState(
            source=self.source,
            trusted=self.trusted,
            fault=self.fault,
            grant=self.grant.current,
            outdated=self.grant.outdated,
            live=self.live,
            missing=self._awaited_keys(),
            held=self.held if self.live else self.grant.current.held(self.source.entry),
        )

    def report_problems(self) -> None:
        for text in self.concerns():
            self._notify(text)

    def reload(self) -> None:
        """Takes in an approval or a revocation from another process."""
        if self.grant.reload():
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
        if self.grant.current.awaited is not None:
            return not self._keys.missing()
        if self.approved is None:
            return settings.mcp_allow_any or self.source.is_named
        return settings.mcp_approve_drift and bool(self.grant.current.held(self.source.entry).items)

    def approve(self, shown: Held) -> None:
        self.grant.approve(shown)
        self._remember()
        self._update_lockfile()

    def _update_lockfile(self) -> None:
        if assigned := self.source.assigned:
            from ferrule.catalog.storage.lockfile import keep_current

            keep_current(self._context.config.places, assigned.project, [self.name], self._notify)

    def revoke(self) -> None:
        self.grant.revoke()
        self._keys.forget_consent()
        self.live, self.held = None, Held()
        self._update_usable()

    async def review(self, *, again: bool = False) -> None:
        """Asks about what is held, unless the user has turned down the very same."""
        async with self._reviewing:
            while (question := self.question()) and (again or self.held != self._declined):
                shown, again = self.held, False
                answer = await self._context.user.ask(question)
                if answer and answer.choice == "c":
                    self.reach.change(self.reach.proposal)
                if answer and answer.choice in ("y", "c"):
                    self.approve(shown)
                    await self._stop_if_outgrown()
                else:
                    self._declined = shown
        self.report_problems()

    async def _stop_if_outgrown(self) -> None:
        if self._reconnector.is_connected and await self.reach.needs_restart():
            self._reconnector.stop()

    # Using it.

    async def sync(self) -> "Connection":
        """A connection whose lists have been compared. Callers share one attempt."""
        if self.source.entry.disabled:
            raise FerruleError(
                f'MCP server {self.name} is disabled. Remove its "disabled" key, or switch it on '
                "in the agent whose file it is in."
            )
        if not self.check_trust():
            self.report_problems()
            reason = f"MCP server {self.name} is held: {self.source.origin} is not trusted."
            raise Denied(reason, "ferrule trust")
        return await self._reconnector.sync(self.grant.current.revision)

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

    async def use(self, item: OfferedItem, request: Callable[["Connection"], Awaitable[T]]) -> T:
        """Sends a request about an item, if that is still as approved."""
        with self._reconnector.in_use(), self.reach.during_call():
            try:
                return await self._use(item, request)
            except SessionLost:
                return await self._use(item, request)

    async def close(self) -> None:
        await self._reconnector.close()

    async def _use(self, item: OfferedItem, request: Callable[["Connection"], Awaitable[T]]) -> T:
        self.reload()
        known = self.held
        connection = await self.sync()
        if item in self.held.items:
            await self.review()
            connection = await self.sync()
        elif self.held and self.held != known:
            self._reconnector.spawn(self.review())
        self._check(item)
        self._reconnector.requests += 1
        try:
            result = await request(connection)
        finally:
            self._reconnector.requests -= 1
        if connection.stale and not connection.fault:
            # The call changed the server's tools, and the next step should know.
            await asyncio.wait([self._reconnector.spawn(self.sync())], timeout=5)
        return result

    def _check(self, item: OfferedItem) -> None:
        kind, name = item.kind, item.name
        if self.approved is None:
            raise Denied(f"MCP server {self.name} is not approved.", self.approve_command)
        if item in self.held.items:
            reason = f"This {kind} of MCP server {self.name} changed after it was approved."
            raise Denied(f"{reason} It is held.", self.approve_command)
        usable: Container[str] = self.usable.tools if kind == "tool" else self.usable.prompts
        if name and name not in (self.usable.skills if kind == "skill" else usable):
            raise ToolError(f"MCP server {self.name} no longer offers this {kind}.")

    # What its reconnector tells.

    def on_listed(self, connection: "Connection") -> None:
        if connection.definitions is not self.live:
            self.live = connection.definitions
            self._update_usable()
            self._apply_variables()
            self._remember()

    def on_failed(self) -> None:
        self.grant.remember(self.grant.current.seen, "")  # It may have moved to another era.
        self.report_problems()

    def on_lost(self) -> None:
        self.report_problems()

    async def on_outdated(self) -> None:
        await (self.sync() if self._reviewing.locked() else self.connect_and_review())

    async def keys(self, names: Sequence[str]) -> Mapping[str, str]:
        approved = self.approved is not None or self.awaits_variable
        return await self._keys.values(names, approved=approved)

    # What is usable.

    def _apply_variables(self) -> None:
        if self.live and self.grant.current.awaited is not None:
            self.grant.arrive(self.live)
            self._update_usable()
        settings = self._context.config.settings
        if self.approved is None:
            if settings.mcp_allow_any or self.source.is_named:
                self.grant.let_through(self.held)
        elif settings.mcp_approve_drift and (items := self.held.items):
            self.grant.let_through(self.held)
            text = f"FERRULE_MCP_APPROVE_DRIFT approved changes to MCP server {self.name}"
            self._notify(f"{text}: {wording.few(items)}.", "info")

    def _remember(self) -> None:
        self._update_usable()
        if connection := self._reconnector.connection:
            is_news = self.held or (self.source.entry.allow_tools is not None and self.ungranted)
            self.grant.remember(self.live if is_news else None, connection.revision)

    def _update_usable(self) -> None:
        usable = self.approved or Definitions()
        if live := self.live:
            self.held = self.grant.current.held(self.source.entry, live)
            same = usable.items().keys() & live.items().keys() - set(self.held.items)
            usable = replace(
                usable,
                tools={
                    n: replace(it, asks=it.asks or live.tools[n].asks)
                    for n, it in usable.tools.items()
                    if OfferedItem("tool", n) in same and not live.tools[n].hidden
                },
                prompts={
                    n: it for n, it in usable.prompts.items() if OfferedItem("prompt", n) in same
                },
                skills={
                    n: it for n, it in usable.skills.items() if OfferedItem("skill", n) in same
                },
                instructions=usable.instructions if OfferedItem("instructions") in same else "",
                resources=live.resources and self.approved is not None,
            )
        admits = self.source.entry.admits
        usable = usable.only(
            {n for n, it in usable.tools.items() if admits(self.name, n) and not it.hidden}
        )
        usable = usable if self.trusted and not self.source.entry.disabled else Definitions()
        if usable != self.usable:
            self.usable = usable
        self._changed()
