"""An entry as `capability list` shows it. A plugin's granted servers are folded into it."""

from collections.abc import Callable

import msgspec

from ferrule.catalog.actions.plugin_states import hook_state, server_ids
from ferrule.catalog.actions.reach import ReachRequest
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types import layers
from ferrule.catalog.types.descriptor import Permission, RequestedGrants, describe
from ferrule.catalog.types.reports import Listing, ServerReach
from ferrule.config import Config
from ferrule.config.key_store import KeyStore
from ferrule.contracts.reach import UNCONFINED, Reach
from ferrule.mcpclient.keys import missing_keys
from ferrule.mcpclient.reach import in_words, label_of


def listing_of(
    tables: ProjectTransaction, name: str, config: Config, gaps: Callable[[], str]
) -> Listing:
    """`gaps` says what this system does not enforce of a reach."""
    entry, given = tables.entry(name), tables.assignment(name) or Assignment(active=False)
    held, prompt_bytes = _held(entry, given), _prompt_bytes(entry, given)
    servers: dict[str, dict[str, Permission]] = {it: {} for it in server_ids(entry)}
    reach, waits = _reach(entry, given, gaps), waits_for(entry, given, config)
    for part in tables.parts(name):
        granted = tables.assignment(part.id) or Assignment()
        reach |= _reach(part, granted, gaps)
        waits = waits or waits_for(part, granted, config)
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
        tools=entry.tools or tuple(given.grant.approved.tools if given.grant.approved else ()),
        grants=given.grant.tools,
        held=tuple(held),
        prompt_bytes=prompt_bytes,
        projects=tuple(dict.fromkeys(map(layers.in_words, tables.projects(entry.id)))),
        parts=entry.contents.parts,
        hooks=hook_state(entry, given),
        servers=servers,
        holder=layers.in_words(tables.project),
        layer=tables.layer if given.active else None,
        overrides=tuple(
            it for it in map(layers.layer_of, tables.holders(name)) if it != tables.layer
        ),
        switches=tables.switches_in_force(name),
        waits_for=waits,
        reach=reach,
        reach_if_assigned="" if given.grant.approved else _proposal(entry, config, gaps),
    )


def waits_for(entry: CatalogEntry, given: Assignment, config: Config) -> str:
    """What a server lacks that `sync` could not start. Empty once it has its keys."""
    if entry.server is None or given.grant.awaited is None:
        return ""
    keys = missing_keys([entry.server], config.env, KeyStore(config.places, lambda _: None))
    return ", ".join(keys) or ("a login" if entry.server.url else "")


def _proposal(entry: CatalogEntry, config: Config, gaps: Callable[[], str]) -> str:
    if not (entry.server and entry.server.command):
        return ""
    request = ReachRequest(
        entry.id, entry.server, RequestedGrants(), config, config.places, None, None
    )
    is_default = request.certain == request.proposal == Reach()
    return "" if is_default else request.in_words(gaps())


def _reach(
    entry: CatalogEntry, given: Assignment, gaps: Callable[[], str]
) -> dict[str, ServerReach]:
    if not (entry.server and entry.server.command and given.grant.approved):
        return {}
    granted = given.grant.reach or UNCONFINED
    text = in_words(granted, gaps())
    return {entry.id: ServerReach(granted, label_of(text), text)}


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
