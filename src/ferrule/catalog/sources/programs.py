"""Runs git or a package manager with the user's own configuration, not the project's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ferrule.contracts.errors import FerruleError
from ferrule.system.spawner import Spawner

_SECONDS = 600
_MOST_OUTPUT = 64 << 20


async def run_program(
    spawner: Spawner, argv: Sequence[str], folder: Path, env: Mapping[str, str] | None = None
) -> str:
    finished = await spawner.run(
        argv, timeout=_SECONDS, limit=_MOST_OUTPUT, access=None, cwd=folder, env=env
    )
    if finished.code != 0:
        lines = [line for line in finished.stderr.splitlines() if line.strip()]
        said = " ".join(lines[:6])[:700] if finished.code else f"it took over {_SECONDS} s."
        raise FerruleError(f"{Path(argv[0]).name} failed: {said or finished.stdout[:700]}")
    return finished.stdout
