"""One version of a capability, and what a project has made of it."""

import sqlite3
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule.catalog.folders.layout import folders_of, plugin_data_of
from ferrule.catalog.storage.grants import Grant, GrantTable, catalog_scope
from ferrule.catalog.types.descriptor import Kind, Package, Pins, Preset, Source, package_name
from ferrule.catalog.types.layers import without_layer
from ferrule.catalog.types.parts import Contents, plugin_of
from ferrule.config.places import Places
from ferrule.mcpclient import AssignedServer, Definitions, ServerEntry


class CatalogEntry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    kind: Kind
    source: Source
    hash: str
    description: str
    folder: str
    files_hash: str
    """Of a skill's files, or of the list of a server's, to notice tampering."""
    enabled: bool = False
    """The same for every version of an id, and stored apart."""
    server: ServerEntry | None = None
    definitions: Definitions | None = None
    """What the server offered when it was last asked."""
    dependencies: Pins = {}
    links_out: bool = False
    """A skill's text names a path above its own folder."""
    contents: Contents = Contents()

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(self.definitions.tools) if self.definitions else ()

    @property
    def is_private(self) -> bool:
        """A server may write beside its code, so each project has that folder to itself."""
        return isinstance(self.source, Package | Preset) or ":" in self.id

    def owner(self, project: Path) -> str:
        """Whose its private home folder is. That never passes to another package."""
        package = package_name(self.source) if isinstance(self.source, Package) else ""
        return f"{catalog_scope(without_layer(project))} {package}"

    def own_folders(self, places: Places, project: Path) -> tuple[Path, ...]:
        """Where a confined server writes unasked, beside its home folder."""
        folders = [folders_of(places) / self.folder] if self.is_private else []
        if ":" in self.id:
            folders.append(plugin_data_of(places, project) / plugin_of(self.id))
        if isinstance(self.source, Preset):
            folders.append(places.cache / "browser")
        return tuple(folders)


class Assignment(Struct, frozen=True, kw_only=True):
    active: bool = True
    """False keeps the version and the grant that came with an install that did not activate."""
    grant: Grant = Grant()
    """Stored in the `grants` table. Only a server has one."""
    hooks: str = ""
    """The hash that a plugin had when its hooks were accepted."""


def assigned_server(
    database: sqlite3.Connection, places: Places, project: Path, data: bytes
) -> AssignedServer | None:
    """From a stored entry. None before its first grant."""
    entry = msgspec.json.decode(data, type=CatalogEntry)
    grant = GrantTable(database, catalog_scope(project)).get(entry.id)
    if not (entry.server and grant and grant.approved):
        return None
    return AssignedServer(
        entry.id,
        entry.server,
        grant.approved.digest,
        grant.tools,
        grant.explicit,
        project,
        entry.owner(project),
        entry.own_folders(places, project),
    )
