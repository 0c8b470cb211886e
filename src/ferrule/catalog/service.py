"""The one install service. The agent's tools, the command line and both UIs stand on it."""

import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from msgspec.structs import replace

from ferrule.catalog.actions import assigning, granting, installing, removing, updating
from ferrule.catalog.actions.installer import Installer
from ferrule.catalog.actions.installing import InstallPlan
from ferrule.catalog.actions.listings import listing_of
from ferrule.catalog.actions.plugin_states import refuse_part, whole_id
from ferrule.catalog.actions.publishing import outcome_of, publish
from ferrule.catalog.connect.links import keep_current
from ferrule.catalog.sources.fetch import split_descriptor
from ferrule.catalog.storage import lockfile
from ferrule.catalog.storage.entry import Assignment
from ferrule.catalog.storage.store import CatalogStore, NewFolder
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.decisions import CONSENTING, Answers
from ferrule.catalog.types.descriptor import Assign, Descriptor
from ferrule.catalog.types.parts import plugin_of
from ferrule.catalog.types.reports import (
    Changes,
    Inspection,
    Listing,
    Outcome,
    Outdated,
    ServerTools,
)
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError
from ferrule.mcpclient import Definitions
from ferrule.mcpclient import describe as describe_definitions
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner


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
            return [
                listing_of(tables.holder(name), name, self.config, self.gaps)
                for name in tables.ids()
            ]

    def listing(self, name: str) -> Listing:
        with self.store.open() as tables:
            return listing_of(tables.holder(name), plugin_of(name), self.config, self.gaps)

    def gaps(self) -> str:
        """What this system does not enforce of a server's reach, or nothing."""
        return self._spawner.sandbox.server_gaps()

    async def inspect(
        self, descriptor: Descriptor, answers: Answers = CONSENTING
    ) -> list[Inspection]:
        """Changes nothing and starts no server."""
        wanted = self.split_descriptor(descriptor)
        async with self.installer(answers, scratch=True) as installer:
            staged = await installing.stage_all(installer, wanted)
            found = await installing.inspections(staged)
        for text in filter(None, [*(it.message for it in staged.failures), staged.chosen.left_out]):
            self.warn(text)
        return found

    @asynccontextmanager
    async def plan(
        self, descriptor: Descriptor, answers: Answers = CONSENTING
    ) -> AsyncIterator[InstallPlan]:
        """Fetches a request, and gives its open decisions. The plan lasts as long as the block.

        `answers` is for what comes before a fetch, such as which members of a collection.
        """
        wanted = self.split_descriptor(descriptor)
        async with self.installer(answers) as installer:
            yield await installing.make_plan(installer, wanted)

    async def apply(self, plan: InstallPlan, answers: Answers = CONSENTING) -> list[Outcome]:
        """Publishes all at once. Only in a collection does one that fails spare the rest."""
        ready = await installing.make_ready(plan, answers)
        with self._changing([it.built.entry.id for it in ready]) as tables:
            *outcomes, last = [*(publish(tables, it) for it in ready), *plan.failures]
        return [*outcomes, replace(last, message=f"{last.message}\n{plan.chosen.left_out}".strip())]

    async def install(self, descriptor: Descriptor, answers: Answers = CONSENTING) -> list[Outcome]:
        async with self.plan(descriptor, answers) as plan:
            return await self.apply(plan, answers)

    def target(self, name: str, *, to_grant: bool = False) -> assigning.AssignmentTarget:
        with self.store.open() as tables:
            return assigning.target_of(tables, name, to_grant=to_grant)

    async def offer(self, name: str, answers: Answers = CONSENTING) -> ServerTools:
        """Starts an enabled server to list its tools. A disabled one's are as they last were."""
        target = self.target(name)
        entry, grant = target.entry, (target.given or Assignment()).grant
        if entry.enabled:
            async with self.installer(answers, project=target.project) as installer:
                entry = await assigning.started(installer, target)
        offered = entry.definitions or Definitions()
        tools = {it.name: it.description for it in offered.tools.values()}
        held = grant.drift(offered, grant.tools)
        details, safe = describe_definitions(offered), granting.usual_tools(entry)
        return ServerTools(tools, details, held, offered.digest, grant.tools, safe)

    async def assign(self, request: Assign, answers: Answers = CONSENTING) -> Outcome:
        target = self.target(request.id, to_grant=request.is_given or request.is_about_reach)
        assigning.refuse_if_changed(target, request)
        async with self.installer(answers, project=target.project) as installer:
            installer.wanted[target.id] = request
            ready = await assigning.make_ready(installer, target, request)
            with self._changing([target.id]) as tables:
                # It, or its plugin, may have been removed while the user was asked.
                assigning.refuse_if_changed(assigning.target_of(tables, target.id), request)
                return publish(tables.holder(target.id), ready, "Assigned")

    def remove(self, name: str, *, uninstall: bool = False) -> Outcome:
        return self.remove_all([name], uninstall=uninstall)[0]

    def remove_all(self, names: Iterable[str], *, uninstall: bool = False) -> list[Outcome]:
        """All of them, or none."""
        with self.store.open() as tables:
            names = list(dict.fromkeys(whole_id(tables, name) for name in names))
        remove = removing.uninstall if uninstall else removing.unassign
        with self._changing(names) as tables:
            outcomes = [remove(tables.holder(name), name) for name in names]
        self.store.sweep()
        return outcomes

    def set_enabled(self, name: str, enabled: bool) -> Outcome:
        refuse_part(name)
        with self.store.open(write=True) as tables:
            before = (holder := tables.holder(name)).entry(name)
            tables.set_enabled(name, enabled)
            said = f"{name} is {'enabled' if enabled else 'disabled in every project'}."
            outcome = outcome_of(holder, holder.entry(name), before.enabled != enabled, said)
        self.update_links(self.listing(name).projects)
        return outcome

    async def changes(self, name: str, answers: Answers = CONSENTING) -> Changes:
        """What `update` would do."""
        async with self.installer(answers, scratch=True) as installer:
            return await updating.preview(installer, name)

    async def outdated(self, answers: Answers = CONSENTING) -> list[Outdated]:
        """This project's entries that `update` would change, or whose source gives no answer."""
        found = []
        async with self.installer(answers, scratch=True) as installer:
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
        answers: Answers = CONSENTING,
        expected_hash: str | None = None,
        *,
        everywhere: bool = False,
    ) -> Outcome:
        """Also restores tampered files. A server's changed tools are then held as drift."""
        async with self.installer(answers) as installer:
            outcome = await updating.update(installer, name, expected_hash, everywhere=everywhere)
        self.update_links(self.listing(name).projects)
        return outcome

    async def update_all(
        self, answers: Answers = CONSENTING, *, everywhere: bool = False
    ) -> list[Outcome]:
        """Each by itself, so that one that fails or is turned down spares the rest."""
        outcomes = []
        async with self.installer(answers) as installer:
            for it in (it for it in self.listings() if it.assigned or (everywhere and it.projects)):
                try:
                    outcomes.append(
                        await updating.update(installer, it.id, None, everywhere=everywhere)
                    )
                except FerruleError as error:
                    said = f"{it.id} is not updated: {error}"
                    outcomes.append(Outcome.failure(it.id, it.kind, said, it.enabled, it.assigned))
        self.update_links({project for it in self.listings() for project in it.projects})
        return outcomes

    def split_descriptor(self, descriptor: Descriptor) -> list[Descriptor]:
        return split_descriptor(descriptor, self._redact, self.warn)

    @asynccontextmanager
    async def installer(
        self, answers: Answers, *, project: Path | None = None, scratch: bool = False
    ) -> AsyncIterator[Installer]:
        """With `scratch` it stages outside the catalog, for a look that must change nothing."""
        config = self.config.moved_to(self.config.places.local(project)) if project else self.config
        with _scratch(config) if scratch else self.store.stages() as new_folder:
            installer = Installer(
                config, self._spawner, self._redact, self.warn, answers, new_folder
            )
            try:
                yield installer
            finally:
                await installer.origins.aclose()
                answers.step("Done", finished=True)

    @contextmanager
    def _changing(self, names: Sequence[str]) -> Iterator[ProjectTransaction]:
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
        self.update_links(changed)

    def update_links(self, projects: Iterable[Path | str] = ()) -> None:
        """Brings connected agents' skills and commands up to date, here and in these projects."""
        places = self.config.places
        others = (places.local(it) for it in map(Path, projects) if it.is_absolute())
        for folder in {places.root, *filter(Path.is_dir, others)}:
            keep_current(self.config.moved_to(folder), self.warn)


@contextmanager
def _scratch(config: Config) -> Iterator[NewFolder]:
    with tempfile.TemporaryDirectory(prefix="ferrule-", dir=config.env.get("TMPDIR")) as folder:
        yield lambda: Path(tempfile.mkdtemp(dir=folder))
