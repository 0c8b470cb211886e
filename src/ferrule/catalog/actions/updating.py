"""Takes what is new at an entry's source, for one project or for all that have it."""

import asyncio
from collections import defaultdict
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.actions.changes import changes_between
from ferrule.catalog.actions.installer import Installer
from ferrule.catalog.actions.plugin_states import accepted_hooks, hook_state, in_words, refuse_part
from ferrule.catalog.actions.publishing import outcome_of
from ferrule.catalog.sources.staging import Fetched
from ferrule.catalog.storage.entry import CatalogEntry
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.catalog.types import layers
from ferrule.catalog.types.decisions import Decision
from ferrule.catalog.types.descriptor import Descriptor, describe, unpinned
from ferrule.catalog.types.reports import Changes, Listing, Outcome
from ferrule.contracts.advice import advice
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import Conflict, FerruleError

_THERE = "Switch to that project to update it."


class _Newer(Struct, frozen=True):
    """What one source gives now, and the projects for which that is a change."""

    fetched: Fetched
    changes: dict[Path, Changes]


class _Extras(Struct):
    """What goes with a new version of a plugin in one project."""

    hooks: str = ""
    servers: list[CatalogEntry] = []


async def preview(installer: Installer, name: str) -> Changes:
    refuse_part(name)
    with installer.store.open() as tables:
        old = tables.holder(name).entry(name)
    fetched = await _fetch(installer, old, None)
    return await _changes(installer, old, fetched)


async def update(
    installer: Installer,
    name: str,
    expected_hash: str | None,
    updated: defaultdict[Path, list[str]],
    *,
    everywhere: bool,
) -> Outcome:
    """Adds the id to `updated` for each project, so that each lockfile is written once."""
    store, answers = installer.store, installer.answers
    with store.open() as tables:
        olds = _holders(tables, name, everywhere)
    newer = await _look(installer, olds, expected_hash)
    if not newer:
        with store.open() as tables:
            holder = tables.holder(name)
            return outcome_of(holder, holder.entry(name), False, f"{name} is up to date.")
    shown = [block for it in newer for block in _shown(it, everywhere)]
    await answers.require(Decision.of("consent", name, f"Update {name}?", shown))
    news: dict[Path, CatalogEntry] = {}
    for each in newer:
        first, *others = each.changes
        news[first] = (await installer.build(each.fetched)).entry
        for project in others:
            news[project] = await installer.copy(news[first])
    extras = {at: await _of_plugin(installer, at, olds[at], it) for at, it in news.items()}
    with store.open(write=True) as tables:
        for project, entry in news.items():
            if tables.at(project).own(name) is None:
                raise Conflict(f"id: {name} was removed meanwhile, so nothing was changed.")
            tables.at(project).put(entry)
            _put_extras(tables.at(project), name, extras[project])
        holder = tables.holder(name)
        said = _in_words(holder, name, olds, news)
        outcome = outcome_of(holder, holder.entry(name), True, said)
    for project in news:
        updated[project].append(name)
    return outcome


async def update_or_fail(
    installer: Installer, it: Listing, updated: defaultdict[Path, list[str]], *, everywhere: bool
) -> Outcome:
    """Gives a failure as an outcome, for one update among several."""
    try:
        return await update(installer, it.id, None, updated, everywhere=everywhere)
    except FerruleError as error:
        said = f"{it.id} is not updated: {error}"
        return Outcome.failure(it.id, it.kind, said, it.enabled, it.assigned)


async def _of_plugin(
    installer: Installer, project: Path, old: CatalogEntry, new: CatalogEntry
) -> _Extras:
    """Hooks that were on, or are new, are asked about. Granted servers are built, not started."""
    with installer.store.open() as tables:
        given, servers = tables.at(project).assignment(old.id), tables.at(project).parts(old.id)
    asks = given is not None and given.active and hook_state(old, given) != "off"
    extras = _Extras(await accepted_hooks(new, given, None if asks else False, installer.answers))
    for server in servers:
        try:
            fetched = await installer.fetch_server(new, server.id, project=project)
            built = (await installer.build(fetched, start=False)).entry
            extras.servers.append(replace(built, definitions=server.definitions))
        except FerruleError as error:
            installer.warn(f"{server.id} is no longer granted: {error}")
    return extras


