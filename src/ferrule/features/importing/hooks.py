"""Other agents' hooks, as groups of one hook in the nested form."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ferrule.config.other_agents import GEMINI_EVENTS, Agent, gemini_hook
from ferrule.config.places import Places
from ferrule.config.switched_off import layers
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import objects, table, texts
from ferrule.skillfile.hook import EVENTS

Groups = Iterator[tuple[str, Json | None]]
"""Each with its event. None stands for one that has no counterpart."""

_CURSOR = {
    "beforeShellExecution": ("PreToolUse", "Bash"),
    "afterShellExecution": ("PostToolUse", "Bash"),
    "beforeMCPExecution": ("PreToolUse", "^mcp__"),
    "afterFileEdit": ("PostToolUse", "Edit|Write"),
    "beforeSubmitPrompt": ("UserPromptSubmit", ""),
    **{it[0].lower() + it[1:]: (it, "") for it in ("PreToolUse", "PostToolUse", "PreCompact")},
    **{it[0].lower() + it[1:]: (it, "") for it in ("SessionStart", "SessionEnd", "Stop")},
}


def hooks_of(agent: Agent, settings: Json, path: Path, places: Places) -> Groups:
    """Leaves out the hooks that are switched off there."""
    main = next(iter(layers(places, agent, project=False)), {})
    features = table(main, "features")
    is_on = (
        not main.get("disableAllHooks"),
        features.get("hooks", features.get("codex_hooks")),
        *(table(main, key).get("enabled") for key in ("hooksConfig", "hooks")),
    )
    if any(it is False for it in is_on):
        return
    for event, groups in table(settings, "hooks").items():
        for number, group in enumerate(objects(groups)):
            if agent == "cursor":
                yield _cursor(event, group, path.parent)
                continue
            for position, hook in enumerate(objects(group.get("hooks"))):
                if not _is_off(main, hook, f"{path}:{_snake(event)}:{number}:{position}"):
                    yield _nested(agent, event, str(group.get("matcher") or ""), hook)


def _is_off(main: Json, hook: Json, place: str) -> bool:
    """Gemini CLI switches one off by its name, and Codex by its place in its file."""
    names = [
        it for key in ("hooksConfig", "hooks") for it in texts(table(main, key).get("disabled"))
    ]
    states = table(main, "hooks", "state")
    ours = (it for it in states if it.removeprefix("file:") == place)
    is_named = (hook.get("name") or hook.get("command")) in names
    return is_named or any(table(states, it).get("enabled") is False for it in ours)


def _snake(event: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()


def _nested(agent: Agent, event: str, matcher: str, hook: Json) -> tuple[str, Json | None]:
    if hook.get("type", "command") != "command":
        return f"{event} ({hook['type']})", None
    dialect = {} if agent == "claude" else {"dialect": f"{agent}:{event}"}
    if agent != "gemini":
        return event, _group(matcher, hook | dialect) if event in EVENTS else None
    if event not in GEMINI_EVENTS:
        return event, None
    entry = gemini_hook(event, hook)
    return GEMINI_EVENTS[event], _group(matcher if event != "Notification" else "", entry)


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
    return ours, _group(str(written or matcher), entry)


def _group(matcher: str, hook: Json) -> Json:
    return {**({"matcher": matcher} if matcher else {}), "hooks": [{"type": "command", **hook}]}
