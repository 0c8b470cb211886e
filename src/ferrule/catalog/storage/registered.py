"""The marketplaces that the user has added: repositories or folders with a `marketplace.json`."""

import time
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec import Struct

from ferrule.catalog.plugins.marketplace import ListedPlugin
from ferrule.catalog.sources.collection import read_marketplace
from ferrule.catalog.sources.origins import Origins
from ferrule.catalog.storage.database import transaction
from ferrule.catalog.types.descriptor import Git, Local, describe, origin_of
from ferrule.config.places import Places
from ferrule.contracts.text import encodable
from ferrule.search import Collection, Document, Index

_FRESH_SECONDS = 24 * 3600


class RegisteredMarketplace(Struct, frozen=True):
    name: str
    source: Local | Git
    """Pinned to what was last read."""
    plugins: tuple[ListedPlugin, ...]
    read_at: float

    @property
    def is_stale(self) -> bool:
        return isinstance(self.source, Local) or time.time() - self.read_at > _FRESH_SECONDS

    @property
    def origin(self) -> str:
        return describe(self.source)

    def matching(self, index: Index, query: str, limit: int) -> list[ListedPlugin]:
        """Best first: the very name, what the search index ranks, and names that hold the query."""
        documents = [
            Document(encodable(it.name), encodable(it.description), encodable(it.keywords))
            for it in self.plugins
        ]
        stamps = list(map(msgspec.msgpack.encode, documents))
        load = partial(index.entries, stamps, documents.__getitem__, stored=False)
        hits = Collection(index, load).search(query, limit)
        ranked = [self.plugins[hit.position] for hit in hits]
        name = "-".join(query.casefold().split())
        named = [it for it in self.plugins if name in it.name.casefold()]
        found = {it.name: it for it in (*ranked, *named)}.values()
        return sorted(found, key=lambda it: it.name.casefold() != name)


def all_registered(places: Places) -> Sequence[RegisteredMarketplace]:
    with transaction(places) as database:
        rows = database.execute("SELECT data FROM marketplaces ORDER BY name")
        return [msgspec.json.decode(data, type=RegisteredMarketplace) for (data,) in rows]


async def fetch_listing(
    origins: Origins, source: Local | Git, name: str | None
) -> RegisteredMarketplace:
    place = await origins.open(source)
    file = await read_marketplace(place)
    name = name or "-".join((file.name or place.name).split())
    return RegisteredMarketplace(name, place.source, tuple(file.plugins.values()), time.time())


def save(places: Places, found: RegisteredMarketplace) -> RegisteredMarketplace | None:
    """Gives the one that stands in its way, if another source has the name."""
    with transaction(places, write=True) as database:
        row = database.execute("SELECT data FROM marketplaces WHERE name = ?", (found.name,))
        for (data,) in row.fetchall():
            if _home(old := msgspec.json.decode(data, type=RegisteredMarketplace)) != _home(found):
                return old
        values = (found.name, msgspec.json.encode(found))
        database.execute("INSERT OR REPLACE INTO marketplaces VALUES (?, ?)", values)
    return None


def forget(places: Places, name: str) -> None:
    with transaction(places, write=True) as database:
        database.execute("DELETE FROM marketplaces WHERE name = ?", (name,))


def _home(marketplace: RegisteredMarketplace) -> str:
    return origin_of(marketplace.source)
