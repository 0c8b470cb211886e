"""Runs the child that downloads a model, and passes on what it reports."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from pathlib import Path

from ferrule.config import Config
from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.events import Notice, Progress
from ferrule.providers.embedded.cache import ready_file
from ferrule.providers.embedded.servers import telling_line
from ferrule.providers.http import decode
from ferrule.system.processes.capture import Capture
from ferrule.system.spawner import Spawner, SpawnError


class HubRefused(ModelSetupError):
    pass


async def download(
    spawner: Spawner, config: Config, folder: Path, model: str, *files: str
) -> AsyncGenerator[Notice | Progress, None]:
    """The child is not confined: it is Ferrule's own code, and needs the cache and the hub."""
    # -P keeps the current folder out of the module path.
    argv = [sys.executable, "-P", "-m", f"{__package__}.fetch", model, *files]
    env = {"HF_TOKEN": token} if (token := config.env.get("HF_TOKEN")) else None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        child = await spawner.spawn(argv, access=None, cwd=folder, env=env)
    except (SpawnError, OSError) as error:
        raise ModelSetupError(f"{model} cannot be downloaded: {error}") from None
    errors = Capture(4_000)
    drained = asyncio.create_task(errors.drain(child.stderr))
    try:
        async for line in child.stdout:
            if not isinstance(report := decode(line), dict):
                continue
            if "error" in report:
                fault = HubRefused if report.get("refused") else ModelSetupError
                raise fault(f"{model} cannot be downloaded. {report['error']}")
            yield Notice(report["notice"]) if "notice" in report else Progress("model", **report)
    finally:
        await child.end()
        await drained
    if not ready_file(folder):
        cause = telling_line(errors.text()) or f"exit status {child.returncode}"
        raise ModelSetupError(f"{model} cannot be prepared: {cause}.")
