"""The one install service. The agent's tools, the command line and both UIs stand on it."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog import grants, lockfile
from ferrule.catalog.assigned import database_of
from ferrule.catalog.descriptor import Assign, Descriptor, Wanted, describe, unpinned
from ferrule.catalog.installer import Built, Installer, files_hash
from ferrule.catalog.reports import Changes, Inspection, Listing, Outcome, Watcher
from ferrule.catalog.sources.fetch import singles
from ferrule.catalog.sources.staging import Fetched
from ferrule.catalog.store import Assignment, Entry, Store, Tables
from ferrule.catalog.updates import changes_between
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.mcpclient import AssignedServer
from ferrule.system.redact import Redactor
from ferrule.system.spawner import Spawner

CONSENTING = Watcher()


class _Ready(Struct, frozen=True):
    built: Built
    assignment: Assignment | None
    """None keeps the grants that the project has."""
    activate: bool


class Catalog:
    def __init__(
        self,
        config: Config,
        spawner: Spawner,
        redact: Redactor,
        warn: Warn,
        held: Callable[[AssignedServer], Sequence[str]],
    ) -> None:
        self.config = config
        self.store = Store(database_of(config.places), config.places.workspace)
        self.installer = Installer(config, spawner, warn)
        self._redact = redact
        self._warn = warn
        self._held = held

    def listings(self) -> list[Listing]:
        self.store.sweep()
        with self.store.open() as tables:
            return [self._listing(tables, entry) for entry in tables.entries()]

    async def inspect(
        self, descriptor: Descriptor, watcher: Watcher = CONSENTING
    ) -> list[Inspection]:
        """Changes nothing and starts no server."""
        found = []
        with _progress(watcher):
            for one in self.singles(descriptor):
                with self.installer.scratch() as folder:
                    found.append(
                        (await self.installer.fetch(one, Path(folder), watcher)).inspection
                    )
        return found

    async def install(self, descriptor: Descriptor, watcher: Watcher = CONSENTING) -> list[Outcome]:
        """All of a descriptor's capabilities are published together, or none is."""
        wanted = self.singles(descriptor)
        with _progress(watcher), ExitStack() as stages:
            folders = [stages.enter_context(self.store.stage()) for _ in wanted]
            pairs = zip(wanted, folders, strict=True)
            fetched = [await self.installer.fetch(one, folder, watcher) for one, folder in pairs]
            with self.store.open() as tables:
                present = [_same_or_absent(tables, it.inspection) for it in fetched]
            await watcher.confirm([block for it in fetched for block in it.inspection.blocks()])
            ready = [
                await self._make_ready(*each, watcher)
                for each in zip(wanted, fetched, folders, present, strict=True)
            ]
            with self._changing([it.built.entry.id for it in ready]) as tables:
                return [_publish(tables, it) for it in ready]

    async def assign(self, request: Assign, watcher: Watcher = CONSENTING) -> Outcome:
        with self.store.open() as tables:
            entry, before = tables.entry(request.id), tables.assignment(request.id)
        if not (entry.enabled or request.activate):
            raise Conflict(f"activate: {entry.id} is disabled. Add --activate to enable it too.")
        assignment = None
        if entry.server and (request.is_given or not (before and before.allow)):
            with _progress(watcher):
                entry = await self._listed_afresh(entry, request.is_given, watcher)
                assignment = await _grant(entry, request, (), watcher)
        with self._changing([entry.id]) as tables:
            tables.entry(entry.id)
            return _publish(tables, _Ready(Built(entry), assignment, True), "Assigned")

    def remove(self, name: str, *, uninstall: bool = False) -> Outcome:
        with self._changing([name]) as tables:
            entry, assigned = tables.entry(name), tables.assignment(name) is not None
            tables.assign(name, None)
            if uninstall and (others := tables.projects(name)):
                raise Conflict(
                    f"uninstall: {name} is used by {', '.join(others)}. Remove it there first."
                )
            said = f"{name} is no longer assigned here. It stays installed."
            outcome = _outcome(tables, entry, assigned, said)
            if uninstall:
                tables.delete(name)
                outcome = replace(
                    outcome, changed=True, enabled=False, message=f"Uninstalled {name}."
                )
        self.store.sweep()
        return outcome

    def set_enabled(self, name: str, enabled: bool) -> Outcome:
        with self._changing([name]) as tables:
            before = tables.entry(name)
            tables.put(entry := replace(before, enabled=enabled))
            said = f"{name} is {'enabled' if enabled else 'disabled in every project'}."
            return _outcome(tables, entry, before.enabled != enabled, said)

    async def changes(self, name: str, watcher: Watcher = CONSENTING) -> Changes:
        """What `update` would do."""
        with _progress(watcher), self.installer.scratch() as folder:
            return (await self._fetch_newer(name, Path(folder), None, watcher))[2]

    async def update(
        self, name: str, watcher: Watcher = CONSENTING, expected_hash: str | None = None
    ) -> Outcome:
        """Also restores tampered files. A server's changed tools are then held as drift."""
        with _progress(watcher), self.store.stage() as folder:
            old, fetched, changes = await self._fetch_newer(name, folder, expected_hash, watcher)
            if not changes.changed:
                with self.store.open() as tables:
                    return _outcome(tables, old, False, f"{name} is up to date.")
            await watcher.confirm(changes.blocks)
            built = await self.installer.build(fetched, folder, watcher)
            with self._changing([name], everywhere=True) as tables:
                tables.put(entry := replace(built.entry, enabled=tables.entry(name).enabled))
                said = f"Updated {name} from {describe(entry.source)}."
                if entry.definitions != old.definitions:
                    said += f" Tools that changed are held until `ferrule mcp approve {name}`."
                return _outcome(tables, entry, True, said)

    def singles(self, descriptor: Descriptor) -> list[Descriptor]:
        return singles(descriptor, self._redact, self._warn)

    def is_intact(self, entry: Entry) -> bool:
        return files_hash(self.store.folders / entry.folder, entry.kind) == entry.files_hash

    async def _fetch_newer(
        self, name: str, folder: Path, expected_hash: str | None, watcher: Watcher
    ) -> tuple[Entry, Fetched, Changes]:
        with self.store.open() as tables:
            old = tables.entry(name)
        descriptor = Descriptor(source=unpinned(old.source), id=name, content_hash=expected_hash)
        fetched = await self.installer.fetch(descriptor, folder, watcher)
        before, intact = (
            self.store.folders / old.folder,
            await asyncio.to_thread(self.is_intact, old),
        )
        found = fetched.inspection
        return (
            old,
            fetched,
            await asyncio.to_thread(changes_between, old, before, intact, found, folder),
        )

    async def _make_ready(
        self,
        wanted: Descriptor,
        fetched: Fetched,
        folder: Path,
        present: Entry | None,
        watcher: Watcher,
    ) -> _Ready:
        if present is None:
            built, before = await self.installer.build(fetched, folder, watcher), None
        else:
            built = Built(await self._listed_afresh(present, wanted.is_given, watcher))
            with self.store.open() as tables:
                before = tables.assignment(present.id)
        assignment = None
        if built.entry.server and (wanted.is_given or before is None):
            asking = watcher if wanted.activate else CONSENTING
            assignment = await _grant(built.entry, wanted, fetched.usual_grants, asking)
        return _Ready(built, assignment, wanted.activate)

    async def _listed_afresh(self, entry: Entry, needed: bool, watcher: Watcher) -> Entry:
        """A grant is for the tools that the server offers now."""
        if not (entry.server and needed):
            return entry
        watcher.step(f"Starting {entry.id} to list its tools")
        return replace(entry, definitions=(await self.installer.probe(entry.id, entry.server))[0])

    @contextmanager
    def _changing(self, names: Iterable[str], *, everywhere: bool = False) -> Iterator[Tables]:
        """One transaction, after which existing lockfiles are brought up to date."""
        with self.store.open(write=True) as tables:
            yield tables
        for name in names:
            with self.store.open() as tables:
                others = tables.projects(name) if everywhere else []
            for config in (self.config, *(self.config.moved_to(Path(path)) for path in others)):
                try:
                    lockfile.keep_current(config.places, name)
                except (FerruleError, OSError) as error:
                    self._warn(f"The lockfile was not brought up to date: {error}")

    def _listing(self, tables: Tables, entry: Entry) -> Listing:
        given = tables.assignment(entry.id) or Assignment(active=False)
        offered = entry.definitions.tools if entry.definitions else {}
        held: Sequence[str] = ()
        if entry.server and given.active and given.pinned:
            server = AssignedServer(
                entry.id, entry.server, given.pinned, given.allow, given.explicit
            )
            held = self._held(server)
        told = [
            (it.name, it.description, it.schema)
            for it in offered.values()
            if it.name in given.allow
        ]
        return Listing(
            id=entry.id,
            kind=entry.kind,
            enabled=entry.enabled,
            assigned=given.active,
            source=entry.source,
            origin=describe(entry.source),
            description=entry.description,
            hash=entry.hash,
            tools=tuple(offered),
            grants=given.allow,
            held=tuple(held),
            prompt_bytes=sum(
                len(msgspec.json.encode(it))
                for it in (told if entry.server else [(entry.id, entry.description)])
            ),
            projects=tuple(tables.projects(entry.id)),
        )


