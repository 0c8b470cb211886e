"""Runs one hook and reads its answer."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ferrule.config.named_scripts import shell_words
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.features.hooks.hook import Hook, claude_name
from ferrule.features.hooks.verdict import MOST_REASON, Outcome, read_verdict
from ferrule.system.capture import shortened
from ferrule.system.environment import SYSTEM_PATH, path_with
from ferrule.system.spawner import Access, Spawner, SpawnError

_MOST_OUTPUT = 16 << 20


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
            access=Access(read=scripts, ruled=False),
            env=env | {"PATH": path_with(spawner.env, *SYSTEM_PATH)},
        )
    except SpawnError as error:
        return Outcome(broken=str(error).rstrip("."))
    verdict = read_verdict(hook.event, finished.stdout)
    if finished.code == 0 or (verdict.blocked and finished.code != 2):
        return verdict
    if finished.code is None:
        return Outcome(broken=f"it timed out after {hook.seconds:g} s; timeout_sec raises that")
    stderr, why = finished.stderr.strip(), spawner.sandbox.explain(finished.stderr)
    if finished.code == 2:
        reason = f"{shortened(stderr, MOST_REASON)} {why}".strip()
        return Outcome(reason or verdict.blocked or "It gave no reason.")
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


def _named_files(command: str, env: Mapping[str, str], workspace: Path) -> Iterator[Path]:
    """The files that one of the user's own hooks names, so that it can run `~/bin/guard.py`."""
    for word in shell_words(command):
        word = re.sub(r"^~(?=/)", "$HOME", word)
        path = Path(re.sub(r"\$\{?(\w+)\}?", lambda name: env.get(name[1], name[0]), word))
        if path.is_absolute() and not path.is_relative_to(workspace) and os.path.isfile(path):  # noqa: PTH113
            yield path
