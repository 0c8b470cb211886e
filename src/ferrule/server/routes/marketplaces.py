"""Marketplaces. What they give is installed through a project's `capabilities/install`."""

from msgspec import Struct

from ferrule.catalog import browse
from ferrule.catalog.browse import MarketplaceListing, SourceReading
from ferrule.catalog.marketplaces.remote import MarketplaceHit
from ferrule.catalog.service import Catalog
from ferrule.catalog.shortform import as_typed
from ferrule.catalog.types.decisions import Answers
from ferrule.catalog.types.descriptor import Git, Local
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint
from ferrule.server.routes.slow import slow_endpoint, slowly


class MarketplaceSearch(Struct):
    q: str
    limit: int = 20


class MarketplaceEntry(Struct):
    id: str


class AddMarketplace(Body, frozen=True):
    source: Local | Git
    name: str | None = None


class RemoveMarketplace(Body, frozen=True):
    name: str


async def list_marketplaces(daemon: Daemon) -> list[MarketplaceListing]:
    """Those that are built in, and those that were added."""
    return browse.marketplaces(daemon.config)


async def add_marketplace(daemon: Daemon, body: AddMarketplace, accept: str) -> object:
    """Adds a repository or folder with a `marketplace.json`, or reads it afresh."""

    async def work(catalog: Catalog, answers: Answers) -> MarketplaceListing:
        source, base = body.source, catalog.config.places.workspace
        source = as_typed(source, base) if isinstance(source, Git) else source
        return await browse.add(catalog, source, body.name, answers)

    return await slowly(daemon, daemon.config, accept, work)


async def remove_marketplace(daemon: Daemon, body: RemoveMarketplace) -> MarketplaceListing:
    """Forgets a marketplace. What was installed from it stays."""
    return browse.remove(daemon.config, body.name)


async def search_marketplace(
    daemon: Daemon, provider: str, query: MarketplaceSearch, accept: str
) -> object:
    """Searches `skills-sh`, `clawhub`, `mcp-registry` or one that was added."""

    async def work(catalog: Catalog, _: Answers) -> list[MarketplaceHit]:
        return await browse.search_any(catalog, query.q, provider, query.limit)

    return await slowly(daemon, daemon.config, accept, work)


async def read_marketplace(
    daemon: Daemon, provider: str, query: MarketplaceEntry, accept: str
) -> object:
    """An entry's content, and a descriptor that is pinned to it. Nothing is installed."""

    async def work(catalog: Catalog, answers: Answers) -> SourceReading:
        return await browse.read(catalog, provider, query.id, answers)

    return await slowly(daemon, daemon.config, accept, work)


_ALL = "/api/marketplaces"
ENDPOINTS = (
    Endpoint("GET", _ALL, list_marketplaces, list[MarketplaceListing]),
    slow_endpoint("POST", _ALL, add_marketplace, MarketplaceListing, body=AddMarketplace),
    Endpoint("POST", f"{_ALL}/remove", remove_marketplace, MarketplaceListing, RemoveMarketplace),
    slow_endpoint(
        "GET",
        _ALL + "/{provider}/search",
        search_marketplace,
        list[MarketplaceHit],
        query=MarketplaceSearch,
    ),
    slow_endpoint(
        "GET", _ALL + "/{provider}/read", read_marketplace, SourceReading, query=MarketplaceEntry
    ),
)
