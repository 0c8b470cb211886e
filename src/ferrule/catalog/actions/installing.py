"""An install or a check, from the request to what is ready to be published."""

import asyncio
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.actions import granting
from ferrule.catalog.actions.changes import differences
from ferrule.catalog.actions.choosing import Chosen, choose
from ferrule.catalog.actions.installer import Built, Installer
from ferrule.catalog.actions.plugin_states import accepted_hooks
from ferrule.catalog.actions.publishing import Ready, same_or_absent
from ferrule.catalog.sources.staging import Fetched
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.store import CatalogStore
from ferrule.catalog.types.descriptor import NOUNS, Descriptor, Git, Local
from ferrule.catalog.types.reports import Inspection, InstallCallbacks, Outcome
from ferrule.contracts.errors import FerruleError, Refusal


class Staged(Struct):
    fetched: list[tuple[Descriptor, Fetched]]
    failures: list[Outcome]
    """Of a collection's members. Anything else that fails raises."""
    chosen: Chosen

    def spare(self, name: str, wanted: Descriptor, error: FerruleError) -> None:
        if not self.chosen.apart or isinstance(error, Refusal):
            raise error
        said = f"{name} is left out: {str(error).removeprefix(f'{name}: ')}"
        self.failures.append(Outcome.failure(name, wanted.kind or "skill", said))

    def refuse_if_empty(self) -> None:
        if not self.fetched:
            raise FerruleError("\n".join(it.message for it in self.failures))


async def stage_all(installer: Installer, singles: Sequence[Descriptor]) -> Staged:
    first = singles[0]
    if isinstance(first.source, Local | Git):
        chosen = await choose(first, installer.origins, installer.callbacks, installer.warn)
    else:
        chosen = Chosen({it.id or "": it for it in singles})
    staged = Staged([], [], chosen)
    for name, wanted in chosen.wanted.items():
        try:
            fetched = await installer.fetch(wanted)
            if any(it.inspection.id == fetched.inspection.id for _, it in staged.fetched):
                raise FerruleError(f"another one is named {fetched.inspection.id} too.")
            staged.fetched.append((wanted, fetched))
        except FerruleError as error:
            staged.spare(name, wanted, error)
    staged.refuse_if_empty()
    return staged


async def inspections(installer: Installer, staged: Staged) -> list[Inspection]:
    """Each with how it differs from what this project has under its id."""
    with CatalogStore(installer.places).open() as tables:
        names = (it.inspection.id for _, it in staged.fetched)
        olds = {name: tables.own(name) for name in names if tables.assignment(name)}

    def compared(fetched: Fetched) -> Inspection:
        found, old = fetched.inspection, olds.get(fetched.inspection.id)
        if old is None or old.hash == found.hash or old.kind != found.kind:
            return found
        return replace(found, replaces=differences(old, installer.folders / old.folder, fetched))

    return await asyncio.to_thread(lambda: [compared(it) for _, it in staged.fetched])


async def make_ready(installer: Installer, staged: Staged) -> list[Ready]:
    """Asks for consent, and then builds."""
    present: dict[str, tuple[CatalogEntry | None, Assignment | None]] = {}
    with CatalogStore(installer.places).open() as tables:
        for wanted, fetched in staged.fetched:
            name = fetched.inspection.id
            try:
                same = same_or_absent(tables, fetched.inspection, replacing=wanted.replace)
                present[name] = same, tables.assignment(name)
            except FerruleError as error:
                staged.spare(name, wanted, error)
    staged.fetched = [it for it in staged.fetched if it[1].inspection.id in present]
    staged.refuse_if_empty()
    found = await inspections(installer, staged)
    await installer.callbacks.confirm([block for it in found for block in it.blocks()])
    return [
        await _ready(installer, wanted, fetched, *present[fetched.inspection.id])
        for wanted, fetched in staged.fetched
    ]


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
    # Nobody is asked about an entry that stays switched off.
    asking = (
        installer.callbacks
        if wanted.activate
        else InstallCallbacks(approve_drift=installer.callbacks.approve_drift)
    )
    if entry.server and (wanted.is_given or not earlier.approved):
        grant = await granting.decide(entry, wanted, earlier, asking, granting.usual_tools(entry))
    elif wanted.is_given and entry.contents.servers:
        installer.warn(f"{entry.id} is a plugin, so each of its servers is granted by itself.")
    elif wanted.is_given:
        installer.warn(f"{entry.id} is a {NOUNS[entry.kind]}, so it has no tools to grant.")
    refused = False if wanted.accept_hooks is False else None
    hooks = await accepted_hooks(entry, before, refused, asking)
    return Ready(built, grant, wanted.activate, hooks, wanted.replace)
