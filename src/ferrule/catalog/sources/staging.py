"""What all sources share: the place they fetch into, and what they hand back."""

import hashlib
import shlex
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from ferrule.catalog.descriptor import Pins, Source
from ferrule.catalog.reports import Inspection
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Image
from ferrule.mcpclient import ServerEntry
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.mcpclient.connection import Connection

_SECONDS = 600


class Stage(Struct, frozen=True):
    """An empty folder, which becomes the capability's own if the install is published."""

    folder: Path
    config: Config
    spawner: Spawner
    warn: Warn
    pins: Pins
    """The dependencies that a lockfile wants. Empty for the newest."""

    async def run(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> str:
        """Runs git or a package manager with the user's own configuration, not the project's."""
        finished = await self.spawner.run(
            argv, timeout=_SECONDS, limit=16 << 20, access=None, cwd=self.folder, env=env
        )
        if finished.code != 0:
            lines = [line for line in finished.stderr.splitlines() if line.strip()]
            said = " ".join(lines[:6])[:700] if finished.code else f"it took over {_SECONDS} s."
            raise FerruleError(f"{Path(argv[0]).name} failed: {said or finished.stdout[:700]}")
        return finished.stdout


class Fetched(Struct, frozen=True):
    inspection: Inspection
    build: Callable[[], Awaitable[ServerEntry]] | None = None
    """For a server: installs it, once the user has agreed."""
    prove: Callable[["Connection"], Awaitable[Image]] | None = None
    """A check of the running server, beyond listing its tools."""
    usual_grants: tuple[str, ...] = ()
    resolve: Callable[[], Awaitable[Pins]] | None = None
    """For a package: settles the dependencies that `build` will install. It runs none of them."""
    folder: Path = Path()
    """The stage's. `fetch` fills it in."""


def source_hash(source: Source) -> str:
    """A server's content hash: its pinned source holds the package's own integrity hash."""
    data = msgspec.json.encode(msgspec.to_builtins(source), order="sorted")
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def what_runs(entry: ServerEntry) -> str:
    """With its variables, folder and sandbox, which can change what a program does."""
    variables = (f"{name}={shlex.quote(value)}" for name, value in entry.env.items())
    notes = [f"in {entry.cwd}"] if entry.cwd else []
    if entry.sandbox is False:
        notes.append("with no sandbox")
    return " ".join([*variables, entry.target, *(f"({note})" for note in notes)])
