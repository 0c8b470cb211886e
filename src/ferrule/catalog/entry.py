"""One version of a capability, and what a project has made of it."""

from pathlib import Path

from msgspec import Struct

from ferrule.catalog.descriptor import Kind, Package, Pins, Preset, Source
from ferrule.catalog.grants import Grant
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

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(self.definitions.tools) if self.definitions else ()

    @property
    def is_private(self) -> bool:
        """A server may write beside its code, so each project has that folder to itself."""
        return isinstance(self.source, Package | Preset)

    def as_assigned(self, grant: Grant, project: Path) -> AssignedServer | None:
        if not (self.server and grant.approved):
            return None
        return AssignedServer(
            self.id, self.server, grant.approved.digest, grant.tools, grant.explicit, project
        )


class Assignment(Struct, frozen=True, kw_only=True):
    active: bool = True
    """False keeps the version and the grant that came with an install that did not activate."""
    grant: Grant = Grant()
    """Stored in the `grants` table. Only a server has one."""
    hooks: str = ""
    """The hash that a plugin had when its hooks were accepted."""
