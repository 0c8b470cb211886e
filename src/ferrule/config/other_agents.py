"""One record for each other agent: where it keeps what, and what it calls our tools."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ferrule.config.document import Node, parse_document
from ferrule.config.files import read_text
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.contracts.text import all_encodable, one_line
from ferrule.system.git.git_safety import text_of

Agent = Literal["claude", "codex", "cursor", "gemini", "opencode", "vscode"]

Holds = Literal["rules", "hooks", "instructions", "commands", "plugins"]


class OtherAgent(Struct, frozen=True, kw_only=True):
    """Paths start at a project's folder. The user's start with `~/` or a `{folder}` of `expand`."""

    title: str
    settings: tuple[str, ...]
    """The user's main file, and then the project's, each of which overrides the one before."""
    user_files: tuple[str, ...]
    """All that `ferrule import` reads. The first holds the user's MCP servers."""
    servers: tuple[str, ...]
    """The project's files of MCP servers. A new server goes in the first."""
    servers_key: str
    skills: tuple[str, str]
    """Where it finds skills in a project, and the user's."""
    older_skills: tuple[str, str] | None = None
    """The same, for where it used to keep them and still looks."""
    commands: str = ""
    unread: Mapping[str, Holds] = {}
    """Its files that have no effect here, which `ferrule doctor` names."""
    tools: Mapping[str, tuple[str, ...]] = {}
    """What its hooks and rules call each of our tools, today's name first."""
    mcp_tool: str = "mcp__{server}__{tool}"


AGENTS: Mapping[Agent, OtherAgent] = {
    "claude": OtherAgent(
        title="Claude Code",
        settings=("{claude}/settings.json", ".claude/settings.json", ".claude/settings.local.json"),
        user_files=("{claude_state}/.claude.json", "{claude}/settings.json"),
        servers=(".mcp.json",),
        servers_key="mcpServers",
        skills=(".claude/skills", "{claude}/skills"),
        commands=".claude/commands",
        unread={
            ".claudeignore": "rules",
            ".claude/output-styles": "instructions",
            "{claude}/plugins/installed_plugins.json": "plugins",
            "/etc/claude-code/managed-settings.json": "rules",
            "/Library/Application Support/ClaudeCode/managed-settings.json": "rules",
        },
        # Its names for our tools are in policy/claude_names.py, since our own rules use them too.
    ),
    "codex": OtherAgent(
        title="Codex",
        settings=("{codex}/config.toml", ".codex/config.toml"),
        user_files=("{codex}/config.toml", "{codex}/hooks.json", "{codex}/rules/*.rules"),
        servers=(".codex/config.toml",),
        servers_key="mcp_servers",
        skills=(".agents/skills", "~/.agents/skills"),
        older_skills=(".codex/skills", "{codex}/skills"),
        unread={
            ".codex/rules": "rules",
            ".codex/hooks.json": "hooks",
            ".codex/agents": "commands",
            "{codex}/agents": "commands",
            "{codex}/prompts": "commands",
            "{codex}/plugins": "plugins",
        },
        tools={
            "run_shell": ("Bash",),
            "write_file": ("apply_patch", "Edit", "Write"),
            "edit_file": ("apply_patch", "Edit", "Write"),
            "task": ("spawn_agent",),
        },
    ),
    "cursor": OtherAgent(
        title="Cursor",
        settings=("~/.cursor/cli-config.json", ".cursor/cli.json"),
        user_files=("~/.cursor/mcp.json", "~/.cursor/hooks.json", "~/.cursor/cli-config.json"),
        servers=(".cursor/mcp.json",),
        servers_key="mcpServers",
        skills=(".cursor/skills", "~/.cursor/skills"),
        commands=".cursor/commands",
        unread={
            ".cursor/cli.json": "rules",
            ".cursorignore": "rules",
            ".cursor/hooks.json": "hooks",
            ".cursor/commands": "commands",
            ".cursor/agents": "commands",
            "~/.cursor/commands": "commands",
            "~/.cursor/agents": "commands",
        },
        tools={
            "run_shell": ("Shell",),
            "edit_file": ("Write", "StrReplace"),
            "task": ("Task",),
        },
        mcp_tool="MCP:{tool}",
    ),
    "gemini": OtherAgent(
        title="Gemini CLI",
        settings=("~/.gemini/settings.json", ".gemini/settings.json"),
        user_files=("~/.gemini/settings.json", "~/.gemini/policies/*.toml"),
        servers=(".gemini/settings.json",),
        servers_key="mcpServers",
        skills=(".gemini/skills", "~/.gemini/skills"),
        commands=".gemini/commands",
        unread={
            ".geminiignore": "rules",
            ".gemini/policies": "rules",
            ".gemini/commands": "commands",
            ".gemini/agents": "commands",
            "~/.gemini/commands": "commands",
            "~/.gemini/agents": "commands",
            "~/.gemini/extensions": "plugins",
            "~/.gemini/GEMINI.md": "instructions",
        },
        tools={
            "run_shell": ("run_shell_command",),
            "read_file": ("read_file", "read_many_files", "list_directory"),
            "write_file": ("write_file",),
            "edit_file": ("replace",),
            "glob_files": ("glob",),
            "grep_files": ("grep_search", "search_file_content"),
            "fetch_url": ("web_fetch",),
            "load_skill": ("activate_skill",),
        },
        mcp_tool="mcp_{server}_{tool}",
    ),
    "opencode": OtherAgent(
        title="opencode",
        settings=("{xdg}/opencode/opencode.json*", "opencode.json", "opencode.jsonc"),
        user_files=("{xdg}/opencode/opencode.json", "{xdg}/opencode/opencode.jsonc"),
        servers=("opencode.json", "opencode.jsonc"),
        servers_key="mcp",
        skills=(".opencode/skills", "{xdg}/opencode/skills"),
        commands=".opencode/commands",
        unread={
            f"{folder}/{name}*": "commands"
            for folder in (".opencode", "{xdg}/opencode")
            for name in ("command", "agent", "plugin", "tool")
        },
    ),
    "vscode": OtherAgent(
        title="VS Code",
        settings=("{vscode}/settings.json", ".vscode/settings.json"),
        user_files=("{vscode}/mcp.json", "{vscode}/settings.json"),
        servers=(".vscode/mcp.json",),
        servers_key="servers",
        skills=(".github/skills", "~/.copilot/skills"),
        commands=".github/prompts",
        unread={
            ".github/hooks": "hooks",
            ".github/instructions": "instructions",
            ".github/prompts": "commands",
            ".github/agents": "commands",
            "~/.copilot/agents": "commands",
        },
    ),
}
PROJECT_FILES: dict[str, Agent] = {
    name: agent for agent, it in AGENTS.items() if agent != "claude" for name in it.servers
}
"""The files of MCP servers that are in a dialect. Claude Code's has the same form as ours."""
GEMINI_EVENTS = {
    "BeforeTool": "PreToolUse",
    "AfterTool": "PostToolUse",
    "BeforeAgent": "UserPromptSubmit",
    "AfterAgent": "Stop",
    "PreCompress": "PreCompact",
    "SessionStart": "SessionStart",
    "SessionEnd": "SessionEnd",
    "Notification": "Notification",
}
"""Our name for each of Gemini CLI's hook events."""


