"""Assigning what is installed: a server's grants, and a plugin's hooks and servers."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.actions import granting
from ferrule.catalog.actions.installer import Built, Installer
from ferrule.catalog.actions.plugin_states import accepted_hooks, server_ids, whole_id
from ferrule.catalog.actions.publishing import Ready, outcome_of
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.descriptor import Assign
from ferrule.catalog.types.layers import Layer
from ferrule.catalog.types.parts import plugin_of
from ferrule.catalog.types.reports import GrantsChanged, Outcome, ToolsChanged
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import Conflict


class AssignmentTarget(Struct, frozen=True):
    """What a name stands for, in the project that holds it."""

    id: str
    project: Path
    entry: CatalogEntry
    """For a plugin's server that has not been built yet, the plugin."""
    is_own: bool
    given: Assignment | None


def target_of(
    tables: ProjectTransaction, name: str, layer: Layer | None = None, *, to_grant: bool = False
) -> AssignmentTarget:
    """With `to_grant`, a plugin stands for its only server."""
    name = whole_id(tables, name)
    holder = tables.holder(name, layer)
    if layer is None and not tables.holders(name) and not holder.own(plugin_of(name)):
        # What was removed from the personal layer goes back there, and not into the lockfile.
        others = (tables.in_layer("personal"), tables.in_layer("user"))
        holder = next((it for it in others if it.own(plugin_of(name))), holder)
    entry = holder.entry(plugin_of(name))
    if to_grant and name == entry.id and (servers := server_ids(entry)):
        if len(servers) > 1:
            raise Conflict(f"id: each server of {name} has its own grant: {', '.join(servers)}.")
        name = servers[0]
    if name != entry.id and not ((given := holder.assignment(entry.id)) and given.active):
        raise Conflict(f"id: the plugin {entry.id} is not assigned here. Assign it first.")
    own = holder.own(name)
    given = holder.assignment(name) or holder.remembered(name)
    return AssignmentTarget(name, holder.project, own or entry, own is not None, given)


def change_layer(tables: ProjectTransaction, request: Assign) -> Outcome | None:
    """Moves an id between the team's and the personal layer. Gives an outcome if that was all."""
    name, layer = plugin_of(request.id), request.layer
    if layer is None or layer == "user":
        return None
    source = tables.holder(name, "team" if layer == "personal" else "personal")
    if not source.own(name) or tables.holder(name, layer).assignment(name):
        return None
    is_teams = layer == "personal" and source.project in tables.holders(name)
    if is_teams and (request.is_about_grants or name != request.id):
        way = "Change it in the Team layer."
        raise Conflict(
            f"layer: {name} is the team's here, and a personal grant cannot change that one. "
            + advice("Leave out --personal to change it for the team.", web=way, terminal=way)
        )
    source.move(name, target := source.in_layer(layer))
    entry, is_live = target.entry(name), target.project in tables.holders(name)
    if not (is_live and entry.enabled) or request.is_about_grants or name != request.id:
        return None
    return outcome_of(target, entry, True, f"{name} is now in the {layer} layer.")


def refuse_if_changed(target: AssignmentTarget, request: Assign) -> None:
    if request.granted is None:
        return
    # A plugin's server has no assignment until its first grant.
    given = target.given or Assignment(active=plugin_of(target.id) != target.id)
    if not given.active:
        raise GrantsChanged(f"granted: {target.id} was unassigned from this project meanwhile.")
    if given.grant.tools != request.granted:
        now = ", ".join(f"{tool} ({level})" for tool, level in given.grant.tools.items())
        raise GrantsChanged(
            f"granted: the grants of {target.id} were changed meanwhile, to {now or 'none'}."
        )


async def started(installer: Installer, target: AssignmentTarget) -> CatalogEntry:
    """Starts the server, building it if need be, and returns its entry with its current tools."""
    if target.entry.id == target.id:
        return await installer.listed_afresh(target.entry)
    return (await installer.build(await installer.fetch_server(target.entry, target.id))).entry


async def make_ready(installer: Installer, target: AssignmentTarget, request: Assign) -> Ready:
    entry, before, grant = target.entry, (target.given or Assignment()).grant, None
    if not (entry.enabled or request.activate):
        owner = plugin_of(entry.id)
        fix = advice("Add --activate to enable it too.", web="Tick Enabled first.")
        raise Conflict(f"activate: {owner} is disabled. {fix}")
    if target.given and not target.given.active and before.approved and not request.is_about_reach:
        installer.reaches[target.id] = before.reach
    if entry.id != target.id:
        entry = await started(installer, target)
    else:
        entry = entry if target.is_own else await installer.copy(entry)
        entry = await installer.listed_afresh(entry) if request.is_given else entry
    only_reach = request.is_about_reach and before.approved is not None
    if entry.server and (request.is_given or not (before.tools or only_reach)):
        _refuse_unseen(installer, entry, request.digest)
        grant = await granting.decide(entry, request, before, installer.answers)
    grant = await granting.with_reach(installer, entry, grant or before) or grant
    hooks = await accepted_hooks(entry, target.given, request.accept_hooks, installer.answers)
    return Ready(Built(entry), grant, True, hooks, gaps=installer.gaps if entry.server else "")


def _refuse_unseen(installer: Installer, entry: CatalogEntry, shown: str | None) -> None:
    if entry.definitions is None or shown in (None, entry.definitions.digest):
        return
    # Kept, so that the next question shows what the server offers now. It grants nothing.
    with installer.store.open(write=True) as tables:
        holder = tables.holder(entry.id)
        present = holder.own(entry.id) or next(iter(holder.versions(entry.id)), None)
        if present and present.hash == entry.hash:
            owner = holder if holder.own(entry.id) else tables.at(tables.owner(present))
            owner.put(replace(present, definitions=entry.definitions))
    raise ToolsChanged(
        f"digest: {entry.id} has changed its tools since they were shown, so nothing is "
        "granted. Look at them again."
    )
