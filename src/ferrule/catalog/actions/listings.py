"""An entry as `capability list` shows it. A plugin's granted servers are folded into it."""

import msgspec

from ferrule.catalog.actions.plugin_states import hook_state, server_ids
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.descriptor import Permission, describe
from ferrule.catalog.types.reports import Listing


def listing_of(tables: ProjectTransaction, name: str) -> Listing:
    entry, given = tables.entry(name), tables.assignment(name) or Assignment(active=False)
    held, prompt_bytes = _held(entry, given), _prompt_bytes(entry, given)
    servers: dict[str, dict[str, Permission]] = {it: {} for it in server_ids(entry)}
    for part in tables.parts(name):
        granted = tables.assignment(part.id) or Assignment()
        servers[part.id] = granted.grant.tools
        held += [f"{it} of {part.id}" for it in _held(part, granted)]
        prompt_bytes += _prompt_bytes(part, granted)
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
        held=tuple(held),
        prompt_bytes=prompt_bytes,
        projects=tuple(map(str, tables.projects(entry.id))),
        parts=entry.contents.parts,
        hooks=hook_state(entry, given),
        servers=servers,
        holder=str(tables.project),
    )


def _held(entry: CatalogEntry, given: Assignment) -> list[str]:
    if not (entry.server and given.active):
        return []
    found = given.grant.for_entry(entry.server).held(entry.server)
    return [*map(str, found.items), *(f"new tool {name}" for name in found.ungranted)]


def _prompt_bytes(entry: CatalogEntry, given: Assignment) -> int:
    if entry.kind == "plugin":
        return entry.contents.prompt_bytes
    if entry.definitions is None:
        return len(msgspec.json.encode((entry.id, entry.description)))
    granted = entry.definitions.only(given.grant.tools).tools.values()
    return sum(len(msgspec.json.encode((it.name, it.description, it.schema))) for it in granted)
