"""Agent Plugins 1.0: checks its closed schemas, and restates a server in Claude Code's form."""

import ipaddress
import os
import posixpath
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.mcpclient.entry import DOLLAR

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/{}.schema.json"

_NAME = r"\A(?!.*(--|\.\.))[a-z0-9]([a-z0-9.-]{0,62}[a-z0-9])?\Z"
_HeaderName = Annotated[str, Meta(pattern=r"\A[!#$%&'*+.^_`|~0-9A-Za-z-]+\Z")]
_HeaderValue = Annotated[str, Meta(pattern=r"\A[^\x00-\x08\x0a-\x1f\x7f]*\Z")]
_ROOT = "${CLAUDE_PLUGIN_ROOT}"


class InvalidManifest(FerruleError):
    """None of the plugin may be used."""


class _Closed(Struct, forbid_unknown_fields=True):
    pass


class _Author(_Closed):
    name: str = ""
    email: str = ""
    url: str = ""


class _Manifest(Struct):
    name: Annotated[str, Meta(pattern=_NAME)]
    version: str = ""
    description: str = ""
    author: _Author = msgspec.field(default_factory=_Author)
    homepage: str = ""
    repository: str = ""
    license: str = ""
    keywords: list[str] = []


class _Stdio(_Closed, tag="stdio"):
    command: str
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = "./"


class _Http(_Closed, tag="streamable-http"):
    url: str
    headers: dict[_HeaderName, _HeaderValue] = {}


class _Sse(_Http, tag="sse"):
    pass


def read_manifest(given: Json) -> Json:
    """Its known fields. All else that it holds is named under `unknown`."""
    try:
        _check_schema(given, "plugin")
        msgspec.convert(given, _Manifest)
    except (msgspec.ValidationError, FerruleError) as error:
        raise InvalidManifest(f"plugin.json is no valid Agent Plugins manifest: {error}.") from None
    known, extensions = _Manifest.__struct_fields__, given.get("extensions", {})
    unknown = [key for key in given if key not in (*known, "$schema", "extensions")]
    if isinstance(extensions, dict):
        unknown += [f"extensions.{name}" for name in extensions]
    else:
        unknown.append("extensions")
    return {key: given[key] for key in known if key in given} | {"unknown": unknown}


def servers_in(document: Json) -> object:
    """The servers of an `mcp.json`."""
    _check_schema(document, "mcp")
    if set(document) != {"$schema", "mcpServers"}:
        raise FerruleError("it must hold $schema and mcpServers, and nothing else")
    return document["mcpServers"]


def server(raw: Any, root: Path, _: Json) -> Json:
    try:
        given = msgspec.convert(raw, _Stdio | _Http | _Sse)
    except msgspec.ValidationError as error:
        raise FerruleError(str(error)) from None
    if not isinstance(given, _Stdio):
        return _remote(given)
    if given.env.keys() & {"PLUGIN_ROOT", "PLUGIN_DATA"}:
        raise FerruleError("its env may not set PLUGIN_ROOT or PLUGIN_DATA")
    command = _literal(given.command)
    if given.command.startswith("./"):
        _check_inside(root, given.command, "command")
        command = _ROOT + command[1:]
    elif not re.fullmatch(r"[^\s/]+", given.command):
        raise FerruleError("its command must be one bare name, or a path that starts with ./")
    return {
        "command": command,
        "args": list(map(_with_folders, given.args)),
        "env": {key: _with_folders(value) for key, value in given.env.items()},
        "cwd": _folder(given.cwd, root),
    }


def _check_schema(document: Json, kind: str) -> None:
    if (said := document.get("$schema")) != SCHEMA.format(kind):
        found = f"{str(said)[:100]} is not supported" if said else "it is missing"
        raise FerruleError(f"$schema must be {SCHEMA.format(kind)}, and {found}")


def _remote(given: _Http) -> Json:
    try:
        url = urlsplit(given.url)
        host = url.hostname or ""
        is_safe = url.scheme == "https" or (
            url.scheme == "http" and (host == "localhost" or ipaddress.ip_address(host).is_loopback)
        )
    except ValueError:
        is_safe = False
    if not (is_safe and host) or "@" in url.netloc or "#" in given.url:
        raise FerruleError("its url must be https (or http on loopback), with no user or fragment")
    if len({name.lower() for name in given.headers}) < len(given.headers):
        raise FerruleError("it gives one header twice")
    headers = {name: _literal(value) for name, value in given.headers.items()}
    kind = "sse" if isinstance(given, _Sse) else "http"
    return {"type": kind, "url": _literal(given.url), "headers": headers}


def _folder(cwd: str, root: Path) -> str:
    start, _, rest = cwd.partition("/")
    if cwd == "." or start not in (".", "${PLUGIN_ROOT}", "${PLUGIN_DATA}"):
        raise FerruleError("its cwd must start with ./, ${PLUGIN_ROOT} or ${PLUGIN_DATA}")
    if posixpath.normpath(f"./{rest}").partition("/")[0] == "..":
        raise FerruleError("its cwd leaves its folder")
    if start != "${PLUGIN_DATA}":
        _check_inside(root, f"./{rest}", "cwd")
    return _with_folders(f"{'${PLUGIN_ROOT}' if start == '.' else start}/{rest}".rstrip("/"))


def _check_inside(root: Path, path: str, field: str) -> None:
    if "\0" in path or not Path(os.path.realpath(root / path)).is_relative_to(root):
        raise FerruleError(f"its {field} lies outside the plugin")


def _literal(text: str) -> str:
    return text.replace("${", DOLLAR + "{")


def _with_folders(text: str) -> str:
    """Only the two folders are variables here. Any other `${…}` stays as it is written."""
    found = r"\$\{(PLUGIN_(?:ROOT|DATA)\})?"
    return re.sub(found, lambda it: f"${{CLAUDE_{it[1]}" if it[1] else DOLLAR + "{", text)
