"""Restates the servers and hooks of Codex plugins and Gemini extensions in Claude Code's form."""

import json
import os
import re
from pathlib import Path
from typing import Any

from ferrule.config.document import parse_document
from ferrule.config.other_agents import GEMINI_EVENTS, gemini_hook
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import objects, table
from ferrule.mcpclient.dialects import restated
from ferrule.mcpclient.entry import map_text

_ROOT = "${CLAUDE_PLUGIN_ROOT}"
_RELATIVE = {"cwd": r"[^/~$]", "command": r"\./"}
_GEMINI_VARIABLES = {
    "${extensionPath}": _ROOT,
    "${workspacePath}": "${CLAUDE_PROJECT_DIR}",
    "${/}": "/",
    "${pathSeparator}": "/",
}


def codex_server(raw: Any, root: Path, _: Json) -> Any:
    """Its relative paths start at the plugin."""
    if not isinstance(raw, dict):
        return raw
    entry = restated("codex", raw)
    for key in ("cwd", "command"):
        if isinstance(path := entry.get(key), str) and re.match(_RELATIVE[key], path):
            entry[key] = os.path.normpath(f"/{path}").replace("/", f"{_ROOT}/", 1).rstrip("/")
    return entry


def codex_hooks(text: str, root: Path) -> str:
    """A script that is named as `./x` is the plugin's, and never the project's."""

    def rooted(script: re.Match[str]) -> str:
        is_own = os.path.isfile(root / script[1])  # noqa: PTH113 (any text)
        return f"${{PLUGIN_ROOT}}/{script[1]}" if is_own else script[0]

    return re.sub(r"""(?<=["'\s])\./([\w./-]+)""", rooted, text)


def gemini_server(raw: Any, root: Path, manifest: Json) -> Any:
    """It gets each of the extension's settings as a variable. A sensitive one is asked for."""
    if not isinstance(raw, dict):
        return raw
    entry = restated("gemini", map_text(raw, _gemini_variables))
    settings = {
        name: f"${{{name}}}" if it.get("sensitive") else f"${{{name}:-}}"
        for it in objects(manifest.get("settings"))
        if re.fullmatch(r"[A-Za-z_]\w*", name := str(it.get("envVar", "")))
    }
    # Gemini lets a variable be empty, but a sensitive setting must be given.
    env = table(entry, "env") | {k: it for k, it in settings.items() if ":-" not in it}
    return entry | {"env": settings | env} if entry.get("command") else entry


def gemini_hooks(text: str, root: Path) -> str:
    """An event that has no match here keeps its name, so that it is reported."""
    events = {}
    for event, groups in table(parse_document(text, "hooks.json").value, "hooks").items():
        if event in GEMINI_EVENTS:
            groups = [
                group | {"hooks": [gemini_hook(event, it) for it in objects(group.get("hooks"))]}
                for group in objects(groups)
            ]
        events[GEMINI_EVENTS.get(event, event)] = groups
    return json.dumps({"hooks": map_text(events, _gemini_variables)}, indent=2)


def _gemini_variables(text: str) -> str:
    return re.sub(r"\$\{[\w/]+\}", lambda it: _GEMINI_VARIABLES.get(it[0], it[0]), text)
