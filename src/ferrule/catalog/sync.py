"""Makes a project's assignments exactly what its lockfile says, or changes nothing."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ferrule.catalog.actions.installer import Installer
from ferrule.catalog.actions.keys import store_missing
from ferrule.catalog.actions.plugin_states import accepted_hooks
from ferrule.catalog.folders.installed_files import is_intact
from ferrule.catalog.plugins.servers import OWN_VARIABLES
from ferrule.catalog.service import Catalog
from ferrule.catalog.sources.pasted import servers_in
from ferrule.catalog.storage import lockfile
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.grants import Grant
from ferrule.catalog.storage.lockfile import Locked
from ferrule.catalog.types.decisions import Answers, Decision
from ferrule.catalog.types.descriptor import Descriptor, McpConfig, Package, describe
from ferrule.catalog.types.parts import plugin_of
from ferrule.config.key_store import KeyStore
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import count
from ferrule.mcpclient import ServerEntry
from ferrule.mcpclient.keys import missing_keys
from ferrule.mcpclient.reach import in_words


def check(catalog: Catalog) -> dict[str, str]:
    """By id, each difference from the lockfile, tampered files included."""
    places = lockfile.project_places(catalog.config.places)
    return lockfile.differences(places) | _tampered(catalog, lockfile.read(places))


def unset_variables(catalog: Catalog) -> list[str]:
    locked = lockfile.read(lockfile.project_places(catalog.config.places))
    servers = filter(None, map(_server, locked.values()))
    store = KeyStore(catalog.config.places, catalog.warn)
    return [
        it for it in missing_keys(servers, catalog.config.env, store) if it not in OWN_VARIABLES
    ]


async def sync(catalog: Catalog, answers: Answers) -> dict[str, str]:
    """Gives the differences that it has mended."""
    places = lockfile.project_places(catalog.config.places)
    wanted, differences = lockfile.read(places), lockfile.differences(places)
    if tampered := _tampered(catalog, wanted):
        raise FerruleError(" ".join(f"{it} is refused: it {tampered[it]}." for it in tampered))
    if not differences:  # Else each server that is installed asks for its own.
        store = KeyStore(places, catalog.warn)
        await store_missing("The lockfile", unset_variables(catalog), store, answers)
        catalog.update_links()
        return {}
    shown = list(_plan(wanted, differences, catalog.gaps()))
    await answers.require(Decision.of("consent", "", "Make these changes?", shown))
    async with catalog.installer(answers, project=places.workspace) as installer:
        entries: dict[str, CatalogEntry] = {}
        installer.reaches = {name: it.reach for name, it in wanted.items()}
        for name in (it for it in differences if it in wanted):
            entries[name] = await _entry(catalog, installer, wanted[name], entries)
        assignments = [
            await _assignment(catalog, wanted[it], entries[it], answers) for it in entries
        ]
        with catalog.store.open(write=True) as tables:
            for name in differences.keys() - wanted.keys():
                tables.unassign(name)
            for entry, assignment in zip(entries.values(), assignments, strict=True):
                tables.put(entry)
                tables.assign(entry.id, assignment)
                tables.set_enabled(entry.id, True)
        for note in tables.handover.take_notes():
            catalog.warn(note)
    catalog.update_links()
    return differences


def _tampered(catalog: Catalog, wanted: dict[str, Locked]) -> dict[str, str]:
    """Of this project's own entries, where they would stay."""
    with catalog.store.open() as tables:
        entries = [it for it in map(tables.own, wanted) if it and _fits(it, wanted[it.id])]
    fault = "has files that were tampered with; `ferrule capability update {}` restores them"
    folders = catalog.store.folders
    return {
        it.id: fault.format(it.id)
        for it in entries
        if not is_intact(folders / it.folder, it.kind, it.files_hash)
    }


