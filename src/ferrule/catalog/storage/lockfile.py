"""`.ferrule/capabilities.lock`: a project's assignments, for another machine to install."""

import os
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.folders.layout import LOCKFILE
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.store import CatalogStore
from ferrule.catalog.types.descriptor import (
    Git,
    Kind,
    Local,
    McpConfig,
    Package,
    Permission,
    Pins,
    Source,
    check_id,
)
from ferrule.catalog.types.layers import layer_of
from ferrule.catalog.types.parts import Switches, plugin_of
from ferrule.catalog.types.secrets import refuse_literal_secrets
from ferrule.config.document import parse_document
from ferrule.config.files import Warn, read_text
from ferrule.config.places import Places
from ferrule.config.values import convert
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.reach import Reach
from ferrule.mcpclient import Definitions
from ferrule.system.disk.files import write_atomic
from ferrule.system.disk.stored import check_version
from ferrule.system.secrets.redact import Redactor

VERSION = 3
_MOST_BYTES = 8 << 20


class LockedTool(Struct, frozen=True):
    permission: Permission
    sha256: str
    """Of the tool's definition."""


class Locked(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    kind: Kind
    source: Source
    hash: str
    grants: dict[str, LockedTool] = {}
    pins: dict[str, str] = {}
    """The hashes of a server's instructions and prompts."""
    explicit: bool = False
    portable: bool = True
    dependencies: Pins = {}
    hooks: bool = False
    """A plugin's hooks are accepted, at its `hash`."""
    reach: Reach | None = None
    """A local server with none was locked before servers were confined, and is not."""
    switches: Switches = Switches()
    servers: tuple["Locked", ...] = ()
    """A plugin's granted servers, in the file. Once read, they stand beside it."""

    @property
    def digests(self) -> dict[str, str]:
        """Of all that a server's grant pins."""
        return {f"tool {name}": it.sha256 for name, it in self.grants.items()} | self.pins


class _Versioned(Struct):
    version: int


class _File(_Versioned):
    capabilities: list[Locked]


def locked_form(
    entry: CatalogEntry, given: Assignment, switches: Switches, places: Places
) -> Locked:
    source, portable = entry.source, True
    if isinstance(source, Local):
        path, portable = _from_workspace(source.path, places)
        source = replace(source, path=path)
    elif isinstance(source, Git) and source.repository.startswith("/"):
        source = replace(source, repository=_from_workspace(source.repository, places)[0])
    grant, approved = given.grant, given.grant.approved or Definitions()
    digests = grant.awaited or approved.digests()
    grants = {n: LockedTool(it, digests.get(f"tool {n}", "")) for n, it in grant.tools.items()}
    pins = {item: mark for item, mark in digests.items() if not item.startswith("tool ")}
    what = (entry.id, entry.kind, source, entry.hash)
    hooks = given.hooks == entry.hash
    return Locked(
        *what,
        grants,
        pins,
        grant.explicit,
        portable,
        entry.dependencies,
        hooks,
        grant.reach,
        switches,
    )


def _from_workspace(path: str, places: Places) -> tuple[str, bool]:
    real = places.local(Path(os.path.realpath(path)))
    inside = real.is_relative_to(places.repository)
    return (os.path.relpath(real, places.workspace) if inside else path), inside


def project_places(places: Places) -> Places:
    """Those of the project that a workspace belongs to. All else here takes these."""
    with CatalogStore(places).open() as tables:
        return places.at(tables.project)


def current(places: Places) -> dict[str, Locked]:
    """What the lockfile would say if it were written now."""
    with CatalogStore(places).open() as tables:
        team = tables.at(places.shared(places.workspace))
        return {
            entry.id: locked_form(entry, given, team.switches(entry.id), places)
            for entry, given in team.assigned()
        }


def read(places: Places) -> dict[str, Locked]:
    path = places.project_file(LOCKFILE)
    if not path.exists():
        raise NotFound(f"There is no {path}. Write it with `ferrule capability lock`.")
    text = read_text(path, _MOST_BYTES)
    if re.search(r"(?m)^<{7} ", text):
        raise FerruleError(f"{path} holds a merge conflict. Keep the entries of both sides.")
    by_id: dict[str, Locked] = {}
    for whole in _entries(text, path):
        check_id(whole.id)
        for entry in (replace(whole, servers=()), *whole.servers):
            if plugin_of(entry.id) != whole.id or (
                entry in whole.servers and whole.kind != "plugin"
            ):
                raise FerruleError(
                    f"{path}: {entry.id[:100]} is no server of the plugin {whole.id}."
                )
            if by_id.setdefault(entry.id, entry) != entry:
                raise FerruleError(f"{path} has two different entries for {entry.id}. Keep one.")
    return by_id


def _entries(text: str, path: Path) -> list[Locked]:
    """Each session reads it, so a file that is just as `write` left it skips the slow parser."""
    with suppress(msgspec.DecodeError, RecursionError):
        file = msgspec.json.decode(text, type=_File)
        if file.version <= VERSION and _encoded(file) == text.encode():
            return file.capabilities
    document = parse_document(text, path)
    check_version(path, convert(document, _Versioned).version, VERSION)
    return convert(document, _File).capabilities


def nested(entries: Iterable[Locked]) -> list[Locked]:
    """As the file has them: sorted, and each plugin's servers within it."""
    wholes: dict[str, Locked] = {}
    for entry in sorted(entries, key=lambda entry: entry.id):
        if whole := wholes.get(plugin_of(entry.id)):
            entry = replace(whole, servers=(*whole.servers, entry))
        wholes[entry.id] = entry
    return list(wholes.values())


def write(places: Places, entries: Iterable[Locked]) -> Path:
    entries = list(entries)
    for entry in entries:  # An earlier release may have installed what is now known as a secret.
        if isinstance(entry.source, McpConfig | Package):
            source = msgspec.to_builtins(entry.source)
            given = {key: source.get(key) for key in ("config", "args", "env")}
            refuse_literal_secrets(given, entry.id, Redactor({}))
    path = places.project_target(LOCKFILE)
    write_atomic(path, _encoded(_File(VERSION, nested(entries))))
    return path


def _encoded(file: _File) -> bytes:
    return (
        msgspec.json.format(msgspec.json.encode(msgspec.to_builtins(file), order="sorted")) + b"\n"
    )


def keep_current(places: Places, key: Path, names: Collection[str], warn: Warn) -> set[str]:
    """Writes these ids of a project to its lockfile, and returns those that it has changed there.

    The other entries stay, because they may be a colleague's and not synced yet.
    """
    if layer_of(key) != "team" or not key.is_absolute():
        return set()
    if not (places := places.at(key)).has_project_file(LOCKFILE):
        return set()
    try:
        # The catalog's write lock keeps two processes from losing each other's change.
        with CatalogStore(places).open(write=True):
            before, now, wholes = read(places), current(places), set(map(plugin_of, names))
            after = {key: entry for key, entry in before.items() if plugin_of(key) not in wholes}
            after |= {key: entry for key, entry in now.items() if plugin_of(key) in wholes}
            if after != before:
                write(places, after.values())
        return {plugin_of(it) for it in {*before, *after} if before.get(it) != after.get(it)}
    except (FerruleError, OSError) as error:
        warn(f"The lockfile was not brought up to date: {error}")
        return set()


def differences(places: Places) -> dict[str, str]:
    """By id, how this machine differs from the lockfile. Installed files are not read."""
    wanted = read(places)
    with CatalogStore(places).open() as tables:
        team = tables.at(places.shared(places.workspace))
        have = {it.id: (it, given, team.switches(it.id)) for it, given in team.assigned()}
    found = dict.fromkeys(have.keys() - wanted.keys(), "is assigned here, but not locked")
    for name, locked in wanted.items():
        if name not in have:
            found[name] = "is not installed and assigned here"
        elif (ours := locked_form(*have[name], places)).hash != locked.hash:
            found[name] = "is installed with another hash"
        elif locked.dependencies and ours.dependencies != locked.dependencies:
            found[name] = "is installed with other dependencies"
        elif (ours.grants, ours.pins) != (locked.grants, locked.pins):
            found[name] = "has other grants"
        elif ours.reach != locked.reach:
            found[name] = "has another reach"
        elif ours.hooks != locked.hooks:
            found[name] = f"has its hooks {'on' if ours.hooks else 'off'}, unlike the lockfile"
        elif ours.switches != Switches().plus(locked.switches):
            found[name] = "has other parts switched off or explicit"
        elif not have[name][0].enabled:
            found[name] = "is disabled"
    return dict(sorted(found.items()))
