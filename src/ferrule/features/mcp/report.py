"""The state of servers, for `ferrule mcp`, `/mcp`, `ferrule doctor` and the status line."""

import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from ferrule.config import Config
from ferrule.config.key_store import KeyStore
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Finding
from ferrule.contracts.messages import Json
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.text import count, one_line
from ferrule.features.mcp.server import McpServer
from ferrule.mcpclient import ServerEntry
from ferrule.mcpclient.entry import expand
from ferrule.mcpclient.paths import log_path


def row(server: McpServer) -> Json:
    return {
        "name": server.name,
        "state": server.state,
        "source": server.source.origin,
        "target": server.source.shown.target,
        "revision": server.grant.current.revision,
        "tools": list(server.usable.tools),
        "prompts": list(server.usable.prompts),
        "held": [*map(str, server.held.items), *(f"tool {name}" for name in server.held.ungranted)],
        "reach": server.reach.current,
        "confinement": server.reach.label,
        "problems": server.concerns(),
    }


def overview(servers: Collection[McpServer]) -> list[Block]:
    rows = [row(server) for server in servers]
    cells = tuple(
        (
            *(it[key] for key in ("name", "state", "source", "confinement")),
            str(len(it["held"])),
            _names(it["tools"]),
        )
        for it in rows
    )
    table = TableBlock(("SERVER", "STATE", "SOURCE", "REACH", "HELD", "TOOLS"), cells)
    return [table, *(TextBlock(text) for it in rows for text in it["problems"])]


def details(server: McpServer) -> list[Block]:
    allow = server.source.allow or {}
    rows = tuple(
        (name, allow.get(name, "exec"), one_line(tool.description))
        for name, tool in server.usable.tools.items()
    )
    tools = [TableBlock(("TOOL", "PERMISSION", "DESCRIPTION"), rows)] if rows else []
    head = TextBlock(f"{server.name} ({server.state}): {server.source.shown.target}")
    drift = server.held.blocks if server.approved and server.held.items else ()
    reach = [TextBlock(server.reach.in_words())] if server.source.entry.command else []
    return [head, *reach, *tools, *drift, *map(TextBlock, server.concerns())]


def status_line(servers: Collection[McpServer]) -> str:
    """Such as `MCP 2/3, notes connecting`."""
    enabled = [server for server in servers if server.state != "disabled"]
    ready = [server for server in enabled if server.state in ("connected", "idle")]
    notes = [f"{server.name} {server.state}" for server in enabled if server not in ready]
    notes += [f"{server.name} changed" for server in ready if server.held]
    return ", ".join([f"MCP {len(ready)}/{len(enabled)}", *notes[:3]]) if enabled else ""


def log_text(state: Path, server: McpServer) -> str:
    path = log_path(state, server.name)
    text = path.read_text("utf-8", "replace").rstrip() if path.exists() else ""
    return text or f"MCP server {server.name} has logged nothing."


def findings(servers: Iterable[McpServer], config: Config) -> list[Finding]:
    """What `ferrule doctor` can tell without starting them."""
    found = []
    for server in servers:
        about = f"MCP server {server.name}"
        if server.source.entry.disabled:
            found.append(Finding("mcp", "info", f"{about} is disabled."))
            continue
        fault, concerns = _fault(server.source.entry, config), server.concerns()
        if fault:
            found.append(Finding("mcp", "error", f"{about}: {fault}"))
        found += [Finding("mcp", "warning", text) for text in concerns]
        if server.reach.is_unconfined and server.reach.can_confine:
            fix = f"Confine it with {server.reach.command('--confine')}."
            found.append(Finding("mcp", "warning", f"{about} is unconfined.", fix))
        elif server.reach.label not in ("", "confined"):
            found.append(Finding("mcp", "warning", f"{about}: {server.reach.in_words()}"))
        if not (fault or concerns):
            tools = count(len(server.usable.tools), "approved tool")
            found.append(Finding("mcp", "info", f"{about} has {tools}."))
    return found


def unavailable(servers: Iterable[McpServer], config: Config) -> list[LeftOut]:
    """The servers that are held or have failed, and those that would if they were called."""
    found = []
    for server in (it for it in servers if it.state != "disabled"):
        is_ready = server.state in ("connected", "idle") and not server.held.items
        reason = "" if is_ready else " ".join(server.concerns())
        if server.state != "connected":
            reason = reason or _fault(server.source.entry, server.source.config_in(config))
        found += [LeftOut(server.name, "mcp", reason)] if reason else []
    return found


def _fault(written: ServerEntry, config: Config) -> str:
    stored = dict.fromkeys(KeyStore(config.places, lambda _: None).all(), "key")
    try:
        entry = expand(written, {**stored, **config.env}, str(config.places.workspace))
    except FerruleError as error:
        return str(error)
    program = entry.command
    if os.sep in program:
        folder = "" if program.startswith("~") else entry.cwd
        program = str(config.places.resolve(os.path.join(folder, program)))  # noqa: PTH118
    path = entry.env.get("PATH") or config.env.get("PATH", os.defpath)
    if program and not shutil.which(program, path=path):
        return f"the program {written.command} was not found. Install it, or give its whole path."
    return ""


def _names(tools: list[str]) -> str:
    return one_line(f"{len(tools):,}: {', '.join(tools)}") if tools else "0"
