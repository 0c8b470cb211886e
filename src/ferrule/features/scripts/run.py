"""Runs one script tool."""

import json
from pathlib import Path

from ferrule.contracts.messages import Json
from ferrule.contracts.tools import Output
from ferrule.features.scripts.folder import INTERPRETERS, Script
from ferrule.system.spawner import Access, Spawner

SECONDS = 60

_MOST_OUTPUT = 64 << 20
_MOST_IN_VARIABLE = 100_000
"""Linux allows one variable 128 KiB."""


async def run_script(script: Script, arguments: Json, spawner: Spawner) -> Output:
    data = json.dumps(arguments, ensure_ascii=False).encode(errors="replace")
    variables = ("FERRULE_TOOL_ARGS", "NULLRAY_TOOL_ARGS") if len(data) <= _MOST_IN_VARIABLE else ()
    # One of the user's own tools may be a link into a dotfiles folder.
    own = () if script.path.is_relative_to(spawner.spec.workspace) else (script.path,)
    finished = await spawner.run(
        [*_interpreter(script.path, script.first_line), str(script.path)],
        timeout=SECONDS,
        input=data + b"\n",
        limit=_MOST_OUTPUT,
        access=Access(read_only=script.kind == "read", read=own),
        env=dict.fromkeys(variables, data.decode()),
    )
    stdout, stderr = finished.stdout.removesuffix("\n"), finished.stderr.strip()
    if finished.code == 0:
        return Output(stdout or stderr or "(no output)")
    late = finished.code is None
    parts = [stdout, f"[Timed out after {SECONDS} s]" if late else f"[Exit status {finished.code}]"]
    parts += [stderr, spawner.sandbox.explain(stderr), script.flaw]
    return Output("\n".join(filter(None, parts)), is_error=True)


def _interpreter(path: Path, first_line: bytes) -> list[str]:
    if path.suffix == ".sh" and first_line.startswith(b"#!") and b"bash" in first_line:
        return ["bash"]
    return [INTERPRETERS[path.suffix]] if path.suffix in INTERPRETERS else []
