"""Switches one part of a plugin off or on, and leaves a skill to `/ID` and `$ID`."""

from ferrule.catalog.actions.publishing import outcome_of
from ferrule.catalog.plugins.servers import server_name
from ferrule.catalog.storage.entry import CatalogEntry
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.descriptor import Assign
from ferrule.catalog.types.layers import Layer
from ferrule.catalog.types.parts import Part, Switches, plugin_of
from ferrule.catalog.types.reports import Outcome
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import Conflict, NotFound
from ferrule.contracts.text import one_line


def parts_named(tables: ProjectTransaction, name: str) -> list[Part]:
    """For `PLUGIN:PART` or `PLUGIN:KIND:PART`. Empty for a whole entry, and for a server."""
    owner, _, wanted = name.partition(":")
    if not wanted:
        return []
    contents = tables.holder(owner).entry(owner).contents
    if server_name(wanted) in contents.servers or any(
        (it.kind, it.name) == ("server", server_name(wanted)) for it in contents.parts
    ):
        return []
    parts = [it for it in contents.parts if it.kind != "server" and not it.problem]
    wanted = "-".join(wanted.split())
    if found := [it for it in parts if wanted in _names(it)]:
        return found
    known = one_line(", ".join(dict.fromkeys(it.name for it in parts)), 400) or "none"
    raise NotFound(
        f"id: {owner} has no server or other part {wanted[:100]!r}. "
        f"Its servers: {', '.join(contents.servers) or 'none'}. Its other parts: {known}."
    )


def is_only_switch(tables: ProjectTransaction, request: Assign) -> bool:
    """Whether an `assign` leaves the assignment itself as it is."""
    name, holder = request.id, tables.holder(request.id)
    if parts_named(tables, name):
        return True
    if not (tables.holders(name) and (entry := holder.entry(plugin_of(name))).enabled):
        return False
    if request.explicit is not None:
        return not request.is_about_grants
    # Assigning a lone skill again takes `explicit` back.
    is_explicit = name in holder.switches_in_force(name).explicit
    return entry.kind == "skill" and is_explicit and request.layer is None


def switch_off(tables: ProjectTransaction, name: str, layer: Layer | None) -> Outcome:
    labels = _labels(parts_named(tables, name))
    return _change(tables, name, layer, Switches(labels), Switches(), labels, "off")


def switch_on(tables: ProjectTransaction, request: Assign) -> Outcome:
    """Brings a part back, or changes whether a skill is explicit."""
    name = request.id
    parts, entry = parts_named(tables, name), tables.holder(name).entry(plugin_of(name))
    skills = _skill_ids(entry, parts) if parts or ":" not in name else ()
    if request.explicit and not skills:
        raise Conflict(f"explicit: {name} is no skill. Grant a tool as NAME:ask to be asked first.")
    if parts and (request.is_given or request.is_about_reach):
        raise Conflict(f"id: {name} is no server, so it has nothing to grant.")
    labels = _labels(parts)
    if request.explicit:
        added, taken, state = Switches((), skills), Switches(labels), "left to /ID and $ID"
    else:
        added, taken, state = Switches(), Switches(labels, skills), "on"
    return _change(tables, name, request.layer, added, taken, labels, state)


def _change(
    tables: ProjectTransaction,
    name: str,
    layer: Layer | None,
    added: Switches,
    taken: Switches,
    labels: tuple[str, ...],
    state: str,
) -> Outcome:
    owner = plugin_of(name)
    if not tables.holders(owner):
        raise Conflict(f"id: {owner} is not assigned here. Assign it first.")
    holder = tables.holder(owner)
    target, before = holder.in_layer(layer or holder.layer), holder.switches_in_force(owner)
    if target.project not in holder.switching():
        way = advice(" Leave out --team.", web="", terminal="")
        raise Conflict(f"layer: {owner} is not the team's.{way}")
    for each in [target] if layer else map(tables.at, holder.switching()):
        each.set_switches(owner, each.switches(owner).without(taken))
    target.set_switches(owner, target.switches(owner).plus(added))
    after = holder.switches_in_force(owner)
    what = f"The {' and the '.join(labels)} of {owner}" if labels else name
    said = f"{what} {'are' if labels[1:] else 'is'} {state} in {target.where}."
    if after != after.without(taken):
        said = f"{what} stays as it is, because another layer has switched it. Name no layer."
    elif state == "on" and taken.explicit and owner in after.explicit:
        said += f" All skills of {owner} are still explicit."
    return outcome_of(holder, holder.entry(owner), after != before, said)


def _names(part: Part) -> set[str]:
    """A hook also goes by its event alone."""
    plain = {"-".join(part.name.split()), *(part.name.split()[:1] if part.kind == "hook" else ())}
    return plain | {f"{part.kind}:{it}" for it in plain}


def _labels(parts: list[Part]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(it.label for it in parts))


def _skill_ids(entry: CatalogEntry, parts: list[Part]) -> tuple[str, ...]:
    if parts:
        return tuple(f"{entry.id}:{it.name}" for it in parts if it.kind == "skill")
    return () if entry.kind == "mcp" else (entry.id,)
