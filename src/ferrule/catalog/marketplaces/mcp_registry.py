"""The official MCP registry. It holds no code, only a `server.json` for each server."""

from urllib.parse import quote

from msgspec import Struct, field

from ferrule.catalog.marketplaces import server_json
from ferrule.catalog.marketplaces.remote import MarketplaceHit, RemoteMarketplace, clean, make_hit
from ferrule.catalog.marketplaces.server_json import Server
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table

_MOST_PAGES = 10
_MOST_WORDS = 3
_PAGE = 100


class _Entry(Struct):
    server: Server
    meta: Json | None = field(default=None, name="_meta")


class _Page(Struct):
    servers: list[_Entry] | None
    metadata: Json | None = None


async def search(remote: RemoteMarketplace, query: str, limit: int) -> list[MarketplaceHit]:
    """The registry only looks for a substring of a name, so several words are matched here."""
    words, found = query.lower().split(), dict[str, Server]()

    def fits(server: Server) -> bool:
        text = f"{server.name} {server.title or ''} {server.description or ''}".lower()
        return len(words) == 1 or all(word in text for word in words)

    longest = sorted(words, key=len, reverse=True)[:_MOST_WORDS]
    for part in [query] if len(words) == 1 else ["-".join(words), *longest]:
        cursor: object = None
        size = limit if len(words) == 1 else _PAGE
        for _ in range(_MOST_PAGES):
            asked = {"search": part, "version": "latest", "limit": size, "cursor": cursor}
            page = await remote.json("/v0.1/servers", _Page, **asked)
            found.update(
                (it.server.name, it.server) for it in page.servers or () if fits(it.server)
            )
            before, cursor = cursor, (page.metadata or {}).get("nextCursor")
            if cursor in (None, "", before) or len(found) >= limit:
                break
        if len(found) >= limit:
            break
    return [
        make_hit(remote.provider, it.name, it.title or it.name, it.description, it.version)
        for it in list(found.values())[:limit]
    ]


async def read(remote: RemoteMarketplace, name: str) -> tuple[Server, str]:
    """The entry, and all that the registry says of it as Markdown."""
    path = f"/v0.1/servers/{quote(name, safe='', errors='replace')}/versions/latest"
    entry = await remote.json(path, _Entry)
    official = table(entry.meta, "io.modelcontextprotocol.registry/official")
    lines = [*server_json.about(entry.server), *(f"{k}: {v}" for k, v in official.items())]
    listed = "\n".join(f"- {clean(line)[:400]}" for line in lines)
    return entry.server, f"{clean(entry.server.description or '')[:2_000]}\n\n{listed}".strip()
