"""A `server.json`, as the MCP registry holds them: where a server is, and what it needs."""

import re

import msgspec
from msgspec import Struct

from ferrule.catalog.types.descriptor import McpConfig, Npm, Pypi, Source
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line

_SAYS_NOTHING = r"(?i)((mcp|server|remote|api|tools?|main|app|official)[-_.]?)*"


class _Input(Struct, rename="camel"):
    type: str = ""
    name: str = ""
    value: str | None = None
    value_hint: str = ""
    default: str | None = None
    description: str = ""
    is_required: bool = False
    is_secret: bool = False
    variables: "dict[str, _Input] | None" = None


class _Package(Struct, rename="camel"):
    registry_type: str
    identifier: str
    version: str | None = None
    transport: Json | None = None
    runtime_arguments: list[_Input] | None = None
    package_arguments: list[_Input] | None = None
    environment_variables: list[_Input] | None = None


class _Endpoint(Struct):
    type: str
    url: str
    headers: list[_Input] | None = None
    variables: dict[str, _Input] | None = None


class Server(Struct, rename="camel"):
    name: str
    title: str | None = None
    description: str | None = None
    version: str | None = None
    website_url: str | None = None
    repository: Json | None = None
    packages: list[_Package] | None = None
    remotes: list[_Endpoint] | None = None


def parse(value: Json) -> Server | None:
    """None if it is some other JSON. The registry's own wrapping is taken off."""
    value = value["server"] if isinstance(value.get("server"), dict) else value
    is_listing = any(isinstance(value.get(key), list) for key in ("packages", "remotes"))
    if not (is_listing or "server.schema.json" in str(value.get("$schema"))):
        return None
    try:
        return msgspec.convert(value, Server)
    except msgspec.ValidationError as error:
        raise FerruleError(f"server.json: {error}.") from None


def ids_of(server: Server) -> tuple[str, str]:
    """Its id in the catalog, and one with its publisher for when that is taken."""
    namespace, _, name = server.name.rpartition("/")
    labels = [it for it in namespace.split(".") if not re.fullmatch(_SAYS_NOTHING, it)]
    owner, name = (re.sub(r"[^\w.-]+", "-", it).strip("_.-") for it in (["", *labels][-1], name))
    short = owner if owner and re.fullmatch(_SAYS_NOTHING, name) else name
    return short, re.sub(r"[^\w-]+", "-", server.name).strip("_-")


def source_of(server: Server, name: str = "") -> tuple[str, Source]:
    """Its id, and the first of its ways that can be installed."""
    name, way = name or ids_of(server)[0], _way(server)
    if isinstance(way, _Package):
        return name, _package(way, name)
    if way is None:
        kinds = ", ".join(map(_label, _ways(server)))
        raise FerruleError(
            f"packages: {one_line(server.name)} has no npm or PyPI package for stdio, and no "
            f"remote address (it has: {kinds or 'nothing'}). Paste its MCP JSON instead, or "
            "download its .mcpb file and install that."
        )
    headers = {it.name: text for it in way.headers or () if (text := _text(it, name))}
    entry = {"type": way.type, "url": _filled(way.url, name, way.variables), "headers": headers}
    return name, McpConfig({"mcpServers": {name: entry}})


def left_out(server: Server) -> list[str]:
    """Sentences on all that it lists and that an install does not use."""
    way = _way(server)
    unset = [it.name or it.value_hint for it in _inputs(way) if not _text(it, "")]
    groups = {
        "Its other ways to run are not used": [_label(it) for it in _ways(server) if it is not way],
        "These are optional, and are left unset": unset,
        "These arguments for its launcher are not used": [
            it.name or it.value or "" for it in getattr(way, "runtime_arguments", None) or ()
        ],
    }
    return [one_line(f"{head}: {', '.join(it)}.", 600) for head, it in groups.items() if it]


def about(server: Server) -> list[str]:
    """A line for each thing that it says of itself."""
    facts = {
        "Name": server.name,
        "Title": server.title,
        "Version": server.version,
        "Website": server.website_url,
        "Repository": (server.repository or {}).get("url"),
    }
    lines = [f"{name}: {text}" for name, text in facts.items() if text]
    for way in _ways(server):
        lines.append(f"Runs as: {_label(way)}")
        for it in _inputs(way):
            marks = ("required" if it.is_required else "optional") + ", secret" * it.is_secret
            default = f" Default: {it.default}" if it.default else ""
            lines.append(
                f"{it.name or it.value_hint or it.value} ({marks}) {it.description}{default}"
            )
    return [one_line(it, 400) for it in lines[:200]]


def _ways(server: Server) -> list[_Package | _Endpoint]:
    return [*(server.packages or ()), *(server.remotes or ())]


def _way(server: Server) -> _Package | _Endpoint | None:
    def works(way: _Package | _Endpoint) -> bool:
        if isinstance(way, _Endpoint):
            return way.type in ("streamable-http", "sse")
        is_stdio = (way.transport or {}).get("type", "stdio") == "stdio"
        return is_stdio and way.registry_type in ("npm", "pypi")

    return next(filter(works, _ways(server)), None)


def _label(way: _Package | _Endpoint) -> str:
    if isinstance(way, _Endpoint):
        return one_line(f"{way.type} {way.url}", 200)
    return one_line(f"{way.registry_type} {way.identifier} {way.version or ''}", 200)


def _inputs(way: _Package | _Endpoint | None) -> list[_Input]:
    if isinstance(way, _Package):
        return [*(way.package_arguments or ()), *(way.environment_variables or ())]
    return list(way.headers or ()) if way else []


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
    name = variable_name(server, given.name or given.value_hint or "argument")
    if given.default is not None and not given.is_secret:
        if given.variables:
            return _filled(given.default, server, given.variables)
        return f"${{{name}:-{given.default}}}" if optional else given.default
    return f"${{{name}}}" if given.is_required else None


def _filled(template: str, server: str, variables: dict[str, _Input] | None) -> str:
    """Names start with the server's, so that an entry cannot ask for just any of the user's."""

    def reference(slot: re.Match[str]) -> str:
        name, given = variable_name(server, slot[1]), (variables or {}).get(slot[1], _Input())
        default = given.default if given.value is None else given.value
        if default is None or given.is_secret or re.search(r"[{}]", default):
            return f"${{{name}}}"
        return f"${{{name}:-{default}}}"

    return re.sub(r"\$?\{([^{}]+)\}", reference, template)


def variable_name(server: str, name: str) -> str:
    return re.sub(r"\W+", "_", f"{server}_{name.lstrip('-')}").strip("_").upper()
