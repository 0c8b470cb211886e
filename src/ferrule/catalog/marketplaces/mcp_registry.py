"""The official MCP registry. It holds no code, only where a server is and what it needs."""

import re
from urllib.parse import quote

from msgspec import Struct

from ferrule.catalog.marketplaces.remote import MarketplaceHit, RemoteMarketplace, clean, make_hit
from ferrule.catalog.types.descriptor import McpConfig, Npm, Pypi, Source
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json

_MOST_PAGES = 10


class _Input(Struct, rename="camel"):
    type: str = ""
    name: str = ""
    value: str | None = None
    value_hint: str = ""
    default: str | None = None
    is_required: bool = False
    is_secret: bool = False
    variables: "dict[str, _Input] | None" = None


class _Package(Struct, rename="camel"):
    registry_type: str
    identifier: str
    version: str | None = None
    transport: Json | None = None
    package_arguments: list[_Input] | None = None
    environment_variables: list[_Input] | None = None


class _Endpoint(Struct):
    type: str
    url: str
    headers: list[_Input] | None = None
    variables: dict[str, _Input] | None = None


class _Server(Struct):
    name: str
    title: str | None = None
    description: str | None = None
    version: str | None = None
    packages: list[_Package] | None = None
    remotes: list[_Endpoint] | None = None


class _Entry(Struct):
    server: _Server


class _Page(Struct):
    servers: list[_Entry] | None
    metadata: Json | None = None


async def search(remote: RemoteMarketplace, query: str, limit: int) -> list[MarketplaceHit]:
    found: dict[str, _Server] = {}
    cursor = None
    for _ in range(_MOST_PAGES):
        asked = {"search": query, "version": "latest", "limit": limit, "cursor": cursor}
        page = await remote.json("/v0.1/servers", _Page, **asked)
        found.update((entry.server.name, entry.server) for entry in page.servers or ())
        before, cursor = cursor, (page.metadata or {}).get("nextCursor")
        if cursor in (None, "", before) or len(found) >= limit:
            break
    return [
        make_hit(remote.provider, it.name, it.title or it.name, it.description, it.version)
        for it in list(found.values())[:limit]
    ]


async def read(remote: RemoteMarketplace, name: str) -> tuple[str, str, Source]:
    """A name for the catalog, a description, and the first source that can be installed."""
    path = f"/v0.1/servers/{quote(name, safe='', errors='replace')}/versions/latest"
    server = (await remote.json(path, _Entry)).server
    short = re.sub(r"[^\w.-]+", "-", server.name.rpartition("/")[2]).strip("_.-")
    about = clean(server.description or "")[:2_000]
    for package in server.packages or ():
        stdio = (package.transport or {}).get("type", "stdio") == "stdio"
        if stdio and package.registry_type in ("npm", "pypi"):
            return short, about, _package(package, short)
    for endpoint in server.remotes or ():
        if endpoint.type in ("streamable-http", "sse"):
            headers = {it.name: text for it in endpoint.headers or () if (text := _text(it, short))}
            url = _filled(endpoint.url, short, endpoint.variables)
            entry = {"type": endpoint.type, "url": url, "headers": headers}
            return short, about, McpConfig({"mcpServers": {short: entry}})
    kinds = ", ".join(clean(package.registry_type)[:20] for package in server.packages or ())
    raise FerruleError(
        f"packages: {name} has no npm or PyPI package for stdio, and no remote address "
        f"(it has: {kinds or 'nothing'}). Paste its MCP JSON instead."
    )


def _package(package: _Package, server: str) -> Source:
    args = []
    for given in package.package_arguments or ():
        if text := _text(given, server):
            args += [given.name, text] if given.type == "named" else [text]
    env = {
        given.name: text
        for given in package.environment_variables or ()
        if (text := _text(given, "", optional=True))
    }
    version = None if package.version == "latest" else package.version
    kind = Npm if package.registry_type == "npm" else Pypi
    return kind(package.identifier, args=tuple(args), env=env, version=version)


def _text(given: _Input, server: str, *, optional: bool = False) -> str | None:
    """What the user has to supply becomes a `${NAME}`."""
    if given.value is not None:
        return _filled(given.value, server, given.variables)
    name = _variable(server, given.name or given.value_hint or "argument")
    if given.default is not None and not given.is_secret:
        if given.variables:
            return _filled(given.default, server, given.variables)
        return f"${{{name}:-{given.default}}}" if optional else given.default
    return f"${{{name}}}" if given.is_required else None


def _filled(template: str, server: str, variables: dict[str, _Input] | None) -> str:
    """Names start with the server's, so that an entry cannot ask for just any of the user's."""

    def reference(slot: re.Match[str]) -> str:
        name, given = _variable(server, slot[1]), (variables or {}).get(slot[1], _Input())
        default = given.default if given.value is None else given.value
        if default is None or given.is_secret or re.search(r"[{}]", default):
            return f"${{{name}}}"
        return f"${{{name}:-{default}}}"

    return re.sub(r"\$?\{([^{}]+)\}", reference, template)


def _variable(server: str, name: str) -> str:
    return re.sub(r"\W+", "_", f"{server}_{name.lstrip('-')}").strip("_").upper()
