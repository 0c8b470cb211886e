"""Where servers come from: the user's file, the workspace's files, an editor and the catalog."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from ferrule.catalog.grants import catalog_scope
from ferrule.config import Config
from ferrule.config.document import parse_document, read_document
from ferrule.config.files import Warn
from ferrule.config.trust import Trust
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import TrustItem
from ferrule.mcpclient import AssignedServer, Permission, ServerEntry, parse_servers


class Source(Struct, frozen=True):
    name: str
    entry: ServerEntry
    origin: str
    scope: str = ""
    """Keeps apart the approvals of servers with one name. The user's own hold everywhere."""
    item: TrustItem | None = None
    """The workspace file that it came from, as it was then."""
    assigned: AssignedServer | None = None
    is_named: bool = False
    """The user named its file for this run, which approves its first run."""

    @property
    def allow(self) -> Mapping[str, Permission] | None:
        """The only tools that may ever be offered. None: any that are approved."""
        return self.assigned.allow if self.assigned else self.entry.allow_tools

    @property
    def explicit(self) -> bool:
        return self.assigned.explicit if self.assigned else self.allow is not None


def of_catalog(assigned: AssignedServer) -> Source:
    scope = catalog_scope(assigned.project)
    return Source(assigned.name, assigned.entry, "catalog", scope, None, assigned)


def configured(
    config: Config, trust: Trust, extra: Mapping[str, ServerEntry], warn: Warn
) -> Iterator[Source]:
    """The nearest first. A broken file is reported and spares the others."""
    places = config.places
    for name, entry in extra.items():
        yield Source(name, entry, "editor", f"editor {places.workspace}")
    for path in map(places.resolve, config.settings.mcp_config):
        for name, entry in parse_servers(read_document(path), warn).items():
            yield Source(name, entry, "--mcp-config", f"named {path}", is_named=True)
    for own in (True, False):
        try:
            path = places.project_file("mcp.json") if own else places.workspace / ".mcp.json"
            if found := trust.file(path):
                item, text = found
                servers = parse_servers(parse_document(text, item.name), warn)
                for name, entry in servers.items():
                    yield Source(name, entry, item.name, str(path), item)
        except FerruleError as error:
            warn(f"{error} Its MCP servers are left out.")
    if not config.settings.bare:
        path = places.user_file("mcp.json")
        try:
            for name, entry in parse_servers(read_document(path), warn).items():
                yield Source(name, entry, "user")
        except FerruleError as error:
            warn(f"{error} Its MCP servers are left out.")
