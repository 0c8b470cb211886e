"""Pasted MCP JSON. Each server becomes a descriptor, and `npx` or `uvx` a pinned install."""

import os
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.catalog.marketplaces import server_json
from ferrule.catalog.shortform import parse_pasted
from ferrule.catalog.sources.packages import OPTIONS
from ferrule.catalog.sources.staging import Fetched, StagingFolder, source_hash
from ferrule.catalog.types.descriptor import Descriptor, McpConfig, Npm, Pypi, Source, default_id
from ferrule.catalog.types.reports import Inspection
from ferrule.config.document import Node
from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError
from ferrule.mcpclient import ServerEntry, parse_servers, variables
from ferrule.mcpclient.forms import is_entry
from ferrule.mcpclient.review import what_runs

MOST_SERVERS = 30

_IDLE_FLAGS = ("-y", "--yes", "-q", "--quiet", "--silent", "--no-cache", "--isolated", "--")
_PACKAGE_FLAGS = ("-p", "--package", "--from")


def listed_server(source: McpConfig) -> server_json.Server | None:
    """What it says, if it is a registry's `server.json`."""
    config = source.config
    value = parse_pasted(config, "source.config").value if isinstance(config, str) else config
    return server_json.parse(value)


def servers_in(source: McpConfig, warn: Warn, name: str | None = None) -> dict[str, ServerEntry]:
    """A bad entry refuses them all, since an install is all or nothing.

    `name` is for an entry that was pasted without one.
    """
    config, origin = source.config, "source.config"
    document = parse_pasted(config, origin) if isinstance(config, str) else Node.of(config, origin)
    if name and is_entry(document.value):
        document = document.with_fields({name: document})
    servers = parse_servers(document, warn, strict=True)
    if not 0 < len(servers) <= MOST_SERVERS:
        raise FerruleError(
            f"source.config: it has {len(servers)} servers, not 1 to {MOST_SERVERS}."
        )
    return servers


def expand(descriptor: Descriptor, servers: dict[str, ServerEntry]) -> list[Descriptor]:
    if descriptor.id and len(servers) > 1:
        raise FerruleError("id: several servers are named by their keys, so leave it out.")
    expanded: list[Descriptor] = []
    for key, entry in servers.items():
        name = descriptor.id or default_id(key)
        if any(name == earlier.id for earlier in expanded):
            raise FerruleError(f"id: two servers would be named {name}. Rename one.")
        source = source_of(name, replace(entry, allow_tools=None, disabled=False))
        active = descriptor.activate and not entry.disabled
        one = replace(descriptor, id=name, source=source, activate=active)
        if entry.allow_tools is not None and descriptor.allow_tools is None:
            one = replace(one, allow_tools=dict(entry.allow_tools))
        expanded.append(one)
    return expanded


def source_of(name: str, entry: ServerEntry) -> Source:
    words, plain = [Path(entry.command).name, *entry.args], msgspec.to_builtins(entry)
    words = words[2:] if [word.lower() for word in words[:2]] == ["cmd", "/c"] else words
    if words[:1] not in (["npx"], ["uvx"]):
        return McpConfig({"mcpServers": {name: plain}})
    launcher, *words = words
    package = None
    while words and words[0].startswith("-"):
        flag, _, value = words.pop(0).partition("=")
        if flag in _PACKAGE_FLAGS and words and package is None:
            package = value or words.pop(0)
        elif flag not in _IDLE_FLAGS:
            raise FerruleError(f"{name}.args: {launcher} {flag} cannot become a pinned install.")
    if not words:
        raise FerruleError(f"{name}.args: {launcher} names no package.")
    program, args = words[0], tuple(words[1:])
    options = {key: plain[key] for key in OPTIONS if key in plain}
    kind = Npm if launcher == "npx" else Pypi
    return kind(package or program, program if package else None, args, entry.env, options=options)


def fetch_pasted(source: McpConfig, stage: StagingFolder) -> Fetched:
    ((name, entry),) = servers_in(source, stage.warn).items()
    workspace = stage.config.places.workspace
    relative = (word for word in (entry.command, *entry.args) if not word.startswith("/"))
    # In another project, a relative name would run that project's file.
    if entry.cwd or any(os.path.isfile(workspace / word) for word in relative):  # noqa: PTH113
        entry = replace(
            entry,
            cwd=entry.cwd if "${" in entry.cwd else str(stage.config.places.resolve(entry.cwd)),
        )

    async def build() -> ServerEntry:
        return entry

    found = Inspection(
        id=name,
        kind="mcp",
        source=source,
        hash=source_hash(source),
        runs=what_runs(entry),
        variables=variables(entry).names,
        warnings=("The program is not copied, so its content is not pinned.",)
        if entry.command
        else (),
    )
    return Fetched(found, build, server=entry)
