"""Plans an install from a request, and builds what the plan and its answers call for."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.actions import granting
from ferrule.catalog.actions.changes import differences
from ferrule.catalog.actions.choosing import Chosen, choose
from ferrule.catalog.actions.installer import Built, Installer
from ferrule.catalog.actions.plugin_states import about_hooks, accepted_hooks
from ferrule.catalog.actions.publishing import Ready, same_or_absent
from ferrule.catalog.sources.staging import Fetched
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.types.decisions import NO, Answers, Decision
from ferrule.catalog.types.descriptor import NOUNS, Descriptor, Git, Local
from ferrule.catalog.types.reports import FileEntry, Inspection, Outcome
from ferrule.contracts.advice import advice
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.errors import Conflict, FerruleError, Refusal
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.reach import Reach
from ferrule.mcpclient.reach import in_words

_CONSENT = (Choice("y", "Install and enable"), Choice("i", "Install only"), Choice("n", "Cancel"))


class InstallPlan(Struct):
    """What a request would install. Its files are fetched, and none of them has run."""

    installer: Installer
    fetched: list[tuple[Descriptor, Fetched]]
    failures: list[Outcome]
    """Of a collection's members. Anything else that fails raises."""
    chosen: Chosen
    decisions: list[Decision] = []
    """Those that are open now. A server's tools can only be asked about once it has started."""
    present: dict[str, tuple[CatalogEntry | None, Assignment | None]] = {}
    """By id, the project's entry if it has the same content, and its assignment."""

    def spare(self, name: str, wanted: Descriptor, error: FerruleError) -> None:
        if not self.chosen.apart or isinstance(error, Refusal):
            raise error
        said = f"{name} is left out: {str(error).removeprefix(f'{name}: ')}"
        self.failures.append(Outcome.failure(name, wanted.kind or "skill", said))

    def refuse_if_empty(self) -> None:
        if not self.fetched:
            raise FerruleError("\n".join(it.message for it in self.failures))


async def stage_all(installer: Installer, singles: Sequence[Descriptor]) -> InstallPlan:
    first = singles[0]
    if isinstance(first.source, Local | Git):
        chosen = await choose(first, installer.origins, installer.answers, installer.warn)
    else:
        chosen = Chosen({it.id or "": it for it in singles})
    staged = InstallPlan(installer, [], [], chosen)
    for name, wanted in chosen.wanted.items():
        try:
            fetched = await installer.fetch(wanted)
            if any(it.inspection.id == fetched.inspection.id for _, it in staged.fetched):
                raise FerruleError(f"another one is named {fetched.inspection.id} too.")
            staged.fetched.append((wanted, fetched))
            installer.wanted[fetched.inspection.id] = wanted
        except FerruleError as error:
            staged.spare(name, wanted, error)
    staged.refuse_if_empty()
    return staged


def _clash(found: Inspection, files: Sequence[FileEntry]) -> str:
    """What would become of a skill or server of the same name in a file."""
    for it in (it for it in files if (it.kind, it.id) == (found.kind, found.id)):
        effect = "That one would be used, and not this" if it.wins else "This would take its place"
        return f"{it.origin} has a {NOUNS[found.kind]} named {it.id} too. {effect}."
    return ""


async def inspections(staged: InstallPlan, files: Sequence[FileEntry]) -> list[Inspection]:
    """Describes each fetched item, and how it differs from what the project has under its id."""
    installer = staged.installer
    with installer.store.open() as tables:
        names = (it.inspection.id for _, it in staged.fetched)
        olds = {name: tables.own(name) for name in names if tables.assignment(name)}

    def compared(fetched: Fetched) -> Inspection:
        found, old = fetched.inspection, olds.get(fetched.inspection.id)
        if clash := _clash(found, files):
            found = replace(found, warnings=(*found.warnings, clash))
        if fetched.server and fetched.server.command:
            reach = installer.reach_request(found.id, fetched.server).in_words(installer.gaps)
            found = replace(found, reach=reach)
        elif fetched.contents.servers:
            usual = in_words(Reach(), installer.gaps)
            found = replace(found, reach=f"Each local server starts as follows. {usual}")
        if old is None or old.hash == found.hash or old.kind != found.kind:
            return found
        return replace(found, replaces=differences(old, installer.folders / old.folder, fetched))

    return await asyncio.to_thread(lambda: [compared(it) for _, it in staged.fetched])


