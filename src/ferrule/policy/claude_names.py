"""Our tools and their arguments as Claude Code calls them, for rules, hooks and subagents."""

from collections.abc import Callable
from pathlib import Path

from ferrule.contracts.messages import Json
from ferrule.contracts.tools import Tool

_NAMES = {
    "run_shell": ("Bash",),
    "stop_job": ("TaskStop", "KillShell"),
    "read_file": ("Read", "LS", "NotebookRead"),
    "write_file": ("Write",),
    "edit_file": ("Edit", "MultiEdit", "NotebookEdit"),
    "glob_files": ("Glob",),
    "grep_files": ("Grep",),
    "fetch_url": ("WebFetch",),
    "todo_write": ("TodoWrite",),
    "task": ("Agent", "Task"),
    "load_skill": ("Skill",),
    "search_tools": ("ToolSearch",),
    "ask_user": ("AskUserQuestion",),
    "list_mcp_resources": ("ListMcpResourcesTool",),
    "read_mcp_resource": ("ReadMcpResourceTool",),
}
"""Today's name first."""
OURS = {theirs: ours for ours, names in _NAMES.items() for theirs in names}
LACKING = frozenset(
    {"WebSearch", "PowerShell", "LSP", "Monitor", "BashOutput", "SlashCommand", "TodoRead", "Cd"}
    | {"EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "SendMessage", "Artifact"}
    | {"TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TeamCreate", "TeamDelete"}
    | {"CronCreate", "CronDelete", "CronList"}
)
"""Its tools that have no counterpart here."""

_FILE = {"path": "file_path"}
_ARGUMENTS = {
    "run_shell": {
        "background": "run_in_background",
        "unsandboxed": "dangerouslyDisableSandbox",
        "timeout_sec": "timeout",
    },
    "read_file": _FILE,
    "write_file": _FILE,
    "edit_file": _FILE,
    "task": {"agent": "subagent_type"},
    "load_skill": {"id": "skill"},
}


def claude_names(name: str) -> tuple[str, ...]:
    return _NAMES.get(name, ())


def claude_name(tool: Tool) -> str:
    if tool.label.startswith("mcp:"):
        return next(iter(tool.aliases), tool.name)
    return next(iter(claude_names(tool.name)), tool.name)


def all_names(tool: Tool) -> list[str]:
    """Every name by which people may mean a tool."""
    return list(filter(None, (tool.name, tool.label, *tool.aliases, *claude_names(tool.name))))


def claude_arguments(tool: str, arguments: Json, resolve: Callable[[str], Path]) -> Json:
    """Ours, and beside them the same under its names, where paths are absolute."""
    added = {
        new: arguments[old] for old, new in _ARGUMENTS.get(tool, {}).items() if old in arguments
    }
    if "file_path" in added:
        added["file_path"] = str(resolve(added["file_path"]))
    if "timeout" in added:
        added["timeout"] *= 1_000
    if tool == "task":
        added.setdefault("subagent_type", "general-purpose")
    return arguments | added


def our_arguments(tool: Tool, theirs: Json, shown: Json) -> Json:
    """What a hook gave back after it was `shown` some. Of two twins, a changed one counts."""
    ours = dict(theirs)
    for old, new in _ARGUMENTS.get(tool.name, {}).items():
        if new in ours:
            value = ours.pop(new)
            if value != shown.get(new) or (old not in ours and old in shown):
                is_time = new == "timeout" and isinstance(value, int | float)
                ours[old] = value / 1_000 if is_time else value
    if tool.name in ("run_shell", "fetch_url"):
        ours.pop("description", None)
        ours.pop("prompt", None)
    return ours
