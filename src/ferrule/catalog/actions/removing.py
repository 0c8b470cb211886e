"""Unassigning and uninstalling, within a transaction."""

from msgspec.structs import replace

from ferrule.catalog.actions.plugin_states import refuse_part
from ferrule.catalog.actions.publishing import outcome_of
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.parts import plugin_of
from ferrule.catalog.types.reports import Outcome
from ferrule.contracts.errors import Conflict


def unassign(tables: ProjectTransaction, name: str) -> Outcome:
    if ":" in name:
        return _take_back(tables, name)
    entry, assigned = tables.entry(name), tables.assignment(name) is not None
    tables.unassign(name)
    said = f"{name} {'is no longer' if assigned else 'was not'} assigned in {tables.where}."
    stays = any(it.hash == entry.hash for it in tables.versions(name))
    said += " It stays installed." if stays else " Another version stays installed."
    return outcome_of(tables, entry, assigned, said)


def uninstall(tables: ProjectTransaction, name: str) -> Outcome:
    """Other projects keep their other versions."""
    refuse_part(name)
    entry = tables.entry(name)
    others = [it for it in tables.projects(name) if it != tables.project]
    if same := [str(it) for it in others if tables.at(it).entry(name).hash == entry.hash]:
        raise Conflict(f"uninstall: {name} is used by {', '.join(same)}. Remove it there first.")
    said = f"Uninstalled {name}."
    if others:
        tables.delete(name)
        said += f" Another version stays in {', '.join(map(str, others))}."
    else:
        tables.uninstall(name)
    return outcome_of(tables, replace(entry, enabled=entry.enabled and bool(others)), True, said)


def _take_back(tables: ProjectTransaction, name: str) -> Outcome:
    """A plugin's server. The plugin stays."""
    granted = tables.own(name)
    tables.delete(name)
    said = f"{name} {'is no longer' if granted else 'was not'} granted in {tables.where}."
    return outcome_of(tables, granted or tables.entry(plugin_of(name)), bool(granted), said)
