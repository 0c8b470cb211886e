"""Adding, searching and reading any marketplace. Reading installs nothing."""

import re
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.marketplaces import clawhub, mcp_registry, server_json, skills_sh
from ferrule.catalog.marketplaces.remote import MarketplaceHit, RemoteMarketplace, clean, make_hit
from ferrule.catalog.service import Catalog
from ferrule.catalog.storage import registered
from ferrule.catalog.storage.store import CatalogStore
from ferrule.catalog.types.decisions import CONSENTING, Answers
from ferrule.catalog.types.descriptor import (
    ID,
    Descriptor,
    Git,
    Local,
    Marketplace,
    McpConfig,
    Source,
    check_descriptor,
    describe,
    origin_of,
    unpinned,
)
from ferrule.catalog.types.reports import Inspection
from ferrule.config import Config
from ferrule.contracts.advice import advice
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import Conflict, FerruleError, NotFound
from ferrule.contracts.messages import Json
from ferrule.search import Index

_SEARCHES = {
    "skills-sh": skills_sh.search,
    "clawhub": clawhub.search,
    "mcp-registry": mcp_registry.search,
}
PROVIDERS = tuple(_SEARCHES)
MOST_HITS = 100
_LONGEST_QUERY = 500


class MarketplaceListing(Struct, frozen=True):
    name: str
    origin: str
    plugins: int | None = None
    """None for one that is built in."""
    source: Source | None = None
    """To install from, as from any collection."""


class SourceReading(Struct, frozen=True):
    provider: str
    id: str
    content: str
    descriptor: Json
    """Pinned to what was read. `Catalog.install` takes it as it is."""
    inspection: Inspection | None = None

    def blocks(self) -> tuple[Block, ...]:
        pinned = msgspec.json.format(msgspec.json.encode(self.descriptor)).decode()
        findings = self.inspection.blocks() if self.inspection else ()
        return (*findings, TextBlock(self.content, "markdown"), TextBlock(pinned, "json"))


async def search(
    config: Config, query: str, provider: str = "skills-sh", limit: int = 20
) -> list[MarketplaceHit]:
    _check_search(query, limit)
    remote = _remote(provider, config)
    return await _SEARCHES[provider](remote, query.strip(), limit)


async def search_any(
    catalog: Catalog, query: str, provider: str | None, limit: int = 20
) -> list[MarketplaceHit]:
    """With no provider: the marketplaces that the user has added, and then the first of ours."""
    added = [
        it for it in registered.all_registered(catalog.config.places) if provider in (None, it.name)
    ]
    if not added:
        return await search(catalog.config, query, provider or PROVIDERS[0], limit)
    _check_search(query, limit)
    index = Index(catalog.config.places.cache, catalog.warn)
    hits = [
        make_hit(it.name, plugin.name, plugin.name, plugin.description, plugin.version)
        for it in [await _refreshed(catalog, it) for it in added]
        for plugin in await index.offload(partial(it.matching, index, query, limit))
    ]
    if provider is None and len(hits) < limit:
        try:
            hits += await search(catalog.config, query, PROVIDERS[0], limit)
        except FerruleError as error:
            catalog.warn(str(error))
    return hits[:limit]


def marketplaces(config: Config) -> list[MarketplaceListing]:
    added = registered.all_registered(config.places)
    return [*(MarketplaceListing(it, "built in") for it in PROVIDERS), *map(_listing, added)]


async def add(
    catalog: Catalog,
    source: Source,
    name: str | None = None,
    answers: Answers = CONSENTING,
) -> MarketplaceListing:
    """Adding one again reads it afresh."""
    check_descriptor(Descriptor(source=source))
    if not isinstance(source, Local | Git) or source.plugin is not None:
        raise FerruleError("source: a marketplace is a folder or a git repository.")
    async with catalog.installer(answers, scratch=True) as installer:
        answers.step(f"Fetching {describe(source)}")
        found = await registered.fetch_listing(installer.origins, source, name)
    fix = advice("Give another (--name).", web="Type another under Name.")
    if found.name in PROVIDERS or not re.fullmatch(ID, found.name):
        raise FerruleError(f"name: {found.name[:60]!r} cannot be used. {fix}")
    if other := registered.save(catalog.config.places, found):
        raise Conflict(f"name: {found.name} already stands for {other.origin}. {fix}")
    return _listing(found)


