"""Searching and reading any marketplace. Reading installs nothing."""

import msgspec
from msgspec import Struct

from ferrule.catalog.descriptor import Descriptor, Marketplace, Source
from ferrule.catalog.marketplaces import clawhub, mcp_registry, skills_sh
from ferrule.catalog.marketplaces.remote import Hit, Remote, clean
from ferrule.catalog.reports import Inspection
from ferrule.catalog.service import Catalog
from ferrule.config import Config
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.messages import Json

_SEARCHES = {
    "skills-sh": skills_sh.search,
    "clawhub": clawhub.search,
    "mcp-registry": mcp_registry.search,
}
PROVIDERS = tuple(_SEARCHES)
MOST_HITS = 100
_LONGEST_QUERY = 500


class Reading(Struct, frozen=True):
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
) -> list[Hit]:
    if not 0 < len(query.strip()) <= _LONGEST_QUERY:
        raise FerruleError(f"q: a query takes 1 to {_LONGEST_QUERY} characters.")
    if not 0 < limit <= MOST_HITS:
        raise FerruleError(f"limit: it must be from 1 to {MOST_HITS}.")
    remote = _remote(provider, config)
    return await _SEARCHES[provider](remote, query.strip(), limit)


async def read(catalog: Catalog, provider: str, entry: str) -> Reading:
    remote = _remote(provider, catalog.config)
    if not 0 < len(entry.strip(".")) <= _LONGEST_QUERY:
        raise FerruleError(f"id: it takes 1 to {_LONGEST_QUERY} characters.")
    if provider == "mcp-registry":
        name, about, source = await mcp_registry.read(remote, entry)
        return Reading(provider, entry, about, _pinned(name, "mcp", source))
    (found,) = await catalog.inspect(Descriptor(source=Marketplace(provider, entry)))
    descriptor = _pinned(found.id, "skill", found.source) | {"hash": found.hash}
    shown = msgspec.structs.replace(found, description=clean(found.description), content="")
    return Reading(provider, entry, clean(found.content), descriptor, shown)


def _pinned(name: str, kind: str, source: Source) -> Json:
    return {"kind": kind, "id": name, "source": msgspec.to_builtins(source), "activate": True}


def _remote(provider: str, config: Config) -> Remote:
    if provider not in PROVIDERS:
        raise NotFound(f"provider: {provider[:40]!r} is not one of {', '.join(PROVIDERS)}.")
    return Remote(provider, config)