def _plan(wanted: dict[str, Locked], differences: dict[str, str], gaps: str) -> Iterator[Block]:
    for name, difference in differences.items():
        lines = [f"{name} {difference}."]
        if locked := wanted.get(name):
            lines.append(f"  {locked.kind} from {describe(locked.source)}, {locked.hash}")
            if locked.kind == "mcp":
                lines.append(f"  runs {msgspec.json.encode(locked.source).decode()}")
                given = (f"{tool} ({grant.permission})" for tool, grant in locked.grants.items())
                lines.append(f"  grants {', '.join(given) or 'no tool'}")
                if not ((server := _server(locked)) and server.url):
                    lines.append(f"  {in_words(locked.reach, gaps)}")
            if locked.hooks:
                lines.append("  with hooks, which are shown before they are accepted")
            if locked.dependencies:
                lines.append(f"  with {count(len(locked.dependencies), 'pinned package')}")
            if not locked.portable:
                lines.append("  not portable: its source lies outside the project")
        yield TextBlock("\n".join(lines if locked else [*lines, "  It will be unassigned."]))


def _fits(entry: CatalogEntry, locked: Locked) -> bool:
    return entry.hash == locked.hash and locked.dependencies in ({}, entry.dependencies)


async def _entry(
    catalog: Catalog, installer: Installer, locked: Locked, earlier: dict[str, CatalogEntry]
) -> CatalogEntry:
    """`earlier` has what this sync has already made, such as a server's plugin."""
    owner = plugin_of(locked.id)
    with catalog.store.open() as tables:
        plugin = earlier.get(owner) or tables.own(owner)
        own, versions = tables.own(locked.id), tables.versions(locked.id)
    if own and _fits(own, locked):
        return await installer.listed_afresh(own)
    if plugin and owner != locked.id:
        fetched = await installer.fetch_server(
            plugin, locked.id, locked.source, locked.dependencies
        )
        if fetched.inspection.hash != locked.hash:
            raise FerruleError(f"{locked.id} is refused: its plugin declares another server.")
        return (await installer.build(fetched)).entry
    for other in versions:
        # A pasted server's entry may name the folder of the project that installed it.
        if (
            _fits(other, locked)
            and other.source == locked.source
            and not isinstance(other.source, McpConfig)
        ):
            return await installer.listed_afresh(await installer.copy(other))
    descriptor = Descriptor(
        source=locked.source, id=locked.id, kind=locked.kind, content_hash=locked.hash
    )
    (checked,) = catalog.split_descriptor(descriptor)
    return (await installer.build(await installer.fetch(checked, locked.dependencies))).entry


async def _assignment(
    catalog: Catalog, locked: Locked, entry: CatalogEntry, answers: Answers
) -> Assignment:
    if entry.definitions is None:
        # A colleague's yes to a plugin's hooks is not this user's.
        with catalog.store.open() as tables:
            before = tables.assignment(entry.id)
        hooks = await accepted_hooks(entry, before, None if locked.hooks else False, answers)
        if locked.hooks and not hooks:
            catalog.warn(f"The hooks of {entry.id} stay off, unlike in the lockfile.")
        return Assignment(hooks=hooks)
    offered = entry.definitions.digests()
    expected = {f"tool {name}": grant.sha256 for name, grant in locked.grants.items()} | locked.pins
    for item in sorted(expected.keys() | entry.definitions.only(()).digests().keys()):
        if offered.get(item) != expected.get(item):
            raise FerruleError(f"{locked.id} is refused: its {item} differs from the locked hash.")
    allow = {name: grant.permission for name, grant in locked.grants.items()}
    grant = Grant(allow=allow, explicit=locked.explicit, approved=entry.definitions)
    return Assignment(grant=replace(grant, reach=locked.reach))


def _server(locked: Locked) -> ServerEntry | None:
    if isinstance(locked.source, McpConfig):
        return next(iter(servers_in(locked.source, lambda text: None).values()))
    if isinstance(locked.source, Package):
        return ServerEntry(args=locked.source.args, env=locked.source.env)
    return None
