"""`/mcp`, and what it shares with `ferrule mcp`."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.features.mcp import report
from ferrule.features.mcp.server import McpServer
from ferrule.features.mcp.server_set import ServerSet
from ferrule.mcpclient.paths import tokens_path


async def run_slash(server_set: ServerSet, state: Path, line: str) -> Sequence[Block]:
    action, _, name = (word.strip() for word in line.partition(" "))
    if action in ("", "list") and not name:
        servers = server_set.servers.values()
        return report.overview(servers) if servers else [TextBlock(server_set.none_text())]
    if action not in ("list", "approve", "revoke", "restart", "logs", "login", "reach"):
        return report.details(server_set.named(line))
    if not name:
        raise FerruleError(f"Name a server: /mcp {action} NAME.")
    server = server_set.named(name)
    match action:
        case "logs":
            return [TextBlock(report.log_text(state, server), "text")]
        case "revoke":
            return [TextBlock(await revoke(server, state))]
        case "reach":
            await server.reach.edit()
        case "login":
            text = await log_in(server)
            await server.review()
            return [TextBlock(text)]
        case "approve" | "restart":
            if action == "restart":
                await server.close()
            await server.sync()
            await server.review(again=action == "approve")
    return report.details(server)


async def log_in(server: McpServer) -> str:
    if not server.source.entry.url:
        raise FerruleError(f"MCP server {server.name} is a local program, and has no login.")
    connection = await server.sync()
    if not await connection.log_in():
        return f"MCP server {server.name} asks for no login."
    return " ".join([f"Logged in to MCP server {server.name}.", *server.concerns()])


async def revoke(server: McpServer, state: Path) -> str:
    if server.source.assigned:
        raise FerruleError(
            f"{server.name} is from the catalog. Use {Fix('capability', 'remove', server.name)}."
        )
    server.revoke()
    await server.close()
    shutil.rmtree(tokens_path(state, server.name), ignore_errors=True)
    return f"MCP server {server.name} is no longer approved, and any login is forgotten."
