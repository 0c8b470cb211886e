"""The one install service. The agent's tools, the command line and both UIs stand on it."""

import tempfile
from collections import defaultdict
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from msgspec.structs import replace

from ferrule.catalog.actions import assigning, granting, installing, removing, switching, updating
from ferrule.catalog.actions.installer import Installer
from ferrule.catalog.actions.installing import InstallPlan
from ferrule.catalog.actions.listings import listing_of
from ferrule.catalog.actions.plugin_states import refuse_part, whole_id
from ferrule.catalog.actions.publishing import outcome_of, publish, saying_also, told_of_lockfile
from ferrule.catalog.connect.links import connected_roots, keep_current
from ferrule.catalog.sources.fetch import split_descriptor
from ferrule.catalog.storage import lockfile
from ferrule.catalog.storage.entry import Assignment
from ferrule.catalog.storage.store import CatalogStore, NewFolder
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.decisions import CONSENTING, Answers
from ferrule.catalog.types.descriptor import Assign, Descriptor
from ferrule.catalog.types.layers import USER, Layer, folder_of, layer_of
from ferrule.catalog.types.parts import plugin_of
from ferrule.catalog.types.reports import (
    Changes,
    FileEntry,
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
        in_files: Callable[[], Awaitable[Sequence[FileEntry]]],
    ) -> None:
        """`in_files` gives the skills and servers whose names an install could clash with."""
        self.in_files = in_files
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
        async with self.installer(
            answers, project=self._key(descriptor), scratch=True
        ) as installer:
            staged = await installing.stage_all(installer, wanted)
            found = await installing.inspections(staged, await self.in_files())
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
        async with self.installer(answers, project=self._key(descriptor)) as installer:
            yield await installing.make_plan(installer, wanted, await self.in_files())

    async def apply(self, plan: InstallPlan, answers: Answers = CONSENTING) -> list[Outcome]:
        """Publishes all at once. Only in a collection does one that fails spare the rest."""
        ready = await installing.make_ready(plan, answers)
        with plan.installer.store.open() as tables:
            key = tables.project
        with self._changing([it.built.entry.id for it in ready], key) as (tables, locked):
            outcomes = [publish(tables.at(key), it) for it in ready]
        clashes = {it.subject: it.question.text for it in plan.decisions if it.kind == "clash"}
        outcomes = [
            saying_also(it, clashes.get(it.id, "").replace("would", "will")) for it in outcomes
        ]
        *outcomes, last = [*told_of_lockfile(outcomes, locked, offers=True), *plan.failures]
        return [*outcomes, replace(last, message=f"{last.message}\n{plan.chosen.left_out}".strip())]

    async def install(self, descriptor: Descriptor, answers: Answers = CONSENTING) -> list[Outcome]:
        async with self.plan(descriptor, answers) as plan:
            return await self.apply(plan, answers)

    def target(
        self, name: str, layer: Layer | None = None, *, to_grant: bool = False
    ) -> assigning.AssignmentTarget:
        with self.store.open() as tables:
            return assigning.target_of(
                tables,
                plugin_of(name) if switching.parts_named(tables, name) else name,
                layer,
                to_grant=to_grant,
            )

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
        """Also brings back a part of a plugin, and sets whether a skill is explicit."""
        with self.store.open() as tables:
            is_only_switch = switching.is_only_switch(tables, request)
        outcomes = [] if is_only_switch else [await self._assign(request, answers)]
        if is_only_switch or request.explicit is not None:
            with self._changing([request.id]) as (tables, locked):
                outcome = switching.switch_on(tables, request)
            outcomes += told_of_lockfile([outcome], locked)
        return replace(outcomes[-1], message=" ".join(it.message for it in outcomes))

    async def _assign(self, request: Assign, answers: Answers) -> Outcome:
        moved: set[str] = set()
        if request.layer:
            with self._changing([request.id]) as (tables, moved):
                done = assigning.change_layer(tables, request)
            if done:
                return told_of_lockfile([done], moved)[0]
        to_grant = request.is_given or request.is_about_reach
        target = self.target(request.id, request.layer, to_grant=to_grant)
        assigning.refuse_if_changed(target, request)
        async with self.installer(answers, project=target.project) as installer:
            installer.wanted[target.id] = request
            ready = await assigning.make_ready(installer, target, request)
            with self._changing([target.id], target.project) as (tables, locked):
                # It, or its plugin, may have been removed while the user was asked.
                now = assigning.target_of(tables, target.id, request.layer)
                assigning.refuse_if_changed(now, request)
                outcome = publish(tables.at(now.project), ready, "Assigned")
        is_new = not (target.given and target.given.active) and ":" not in target.id
        return told_of_lockfile([outcome], locked | moved, offers=is_new)[0]

    def remove(
        self,
        name: str,
        *,
        uninstall: bool = False,
        everywhere: bool = False,
        layer: Layer | None = None,
    ) -> Outcome:
        return self.remove_all([name], uninstall=uninstall, everywhere=everywhere, layer=layer)[0]

    def remove_all(
        self,
        names: Sequence[str],
        *,
        uninstall: bool = False,
        everywhere: bool = False,
        layer: Layer | None = None,
    ) -> list[Outcome]:
        """All of them, or none. A part of a plugin is switched off."""

        def remove(tables: ProjectTransaction, name: str) -> Outcome:
            if uninstall:
                return removing.uninstall(tables.holder(name, layer), name, everywhere=everywhere)
            if name in parts:
                return switching.switch_off(tables, name, layer)
            return removing.unassign(tables.holder(name, layer), name)

        with self.store.open() as tables:
            parts = {it for it in names if switching.parts_named(tables, it)}
            names = list(dict.fromkeys(it if it in parts else whole_id(tables, it) for it in names))
            others = [at for it in names for at in tables.projects(it)] if everywhere else []
        with self._changing(names, *others) as (tables, locked):
            outcomes = [remove(tables, name) for name in names]
        self.store.sweep()
        return told_of_lockfile(outcomes, locked)

    def set_enabled(self, name: str, enabled: bool) -> Outcome:
        refuse_part(name)
        with self.store.open(write=True) as tables:
            before = (holder := tables.holder(name)).entry(name)
            tables.set_enabled(name, enabled)
            projects = tables.projects(name)
            said = f"{name} is {'enabled' if enabled else 'disabled in every project'}."
            outcome = outcome_of(holder, holder.entry(name), before.enabled != enabled, said)
        self.update_links(projects)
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
        updated = defaultdict[Path, list[str]](list)
        async with self.installer(answers, project=self._holder(name)) as installer:
            outcome = await updating.update(
                installer, name, expected_hash, updated, everywhere=everywhere
            )
        return told_of_lockfile([outcome], self._pass_on(updated))[0]

    async def update_all(
        self, answers: Answers = CONSENTING, *, everywhere: bool = False
    ) -> list[Outcome]:
        """Each by itself, so that one that fails or is turned down spares the rest."""
        outcomes, updated = [], defaultdict[Path, list[str]](list)
        by_key = defaultdict[Path | None, list[Listing]](list)
        for it in (it for it in self.listings() if it.assigned or (everywhere and it.projects)):
            by_key[self._holder(it.id)].append(it)
        try:
            for key, listings in by_key.items():
                async with self.installer(answers, project=key) as installer:
                    outcomes += [
                        await updating.update_or_fail(installer, it, updated, everywhere=everywhere)
                        for it in listings
                    ]
        finally:
            locked = self._pass_on(updated)
        return told_of_lockfile(outcomes, locked)

    def split_descriptor(self, descriptor: Descriptor) -> list[Descriptor]:
        return split_descriptor(descriptor, self._redact, self.warn)

    @asynccontextmanager
    async def installer(
        self, answers: Answers, *, project: Path | None = None, scratch: bool = False
    ) -> AsyncIterator[Installer]:
        """With `scratch` it stages outside the catalog, for a look that must change nothing."""
        config, places = self.config, self.config.places
        if project and project != USER:
            config = config.moved_to(places.local(folder_of(project, places.workspace)))
        key = project if project and layer_of(project) != "team" else None
        store = CatalogStore(config.places, key)
        with _scratch(config) if scratch else self.store.stages() as new_folder:
            installer = Installer(
                config, self._spawner, self._redact, self.warn, answers, new_folder, store
            )
            try:
                yield installer
            finally:
                await installer.origins.aclose()
                answers.step("Done", finished=True)

    def _key(self, wanted: Descriptor) -> Path | None:
        """Of the layer that an install is for. None for the team's."""
        with self.store.open() as tables:
            return (
                None
                if wanted.layer in (None, "team")
                else tables.in_layer(wanted.layer or "team").project
            )

    def _holder(self, name: str) -> Path | None:
        """The key of the layer that has an id here. None for the team's."""
        with self.store.open() as tables:
            holder = tables.holder(name)
        return None if holder.layer == "team" else holder.project

    @contextmanager
    def _changing(
        self, names: Sequence[str], *keys: Path
    ) -> Iterator[tuple[ProjectTransaction, set[str]]]:
        """One transaction. After it, the set has the ids that were changed in a lockfile.

        `keys` are further projects that it changes, beside those that have the ids here.
        """
        locked, changed = set[str](), defaultdict[Path, list[str]](list)
        with self.store.open(write=True) as tables:
            before = {name: (tables.holders(name), _as_teams(tables, name)) for name in names}
            yield tables, locked
            for name, (holders, teams) in before.items():
                touched = {*keys, *holders, *tables.holders(name)}
                # A change to another layer must not rewrite an entry that is not synced yet.
                if _as_teams(tables, name) == teams:
                    touched = {it for it in touched if it in keys or layer_of(it) != "team"}
                for key in touched:
                    changed[key].append(name)
        locked |= self._pass_on(changed)

    def _pass_on(self, changed: Mapping[Path, list[str]]) -> set[str]:
        """Updates lockfiles and links, and returns the ids that were changed in a lockfile."""
        locked = set[str]()
        for key, ids in changed.items():
            locked |= lockfile.keep_current(self.config.places, key, ids, self.warn)
        self.update_links(changed)
        return locked

    def update_links(self, projects: Iterable[Path] = ()) -> None:
        """Brings connected agents' skills and commands up to date, here and in these projects."""
        places, keys = self.config.places, list(projects)
        others = [places.local(folder_of(it, places.root)) for it in keys if it.parts]
        others += connected_roots(places) if USER in keys else []
        for folder in {places.root, *filter(Path.is_dir, others)}:
            keep_current(self.config.moved_to(folder), self.warn)


def _as_teams(tables: ProjectTransaction, name: str) -> object:
    """All that the team's layer has of an id, to compare."""
    team, whole = tables.holder(name, "team"), plugin_of(name)
    ids = [whole, *(it.id for it in team.parts(whole))]
    return team.switches(whole), [(team.own(it), team.assignment(it)) for it in ids]


@contextmanager
def _scratch(config: Config) -> Iterator[NewFolder]:
    with tempfile.TemporaryDirectory(prefix="ferrule-", dir=config.env.get("TMPDIR")) as folder:
        yield lambda: Path(tempfile.mkdtemp(dir=folder))
