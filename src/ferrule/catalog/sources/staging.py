"""What all sources share: the place they fetch into, and what they hand back."""

import hashlib
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from ferrule.catalog.sources.origins import Origins
from ferrule.catalog.sources.programs import run_program
from ferrule.catalog.types.decisions import Answers
from ferrule.catalog.types.descriptor import Pins, Source
from ferrule.catalog.types.parts import Contents
from ferrule.catalog.types.reports import Inspection
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.messages import Image
from ferrule.mcpclient import ServerEntry
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.mcpclient.connection import Connection


class StagingFolder(Struct, frozen=True):
    """An empty folder, which becomes the capability's own if the install is published."""

    folder: Path
    config: Config
    spawner: Spawner
    warn: Warn
    pins: Pins
    """The dependencies that a lockfile wants. Empty for the newest."""
    origins: Origins
    answers: Answers
    expected: object = None
    """The hash that the request insists on. A locked one may cover litter, which then stays."""

    async def run(self, argv: Sequence[str]) -> str:
        return await run_program(self.spawner, argv, self.folder)


class Fetched(Struct, frozen=True):
    inspection: Inspection
    build: Callable[[], Awaitable[ServerEntry]] | None = None
    """For a server: installs it, once the user has agreed."""
    prove: Callable[["Connection"], Awaitable[Image]] | None = None
    """A check of the running server, beyond listing its tools."""
    resolve: Callable[[], Awaitable[Pins]] | None = None
    """For a package: settles the dependencies that `build` will install. It runs none of them."""
    server: ServerEntry | None = None
    """As it will run, but for the place of its program."""
    contents: Contents = Contents()
    folder: Path = Path()
    """The stage's. `fetch` fills it in."""


def source_hash(source: Source) -> str:
    """A server's content hash: its pinned source holds the package's own integrity hash."""
    data = msgspec.json.encode(msgspec.to_builtins(source), order="sorted")
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
