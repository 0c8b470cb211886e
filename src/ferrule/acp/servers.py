"""The MCP servers that an editor brings along, as entries like those of `mcp.json`."""

from collections.abc import Iterable

from acp import schema

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json


def entries_of(servers: Iterable[object]) -> dict[str, Json]:
    entries = {}
    for server in servers:
        match server:
            case schema.McpServerStdio():
                env = {it.name: it.value for it in server.env}
                entry = {"command": server.command, "args": server.args, "env": env}
            case schema.HttpMcpServer() | schema.SseMcpServer():
                headers = {it.name: it.value for it in server.headers}
                entry = {"type": server.type, "url": server.url, "headers": headers}
            case _:
                raise FerruleError("mcpServers: a server's transport must be stdio, http or sse.")
        entries[server.name] = entry
    return entries
