"""The one install service. The agent's tools, the command line and both UIs stand on it."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.catalog import granting, lockfile
from ferrule.catalog.descriptor import Assign, Descriptor, describe, unpinned
from ferrule.catalog.grants import Grant
from ferrule.catalog.installer import Built, Installer
from ferrule.catalog.publishing import Ready, outcome_of, publish, same_or_absent
from ferrule.catalog.reports import (
    Changes,
    Inspection,
    InstallCallbacks,
    Listing,
    Outcome,
    ServerTools,
    ToolsChanged,
)
from ferrule.catalog.sources.fetch import split_descriptor
from ferrule.catalog.sources.staging import Fetched
from ferrule.catalog.store import Assignment, CatalogEntry, CatalogStore, Tables
from ferrule.catalog.updates import changes_between
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import Conflict
from ferrule.mcpclient import Definitions
from ferrule.mcpclient import describe as describe_definitions
from ferrule.system.redact import Redactor
from ferrule.system.spawner import Spawner

CONSENTING = InstallCallbacks()


class Catalog:
    def __init__(
        self,
        config: Config,
        spawner: Spawner,
        redact: Redactor,
        warn: Warn,
    ) -> None:
        self.config = config
        self.store = CatalogStore(config.places)
        self.installer = Installer(config, spawner, warn)
        self._redact = redact
        self.warn = warn

    def listings(self) -> list[Listing]:
        self.store.sweep()
        with self.store.open() as tables:
            return [_listing_of(tables, entry) for entry in tables.entries()]

    async def inspect(
        self, descriptor: Descriptor, callbacks: InstallCallbacks = CONSENTING
    ) -> list[Inspection]:
        """Changes nothing and starts no server."""
        found = []
        with callbacks.working():
            for one in self.split_descriptor(descriptor):
                with self.installer.scratch() as folder:
                    found.append(
                        (await self.installer.fetch(one, Path(folder), callbacks)).inspection
                    )
        return found

    async def install(
        self, descriptor: Descriptor, callbacks: InstallCallbacks = CONSENTING
    ) -> list[Outcome]:
        """All of a descriptor's capabilities are published together, or none is."""
        wanted = self.split_descriptor(descriptor)
        with callbacks.working(), ExitStack() as stages:
            folders = [stages.enter_context(self.store.stage()) for _ in wanted]
            pairs = zip(wanted, folders, strict=True)
            fetched = [await self.installer.fetch(one, folder, callbacks) for one, folder in pairs]
            with self.store.open() as tables:
                present = [same_or_absent(tables, it.inspection) for it in fetched]
            await callbacks.confirm([block for it in fetched for block in it.inspection.blocks()])
            ready = [
                await self._make_ready(*each, callbacks)
                for each in zip(wanted, fetched, folders, present, strict=True)
            ]
            with self._changing([it.built.entry.id for it in ready]) as tables:
                return [publish(tables, it) for it in ready]

    async def offer(self, name: str) -> ServerTools:
        """Starts an enabled server to list its tools. A disabled one's are as they last were."""
        with self.store.open() as tables:
            entry, grant = tables.entry(name), (tables.assignment(name) or Assignment()).grant
        if entry.enabled:
            entry = await self.installer.listed_afresh(entry, CONSENTING)
        offered = entry.definitions or Definitions()
        tools = {it.name: it.description for it in offered.tools.values()}
        held = grant.drift(offered, grant.tools)
        return ServerTools(tools, describe_definitions(offered), held, offered.digest)

    async def assign(self, request: Assign, callbacks: InstallCallbacks = CONSENTING) -> Outcome:
        with self.store.open() as tables:
            entry = tables.entry(request.id)
            before = (tables.assignment(request.id) or Assignment()).grant
        if not (entry.enabled or request.activate):
            raise Conflict(f"activate: {entry.id} is disabled. Add --activate to enable it too.")
        grant = None
        if entry.server and (request.is_given or not before.tools):
            with callbacks.working():
                if request.is_given:
                    entry = await self.installer.listed_afresh(entry, callbacks)
                self._refuse_unseen(entry, request.digest)
                grant = await granting.decide(entry, request, before, callbacks)
        with self._changing([entry.id]) as tables:
            tables.entry(entry.id)
            return publish(tables, Ready(Built(entry), grant, True), "Assigned")

    def remove(self, name: str, *, uninstall: bool = False) -> Outcome:
        with self._changing([name]) as tables:
            entry, assigned = tables.entry(name), tables.assignment(name) is not None
            tables.assign(name, None)
            if uninstall and (others := tables.projects(name)):
                raise Conflict(
                    f"uninstall: {name} is used by {', '.join(others)}. Remove it there first."
                )
            said = f"{name} {'is no longer' if assigned else 'was not'} assigned here."
            said += " It stays installed."
            outcome = outcome_of(tables, entry, assigned, said)
            if uninstall:
                tables.delete(name)
                said = " ".join([f"Uninstalled {name}.", *tables.handover.take_notes()])
                outcome = replace(outcome, changed=True, enabled=False, message=said)
        self.store.sweep()
        return outcome

    def set_enabled(self, name: str, enabled: bool) -> Outcome:
        with self._changing([name]) as tables:
            before = tables.entry(name)
            tables.put(entry := replace(before, enabled=enabled))
            said = f"{name} is {'enabled' if enabled else 'disabled in every project'}."
            return outcome_of(tables, entry, before.enabled != enabled, said)

    async def changes(self, name: str, callbacks: InstallCallbacks = CONSENTING) -> Changes:
        """What `update` would do."""
        with callbacks.working(), self.installer.scratch() as folder:
            return (await self._fetch_newer(name, Path(folder), None, callbacks))[2]

    async def update(
        self, name: str, callbacks: InstallCallbacks = CONSENTING, expected_hash: str | None = None
    ) -> Outcome:
        """Also restores tampered files. A server's changed tools are then held as drift."""
        with callbacks.working(), self.store.stage() as folder:
            old, fetched, changes = await self._fetch_newer(name, folder, expected_hash, callbacks)
            if not changes.changed:
                with self.store.open() as tables:
                    return outcome_of(tables, old, False, f"{name} is up to date.")
            await callbacks.confirm(changes.blocks)
            built = await self.installer.build(fetched, folder, callbacks)
            with self._changing([name], everywhere=True) as tables:
                tables.put(entry := replace(built.entry, enabled=tables.entry(name).enabled))
                said = f"Updated {name} from {describe(entry.source)}."
                if entry.definitions != old.definitions:
                    said += f" Tools that changed are held until `ferrule mcp approve {name}`."
                return outcome_of(tables, entry, True, said)

    def split_descriptor(self, descriptor: Descriptor) -> list[Descriptor]:
        return split_descriptor(descriptor, self._redact, self.warn)

    async def _fetch_newer(
        self, name: str, folder: Path, expected_hash: str | None, callbacks: InstallCallbacks
    ) -> tuple[CatalogEntry, Fetched, Changes]:
        with self.store.open() as tables:
            old = tables.entry(name)
        descriptor = Descriptor(source=unpinned(old.source), id=name, content_hash=expected_hash)
        fetched = await self.installer.fetch(descriptor, folder, callbacks)
        before = self.store.folders / old.folder
        changes = await asyncio.to_thread(changes_between, old, before, fetched.inspection, folder)
        return old, fetched, changes

    async def _make_ready(
        self,
        wanted: Descriptor,
        fetched: Fetched,
        folder: Path,
        present: CatalogEntry | None,
        callbacks: InstallCallbacks,
    ) -> Ready:
        before = None
        if present is None:
            built = await self.installer.build(fetched, folder, callbacks)
        else:
            if wanted.is_given:
                present = await self.installer.listed_afresh(present, callbacks)
            built = Built(present)
            with self.store.open() as tables:
                before = tables.assignment(present.id)
        entry, grant = built.entry, None
        if entry.server and (wanted.is_given or before is None):
            # Nobody chooses tools for an entry that stays switched off.
            asking = callbacks if wanted.activate else replace(callbacks, ask=CONSENTING.ask)
            earlier = before.grant if before else Grant()
            grant = await granting.decide(entry, wanted, earlier, asking, fetched.usual_grants)
        elif wanted.is_given:
            self.warn(f"{entry.id} is a skill, so it has no tools to grant.")
        return Ready(built, grant, wanted.activate)

    def _refuse_unseen(self, entry: CatalogEntry, shown: str | None) -> None:
        if entry.definitions is None or shown in (None, entry.definitions.digest):
            return
        # Kept, so that the next question shows what the server offers now. It grants nothing.
        with self.store.open(write=True) as tables:
            if present := same_or_absent(tables, entry):
                tables.put(replace(present, definitions=entry.definitions))
        raise ToolsChanged(
            f"digest: {entry.id} has changed its tools since they were shown, so nothing is "
            "granted. Look at them again."
        )

    @contextmanager
    def _changing(self, names: Iterable[str], *, everywhere: bool = False) -> Iterator[Tables]:
        """One transaction, after which existing lockfiles are brought up to date."""
        with self.store.open(write=True) as tables:
            yield tables
        for name in names:
            with self.store.open() as tables:
                others = tables.projects(name) if everywhere else []
            for config in (self.config, *(self.config.moved_to(Path(path)) for path in others)):
                lockfile.keep_current(config.places, name, self.warn)


def _listing_of(tables: Tables, entry: CatalogEntry) -> Listing:
    given = tables.assignment(entry.id) or Assignment(active=False)
    held: tuple[str, ...] = ()
    if entry.server and given.active:
        found = given.grant.for_entry(entry.server).held(entry.server)
        held = (*map(str, found.items), *(f"new tool {name}" for name in found.ungranted))
    return Listing(
        id=entry.id,
        kind=entry.kind,
        enabled=entry.enabled,
        assigned=given.active,
        source=entry.source,
        origin=describe(entry.source),
        description=entry.description,
        hash=entry.hash,
        tools=entry.tools,
        grants=given.grant.tools,
        held=held,
        prompt_bytes=_prompt_bytes(entry, given),
        projects=tuple(tables.projects(entry.id)),
    )


def _prompt_bytes(entry: CatalogEntry, given: Assignment) -> int:
    if entry.definitions is None:
        return len(msgspec.json.encode((entry.id, entry.description)))
    granted = entry.definitions.only(given.grant.tools).tools.values()
    return sum(len(msgspec.json.encode((it.name, it.description, it.schema))) for it in granted)
