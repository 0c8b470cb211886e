"""Marketplaces. What they give is installed through a project's `capabilities/install`."""

from msgspec import Struct

from ferrule.catalog.browse import Reading, read, search
from ferrule.catalog.marketplaces.remote import Hit
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Endpoint


class Search(Struct):
    q: str
    limit: int = 20


class MarketplaceEntry(Struct):
    id: str


async def search_marketplace(daemon: Daemon, provider: str, query: Search) -> list[Hit]:
    """Searches `skills-sh`, `clawhub` or `mcp-registry`."""
    return await search(daemon.config, query.q, provider, query.limit)


async def read_marketplace(daemon: Daemon, provider: str, query: MarketplaceEntry) -> Reading:
    """An entry's content, and a descriptor that is pinned to it. Nothing is installed."""
    return await read(daemon.own.catalog, provider, query.id)


_ONE = "/api/marketplaces/{provider}"
ENDPOINTS = (
    Endpoint("GET", f"{_ONE}/search", search_marketplace, list[Hit], query=Search),
    Endpoint("GET", f"{_ONE}/read", read_marketplace, Reading, query=MarketplaceEntry),
)
