"""What happens inside the transaction that publishes or assigns, and how its outcome is told."""

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog import granting
from ferrule.catalog.descriptor import describe
from ferrule.catalog.grants import Grant
from ferrule.catalog.installer import Built
from ferrule.catalog.reports import Inspection, Outcome
from ferrule.catalog.store import Assignment, CatalogEntry, Tables
from ferrule.contracts.errors import Conflict


class Ready(Struct, frozen=True):
    built: Built
    grant: Grant | None
    """None keeps the one that the project has."""
    activate: bool


def same_or_absent(tables: Tables, found: Inspection | CatalogEntry) -> CatalogEntry | None:
    present = tables.find(found.id)
    if present and present.hash != found.hash:
        raise Conflict(
            f"id: {found.id} is already installed with other content, from "
            f"{describe(present.source)}. Run `ferrule capability update {found.id}`, or give "
            "another id."
        )
    return present


def publish(tables: Tables, ready: Ready, verb: str = "") -> Outcome:
    """Looks again inside the transaction, since another process may have been faster."""
    new = ready.built.entry
    present, before = same_or_absent(tables, new), tables.assignment(new.id)
    entry = replace(present, definitions=new.definitions) if present else new
    entry = replace(entry, enabled=entry.enabled or ready.activate)
    active = ready.activate or bool(before and before.active)
    earlier = before.grant if before else Grant()
    grant = ready.grant if ready.grant and not ready.grant.repeats(earlier) else earlier
    tables.put(entry)
    tables.assign(
        entry.id, Assignment(active=active, grant=grant) if active or grant.tools else None
    )
    changed = (present, before) != (entry, tables.assignment(entry.id))
    noun = "skill" if entry.kind == "skill" else "MCP server"
    said = f"{verb or ('Already installed:' if present else 'Installed')} the {noun} {entry.id}."
    if not (active and entry.enabled):
        said += f" To use it here, run `ferrule capability assign {entry.id} --activate`."
    elif entry.server:
        said += f" {granting.in_words(entry, grant, earlier)}"
    else:
        said += " It is ready in this project."
    return replace(outcome_of(tables, entry, changed, said), screenshot=ready.built.screenshot)


def outcome_of(tables: Tables, entry: CatalogEntry, changed: bool, message: str) -> Outcome:
    given = tables.assignment(entry.id) or Assignment(active=False)
    return Outcome(
        id=entry.id,
        kind=entry.kind,
        changed=changed,
        enabled=entry.enabled,
        assigned=given.active,
        message=" ".join([message, *tables.handover.take_notes()]),
        tools=entry.tools,
        grants=given.grant.tools,
    )
