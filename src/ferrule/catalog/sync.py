"""Makes the team's layer of a project what its lockfile says, or changes nothing."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator

import msgspec
from msgspec.structs import replace

from ferrule.catalog.actions.installer import Installer
from ferrule.catalog.actions.keys import store_missing
from ferrule.catalog.actions.listings import waits_for
from ferrule.catalog.actions.plugin_states import accepted_hooks
from ferrule.catalog.folders.installed_files import is_intact
from ferrule.catalog.plugins.servers import OWN_VARIABLES
from ferrule.catalog.service import Catalog
from ferrule.catalog.sources.pasted import servers_in
from ferrule.catalog.storage import lockfile
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.grants import Grant
from ferrule.catalog.storage.lockfile import Locked
from ferrule.catalog.types.decisions import NO, Answers, Decision
from ferrule.catalog.types.descriptor import Descriptor, McpConfig, Package, describe
from ferrule.catalog.types.parts import Switches, plugin_of
from ferrule.catalog.types.reports import MissingKeys, NeedsLogin
from ferrule.config.key_store import KeyStore
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import count
from ferrule.mcpclient import Definitions, ServerEntry
from ferrule.mcpclient.keys import missing_keys
from ferrule.mcpclient.reach import in_words

_AT_ONCE = 12


async def check(catalog: Catalog) -> dict[str, str]:
    """By id, each difference from the lockfile, tampered files included."""
    places = lockfile.project_places(catalog.config.places)
    tampered = _tampered(catalog, lockfile.read(places))
    return await shadowed(catalog) | lockfile.differences(places) | tampered


async def shadowed(catalog: Catalog) -> dict[str, str]:
    """The locked entries that a file's skill or server displaces. No sync can mend that."""
    wanted = lockfile.read(lockfile.project_places(catalog.config.places))
    return {
        it.id: f"is shadowed by {it.origin}, so what is locked does not hold. Rename that one"
        for it in await catalog.in_files()
        if it.wins and it.id in wanted and wanted[it.id].kind == it.kind
    }


def waiting(catalog: Catalog) -> dict[str, str]:
    """By id, the key or login that each synced server still lacks."""
    with catalog.store.open() as tables:
        lacks = {it.id: waits_for(it, given, catalog.config) for it, given in tables.assigned()}
    return {name: what for name, what in lacks.items() if what}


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
    with catalog.store.open() as tables:
        untried = [it.id for it, given in tables.assigned() if given.grant.awaited is not None]
        for name in (it for it in differences if it in wanted and ":" not in it):
            if (layer := tables.holder(name).layer) != "team":
                catalog.warn(f"The locked {name} will hold here, and not your {layer} layer's.")
    if differences:
        shown = list(_plan(wanted, differences, catalog.gaps()))
        await answers.require(Decision.of("consent", "", "Make these changes?", shown))
    store = KeyStore(places, catalog.warn)
    await store_missing("The lockfile", unset_variables(catalog), store, answers)
    if differences or untried:
        todo = [it for it in wanted.values() if it.id in differences or it.id in untried]
        async with catalog.installer(answers, project=places.workspace) as installer:
            installer.reaches = {name: it.reach for name, it in wanted.items()}
            entries = await _entries(catalog, installer, todo)
            given = [await _assignment(catalog, it, entries[it.id], answers) for it in todo]
            with catalog.store.open(write=True) as tables:
                for name in sorted(differences.keys() - wanted.keys()):
                    if tables.assignment(name):  # A plugin has taken its servers with it.
                        tables.unassign(name)
                for locked, assignment in zip(todo, given, strict=True):
                    tables.put(entries[locked.id])
                    tables.assign(locked.id, assignment)
                    tables.set_switches(locked.id, Switches().plus(locked.switches))
                    tables.set_enabled(locked.id, True)
                for locked in todo:
                    tables.settle_parts(locked.id, revive=False)
            for note in tables.handover.take_notes():
                catalog.warn(note)
    catalog.update_links()
    return differences