def _put_extras(tables: ProjectTransaction, name: str, extras: _Extras) -> None:
    if (given := tables.assignment(name)) and given.hooks != extras.hooks:
        tables.assign(name, replace(given, hooks=extras.hooks))
    rebuilt = {it.id: it for it in extras.servers}
    for server in tables.parts(name):
        if server.id in rebuilt:
            tables.put(rebuilt[server.id])
        else:
            tables.delete(server.id)


def _holders(tables: ProjectTransaction, name: str, everywhere: bool) -> dict[Path, CatalogEntry]:
    """The entries to update, by project."""
    refuse_part(name)
    holder, users = tables.holder(name), tables.projects(name)
    entry = holder.entry(name)
    is_ours = holder.assignment(name) or (holder.own(name) and not users)
    projects = [holder.project] if is_ours else []
    projects += users if everywhere else []
    if not projects and users:
        raise Conflict(
            f"id: {name} is not assigned here, but in {', '.join(map(layers.in_words, users))}. "
            + advice("Update it there, or add --everywhere.", web=_THERE, terminal=_THERE)
        )
    return {it: tables.at(it).entry(name) for it in projects} or {tables.owner(entry): entry}


async def _look(
    installer: Installer, olds: dict[Path, CatalogEntry], expected_hash: str | None
) -> list[_Newer]:
    """Each project follows its own source, so one that asked for a tag stays at that tag."""
    by_source = defaultdict[str, dict[Path, CatalogEntry]](dict)
    for project, old in olds.items():
        by_source[repr(unpinned(old.source))][project] = old
    found = []
    for group in by_source.values():
        fetched = await _fetch(installer, next(iter(group.values())), expected_hash)
        changes = {at: await _changes(installer, old, fetched) for at, old in group.items()}
        if changed := {project: it for project, it in changes.items() if it.changed}:
            found.append(_Newer(fetched, changed))
    return found


async def _fetch(installer: Installer, old: CatalogEntry, expected_hash: str | None) -> Fetched:
    source = unpinned(old.source)
    wanted = Descriptor(source=source, id=old.id, kind=old.kind, content_hash=expected_hash)
    return await installer.fetch(wanted)


async def _changes(installer: Installer, old: CatalogEntry, fetched: Fetched) -> Changes:
    pins = await fetched.resolve() if fetched.resolve else {}
    before = installer.folders / old.folder
    return await asyncio.to_thread(changes_between, old, before, fetched, pins)


def _shown(newer: _Newer, everywhere: bool) -> list[Block]:
    projects = defaultdict[tuple[Block, ...], list[str]](list)
    for project, changes in newer.changes.items():
        projects[changes.blocks].append(layers.in_words(project))
    shown: list[Block] = []
    for blocks, names in projects.items():
        shown += [TextBlock(f"In {', '.join(names)}:"), *blocks] if everywhere else blocks
    return shown


def _in_words(
    tables: ProjectTransaction,
    name: str,
    olds: dict[Path, CatalogEntry],
    news: dict[Path, CatalogEntry],
) -> str:
    sources = " and ".join(dict.fromkeys(describe(it.source) for it in news.values()))
    said = f"Updated {name} from {sources}."
    if (entry := tables.own(name)) and entry.kind == "plugin" and tables.project in news:
        said += f" {in_words(tables, entry)}"
    if others := [layers.in_words(it) for it in news if it != tables.project and it.parts]:
        said += f" That includes {', '.join(others)}."
    if any(new.definitions != olds[project].definitions for project, new in news.items()):
        until = advice(
            f"`ferrule mcp approve {name}`",
            web="you review them under Grant tools",
            terminal=f"/mcp approve {name}",
        )
        said += f" Tools that changed are held until {until}."
    if rest := [layers.in_words(it) for it in tables.projects(name) if it not in olds]:
        hint = advice("; --everywhere would update it there too", web="", terminal="")
        said += f" It is unchanged in {', '.join(rest)}{hint}."
    return said
