"""The marketplaces that the user has added: repositories or folders with a `marketplace.json`."""

import time
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from ferrule.catalog.database import transaction
from ferrule.catalog.descriptor import Git, Local, describe, origin_of
from ferrule.catalog.plugins.marketplace import Listed
from ferrule.catalog.sources.collection import read_marketplace
from ferrule.catalog.sources.origins import Origins
from ferrule.config.places import Places

_FRESH_SECONDS = 24 * 3600


class Registered(Struct, frozen=True):
    name: str
    source: Local | Git
    """Pinned to what was last read."""
    plugins: tuple[Listed, ...]
    read_at: float

    @property
    def is_stale(self) -> bool:
        return isinstance(self.source, Local) or time.time() - self.read_at > _FRESH_SECONDS

    @property
    def origin(self) -> str:
        return describe(self.source)

    def matching(self, query: str) -> list[Listed]:
        """Those with the most of the words, and of these first the ones that have them by name."""
        words = query.casefold().split()

        def score(it: Listed) -> tuple[int, int]:
            name = it.name.casefold()
            text = f"{name} {it.description} {it.keywords}".casefold()
            by_name = sum(word in name for word in words) + ("-".join(words) == name)
            return sum(word in text for word in words), by_name

        return sorted((it for it in self.plugins if score(it)[0]), key=score, reverse=True)


def all_registered(places: Places) -> Sequence[Registered]:
    with transaction(places) as database:
        rows = database.execute("SELECT data FROM marketplaces ORDER BY name")
        return [msgspec.json.decode(data, type=Registered) for (data,) in rows]


async def fetch_listing(origins: Origins, source: Local | Git, name: str | None) -> Registered:
    place = await origins.open(source)
    file = await read_marketplace(place)
    name = name or "-".join((file.name or place.name).split())
    return Registered(name, place.source, tuple(file.plugins.values()), time.time())


def save(places: Places, found: Registered) -> Registered | None:
    """Gives the one that stands in its way, if another source has the name."""
    with transaction(places, write=True) as database:
        row = database.execute("SELECT data FROM marketplaces WHERE name = ?", (found.name,))
        for (data,) in row.fetchall():
            if _home(old := msgspec.json.decode(data, type=Registered)) != _home(found):
                return old
        values = (found.name, msgspec.json.encode(found))
        database.execute("INSERT OR REPLACE INTO marketplaces VALUES (?, ?)", values)
    return None


def forget(places: Places, name: str) -> None:
    with transaction(places, write=True) as database:
        database.execute("DELETE FROM marketplaces WHERE name = ?", (name,))


def _home(marketplace: Registered) -> str:
    return origin_of(marketplace.source)