def remove(config: Config, name: str) -> MarketplaceListing:
    """What was installed from it stays, and still follows its source."""
    if name in PROVIDERS:
        raise FerruleError(f"name: {name} is built in.")
    found = _added(config, name)
    registered.forget(config.places, name)
    return _listing(found)


async def read(
    catalog: Catalog, provider: str, entry: str, answers: Answers = CONSENTING
) -> SourceReading:
    if not 0 < len(entry.strip(".")) <= _LONGEST_QUERY:
        raise FerruleError(f"id: it takes 1 to {_LONGEST_QUERY} characters.")
    if provider not in PROVIDERS:
        listed = replace(source_of(catalog.config, provider), plugin=entry)
        (found,) = await catalog.inspect(Descriptor(source=listed), answers)
        descriptor = _pinned(found.id, "plugin", found.source) | {"hash": found.hash}
        return SourceReading(provider, entry, clean(found.description), descriptor, found)
    remote = _remote(provider, catalog.config)
    if provider == "mcp-registry":
        server, about = await mcp_registry.read(remote, entry)
        name, source = server_json.source_of(server)
        if _is_taken(catalog, name, source):
            name, source = server_json.source_of(server, server_json.ids_of(server)[1])
        for line in server_json.left_out(server):
            catalog.warn(clean(line))
        return SourceReading(provider, entry, about, _pinned(name, "mcp", source))
    (found,) = await catalog.inspect(Descriptor(source=Marketplace(provider, entry)))
    descriptor = _pinned(found.id, "skill", found.source) | {"hash": found.hash}
    shown = msgspec.structs.replace(found, description=clean(found.description), content="")
    return SourceReading(provider, entry, clean(found.content), descriptor, shown)


def source_of(config: Config, provider: str) -> Local | Git:
    """Of a marketplace that the user has added, as it is now."""
    source = unpinned(_added(config, provider).source)
    assert isinstance(source, Local | Git)
    return source


def _is_taken(catalog: Catalog, name: str, source: Source) -> bool:
    """Whether this project has something else under that id."""

    def home(it: Source) -> object:
        return re.findall(r"//[^/']+", repr(it))[:1] if isinstance(it, McpConfig) else origin_of(it)

    with CatalogStore(catalog.config.places).open() as tables:
        present = tables.own(name)
    return present is not None and home(present.source) != home(source)


def _added(config: Config, name: str) -> registered.RegisteredMarketplace:
    added = {it.name: it for it in registered.all_registered(config.places)}
    if name not in added:
        known = ", ".join([*PROVIDERS, *added])
        raise NotFound(f"provider: {name[:40]!r} is not one of {known}.")
    return added[name]


async def _refreshed(
    catalog: Catalog, old: registered.RegisteredMarketplace
) -> registered.RegisteredMarketplace:
    if old.is_stale:
        try:
            await add(catalog, unpinned(old.source), old.name)
        except FerruleError as error:
            catalog.warn(f"{old.name} is searched as it was last read: {error}")
    return _added(catalog.config, old.name)


def _listing(it: registered.RegisteredMarketplace) -> MarketplaceListing:
    return MarketplaceListing(it.name, it.origin, len(it.plugins), unpinned(it.source))


def _check_search(query: str, limit: int) -> None:
    if not 0 < len(query.strip()) <= _LONGEST_QUERY:
        raise FerruleError(f"q: a query takes 1 to {_LONGEST_QUERY} characters.")
    if not 0 < limit <= MOST_HITS:
        raise FerruleError(f"limit: it must be from 1 to {MOST_HITS}.")


def _pinned(name: str, kind: str, source: Source) -> Json:
    return {"kind": kind, "id": name, "source": msgspec.to_builtins(source), "activate": True}


def _remote(provider: str, config: Config) -> RemoteMarketplace:
    if provider not in PROVIDERS:
        known = ", ".join(it.name for it in marketplaces(config))
        raise NotFound(f"provider: {provider[:40]!r} is not one of {known}.")
    return RemoteMarketplace(provider, config)