async def make_plan(
    installer: Installer, singles: Sequence[Descriptor], files: Sequence[FileEntry]
) -> InstallPlan:
    """Fetches a request, refuses what clashes with the catalog, and lists what is to decide."""
    plan = await stage_all(installer, singles)
    with installer.store.open() as tables:
        for wanted, fetched in plan.fetched:
            name = fetched.inspection.id
            try:
                same = same_or_absent(tables, fetched.inspection, replacing=wanted.replace)
                plan.present[name] = same, tables.assignment(name)
            except FerruleError as error:
                plan.spare(name, wanted, error)
    plan.fetched = [it for it in plan.fetched if it[1].inspection.id in plan.present]
    plan.refuse_if_empty()
    shown = tuple(block for it in await inspections(plan, files) for block in it.blocks())
    plan.decisions = [
        Decision("consent", "", Question("install", "Install this?", shown, _CONSENT))
    ]
    for wanted, fetched in plan.fetched:
        found, before = fetched.inspection, plan.present[fetched.inspection.id][1]
        if wanted.activate and not (before and before.active) and (clash := _clash(found, files)):
            title = f"Install {found.id} under that name all the same?"
            plan.decisions.append(Decision.of("clash", found.id, title, [TextBlock(clash)]))
        is_open = wanted.accept_hooks is not False and not (before and before.hooks == found.hash)
        if fetched.contents.hooks and wanted.activate and is_open:
            plan.decisions.append(about_hooks(found.id, fetched.contents))
    return plan


async def make_ready(plan: InstallPlan, answers: Answers) -> list[Ready]:
    """Gets consent, and then builds each item and settles its grants and hooks."""
    only_install = (await answers.require(plan.decisions[0])).choice == "i"
    for clash in (it for it in plan.decisions if it.kind == "clash" and not only_install):
        if (await answers.to(clash)).choice != "y":
            way = advice("Give another with --id, or agree with --yes.", web="", terminal="")
            raise Conflict(f"id: {clash.question.text} Nothing was changed. {way}".strip())
    installer, ready = plan.installer, []
    installer.answers = answers
    for wanted, fetched in plan.fetched:
        wanted = replace(wanted, activate=False) if only_install else wanted
        ready.append(await _ready(installer, wanted, fetched, *plan.present[fetched.inspection.id]))
    return ready


async def _ready(
    installer: Installer,
    wanted: Descriptor,
    fetched: Fetched,
    present: CatalogEntry | None,
    before: Assignment | None,
) -> Ready:
    if present is None:
        built = await installer.build(fetched)
    else:
        present = replace(present, source=fetched.inspection.source)
        built = Built(await installer.listed_afresh(present) if wanted.is_given else present)
    entry, grant, earlier = built.entry, None, (before or Assignment()).grant
    asking = installer.answers
    if not wanted.activate:  # Nobody is asked about an entry that stays switched off.
        asking = replace(asking, given={"tools": NO, "hooks": NO})
    if entry.server and (wanted.is_given or not earlier.approved):
        grant = await granting.decide(entry, wanted, earlier, asking, granting.usual_tools(entry))
    elif wanted.is_given and entry.contents.servers:
        installer.warn(f"{entry.id} is a plugin, so each of its servers is granted by itself.")
    elif wanted.is_given:
        installer.warn(f"{entry.id} is a {NOUNS[entry.kind]}, so it has no tools to grant.")
    grant = await granting.with_reach(installer, entry, grant or earlier) or grant
    refused = False if wanted.accept_hooks is False else None
    hooks = await accepted_hooks(entry, before, refused, asking)
    return Ready(
        built, grant, wanted.activate, hooks, wanted.replace, installer.gaps if entry.server else ""
    )