async def _entries(
    catalog: Catalog, installer: Installer, todo: list[Locked]
) -> dict[str, CatalogEntry]:
    """Builds them all side by side. No server starts before every source has passed its hash."""
    builds: dict[str, asyncio.Task[CatalogEntry]] = {}
    room = asyncio.Semaphore(_AT_ONCE)

    async def build(locked: Locked) -> CatalogEntry:
        owner = plugin_of(locked.id)
        plugin = await builds[owner] if owner != locked.id and owner in builds else None
        async with room:
            return await _entry(catalog, installer, locked, plugin)

    async def start(entry: CatalogEntry) -> CatalogEntry:
        try:
            async with room:
                return await installer.listed_afresh(entry)
        except (MissingKeys, NeedsLogin):
            return replace(entry, definitions=None)

    builds |= {it.id: asyncio.create_task(build(it)) for it in todo}
    built = await _all(builds.values())
    # The user has been asked for the missing keys once, for all servers together.
    installer.answers = replace(installer.answers, given={"missing_keys": NO})
    return {it.id: it for it in await _all(map(start, built))}


async def _all(work: Iterable[Awaitable[CatalogEntry]]) -> list[CatalogEntry]:
    """Lets each end before it raises the first failure, so that none writes to a swept folder."""
    entries = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        entries.append(result)
    return entries


def _tampered(catalog: Catalog, wanted: dict[str, Locked]) -> dict[str, str]:
    """Of this project's own entries, where they would stay."""
    with catalog.store.open() as tables:
        owns = map(tables.own, filter(tables.assignment, wanted))
        entries = [it for it in owns if it and _fits(it, wanted[it.id])]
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
            if locked.switches.off:
                lines.append(f"  without {', '.join(locked.switches.off)}")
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
    catalog: Catalog, installer: Installer, locked: Locked, plugin: CatalogEntry | None
) -> CatalogEntry:
    """Starts nothing. `plugin` is a server's own, if this sync has built it."""
    owner = plugin_of(locked.id)
    with catalog.store.open() as tables:
        plugin = plugin or tables.own(owner)
        own, versions = tables.own(locked.id), tables.versions(locked.id)
        is_left = tables.assignment(locked.id) is None
    if own and is_left and not is_intact(installer.folders / own.folder, own.kind, own.files_hash):
        own = None
    if own and _fits(own, locked):
        return own
    if plugin and owner != locked.id:
        fetched = await installer.fetch_server(
            plugin, locked.id, locked.source, locked.dependencies
        )
        if fetched.inspection.hash != locked.hash:
            raise FerruleError(f"{locked.id} is refused: its plugin declares another server.")
        return (await installer.build(fetched, start=False)).entry
    for other in versions:
        # A pasted server's entry may name the folder of the project that installed it.
        if (
            _fits(other, locked)
            and other.source == locked.source
            and not isinstance(other.source, McpConfig)
        ):
            return await installer.copy(other)
    descriptor = Descriptor(
        source=locked.source, id=locked.id, kind=locked.kind, content_hash=locked.hash
    )
    (checked,) = catalog.split_descriptor(descriptor)
    fetched = await installer.fetch(checked, locked.dependencies)
    return (await installer.build(fetched, start=False)).entry


async def _assignment(
    catalog: Catalog, locked: Locked, entry: CatalogEntry, answers: Answers
) -> Assignment:
    if entry.server is None:
        # A colleague's yes to a plugin's hooks is not this user's.
        with catalog.store.open() as tables:
            before = tables.assignment(entry.id)
        hooks = await accepted_hooks(entry, before, None if locked.hooks else False, answers)
        if locked.hooks and not hooks:
            catalog.warn(f"The hooks of {entry.id} stay off, unlike in the lockfile.")
        return Assignment(hooks=hooks)
    allow = {name: grant.permission for name, grant in locked.grants.items()}
    grant = Grant(allow=allow, explicit=locked.explicit, reach=locked.reach, awaited=locked.digests)
    if entry.definitions is None:
        return Assignment(grant=replace(grant, approved=Definitions()))
    if unlike := grant.unlike_awaited(entry.definitions):
        raise FerruleError(f"{locked.id} is refused: its {unlike[0]} differs from the locked hash.")
    return Assignment(grant=replace(grant, approved=entry.definitions, awaited=None))


def _server(locked: Locked) -> ServerEntry | None:
    if isinstance(locked.source, McpConfig):
        return next(iter(servers_in(locked.source, lambda text: None).values()))
    if isinstance(locked.source, Package):
        return ServerEntry(args=locked.source.args, env=locked.source.env)
    return None
