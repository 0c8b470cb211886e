"""Unassigning and uninstalling, within a transaction."""

from msgspec.structs import replace

from ferrule.catalog.actions.plugin_states import refuse_part
from ferrule.catalog.actions.publishing import outcome_of
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.layers import in_words
from ferrule.catalog.types.parts import plugin_of
from ferrule.catalog.types.reports import Outcome
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import Conflict


def unassign(tables: ProjectTransaction, name: str) -> Outcome:
    if ":" in name:
        return _take_back(tables, name)
    entry, assigned = tables.entry(name), tables.assignment(name) is not None
    tables.unassign(name)
    said = f"{name} {'is no longer' if assigned else 'was not'} assigned in {tables.where}."
    said += " It stays installed."
    if tables.holders(name):
        said += f" The {tables.holder(name).layer} layer's {name} holds here."
    return outcome_of(tables, entry, assigned, said)


def uninstall(tables: ProjectTransaction, name: str, *, everywhere: bool = False) -> Outcome:
    """Other projects keep their other versions, unless it goes `everywhere`."""
    refuse_part(name)
    entry = tables.entry(name)
    others = [it for it in tables.projects(name) if it != tables.project]
    same = [in_words(it) for it in others if tables.at(it).entry(name).hash == entry.hash]
    if same and not everywhere:
        way = advice(
            "Remove it there first, or add --everywhere.",
            web="Remove it there first.",
            terminal="Remove it there first.",
        )
        raise Conflict(f"uninstall: {name} is used by {', '.join(same)}. {way}")
    where, stays = ", ".join(map(in_words, others)), bool(others) and not everywhere
    if stays:
        tables.delete(name)
        said = (
            f"Uninstalled this project's version of {name}. Another version stays in {where}, "
            "so the catalog still lists it."
        )
    else:
        tables.uninstall(name)
        said = f"Uninstalled {name}." + (where and f" That includes {where}.")
    return outcome_of(tables, replace(entry, enabled=entry.enabled and stays), True, said)


def _take_back(tables: ProjectTransaction, name: str) -> Outcome:
    """A plugin's server. The plugin stays."""
    granted = tables.own(name)
    tables.delete(name)
    said = f"{name} {'is no longer' if granted else 'was not'} granted in {tables.where}."
    return outcome_of(tables, granted or tables.entry(plugin_of(name)), bool(granted), said)
