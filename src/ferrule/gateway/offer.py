"""The servers' approved tools and prompts at one moment, under the names that clients see."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NoReturn

import msgspec
from msgspec import Struct

from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.tools import Tool
from ferrule.features.mcp.server import McpServer
from ferrule.features.mcp.server_set import ServerSet
from ferrule.features.mcp.tools import server_tools
from ferrule.features.mcp.wording import not_granted
from ferrule.mcpclient import PromptDefinition, wire_name


class OfferedTool(Struct, frozen=True):
    server: McpServer
    own_name: str
    """What its server calls it."""
    tool: Tool

    @property
    def reads_only(self) -> bool:
        return self.tool.gate == 0

    def listed(self) -> Json:
        """Its entry in `tools/list`: as approved, but the grant says whether it only reads."""
        approved = self.server.usable.tools[self.own_name]
        hints = table(approved.details, "annotations") | {"readOnlyHint": self.reads_only}
        return {
            "name": public_name(self.server, self.own_name),
            "description": approved.description,
            "inputSchema": approved.schema,
            **approved.details,
            "annotations": hints,
        }


def public_name(server: McpServer, own_name: str) -> str:
    return wire_name(server.name, own_name).removeprefix("mcp__")


class Offer:
    def __init__(
        self, server_set: ServerSet, servers: Sequence[McpServer], session: SessionContext
    ) -> None:
        self.servers = servers
        self._basis = _basis(servers)
        plain = server_set.plain_names()
        self._known = {
            tool.name.removeprefix("mcp__"): OfferedTool(
                server, tool.label.removeprefix(f"mcp:{server.name}:"), tool
            )
            for server in servers
            for tool in server_tools(server, session, plain.get(server.name, ""))
        }
        gate = session.spec.gate
        self.tools = {
            name: it
            for name, it in self._known.items()
            if not it.tool.held and it.tool.gate <= gate
        }
        """Those that may be called."""

    def is_current(self, servers: Sequence[McpServer]) -> bool:
        return _basis(servers) == self._basis

    @cached_property
    def size(self) -> int:
        """The bytes that a client's prompt would take for all tools and instructions."""
        told = sum(len(it.usable.instructions.encode()) for it in self.servers)
        return told + len(msgspec.json.encode([it.listed() for it in self.tools.values()]))

    @cached_property
    def prompts(self) -> dict[str, tuple[McpServer, PromptDefinition]]:
        return {
            public_name(server, name): (server, prompt)
            for server in self.servers
            for name, prompt in server.usable.prompts.items()
        }

    def find_tool(self, name: str) -> OfferedTool | None:
        """Held ones too. Servers' instructions use their own names, so a clear one counts."""
        return self._known.get(name) or self._by_own_name.get(name)

    def find_prompt(self, name: str) -> tuple[McpServer, PromptDefinition] | None:
        same = [it for it in self.prompts.values() if it[1].name == name]
        return self.prompts.get(name) or (same[0] if len(same) == 1 else None)

    def refused_tool(self, name: str) -> OfferedTool | None:
        """Stands in for a tool that a server was never seen to have, so that its call is denied."""
        for server in self.servers:
            start = public_name(server, "x")[:-1]
            if name.startswith(start) and (own := name.removeprefix(start)):
                if not server.trusted or server.approved is None:
                    why = " ".join(server.concerns())
                elif server.source.allow is not None and own not in server.source.allow:
                    why = not_granted(server.source, own)
                else:
                    return None
                tool = Tool(name, "", {}, _never, label=f"mcp:{server.name}:{own}", held=why)
                return OfferedTool(server, own, tool)
        return None

    def concerns(self) -> list[str]:
        return [text for server in self.servers for text in server.concerns()]

    @cached_property
    def _by_own_name(self) -> dict[str, OfferedTool]:
        uses = Counter(it.own_name for it in self._known.values())
        return {it.own_name: it for it in self._known.values() if uses[it.own_name] == 1}


def _basis(servers: Sequence[McpServer]) -> object:
    return [(it, it.usable, it.held.items, it.ungranted) for it in servers]


def _never(arguments: Json) -> NoReturn:
    raise AssertionError("A held tool is never prepared.")
