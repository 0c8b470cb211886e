"""One row of the catalog, as a project sees it."""

from collections.abc import Callable, Sequence

import msgspec

from ferrule.catalog.descriptor import describe
from ferrule.catalog.reports import Listing
from ferrule.catalog.store import Assignment, Entry, Tables
from ferrule.mcpclient import AssignedServer

HeldChanges = Callable[[AssignedServer], Sequence[str]]


def listing_of(tables: Tables, entry: Entry, held: HeldChanges) -> Listing:
    given = tables.assignment(entry.id) or Assignment(active=False)
    server = entry.as_assigned(given) if given.active else None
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
        grants=given.allow,
        held=tuple(held(server)) if server else (),
        prompt_bytes=_prompt_bytes(entry, given),
        projects=tuple(tables.projects(entry.id)),
    )


def _prompt_bytes(entry: Entry, given: Assignment) -> int:
    if entry.definitions is None:
        return len(msgspec.json.encode((entry.id, entry.description)))
    granted = entry.definitions.only(given.allow).tools.values()
    return sum(len(msgspec.json.encode((it.name, it.description, it.schema))) for it in granted)