@contextmanager
def _progress(watcher: Watcher) -> Iterator[None]:
    try:
        yield
    finally:
        watcher.step("Done", finished=True)


async def _grant(
    entry: Entry, wanted: Wanted, usual: Sequence[str], watcher: Watcher
) -> Assignment:
    assert entry.definitions is not None
    if usual and wanted.allow_tools is None:
        names = [name for name in usual if name in entry.definitions.tools]
        wanted = Wanted(allow_tools=dict.fromkeys(names, wanted.tool_permission or "exec"))
    elif not wanted.is_given:
        wanted = await grants.chosen(entry.id, entry.definitions, watcher)
    return grants.granted(entry.id, wanted, entry.definitions)


def _same_or_absent(tables: Tables, found: Inspection | Entry) -> Entry | None:
    present = tables.find(found.id)
    if present and present.hash != found.hash:
        raise Conflict(
            f"id: {found.id} is already installed with other content, from "
            f"{describe(present.source)}. Run `ferrule capability update {found.id}`, or give "
            "another id."
        )
    return present


def _publish(tables: Tables, ready: _Ready, verb: str = "") -> Outcome:
    """Looks again inside the transaction, since another process may have been faster."""
    new = ready.built.entry
    present, before = _same_or_absent(tables, new), tables.assignment(new.id)
    entry = replace(present, definitions=new.definitions) if present else new
    entry = replace(entry, enabled=entry.enabled or ready.activate)
    active = ready.activate or bool(before and before.active)
    assignment = replace(ready.assignment or before or Assignment(), active=active)
    tables.put(entry)
    tables.assign(entry.id, assignment if active or assignment.allow else None)
    changed = (present, before) != (entry, tables.assignment(entry.id))
    noun = "skill" if entry.kind == "skill" else "MCP server"
    said = f"{verb or ('Already installed:' if present else 'Installed')} the {noun} {entry.id}."
    if not (active and entry.enabled):
        said += f" To use it here, run `ferrule capability assign {entry.id} --activate`."
    elif entry.definitions is not None:
        said += f" {grants.in_words(entry.id, assignment, entry.definitions)}"
    else:
        said += " It is ready in this project."
    return replace(_outcome(tables, entry, changed, said), screenshot=ready.built.screenshot)


def _outcome(tables: Tables, entry: Entry, changed: bool, message: str) -> Outcome:
    given = tables.assignment(entry.id) or Assignment(active=False)
    return Outcome(
        id=entry.id,
        kind=entry.kind,
        changed=changed,
        enabled=entry.enabled,
        assigned=given.active,
        message=message,
        tools=tuple(entry.definitions.tools if entry.definitions else ()),
        grants=given.allow,
    )
