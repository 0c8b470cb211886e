"""Where other agents keep their settings, and how to read those files."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from ferrule.config.document import Node, parse_document
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.system.git.git_safety import text_of

Agent = Literal["claude", "codex", "cursor", "gemini", "opencode", "vscode"]

PROJECT_FILES: dict[str, Agent] = {
    ".codex/config.toml": "codex",
    ".cursor/mcp.json": "cursor",
    ".gemini/settings.json": "gemini",
    "opencode.json": "opencode",
    "opencode.jsonc": "opencode",
    ".vscode/mcp.json": "vscode",
}
"""Those that may hold MCP servers."""


def server_files(places: Places) -> dict[Path, Agent]:
    """The project's files that do speak of servers. In the home folder, they are the user's."""
    if places.workspace not in places.project_folders():
        return {}
    section = r"""mcpServers|mcp_servers|["']?\b(servers|mcp)["']?\s*:"""
    paths = {
        places.borrowed(folder / name): agent
        for folder in reversed(places.layers())
        for name, agent in PROJECT_FILES.items()
    }
    return {path: agent for path, agent in paths.items() if re.search(section, text_of(path))}


def users_files(places: Places, env: Mapping[str, str]) -> dict[Path, Agent]:
    """Those that exist."""
    home, config = places.home, places.config.parent
    editors = (config / "Code/User", home / "Library/Application Support/Code/User")
    state = places.claude if env.get("CLAUDE_CONFIG_DIR") else home
    files: dict[Agent, list[Path]] = {
        "claude": [state / ".claude.json", places.claude / "settings.json"],
        "codex": [places.codex / "config.toml", places.codex / "hooks.json"],
        "cursor": [home / ".cursor" / it for it in ("mcp.json", "hooks.json", "cli-config.json")],
        "gemini": [home / ".gemini/settings.json", *sorted(home.glob(".gemini/policies/*.toml"))],
        "opencode": [config / "opencode" / it for it in ("opencode.json", "opencode.jsonc")],
        "vscode": [folder / it for folder in editors for it in ("mcp.json", "settings.json")],
    }
    files["codex"] += sorted(places.codex.glob("rules/*.rules"))
    return {it: agent for agent, paths in files.items() for it in paths if os.path.exists(it)}  # noqa: PTH110


def parse_either(text: str, path: Path) -> Node:
    """A JSON or a TOML file."""
    if path.suffix != ".toml":
        return parse_document(text, path)
    import tomllib

    try:
        return Node.of(tomllib.loads(text), path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FerruleError(f"{path}: not valid TOML: {error}.") from None
