"""Stages and checks capabilities. Nothing here changes the catalog."""

import asyncio
import tempfile
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.descriptor import Descriptor, describe
from ferrule.catalog.installed_files import seal
from ferrule.catalog.reports import InstallCallbacks
from ferrule.catalog.sources.fetch import fetch
from ferrule.catalog.sources.staging import Fetched, Stage
from ferrule.catalog.store import CatalogEntry
from ferrule.catalog.tree import tree_hash
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Image
from ferrule.mcpclient import Definitions, Listener, ServerEntry, ServerError, connect
from ferrule.system.spawner import Spawner


class Built(Struct, frozen=True):
    entry: CatalogEntry
    screenshot: Image | None = None


class Installer:
    def __init__(self, config: Config, spawner: Spawner, warn: Warn) -> None:
        self._config = config
        self._spawner = spawner
        self._warn = warn

    def scratch(self) -> "tempfile.TemporaryDirectory[str]":
        """A stage outside the catalog, for a look that must change nothing."""
        return tempfile.TemporaryDirectory(prefix="ferrule-", dir=self._config.env.get("TMPDIR"))

    async def fetch(
        self, descriptor: Descriptor, folder: Path, callbacks: InstallCallbacks
    ) -> Fetched:
        callbacks.step(f"Fetching {describe(descriptor.source)}")
        return await fetch(descriptor, Stage(folder, self._config, self._spawner), self._warn)

    async def build(self, fetched: Fetched, folder: Path, callbacks: InstallCallbacks) -> Built:
        """A server is installed and started once, so this needs the user's consent."""
        found, server, offered, screenshot = fetched.inspection, None, None, None
        if fetched.build:
            callbacks.step(f"Installing {found.id}")
            server = await fetched.build()
        files_hash = await asyncio.to_thread(seal if server else tree_hash, folder)
        if server:
            offered, screenshot = await self._probe(found.id, server, callbacks, fetched)
        callbacks.step(f"Publishing {found.id}")
        entry = CatalogEntry(
            id=found.id,
            kind=found.kind,
            source=found.source,
            hash=found.hash,
            description=found.description,
            folder=folder.name,
            files_hash=files_hash,
            server=server,
            definitions=offered,
        )
        return Built(entry, screenshot)

    async def listed_afresh(self, entry: CatalogEntry, callbacks: InstallCallbacks) -> CatalogEntry:
        """With the tools that its server offers now."""
        if entry.server is None:
            return entry
        offered, _ = await self._probe(entry.id, entry.server, callbacks)
        return replace(entry, definitions=offered)

    async def _probe(
        self,
        name: str,
        server: ServerEntry,
        callbacks: InstallCallbacks,
        fetched: Fetched | None = None,
    ) -> tuple[Definitions, Image | None]:
        callbacks.step(f"Starting {name} to list its tools")
        listener = Listener(warn=self._warn)
        try:
            async with connect(name, server, self._config, self._spawner, listener) as connection:
                proof = await fetched.prove(connection) if fetched and fetched.prove else None
                return connection.definitions, proof
        except ServerError as error:
            raise FerruleError(f"{error} It has to start, so nothing was changed.") from None
