"""What happens inside the transaction that publishes or assigns, and how its outcome is told."""

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.actions import granting, plugin_states
from ferrule.catalog.actions.installer import Built
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.grants import Grant
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types.descriptor import NOUNS, describe, origin_of, unpinned, version_asked
from ferrule.catalog.types.parts import plugin_of
from ferrule.catalog.types.reports import Inspection, Outcome
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import Conflict
from ferrule.mcpclient.reach import in_words


class Ready(Struct, frozen=True):
    built: Built
    grant: Grant | None
    """None keeps the one that the project has."""
    activate: bool
    hooks: str = ""
    replacing: bool = False
    gaps: str = ""
    """What this system does not enforce of a server's reach."""


def same_or_absent(
    tables: ProjectTransaction, found: Inspection | CatalogEntry, *, replacing: bool
) -> CatalogEntry | None:
    """The project's entry if it has this content. One that was asked for by version gives way."""
    present = tables.own(found.id)
    if present is None or present.hash == found.hash:
        return present
    same_origin = origin_of(present.source) == origin_of(found.source)
    switches = same_origin and version_asked(present.source) != version_asked(found.source)
    if switches or (replacing and present.kind == found.kind) or not tables.assignment(found.id):
        return None
    if present.kind != found.kind:
        fix = advice(
            f"Give another id, or run `ferrule capability remove {found.id}` to make way.",
            web="Type another under Id, or uninstall that one under Skills & tools.",
            terminal="Uninstall it under Installed to make way.",
        )
    else:
        way = f"run `ferrule capability update {found.id}` for what is new there"
        if unpinned(present.source) != unpinned(found.source):
            way = "add --replace, which keeps its grants"
        fix = advice(
            f"Give another id, or {way}.",
            web="Press Check source to see the difference.",
            terminal="Update or uninstall it under Installed.",
        )
    raise Conflict(
        f"id: the {NOUNS[present.kind]} {found.id} is already installed with other content, from "
        f"{describe(present.source)}. {fix}"
    )


def publish(tables: ProjectTransaction, ready: Ready, verb: str = "") -> Outcome:
    """Looks again inside the transaction, since another process may have been faster."""
    entry = ready.built.entry
    present = same_or_absent(tables, entry, replacing=ready.replacing)
    before = tables.assignment(entry.id)
    if present:
        same = unpinned(present.source) == unpinned(entry.source)
        source = present.source if same else entry.source
        entry = replace(present, source=source, definitions=entry.definitions)
    given = before or Assignment(active=False)
    earlier = given.grant
    grant = ready.grant if ready.grant and not ready.grant.repeats(earlier) else earlier
    stays_disabled = bool(before and ready.replacing and not tables.entry(entry.id).enabled)
    tables.settle_parts(entry.id, revive=bool(present and verb))
    lost = [] if present else [it.id for it in tables.parts(entry.id)]
    if lost:
        tables.delete_parts(entry.id)
    tables.put(entry)
    tables.assign(
        entry.id,
        given := replace(
            given, active=ready.activate or given.active, grant=grant, hooks=ready.hooks
        ),
    )
    if ready.activate and not stays_disabled:
        tables.set_enabled(entry.id, True)
    entry = tables.entry(entry.id)
    changed = (present, before) != (entry, tables.assignment(entry.id))
    new = "Replaced" if before and ready.replacing else "Installed"
    verb = verb or ("Already installed:" if present else new)
    said = f"{verb} the {NOUNS[entry.kind]} {entry.id}."
    if not (given.active and entry.enabled):
        said += advice(
            f" To use it here, run `ferrule capability assign {entry.id} --activate`.",
            web=" To use it here, tick Assigned under Skills & tools.",
            terminal=" To use it here, assign it under Installed.",
        )
    elif (winner := tables.holder(entry.id)).project != tables.project:
        said += f" It has no effect here, where the {winner.layer} layer's {entry.id} comes first."
        if winner.layer == "team":
            said += advice(
                f" `ferrule capability remove {entry.id}` takes that one out, for the team too.",
                web=" Unassigning that one takes it out, for the team too.",
                terminal=" Unassigning that one takes it out, for the team too.",
            )
    elif entry.server:
        said += f" {granting.in_words(entry, grant, earlier)}"
        said += f" {in_words(grant.reach, ready.gaps)}" if entry.server.command else ""
    elif entry.kind == "plugin":
        said += f" {plugin_states.in_words(tables, entry)}"
    else:
        said += f" It is ready in {tables.where}."
    if tables.layer != "team" and entry.kind == "mcp":
        said += f" It is assigned in {tables.where}."
    if lost:
        said += f" No longer granted: {', '.join(lost)}."
    return replace(outcome_of(tables, entry, changed, said), screenshot=ready.built.screenshot)


def outcome_of(
    tables: ProjectTransaction, entry: CatalogEntry, changed: bool, message: str
) -> Outcome:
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
        parts=entry.contents.parts,
        hooks=plugin_states.hook_state(entry, given),
    )


def told_of_lockfile(
    outcomes: list[Outcome], locked: set[str], *, offers: bool = False
) -> list[Outcome]:
    """Says once that the lockfile has changed. With `offers`, also how to stay out of it."""
    if not (ours := [it for it in outcomes if plugin_of(it.id) in locked]):
        return outcomes
    said = "The team's lockfile is changed, so commit it."
    if offers:
        said += advice(
            " To keep this to yourself instead, run `ferrule capability assign "
            f"{'ID' if ours[1:] else ours[0].id} --personal`.",
            web=" To keep this to yourself instead, set its Layer to Personal.",
            terminal=" To keep this to yourself instead, choose Layer under Installed.",
        )
    return [saying_also(it, said) if it is ours[-1] else it for it in outcomes]


def saying_also(outcome: Outcome, more: str) -> Outcome:
    return replace(outcome, message=f"{outcome.message} {more}".strip())
