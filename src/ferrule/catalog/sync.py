"""Makes a project's assignments exactly what its lockfile says, or changes nothing."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.catalog import lockfile
from ferrule.catalog.descriptor import Descriptor, McpConfig, Package, describe
from ferrule.catalog.grants import Grant
from ferrule.catalog.installed_files import is_intact
from ferrule.catalog.lockfile import Locked
from ferrule.catalog.reports import InstallCallbacks
from ferrule.catalog.service import Catalog
from ferrule.catalog.sources.pasted import servers_in
from ferrule.catalog.store import Assignment, CatalogEntry
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.mcpclient import ServerEntry, variables


def check(catalog: Catalog) -> dict[str, str]:
    """By id, each difference from the lockfile, tampered files included."""
    return lockfile.differences(catalog.config.places) | _tampered(catalog)


def unset_variables(catalog: Catalog) -> list[str]:
    servers = filter(None, map(_server, lockfile.read(catalog.config.places).values()))
    needed = {name for server in servers for name in variables(server).required}
    return sorted(needed - catalog.config.env.keys())


async def sync(catalog: Catalog, callbacks: InstallCallbacks) -> dict[str, str]:
    """Gives the differences that it has mended."""
    places = catalog.config.places
    wanted, differences = lockfile.read(places), lockfile.differences(places)
    if tampered := _tampered(catalog):
        raise FerruleError(" ".join(f"{it} is refused: it {tampered[it]}." for it in tampered))
    if not differences:
        return {}
    await callbacks.confirm(list(_plan(wanted, differences)))
    with callbacks.working(), ExitStack() as stages:
        entries = [
            await _entry(
                catalog, wanted[name], stages.enter_context(catalog.store.stage()), callbacks
            )
            for name in differences
            if name in wanted
        ]
        assignments = [_assignment(wanted[entry.id], entry) for entry in entries]
        with catalog.store.open(write=True) as tables:
            for name in differences:
                tables.assign(name, None)
            for entry, assignment in zip(entries, assignments, strict=True):
                present, others = tables.find(entry.id), tables.projects(entry.id)
                if present and present.hash != entry.hash and others:
                    raise Conflict(
                        f"id: {', '.join(others)} uses another {entry.id} than the locked one. "
                        "Remove it there, or update both to the same."
                    )
                tables.put(replace(entry, enabled=True))
                tables.assign(entry.id, assignment)
        for note in tables.handover.take_notes():
            catalog.warn(note)
    return differences


def _tampered(catalog: Catalog) -> dict[str, str]:
    with catalog.store.open() as tables:
        entries = list(filter(None, map(tables.find, lockfile.read(catalog.config.places))))
    fault = "has files that were tampered with; `ferrule capability update {}` restores them"
    folders = catalog.store.folders
    return {
        it.id: fault.format(it.id)
        for it in entries
        if not is_intact(folders / it.folder, it.kind, it.files_hash)
    }


def _plan(wanted: dict[str, Locked], differences: dict[str, str]) -> Iterator[Block]:
    for name, difference in differences.items():
        lines = [f"{name} {difference}."]
        if locked := wanted.get(name):
            lines.append(f"  {locked.kind} from {describe(locked.source)}, {locked.hash}")
            if locked.kind == "mcp":
                lines.append(f"  runs {msgspec.json.encode(locked.source).decode()}")
                given = (f"{tool} ({grant.permission})" for tool, grant in locked.grants.items())
                lines.append(f"  grants {', '.join(given) or 'no tool'}")
            if not locked.portable:
                lines.append("  not portable: its source lies outside the project")
        yield TextBlock("\n".join(lines if locked else [*lines, "  It will be unassigned."]))


async def _entry(
    catalog: Catalog, locked: Locked, folder: Path, callbacks: InstallCallbacks
) -> CatalogEntry:
    with catalog.store.open() as tables:
        present = tables.find(locked.id)
    if present and present.hash == locked.hash:
        return await catalog.installer.listed_afresh(present, callbacks)
    descriptor = Descriptor(
        source=locked.source, id=locked.id, kind=locked.kind, content_hash=locked.hash
    )
    (checked,) = catalog.split_descriptor(descriptor)
    fetched = await catalog.installer.fetch(checked, folder, callbacks)
    return (await catalog.installer.build(fetched, folder, callbacks)).entry


def _assignment(locked: Locked, entry: CatalogEntry) -> Assignment:
    if entry.definitions is None:
        return Assignment()
    offered = entry.definitions.digests()
    expected = {f"tool {name}": grant.sha256 for name, grant in locked.grants.items()} | locked.pins
    for item in sorted(expected.keys() | entry.definitions.only(()).digests().keys()):
        if offered.get(item) != expected.get(item):
            raise FerruleError(f"{locked.id} is refused: its {item} differs from the locked hash.")
    allow = {name: grant.permission for name, grant in locked.grants.items()}
    return Assignment(
        grant=Grant(allow=allow, explicit=locked.explicit, approved=entry.definitions)
    )


def _server(locked: Locked) -> ServerEntry | None:
    if isinstance(locked.source, McpConfig):
        return next(iter(servers_in(locked.source, lambda text: None).values()))
    if isinstance(locked.source, Package):
        return ServerEntry(args=locked.source.args, env=locked.source.env)
    return None
