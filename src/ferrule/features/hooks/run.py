"""Runs one hook and reads its answer."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from ferrule.config.places import Places
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line
from ferrule.features.hooks.dialects import our_answer, their_message
from ferrule.features.hooks.quoting import with_folders_quoted
from ferrule.features.hooks.reach import Reach
from ferrule.features.hooks.verdict import MOST_REASON, HookOutcome, read_verdict
from ferrule.skillfile.hook import Hook
from ferrule.system.disk.files import make_private
from ferrule.system.processes.capture import shortened
from ferrule.system.processes.environment import SYSTEM_PATH, path_with
from ferrule.system.spawner import Spawner, SpawnError

_MOST_OUTPUT = 16 << 20


async def run_hook(
    hook: Hook, message: Json, spawner: Spawner, places: Places, exports: Path | None = None
) -> HookOutcome:
    """`exports` is a file that the hook may write, and knows as `CLAUDE_ENV_FILE`."""
    env = variables(hook, places)
    message = their_message(hook, message) if hook.dialect else message
    access = Reach(hook, places, {**spawner.env, **env}).access()
    if exports:
        access = replace(access, write=(*access.write, make_private(exports.parent)))
        exports.touch()
        env["CLAUDE_ENV_FILE"] = str(exports)
    try:
        finished = await spawner.run(
            _argv(hook, env, spawner),
            timeout=hook.seconds,
            input=json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n",
            limit=_MOST_OUTPUT,
            access=access,
            cwd=hook.folder,
            env=env | {"PATH": _search_path(hook, spawner.env, places)},
        )
    except SpawnError as error:
        return HookOutcome(broken=str(error).rstrip("."))
    verdict = read_verdict(hook.event, our_answer(hook, finished.stdout), claude=hook.claude)
    if hook.dialect:  # For those agents, "allow" only means that the hook has no objection.
        verdict = replace(verdict, allows=False)
    if finished.code == 0:
        return verdict
    if finished.code != 2 and (verdict.blocked or verdict.halts):
        return verdict
    if finished.code is None:
        key = "timeout" if hook.claude else "timeout_sec"
        return HookOutcome(broken=f"it timed out after {hook.seconds:g} s; {key} raises that")
    stderr, why = finished.stderr.strip(), spawner.sandbox.explain(finished.stderr)
    if finished.code == 2:
        reason = f"{shortened(stderr, MOST_REASON)} {why}".strip()
        return HookOutcome(reason or verdict.blocked or "It gave no reason.", halts=verdict.halts)
    if hook.claude and finished.stdout.lstrip().startswith("{") and not verdict.broken:
        return replace(verdict, allows=False)
    said = one_line(stderr[-300:], 300).rstrip(".")
    said = f" and said: {said}. {why}".rstrip(". ") if stderr else ""
    return HookOutcome(broken=f"it exited with status {finished.code}{said}")


def variables(hook: Hook, places: Places) -> dict[str, str]:
    folder = hook.folder or places.workspace
    env = {
        f"{brand}_PROJECT_DIR": str(folder) for brand in ("FERRULE", "CLAUDE", "GEMINI", "CURSOR")
    }
    return env | (hook.bundle.variables if hook.bundle else {})


def _argv(hook: Hook, env: Mapping[str, str], spawner: Spawner) -> list[str]:
    if hook.args is not None:
        words = (hook.command, *hook.args)
        return [re.sub(r"\$\{(\w+)\}", lambda it: env.get(it[1], it[0]), word) for word in words]
    shell = spawner.bash if hook.claude and os.access(spawner.bash, os.X_OK) else "/bin/sh"
    return [shell, "-c", with_folders_quoted(hook.command, env)]


def _search_path(hook: Hook, env: Mapping[str, str], places: Places) -> str:
    """The agent can write the project, so a program from there never stands in for another."""
    folders = env.get("PATH", "").split(os.pathsep) if hook.claude else []
    own = [it for it in folders if it[:1] == "/" and not Path(it).is_relative_to(places.repository)]
    return path_with(env, *own, *SYSTEM_PATH)
