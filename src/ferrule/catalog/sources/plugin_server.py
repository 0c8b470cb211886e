"""A plugin's server becomes an entry of its own when a project comes to grant its tools."""

import asyncio
import hashlib
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.catalog.folders.layout import PLUGIN_FOLDER
from ferrule.catalog.folders.server_copies import copy_whole
from ferrule.catalog.plugins.servers import with_folders
from ferrule.catalog.sources import npm, pasted, pypi
from ferrule.catalog.sources.staging import Fetched
from ferrule.catalog.types.descriptor import McpConfig, Npm, Package, Pypi, Source
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.mcpclient import ServerEntry
from ferrule.system.disk.files import make_private


def server_source(name: str, declared: Json, locked: Source | None) -> Source:
    """`npx` and `uvx` become a pinned install where they can, and else run as they are written."""
    source: Source = McpConfig({"mcpServers": {name: declared}})
    with suppress(FerruleError):
        found = pasted.source_of(name, msgspec.convert(declared, ServerEntry))
        if isinstance(found, Npm | Pypi) and (npm if isinstance(found, Npm) else pypi).spec_of(
            found
        ):
            source = found
    if isinstance(source, Package) and isinstance(locked, Package):
        return replace(source, version=locked.version, integrity=locked.integrity)
    return source


def of_plugin(fetched: Fetched, plugin_hash: str, files: Path, data: Path) -> Fetched:
    """A program gets a copy of the plugin's files, so what it writes there is its project's."""
    install, root = fetched.build, fetched.folder / PLUGIN_FOLDER

    async def build() -> ServerEntry:
        assert install is not None
        if (entry := await install()).command:
            await asyncio.to_thread(copy_whole, files, root)
            make_private(data)
        entry = with_folders(entry, root, data)
        if Path(entry.cwd).is_relative_to(data):
            make_private(Path(entry.cwd))
        return entry

    both = hashlib.sha256(f"{plugin_hash} {fetched.inspection.hash}".encode()).hexdigest()
    return replace(
        fetched, inspection=replace(fetched.inspection, hash=f"sha256:{both}"), build=build
    )