def gemini_hook(event: str, hook: Json) -> Json:
    """One of Gemini CLI's hooks, in Claude Code's form."""
    milliseconds = hook.get("timeout")
    seconds = milliseconds / 1_000 if isinstance(milliseconds, int | float) else 60
    return {"command": hook.get("command"), "timeout": seconds, "dialect": f"gemini:{event}"}


def expand(places: Places, name: str) -> Path:
    """The path that a record's entry stands for. It may not exist."""
    is_usual = places.claude == places.home / ".claude"
    has_moved = not is_usual or os.path.exists(places.claude / ".claude.json")  # noqa: PTH110
    on_macos = places.home / "Library/Application Support/Code/User"
    folders = {
        "{claude}": places.claude,
        "{claude_state}": places.claude if has_moved else places.home,
        "{codex}": places.codex,
        "{xdg}": places.config.parent,
        "{vscode}": on_macos if os.path.exists(on_macos) else places.config.parent / "Code/User",  # noqa: PTH110
    }
    start, _, rest = name.partition("/")
    return folders[start] / rest if start in folders else places.resolve(name)


def existing(places: Places, name: str) -> list[Path]:
    """The files that a record's entry stands for. Its last part may be a glob."""
    import glob

    path = expand(places, name)
    return sorted(map(Path, glob.glob(f"{glob.escape(str(path.parent))}/{path.name}")))  # noqa: PTH207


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


def users_files(places: Places) -> dict[Path, Agent]:
    """The user's own files of each agent, as far as they exist."""
    return {
        path: agent
        for agent, it in AGENTS.items()
        for name in it.user_files
        for path in existing(places, name)
    }


def parse_either(text: str, path: Path) -> Node:
    """A JSON or a TOML file."""
    if path.suffix != ".toml":
        return parse_document(text, path)
    import tomllib

    try:
        return Node.of(tomllib.loads(text), path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise FerruleError(f"{path}: not valid TOML: {error}.") from None


def read_settings(path: Path) -> Json:
    """Reads one of their files. `.claude.json` also holds histories, so it may be large."""
    if path.name != ".claude.json":
        return table(all_encodable(parse_either(read_text(path), path).value))
    import json

    try:
        whole = json.loads(read_text(path, 128 << 20) or "{}")
    except (ValueError, RecursionError) as error:
        raise FerruleError(f"{path}: not valid JSON: {one_line(str(error))}.") from None

    def servers(scope: object) -> Json:
        return {key: it for key, it in table(scope).items() if "mcp" in key.lower()}

    projects = {folder: servers(scope) for folder, scope in table(whole, "projects").items()}
    return table(all_encodable(servers(whole) | {"projects": projects}))
