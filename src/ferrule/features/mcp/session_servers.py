"""A session's servers: when they are connected, and what the model and the user see of them."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from weakref import WeakSet

from ferrule.contracts.blocks import Block
from ferrule.contracts.events import Recorded, Status
from ferrule.contracts.extension import (
    Finding,
    SessionContext,
    SlashCommand,
    TrustItem,
)
from ferrule.contracts.messages import Note
from ferrule.contracts.served import ServedSkill
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.text import count
from ferrule.contracts.tools import Tier, Tool
from ferrule.features.mcp import keys
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.prompts import prompt_commands
from ferrule.features.mcp.report import findings, status_line, unavailable
from ferrule.features.mcp.server import McpServer
from ferrule.features.mcp.server_set import ServerSet
from ferrule.features.mcp.skills import served_skills
from ferrule.features.mcp.tools import resource_tools, server_tools
from ferrule.features.mcp.wording import held_together
from ferrule.mcpclient import AssignedServer, ServerEntry
from ferrule.search.budget import wire_size

INSTRUCTION_BYTES: dict[Tier, int] = {"tiny": 0, "lean": 600, "full": 4_000}
"""For all servers together, so that the prompt does not grow with their number."""

_FEW_TOOLS = 12


class SessionServers:
    def __init__(
        self,
        session: SessionContext,
        context: ServerContext,
        assigned: Callable[[], Sequence[AssignedServer]],
        extra: Mapping[str, ServerEntry],
    ) -> None:
        self.server_set = ServerSet(context, assigned, extra, self._changed)
        self._session = session
        self._context = context
        self._tools: Sequence[Tool] = ()
        self._basis: object = None
        self._skills: tuple[object, Sequence[ServedSkill]] = ([], ())
        self._dirty = True
        self._status: str | None = None
        self._taken_up: WeakSet[McpServer] = WeakSet()
        self._asked: set[str] = set()
        self._asking: asyncio.Task[None] | None = None
        self._known: set[str] | None = None

    def tools(self) -> Sequence[Tool]:
        if self._dirty:
            servers = list(self.server_set.servers.values())
            basis = [(it, it.usable, it.held.items, it.ungranted) for it in servers]
            if basis != self._basis:
                plain = self.server_set.plain_names()
                own = [
                    tool
                    for it in servers
                    for tool in server_tools(it, self._session, plain.get(it.name, ""))
                ]
                self._tools, self._basis = (*own, *resource_tools(servers)), basis
            self._dirty = False
        return self._tools

    def skills(self) -> Sequence[ServedSkill]:
        """The same object for as long as nothing has changed."""
        basis = [
            (it, it.usable.skills) for it in self.server_set.servers.values() if it.usable.skills
        ]
        if basis != self._skills[0]:
            self._skills = basis, [skill for it, _ in basis for skill in served_skills(it)]
        return self._skills[1]

    def commands(self) -> list[SlashCommand]:
        return [
            it
            for server in self.server_set.servers.values()
            for it in prompt_commands(server, self._session)
        ]

    def instructions(self, name: str, limit: int) -> str:
        server = self.server_set.servers.get(name)
        if not (server and server.usable.tools and (text := server.usable.instructions.strip())):
            return ""
        if len(text) > limit:
            self._session.notify(
                f"MCP server {name}: its instructions are cut to {limit:,} characters, "
                "to fit this model's window. A model with a larger one gets more."
            )
            text = f"{text[:limit]} […]"
        return f"MCP server {name} says of its tools:\n{text}"

    def standing(self, tier: Tier) -> dict[str, str]:
        """The instructions that fit in the system prompt, by server."""
        room, chosen = INSTRUCTION_BYTES[tier], {}
        for name, server in self.server_set.servers.items():
            if len(server.usable.instructions) < room:
                text = self.instructions(name, room)
                if text and (size := wire_size(f"{text}\n\n")) <= room:
                    chosen[name], room = text, room - size
        return chosen

    async def take_up_new(self) -> None:
        """Starts the new servers that need an approval. The others start at their first call."""
        interactive = self._session.interactive
        if interactive:
            self._ask_for_trust()
        self._status = self._status or ""
        first, waiting = [], []
        for server in self.server_set.servers.values():
            if server in self._taken_up or server.source.entry.disabled:
                continue
            if server.trusted:
                self._taken_up.add(server)
            is_needed_now = server.source.is_named and server.awaits_variable
            if server.trusted and interactive and server.awaits_review and not is_needed_now:
                server.connect_and_review_later()
            elif server.trusted and server.awaits_variable:
                first.append(server.connect_and_review())
            elif server.trusted or not interactive:
                waiting.append(server)
        self._report(waiting)
        self._changed()
        await asyncio.gather(*first)

    def name_held(self) -> None:
        servers = self.server_set.servers.values()
        self._report([it for it in servers if not (it.trusted and it.awaits_variable)])

    def _report(self, servers: Sequence[McpServer]) -> None:
        """Says what is wrong with each, and names those that are held alike in one line."""
        by_state = defaultdict[str, list[McpServer]](list)
        for server in servers:
            by_state[server.state].append(server)
        for state, alike in by_state.items():
            if state in ("held", "untrusted") and len(alike) > 1:
                names = [it.name for it in alike]
                self._session.notify(held_together(names, state == "untrusted"))
            else:
                for server in alike:
                    server.report_problems()

    def unavailable(self) -> list[LeftOut]:
        servers = self.server_set
        return unavailable(servers.servers.values(), self._context.config) + servers.left_out

    def restore(self) -> None:
        self._known = None

    def announce(self) -> None:
        """Tells the model of servers that came after its prompt was fixed."""
        usable = {name for name, server in self.server_set.servers.items() if server.usable.tools}
        if self._known is None:
            begun = any(message.role == "assistant" for message in self._session.messages)
            past = self._session.recorded("mcp")
            self._known = set(past[-1]["servers"]) if past else set() if begun else usable
            if self._known and not past:
                self._record(self._known)
        if not (new := usable - self._known):
            return
        self._known |= new
        self._record(self._known)
        permitted = self._session.tools.permitted().values()
        for name in sorted(new):
            if names := [it.name for it in permitted if it.group == name and it.tier == "if_room"]:
                sent = self._session.tools.offer(names if len(names) <= _FEW_TOOLS else ())
                how = ", ".join(sent) if sent == names else "find them with search_tools"
                tools = count(len(names), "tool")
                self._session.note(Note(f"MCP server {name} is now ready, with {tools}: {how}."))

    def findings(self) -> list[Finding]:
        return findings(self.server_set.servers.values(), self._context.config)

    async def slash(self, line: str) -> Sequence[Block]:
        from ferrule.features.mcp.slash import run_slash

        if line.startswith("approve") and (items := self.server_set.untrusted()):
            await self._context.trust.confirm(self._session, items)
            self.server_set.read_files()
        return await run_slash(self.server_set, self._context.config.places.state, line)

    async def secret(self, line: str) -> Sequence[Block]:
        sources = [server.source for server in self.server_set.servers.values()]
        return await keys.run_slash(self._context, sources, line)

    async def close(self) -> None:
        self._status = None
        if self._asking:
            self._asking.cancel()
            await asyncio.wait([self._asking])
        await self.server_set.close()

    def _record(self, servers: set[str]) -> None:
        self._session.emit(Recorded("mcp", {"servers": sorted(servers)}))

    def _ask_for_trust(self) -> None:
        if all(server.trusted for server in self.server_set.servers.values()):
            return
        items = [item for item in self.server_set.untrusted() if item.digest not in self._asked]
        if items and (self._asking is None or self._asking.done()):
            self._asked.update(item.digest for item in items)
            self._asking = asyncio.create_task(self._confirm(items))

    async def _confirm(self, items: Sequence[TrustItem]) -> None:
        await self._context.trust.confirm(self._session, items)
        self.server_set.read_files()
        self._report([it for it in self.server_set.servers.values() if not it.trusted])
        await self.take_up_new()

    def _changed(self) -> None:
        self._dirty = True
        if self._status not in (None, text := status_line(self.server_set.servers.values())):
            self._status = text
            self._session.emit(Status("mcp", text))
