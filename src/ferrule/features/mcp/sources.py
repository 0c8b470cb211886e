"""Where servers come from: the user's file, the workspace's files, an editor and the catalog."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from msgspec import Struct

from ferrule.catalog.storage.grants import catalog_scope
from ferrule.catalog.types.layers import folder_of
from ferrule.catalog.types.reports import FileEntry
from ferrule.config import Config
from ferrule.config.document import parse_document, read_document
from ferrule.config.files import Warn
from ferrule.config.other_agents import Agent, parse_either, server_files
from ferrule.config.places import Places
from ferrule.config.trust import Trust, project_server_files
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import TrustItem
from ferrule.mcpclient import AssignedServer, Permission, ServerEntry, parse_servers
from ferrule.mcpclient.dialects import servers_of
from ferrule.mcpclient.forms import users_servers
from ferrule.mcpclient.review import without_literal_keys
from ferrule.mcpclient.switches import with_switches


class ServerSource(Struct, frozen=True):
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
    def shown(self) -> ServerEntry:
        """The entry for screens and the journal."""
        return without_literal_keys(self.entry)

    def config_in(self, config: Config) -> Config:
        """Moved to the server's project, which may lie above the session's folder."""
        assigned, item = self.assigned, self.item
        folder = item and item.folder
        if assigned:
            folder = config.places.local(folder_of(assigned.project, config.places.workspace))
        return config.moved_to(folder) if folder else config

    @property
    def explicit(self) -> bool:
        return self.assigned.explicit if self.assigned else self.allow is not None


def of_catalog(assigned: AssignedServer) -> ServerSource:
    scope = catalog_scope(assigned.project)
    return ServerSource(assigned.name, assigned.entry, "catalog", scope, None, assigned)


def configured(
    config: Config, trust: Trust, extra: Mapping[str, ServerEntry], warn: Warn
) -> Iterator[ServerSource]:
    """The nearest first. A broken file is reported and spares the others."""
    places = config.places
    for name, entry in extra.items():
        yield ServerSource(name, entry, "editor", f"editor {places.shared(places.workspace)}")
    for path in map(places.resolve, config.settings.mcp_config):
        for name, entry in parse_servers(read_document(path), warn).items():
            yield ServerSource(name, entry, "--mcp-config", f"named {path}", is_named=True)
    files = [partial(_projects, places, trust, path, warn) for path in project_server_files(places)]
    files += [
        partial(_other_agents, places, trust, *it, warn) for it in server_files(places).items()
    ]
    for read in files if config.settings.bare else (*files, partial(_users, places, warn)):
        try:
            yield from read()
        except FerruleError as error:
            warn(f"{error} Its MCP servers are left out.")


def in_files(config: Config, trust: Trust) -> list[FileEntry]:
    """The servers that are not from the catalog. One in an untrusted file takes no name."""
    own = config.places.shown(config.places.user_file("mcp.json"))
    return [
        FileEntry(
            it.name,
            "mcp",
            own if it.origin == "user" else it.origin,
            it.shown.target,
            wins=it.item is None or trust.state(it.item) == "trusted",
        )
        for it in configured(config, trust, {}, lambda _: None)
    ]


def _projects(places: Places, trust: Trust, path: Path, warn: Warn) -> Iterator[ServerSource]:
    if found := trust.file(path):
        item, text = found
        entries = parse_servers(parse_document(text, item.name), warn)
        if path.name == ".mcp.json":
            entries = with_switches(entries, places, "claude", project=True)
        for server, entry in entries.items():
            yield ServerSource(server, entry, item.name, str(places.shared(path)), item)


def _other_agents(
    places: Places, trust: Trust, path: Path, agent: Agent, warn: Warn
) -> Iterator[ServerSource]:
    if found := trust.file(path):
        item, text = found
        theirs = servers_of(agent, parse_either(text, path).value, item.name)
        for fault in theirs.faults:
            warn(fault)
        for name, entry in with_switches(theirs.entries, places, agent, project=True).items():
            yield ServerSource(name, entry, item.name, str(places.shared(path)), item)


def _users(places: Places, warn: Warn) -> Iterator[ServerSource]:
    document = read_document(places.user_file("mcp.json"))
    for folder in dict.fromkeys(
        map(str, (places.workspace, places.repository, places.identity, ""))
    ):
        for name, entry in users_servers(document, folder, warn).items():
            yield ServerSource(name, entry, "user", folder and f"user {folder}")
