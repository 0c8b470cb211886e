"""All the servers of one session or command, kept in step with their sources."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import NotFound
from ferrule.contracts.extension import TrustItem
from ferrule.contracts.setup import LeftOut
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.server import McpServer
from ferrule.features.mcp.sources import ServerSource, configured, of_catalog
from ferrule.mcpclient import AssignedServer, ServerEntry


class ServerSet:
    def __init__(
        self,
        context: ServerContext,
        assigned: Callable[[], Sequence[AssignedServer]],
        extra: Mapping[str, ServerEntry],
        changed: Callable[[], None] = lambda: None,
    ) -> None:
        self.servers: dict[str, McpServer] = {}
        self._faults: list[LeftOut] = []
        self._displaced: list[LeftOut] = []
        self._context = context
        self._assigned = assigned
        self._extra = extra
        self._changed = changed
        self._configured: list[ServerSource] = []
        self._sources: list[ServerSource] = []
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def left_out(self) -> list[LeftOut]:
        """Entries and files that cannot be read, and servers that lost their name to another."""
        return self._faults + self._displaced

    def read_files(self) -> None:
        context, self._faults = self._context, []

        def warn(text: str) -> None:
            context.user.notify(text)
            if lost := re.search(r"server '(.+?)' is skipped|servers are left out", text, re.I):
                self._faults.append(LeftOut(lost[1] or text.partition(":")[0], "mcp", text))

        found = configured(context.config, context.trust, self._extra, warn)
        self._configured = list(found)
        self.refresh(force=True)
        for server in self.servers.values():
            server.check_trust()

    def refresh(self, *, force: bool = False) -> None:
        """Cheap enough for every step: it looks at the catalog and at the approvals."""
        config = self._context.config
        assigned = () if config.settings.bare else self._assigned()
        sources = [*self._configured, *map(of_catalog, assigned)]
        if force or sources != self._sources:
            self._sources = sources
            self._adopt(self._winners(sources))
        for server in self.servers.values():
            server.reload()

    def untrusted(self) -> list[TrustItem]:
        items = {it.item.name: it.item for it in self._configured if it.item}
        return [item for item in items.values() if self._context.trust.state(item) != "trusted"]

    def named(self, name: str) -> McpServer:
        name = next((whole for whole, plain in self.plain_names().items() if plain == name), name)
        if name not in self.servers:
            known = f"There are: {', '.join(self.servers)}." if self.servers else self.none_text()
            hint = (
                f"One from the catalog or a plugin needs {Fix('capability', 'assign NAME')} first."
            )
            raise NotFound(f"There is no MCP server {name!r}. {known} {hint}")
        return self.servers[name]

    def plain_names(self) -> dict[str, str]:
        """For each plugin's server whose own name no other server has."""
        uses = Counter(name.rpartition(":")[2] for name in self.servers)
        ours = (name for name, it in self.servers.items() if it.source.assigned and ":" in name)
        return {name: plain for name in ours if uses[plain := name.rpartition(":")[2]] == 1}

    def none_text(self) -> str:
        path = self._context.config.places.user_file("mcp.json")
        return (
            f"No MCP servers are set up. Add one to {path}, or use {Fix('capability', 'install')}."
        )

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.servers.values()), *self._closing)

    def _winners(self, sources: list[ServerSource]) -> dict[str, ServerSource]:
        """An untrusted file cannot take the name of one of the user's own servers."""
        held, self._displaced = self.untrusted(), []
        winners: dict[str, ServerSource] = {}
        for source in sorted(sources, key=lambda source: source.item in held):
            winner = winners.setdefault(source.name, source)
            if winner.entry != source.entry:
                text = (
                    f"MCP server {source.name} ({source.origin}) is left out, because "
                    f"{winner.origin} has one of that name. Rename one of them."
                )
                self._context.user.notify(text)
                self._displaced.append(LeftOut(source.name, "mcp", text))
        return winners

    def _adopt(self, sources: dict[str, ServerSource]) -> None:
        kept = {n: it for n, it in self.servers.items() if it.source == sources.get(n)}
        for name in self.servers.keys() - kept.keys():
            task = asyncio.create_task(self.servers[name].close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
        self.servers = {
            name: kept.get(name) or McpServer(source, self._context, self._changed)
            for name, source in sources.items()
        }
        for name in sources.keys() - kept.keys():
            self.servers[name].check_trust()
        self._changed()
