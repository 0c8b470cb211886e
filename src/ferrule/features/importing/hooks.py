"""Other agents' hooks, as groups of one hook in the nested form."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ferrule.config.other_agents import Agent
from ferrule.contracts.messages import Json
from ferrule.mcpclient.dialects import table
from ferrule.skillfile.hook import EVENTS, GEMINI_TOOLS

Groups = Iterator[tuple[str, Json | None]]
"""Each with its event. None stands for one that has no counterpart."""

_GEMINI = {
    "BeforeTool": "PreToolUse",
    "AfterTool": "PostToolUse",
    "BeforeAgent": "UserPromptSubmit",
    "AfterAgent": "Stop",
    "PreCompress": "PreCompact",
    "SessionStart": "SessionStart",
    "SessionEnd": "SessionEnd",
    "Notification": "Notification",
}
_CURSOR = {
    "beforeShellExecution": ("PreToolUse", "Bash"),
    "afterShellExecution": ("PostToolUse", "Bash"),
    "beforeMCPExecution": ("PreToolUse", "^mcp__"),
    "afterFileEdit": ("PostToolUse", "Edit|Write"),
    "beforeSubmitPrompt": ("UserPromptSubmit", ""),
    **{it[0].lower() + it[1:]: (it, "") for it in ("PreToolUse", "PostToolUse", "PreCompact")},
    **{it[0].lower() + it[1:]: (it, "") for it in ("SessionStart", "SessionEnd", "Stop")},
}
_CURSOR_TOOLS = {"Shell": "Bash", "Write": "Write|Edit", "StrReplace": "Edit"}


def hooks_of(agent: Agent, settings: Json, path: Path) -> Groups:
    if settings.get("disableAllHooks") is True:
        return
    for event, groups in table(settings, "hooks").items():
        for group in _objects(groups):
            if agent == "cursor":
                yield _cursor(event, group, path.parent)
                continue
            for hook in _objects(group.get("hooks")):
                matcher = str(group.get("matcher") or "")
                if hook.get("type", "command") != "command":
                    yield f"{event} ({hook['type']})", None
                elif agent == "gemini":
                    yield _gemini(event, matcher, hook)
                else:
                    yield event, _group(matcher, hook) if event in EVENTS else None


def _gemini(event: str, matcher: str, hook: Json) -> tuple[str, Json | None]:
    if event not in _GEMINI:
        return event, None
    milliseconds = hook.get("timeout")
    seconds = milliseconds / 1_000 if isinstance(milliseconds, int | float) else 60
    if event.endswith("Tool") and matcher.strip(".*"):
        try:
            ours = [name for name, theirs in GEMINI_TOOLS.items() if re.search(matcher, theirs)]
        except re.error:
            return event, None
        matcher = "|".join([*(f"^{name}$" for name in ours), f"^mcp__.*({matcher})|^({matcher})"])
    entry = {"command": hook.get("command"), "timeout": seconds, "dialect": f"gemini:{event}"}
    return _GEMINI[event], _group(matcher if event != "Notification" else "", entry)


def _cursor(event: str, hook: Json, folder: Path) -> tuple[str, Json | None]:
    ours, matcher = _CURSOR.get(event, ("", ""))
    command, written = hook.get("command"), hook.get("matcher")
    if not ours or not isinstance(command, str) or (written and not event.endswith("ToolUse")):
        return event + " with a matcher" * bool(ours and written), None

    def whole(word: re.Match[str]) -> str:
        """There the user's hooks start in that folder, and here in the workspace."""
        path = os.path.normpath(folder / word[0])
        return shlex.quote(path) if os.path.isfile(path) else word[0]  # noqa: PTH113

    entry = {
        "command": re.sub(r"(?<!\S)[\w.][\w./-]*", whole, command),
        "dialect": f"cursor:{event}",
    }
    entry |= {"timeout": hook["timeout"]} if "timeout" in hook else {}
    entry |= {"on_error": "block"} if hook.get("failClosed") else {}
    if written:
        matcher = re.sub(r"\w+", lambda it: _CURSOR_TOOLS.get(it[0], it[0]), str(written))
    return ours, _group(matcher, entry)


def _group(matcher: str, hook: Json) -> Json:
    return {**({"matcher": matcher} if matcher else {}), "hooks": [{"type": "command", **hook}]}


def _objects(value: Any) -> list[Json]:
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []
