"""Runs one hook and reads its answer."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from ferrule.config.named_scripts import shell_words
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.features.hooks.file import Hook, claude_name
from ferrule.system.capture import shortened
from ferrule.system.environment import SYSTEM_PATH, path_with
from ferrule.system.spawner import Access, Spawner, SpawnError

_MOST_OUTPUT = 16 << 20
_MOST_REASON = 8_000


class Outcome(Struct, frozen=True):
    blocked: str = ""
    """The hook's reason for refusing."""
    broken: str = ""
    """What went wrong with the hook itself."""
    allows: bool = False
    rewrite: Json | None = None


async def run_hook(hook: Hook, message: Json, spawner: Spawner) -> Outcome:
    workspace = spawner.spec.workspace
    env = {f"{brand}_PROJECT_DIR": str(workspace) for brand in ("FERRULE", "CLAUDE")}
    own = not hook.file.is_relative_to(workspace)
    scripts = tuple(_named_files(hook.command, spawner.env, workspace)) if own else ()
    try:
        finished = await spawner.run(
            ["/bin/sh", "-c", hook.command],
            timeout=hook.seconds,
            input=_encode(message | _claude_fields(message) if hook.nested else message),
            limit=_MOST_OUTPUT,
            access=Access(read=scripts),
            env=env | {"PATH": path_with(spawner.env, *SYSTEM_PATH)},
        )
    except SpawnError as error:
        return Outcome(broken=str(error).rstrip("."))
    if finished.code is None:
        return Outcome(broken=f"it timed out after {hook.seconds:g} s; timeout_sec raises that")
    if finished.code == 0:
        return _answer(hook.event, finished.stdout.strip())
    stderr, why = finished.stderr.strip(), spawner.sandbox.explain(finished.stderr)
    if finished.code == 2:
        return Outcome(f"{shortened(stderr, _MOST_REASON)} {why}".strip() or "It gave no reason.")
    said = f" and said: {one_line(stderr[-300:], 300)} {why}".rstrip(". ") if stderr else ""
    return Outcome(broken=f"it exited with status {finished.code}{said}")


def _encode(message: Json) -> bytes:
    return json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"


def _claude_fields(message: Json) -> Json:
    """The same facts under the names that scripts written for Claude Code look for."""
    fields = {"hook_event_name": message["event"], "tool_name": claude_name(message["tool"])}
    if message["event"] == "UserPromptSubmit":
        fields["prompt"] = message["payload"]
    if message["tool"] in ("read_file", "write_file", "edit_file"):
        path = Path(message["cwd"], str(message["tool_input"].get("path", "")))
        fields["tool_input"] = message["tool_input"] | {"file_path": str(path)}
    return fields


def _answer(event: str, stdout: str) -> Outcome:
    if event not in ("PreToolUse", "PermissionRequest", "Stop") or not stdout.startswith("{"):
        return Outcome()
    try:
        answer = json.loads(stdout)
    except (ValueError, RecursionError) as error:
        return Outcome(broken=f"what it printed is not valid JSON ({error})")
    decision, reason = _decision(answer)
    if decision in ("deny", "block"):
        return Outcome(shortened(str(reason or "It gave no reason."), _MOST_REASON))
    if event == "PermissionRequest" and decision not in (None, "allow", "ask"):
        return Outcome(broken=f"its decision {decision!r} is neither 'allow' nor 'deny'")
    rewrite = answer.get("rewrite") if event == "PreToolUse" else None
    if rewrite is not None and not isinstance(rewrite, dict):
        return Outcome(broken="its rewrite is not a JSON object")
    return Outcome(allows=decision == "allow", rewrite=rewrite)


def _decision(answer: Json) -> tuple[Any, Any]:
    match answer.get("hookSpecificOutput"):
        case {"permissionDecision": decision, **rest}:
            return decision, rest.get("permissionDecisionReason")
        case {"decision": {"behavior": decision, **rest}}:
            return decision, rest.get("message")
    return answer.get("decision"), answer.get("reason")


def _named_files(command: str, env: Mapping[str, str], workspace: Path) -> Iterator[Path]:
    """The files that one of the user's own hooks names, so that it can run `~/bin/guard.py`."""
    for word in shell_words(command):
        word = re.sub(r"^~(?=/)", "$HOME", word)
        path = Path(re.sub(r"\$\{?(\w+)\}?", lambda name: env.get(name[1], name[0]), word))
        if path.is_absolute() and not path.is_relative_to(workspace) and os.path.isfile(path):  # noqa: PTH113
            yield path
