"""What `ferrule doctor` can tell of servers without starting them."""

import os
import shutil
from collections.abc import Iterable

from ferrule.config import Config
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Finding
from ferrule.contracts.text import count
from ferrule.features.mcp.server import Server
from ferrule.mcpclient import ServerEntry
from ferrule.mcpclient.entry import expand


def findings(servers: Iterable[Server], config: Config) -> list[Finding]:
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
        if not (fault or concerns):
            tools = count(len(server.usable.tools), "approved tool")
            found.append(Finding("mcp", "info", f"{about} has {tools}."))
    return found


def _fault(written: ServerEntry, config: Config) -> str:
    try:
        entry = expand(written, config.env, str(config.places.workspace))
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
