"""The one install service. The agent's tools, the command line and both UIs stand on it."""

import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.catalog import granting, lockfile, removing, updating
from ferrule.catalog.descriptor import Assign, Descriptor, describe
from ferrule.catalog.entry import Assignment, CatalogEntry
from ferrule.catalog.installer import Built, Installer
from ferrule.catalog.publishing import Ready, outcome_of, publish, same_or_absent
from ferrule.catalog.reports import (
    Changes,
    Inspection,
    InstallCallbacks,
    Listing,
    Outcome,
    Outdated,
    ServerTools,
    ToolsChanged,
)
from ferrule.catalog.sources.fetch import split_descriptor
from ferrule.catalog.sources.staging import Fetched
from ferrule.catalog.store import CatalogStore, NewFolder
from ferrule.catalog.tables import Tables
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import Conflict, FerruleError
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
        self.warn = warn
        self._spawner = spawner
        self._redact = redact

    def listings(self) -> list[Listing]:
        """One for each id, in the version that this project has or would get."""
        self.store.sweep()
        with self.store.open() as tables:
            return [_listing_of(tables.holder(name), name) for name in tables.ids()]

    async def inspect(
        self, descriptor: Descriptor, callbacks: InstallCallbacks = CONSENTING
    ) -> list[Inspection]:
        """Changes nothing and starts no server."""
        wanted = self.split_descriptor(descriptor)
        async with self.installer(callbacks, scratch=True) as installer:
            return [(await installer.fetch(one)).inspection for one in wanted]

    async def install(
        self, descriptor: Descriptor, callbacks: InstallCallbacks = CONSENTING
    ) -> list[Outcome]:
        """All of a descriptor's capabilities are published together, or none is."""
        wanted = self.split_descriptor(descriptor)
        async with self.installer(callbacks) as installer:
            fetched = [await installer.fetch(one) for one in wanted]
            with self.store.open() as tables:
                present = [same_or_absent(tables, it.inspection) for it in fetched]
            await callbacks.confirm([block for it in fetched for block in it.inspection.blocks()])
            ready = [
                await self._make_ready(installer, *each)
                for each in zip(wanted, fetched, present, strict=True)
            ]
            with self._changing([it.built.entry.id for it in ready]) as tables:
                return [publish(tables, it) for it in ready]

    async def offer(self, name: str) -> ServerTools:
        """Starts an enabled server to list its tools. A disabled one's are as they last were."""
        with self.store.open() as tables:
            holder = tables.holder(name)
            entry, grant = holder.entry(name), (holder.assignment(name) or Assignment()).grant
        if entry.enabled:
            async with self.installer(CONSENTING, project=holder.project) as installer:
                entry = await installer.listed_afresh(entry)
        offered = entry.definitions or Definitions()
        tools = {it.name: it.description for it in offered.tools.values()}
        held = grant.drift(offered, grant.tools)
        return ServerTools(tools, describe_definitions(offered), held, offered.digest)

    async def assign(self, request: Assign, callbacks: InstallCallbacks = CONSENTING) -> Outcome:
        with self.store.open() as tables:
            holder = tables.holder(request.id)
            entry, is_own = holder.entry(request.id), holder.own(request.id) is not None
            before = (holder.assignment(request.id) or Assignment()).grant
        if not (entry.enabled or request.activate):
            raise Conflict(f"activate: {entry.id} is disabled. Add --activate to enable it too.")
        async with self.installer(callbacks, project=holder.project) as installer:
            entry, grant = entry if is_own else await installer.copy(entry), None
            if entry.server and (request.is_given or not before.tools):
                if request.is_given:
                    entry = await installer.listed_afresh(entry)
                self._refuse_unseen(entry, request.digest)
                grant = await granting.decide(entry, request, before, callbacks)
            with self._changing([entry.id]) as tables:
                tables.entry(entry.id)
                ready = Ready(Built(entry), grant, True)
                return publish(tables.holder(entry.id), ready, "Assigned")

    def remove(self, name: str, *, uninstall: bool = False) -> Outcome:
        return self.remove_all([name], uninstall=uninstall)[0]

    def remove_all(self, names: Iterable[str], *, uninstall: bool = False) -> list[Outcome]:
        """All of them, or none."""
        names, remove = (
            list(dict.fromkeys(names)),
            removing.uninstall if uninstall else removing.unassign,
        )
        with self._changing(names) as tables:
            outcomes = [remove(tables.holder(name), name) for name in names]
        self.store.sweep()
        return outcomes

    def set_enabled(self, name: str, enabled: bool) -> Outcome:
        with self.store.open(write=True) as tables:
            before = (holder := tables.holder(name)).entry(name)
            tables.set_enabled(name, enabled)
            said = f"{name} is {'enabled' if enabled else 'disabled in every project'}."
            return outcome_of(holder, holder.entry(name), before.enabled != enabled, said)

    async def changes(self, name: str, callbacks: InstallCallbacks = CONSENTING) -> Changes:
        """What `update` would do."""
        async with self.installer(callbacks, scratch=True) as installer:
            return await updating.preview(installer, name)

    async def outdated(self, callbacks: InstallCallbacks = CONSENTING) -> list[Outdated]:
        """This project's entries that `update` would change, or whose source gives no answer."""
        found = []
        async with self.installer(callbacks, scratch=True) as installer:
            for it in (it for it in self.listings() if it.assigned):
                try:
                    if (changes := await updating.preview(installer, it.id)).changed:
                        found.append(Outdated(it.id, it.kind, it.origin, changes.summary))
                except FerruleError as error:
                    found.append(Outdated(it.id, it.kind, it.origin, problem=str(error)))
        return found

    async def update(
        self,
        name: str,
        callbacks: InstallCallbacks = CONSENTING,
        expected_hash: str | None = None,
        *,
        everywhere: bool = False,
    ) -> Outcome:
        """Also restores tampered files. A server's changed tools are then held as drift."""
        async with self.installer(callbacks) as installer:
            return await updating.update(installer, name, expected_hash, everywhere=everywhere)

    async def update_all(
        self, callbacks: InstallCallbacks = CONSENTING, *, everywhere: bool = False
    ) -> list[Outcome]:
        """Each by itself, so that one that fails or is turned down spares the rest."""
        outcomes = []
        async with self.installer(callbacks) as installer:
            for it in (it for it in self.listings() if it.assigned or (everywhere and it.projects)):
                try:
                    outcomes.append(
                        await updating.update(installer, it.id, None, everywhere=everywhere)
                    )
                except FerruleError as error:
                    said = f"{it.id} is not updated: {error}"
                    outcomes.append(Outcome.failure(it.id, it.kind, said, it.enabled, it.assigned))
        return outcomes

    def split_descriptor(self, descriptor: Descriptor) -> list[Descriptor]:
        return split_descriptor(descriptor, self._redact, self.warn)

    @asynccontextmanager
    async def installer(
        self, callbacks: InstallCallbacks, *, project: Path | None = None, scratch: bool = False
    ) -> AsyncIterator[Installer]:
        """With `scratch` it stages outside the catalog, for a look that must change nothing."""
        config = self.config.moved_to(project) if project else self.config
        with (
            callbacks.working(),
            _scratch(config) if scratch else self.store.stages() as new_folder,
        ):
            yield Installer(config, self._spawner, self.warn, callbacks, new_folder)

    async def _make_ready(
        self,
        installer: Installer,
        wanted: Descriptor,
        fetched: Fetched,
        present: CatalogEntry | None,
    ) -> Ready:
        if present is None:
            built = await installer.build(fetched)
        else:
            present = replace(present, source=fetched.inspection.source)
            built = Built(await installer.listed_afresh(present) if wanted.is_given else present)
        entry, grant, callbacks = built.entry, None, installer.callbacks
        with self.store.open() as tables:
            before = (tables.assignment(entry.id) or Assignment()).grant
        if entry.server and (wanted.is_given or not before.approved):
            # Nobody chooses tools for an entry that stays switched off.
            asking = callbacks if wanted.activate else replace(callbacks, ask=CONSENTING.ask)
            grant = await granting.decide(entry, wanted, before, asking, fetched.usual_grants)
        elif wanted.is_given:
            self.warn(f"{entry.id} is a skill, so it has no tools to grant.")
        return Ready(built, grant, wanted.activate)

    def _refuse_unseen(self, entry: CatalogEntry, shown: str | None) -> None:
        if entry.definitions is None or shown in (None, entry.definitions.digest):
            return
        # Kept, so that the next question shows what the server offers now. It grants nothing.
        with self.store.open(write=True) as tables:
            present = (holder := tables.holder(entry.id)).entry(entry.id)
            if present.hash == entry.hash:
                owner = holder if holder.own(entry.id) else tables.at(tables.owner(present))
                owner.put(replace(present, definitions=entry.definitions))
        raise ToolsChanged(
            f"digest: {entry.id} has changed its tools since they were shown, so nothing is "
            "granted. Look at them again."
        )

    @contextmanager
    def _changing(self, names: Sequence[str]) -> Iterator[Tables]:
        """One transaction, after which existing lockfiles are brought up to date."""
        with self.store.open(write=True) as tables:
            holders = {name: tables.holder(name).project for name in names}
            yield tables
            changed = defaultdict[Path, list[str]](list)
            for name in names:
                for project in {holders[name], tables.holder(name).project}:
                    changed[project].append(name)
        for project, ids in changed.items():
            lockfile.keep_current(self.config.places.at(project), ids, self.warn)


@contextmanager
def _scratch(config: Config) -> Iterator[NewFolder]:
    with tempfile.TemporaryDirectory(prefix="ferrule-", dir=config.env.get("TMPDIR")) as folder:
        yield lambda: Path(tempfile.mkdtemp(dir=folder))


def _listing_of(tables: Tables, name: str) -> Listing:
    entry = tables.entry(name)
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
        projects=tuple(map(str, tables.projects(entry.id))),
    )


def _prompt_bytes(entry: CatalogEntry, given: Assignment) -> int:
    if entry.definitions is None:
        return len(msgspec.json.encode((entry.id, entry.description)))
    granted = entry.definitions.only(given.grant.tools).tools.values()
    return sum(len(msgspec.json.encode((it.name, it.description, it.schema))) for it in granted)
