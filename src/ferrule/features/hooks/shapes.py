"""A call as another agent would have made it: its tool's names there, and its arguments."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ferrule.config.other_agents import AGENTS
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import objects
from ferrule.contracts.tools import Call, Tool
from ferrule.policy.claude_names import claude_name, claude_names
from ferrule.skillfile.hook import Hook

_EDIT = ("old_string", "new_string", "replace_all")
_TAKE_ALL_EDITS = ("apply_patch", "MultiEdit")
_ONLY_FOR: dict[str, Callable[[Path], bool]] = {
    **dict.fromkeys(("LS", "list_directory"), Path.is_dir),
    **dict.fromkeys(("NotebookEdit", "NotebookRead"), lambda path: path.suffix == ".ipynb"),
}
_RENAMED = {
    "run_shell_command": {"background": "is_background"},
    "read_file": {"offset": "start_line"},
    "list_directory": {"path": "dir_path"},
    "replace": {"replace_all": "allow_multiple"},
    "glob": {"path": "dir_path"},
    "grep_search": {"path": "dir_path", "glob": "include_pattern"},
    "web_fetch": {"url": "prompt"},
    "activate_skill": {"id": "name"},
    "spawn_agent": {"prompt": "message", "agent": "agent_type"},
    "Grep": {"context": "-C"},
    "Write": {"new_string": "content"},
    "NotebookEdit": {"file_path": "notebook_path", "new_string": "new_source"},
    "NotebookRead": {"file_path": "notebook_path"},
}
"""By their name for a tool, what they call its arguments where Claude Code's name is not used."""


def their_names(hook: Hook, tool: Tool, path: Path | None) -> list[str]:
    """The tool's names in the hook's own agent, the usual one first. `path` is the call's."""
    agent = next((it for name, it in AGENTS.items() if hook.dialect.startswith(f"{name}:")), None)
    names = [*(agent.tools.get(tool.name, ()) if agent else ()), *claude_names(tool.name)]
    if agent and tool.label.startswith("mcp:"):
        server, _, own = tool.label.removeprefix("mcp:").rpartition(":")
        names = [agent.mcp_tool.format(server=server, tool=own)]
    # Codex's hooks are written in Claude Code's form, so a plugin's or a copied one has no dialect.
    names += [claude_name(tool), *(() if agent else AGENTS["codex"].tools.get(tool.name, ())[:1])]
    return [it for it in names if it not in _ONLY_FOR or path is None or _ONLY_FOR[it](path)]


def name_on_stdin(hook: Hook, matched: str, names: Sequence[str]) -> str:
    """Codex and Gemini CLI take some names in a matcher that they never send."""
    is_alias = hook.dialect.startswith("codex:") or matched == "search_file_content"
    return names[0] if is_alias or matched not in names else matched


def one_edit_each(call: Call, name: str) -> list[Call]:
    """Splits a call with several edits, for a hook whose tool makes one at a time."""
    if call.tool.name != "edit_file" or name in _TAKE_ALL_EDITS or "edits" not in call.arguments:
        return [call]
    path = {"path": call.arguments["path"]}
    return [replace(call, arguments=path | edit) for edit in edits_of(call.arguments)] or [call]


def rejoined(calls: Sequence[Json]) -> Json:
    """The arguments of one call that makes the edits of all these. A changed path counts."""
    edits = [edit for it in calls for edit in edits_of(it)]
    return calls[0] if len(calls) == 1 else {"path": calls[-1].get("path"), "edits": edits}


def edits_of(arguments: Json) -> list[Json]:
    """Each replacement that `edit_file` would make, in order."""
    shared = {key: arguments[key] for key in _EDIT[2:] if key in arguments}
    listed = [*([arguments] if "new_string" in arguments else []), *objects(arguments.get("edits"))]
    return [shared | {key: it[key] for key in _EDIT if key in it} for it in listed]


def added_arguments(name: str, arguments: Json) -> Json:
    """What their tool's input has beyond `arguments`, which are ours and Claude Code's."""
    added = {new: arguments[old] for old, new in _RENAMED.get(name, {}).items() if old in arguments}
    match name:
        case "apply_patch":
            added["command"] = _patch(arguments)
        case "MultiEdit":
            added["edits"] = edits_of(arguments)
        case "read_many_files":
            added["include"] = [arguments.get("path")]
        case "WebFetch":
            added["prompt"] = ""
    return added


def without_added(name: str, given: Json, added: Json) -> Json | None:
    """Turns a hook's rewrite back. None if it changed what has no counterpart here."""
    twins = {new: old for old, new in _RENAMED.get(name, {}).items()}
    ours = {key: value for key, value in given.items() if key not in added}
    if "edits" in added:
        ours = {key: value for key, value in ours.items() if key not in _EDIT}
        return ours | {"edits": given.get("edits", added["edits"])}
    changed = [key for key in added if given.get(key, added[key]) != added[key]]
    if name != "WebFetch" and not twins.keys() >= set(changed):
        return None
    return ours | {twins[key]: given[key] for key in changed if key in twins}


def _patch(arguments: Json) -> str:
    """A write or an edit in the format of Codex's `apply_patch`."""

    def marked(mark: str, text: object) -> list[str]:
        return [mark + line for line in str(text).removesuffix("\n").split("\n")]

    if "content" in arguments:
        lines = [f"*** Add File: {arguments.get('path')}", *marked("+", arguments["content"])]
    else:
        lines = [f"*** Update File: {arguments.get('path')}"]
        for it in edits_of(arguments):
            lines += ["@@", *marked("-", it.get("old_string")), *marked("+", it.get("new_string"))]
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch", ""])
