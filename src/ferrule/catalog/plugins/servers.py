"""A plugin's MCP servers, as it declares them. None is started here."""

import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ferrule.catalog.plugins.manifest import Manifest
from ferrule.catalog.types.parts import Part
from ferrule.catalog.types.secrets import refuse_literal_secrets
from ferrule.config.document import Node, parse_document
from ferrule.config.files import read_text
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.setup import Bundle
from ferrule.mcpclient import ServerEntry, parse_servers
from ferrule.mcpclient.entry import map_text
from ferrule.mcpclient.review import what_runs
from ferrule.system.secrets.redact import Redactor

OWN_VARIABLES = (
    *("CLAUDE_PLUGIN_ROOT", "CLAUDE_PLUGIN_DATA", "CLAUDE_PROJECT_DIR"),
    *("PLUGIN_ROOT", "PLUGIN_DATA"),
)
_OWN_VARIABLES = rf"\$\{{({'|'.join(OWN_VARIABLES)})(?::-[^}}]*)?\}}"


def server_name(written: str) -> str:
    return "-".join(written.split())


def read_servers(manifest: Manifest, env: Mapping[str, str]) -> dict[str, Json]:
    """One whose program is missing is named, but kept: it may be installed later."""
    servers: dict[str, Json] = {}
    for name, (path, raw, owner) in _of_all_formats(manifest).items():
        try:
            raw = owner.format.server(raw, owner.root, owner.own)
            entry, ignored = _entry(name, raw, path, env)
        except FerruleError as error:
            manifest.refuse("server", name, str(error).rpartition(" is refused: ")[2], path)
            continue
        servers[name] = msgspec.to_builtins(entry)
        problem = _missing_program(entry, manifest.root, env)
        manifest.parts.append(Part("server", name, path, what_runs(entry), problem, ignored))
    return servers


def with_folders(entry: ServerEntry, root: Path, data: Path) -> ServerEntry:
    """With the plugin's own variables filled in, and set for a program."""
    values = Bundle(name="", root=root, data=data).variables
    values["CLAUDE_PROJECT_DIR"] = "${workspaceFolder}"

    def fill(text: str) -> str:
        return re.sub(_OWN_VARIABLES, lambda use: values[use[1]], text)

    filled = msgspec.convert(map_text(msgspec.to_builtins(entry), fill), ServerEntry)
    return replace(filled, env=values | filled.env) if filled.command else filled


def _of_all_formats(manifest: Manifest) -> dict[str, tuple[str, Any, Manifest]]:
    """Another manifest's servers are taken if the first has none, and are otherwise named."""
    found = {server_name(name): (path, raw, manifest) for path, name, raw in _declared(manifest)}
    for layout in manifest.other_formats:
        try:
            other = Manifest(manifest.root, {}, layout)
        except FerruleError as error:
            manifest.refuse("other", layout.manifest, str(error))
            continue
        more = {server_name(name): (path, raw, other) for path, name, raw in _declared(other)}
        for name in sorted(more.keys() - found.keys()) if found else ():
            problem = f"only {more[name][0]} has it, and another manifest counts"
            manifest.refuse("server", name, problem)
        manifest.parts += [it for it in other.parts if it not in manifest.parts]
        found = found or more
    return found


def _declared(manifest: Manifest) -> Iterator[tuple[str, str, Any]]:
    files, inline = manifest.usual(*manifest.format.servers), []
    for value in manifest.declared("mcpServers"):
        if isinstance(value, dict):
            inline.append((manifest.format.manifest, value.get("mcpServers", value)))
        elif str(value).endswith((".mcpb", ".dxt")):
            manifest.refuse("server", str(value), "install this bundle by itself")
        elif path := manifest.path(value, "server"):
            files.append(path)
    read = []
    for name in map(manifest.relative, dict.fromkeys(files)):
        try:
            document = parse_document(read_text(manifest.root / name), name).value
            read.append((name, manifest.format.servers_in(document)))
        except FerruleError as error:
            manifest.refuse("server", name, str(error), name)
    for name, section in read + inline:
        if not isinstance(section, dict):
            manifest.refuse("server", name, "mcpServers must map names to servers", name)
            continue
        yield from ((name, key, raw) for key, raw in section.items() if key != "$schema")


def _entry(
    name: str, raw: Any, path: str, env: Mapping[str, str]
) -> tuple[ServerEntry, tuple[str, ...]]:
    """With the keys that have no effect."""
    if isinstance(raw, dict) and raw.get("url") == "" and not raw.get("command"):
        raise FerruleError("its url is empty")
    if "${user_config." in str(raw):
        raise FerruleError("it needs ${user_config.…} options, which are not supported")
    warnings: list[str] = []
    document = Node.of({"mcpServers": {name: raw}}, path)
    (entry,) = parse_servers(document, warnings.append, strict=True).values()
    refuse_literal_secrets(msgspec.to_builtins(entry), name, Redactor(env))
    ignored = tuple(re.findall(r"unknown key '([^']*)'", " ".join(warnings)))
    return replace(entry, allow_tools=None, disabled=False), ignored


def _missing_program(entry: ServerEntry, root: Path, env: Mapping[str, str]) -> str:
    program = entry.command.replace("${CLAUDE_PLUGIN_ROOT}", str(root))
    if not program or "${" in program or program.startswith((".", "~")) or program == "uvx":
        return ""
    found = shutil.which(program, path=env.get("PATH"))
    return "" if found else f"the program {entry.command} was not found"
