"""The child that downloads a model, and what it reports."""

import asyncio
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.messages import Json
from ferrule.providers.embedded.servers import telling_line
from ferrule.providers.http import decode
from ferrule.system.capture import Capture
from ferrule.system.spawner import Child, Spawner, SpawnError


class Worker:
    def __init__(self, child: Child) -> None:
        self.child = child
        self._errors = Capture(4_000)
        self._drained = asyncio.create_task(self._errors.drain(child.stderr))

    async def reports(self) -> AsyncIterator[Json]:
        async for line in self.child.stdout:
            if isinstance(report := decode(line), dict):
                yield report

    async def last_words(self) -> str:
        """Why it ended."""
        await self.end()
        return telling_line(self._errors.text()) or f"exit status {self.child.returncode}"

    async def end(self) -> None:
        await self.child.end()
        await self._drained


async def start(
    spawner: Spawner, module: str, *args: str, cwd: Path, env: dict[str, str] | None = None
) -> Worker:
    """Not confined: it is Ferrule's own code, and needs the cache and the hub."""
    # -P keeps the current folder out of the module path.
    argv = [sys.executable, "-P", "-m", f"{__package__}.{module}", *args]
    try:
        cwd.mkdir(parents=True, exist_ok=True)
        return Worker(await spawner.spawn(argv, access=None, cwd=cwd, env=env))
    except (SpawnError, OSError) as error:
        raise ModelSetupError(f"The embedded model cannot start: {error}") from None
