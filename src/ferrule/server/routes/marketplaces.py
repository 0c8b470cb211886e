"""Marketplaces. What they give is installed through a project's `capabilities/install`."""

from msgspec import Struct

from ferrule.catalog import browse
from ferrule.catalog.browse import MarketplaceListing, Reading, read
from ferrule.catalog.descriptor import Git, Local
from ferrule.catalog.marketplaces.remote import Hit
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint


class Search(Struct):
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


async def add_marketplace(daemon: Daemon, body: AddMarketplace) -> MarketplaceListing:
    """Adds a repository or folder with a `marketplace.json`, or reads it afresh."""
    return await browse.add(daemon.own.catalog, body.source, body.name)


async def remove_marketplace(daemon: Daemon, body: RemoveMarketplace) -> MarketplaceListing:
    """Forgets a marketplace. What was installed from it stays."""
    return browse.remove(daemon.config, body.name)


async def search_marketplace(daemon: Daemon, provider: str, query: Search) -> list[Hit]:
    """Searches `skills-sh`, `clawhub`, `mcp-registry` or one that was added."""
    return await browse.search_any(daemon.own.catalog, query.q, provider, query.limit)


async def read_marketplace(daemon: Daemon, provider: str, query: MarketplaceEntry) -> Reading:
    """An entry's content, and a descriptor that is pinned to it. Nothing is installed."""
    return await read(daemon.own.catalog, provider, query.id)


_ONE = "/api/marketplaces/{provider}"
ENDPOINTS = (
    Endpoint("GET", "/api/marketplaces", list_marketplaces, list[MarketplaceListing]),
    Endpoint("POST", "/api/marketplaces", add_marketplace, MarketplaceListing, AddMarketplace),
    Endpoint(
        "POST",
        "/api/marketplaces/remove",
        remove_marketplace,
        MarketplaceListing,
        RemoveMarketplace,
    ),
    Endpoint("GET", f"{_ONE}/search", search_marketplace, list[Hit], query=Search),
    Endpoint("GET", f"{_ONE}/read", read_marketplace, Reading, query=MarketplaceEntry),
)
