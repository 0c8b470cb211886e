"""The forms in which READMEs and other agents write servers, read as one."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

import msgspec

from ferrule.config.files import Warn, unknown_key
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.mcpclient.entry import ServerEntry, parse_allow_tools

_SECTIONS = ("mcpServers", "servers", "mcp", "mcp_servers", "context_servers")
_SYNONYMS = {
    "environment": "env",
    "transport": "type",
    "serverUrl": "url",
    "httpUrl": "url",
    "allow_tools": "allowTools",
    "tool_timeout_sec": "timeout_sec",
}
_TYPES = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "remote": "http",
    "sse": "sse",
}
_REMARKS = ("id", "name", "description", "$schema", "inputs")


def parse_servers(document: Json, origin: object, warn: Warn) -> dict[str, ServerEntry]:
    """A bad entry is reported and spares the rest."""
    servers: dict[str, ServerEntry] = {}
    for name, raw in _named(document, origin, warn):
        where = f"{origin}: server {name!r}"
        try:
            if not (name.strip() and name.isprintable() and len(name) <= 100):
                raise FerruleError("its name must be 1 to 100 printable characters.")
            if name in servers:
                raise FerruleError("an earlier one has that name.")
            servers[name] = _entry(raw, where, warn)
        except FerruleError as error:
            warn(f"{where} is skipped: {error}")
    return servers


def _named(document: Json, origin: object, warn: Warn) -> Iterator[tuple[str, Any]]:
    if is_entry(document):
        warn(f'{origin}: the server needs a name: {{"mcpServers": {{"NAME": {{...}}}}}}.')
        return
    for key, value in document.items():
        if is_entry(value):
            yield key, value
        elif key not in _SECTIONS:
            if key not in _REMARKS:
                warn(f"{origin}: {unknown_key(key, _SECTIONS)}")
        elif isinstance(value, list):
            for raw in value:
                name = raw.get("id") or raw.get("name") if isinstance(raw, dict) else ""
                yield str(name or ""), raw
        elif not isinstance(value, dict):
            warn(f"{origin}: {key} must map names to servers.")
        elif key == "mcp" and "servers" in value:
            yield from _named(value, origin, warn)
        else:
            yield from value.items()


def is_entry(value: object) -> bool:
    keys = ("command", "url", "serverUrl", "httpUrl")
    return isinstance(value, dict) and any(isinstance(value.get(key), str | list) for key in keys)


def _entry(raw: Any, where: str, warn: Warn) -> ServerEntry:
    if not isinstance(raw, dict):
        raise FerruleError("it must be an object with a command or a url.")
    fields: Json = {
        _SYNONYMS.get(key, str(key)): value for key, value in raw.items() if value is not None
    }
    if fields.pop("enabled", True) is False:
        fields["disabled"] = True
    known = ServerEntry.__struct_encode_fields__
    for key in fields:
        if key not in (*known, *_REMARKS):
            fault = f"{where}: {unknown_key(key, known)}"
            # A misspelt boundary must not quietly become no boundary.
            if re.fullmatch(r"allow(ed)?[-_]?tools?", key.lower()):
                raise FerruleError(f"write allowTools in place of {key}.")
            warn(fault)
    if "allowTools" in fields:
        fields["allowTools"] = parse_allow_tools(fields["allowTools"])
    if isinstance(fields.get("oauth"), bool):
        del fields["oauth"]
    for key in ("env", "headers"):
        if isinstance(fields.get(key), dict):
            fields[key] = {name: _text(value) for name, value in fields[key].items()}
    fields["type"] = _type(fields)
    if fields["type"] == "stdio":
        fields["command"], *fields["args"] = _words(fields["command"], fields.get("args", []))
    try:
        return msgspec.json.decode(msgspec.json.encode(fields), type=ServerEntry, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise FerruleError(f"{error}.") from None


def _type(fields: Json) -> str:
    if bool(fields.get("command")) == bool(fields.get("url")):
        raise FerruleError("it needs either a command or a url.")
    given = fields.get("type") or ("http" if fields.get("url") else "stdio")
    kind = _TYPES.get(re.sub("[-_]", "", str(given).lower()))
    if kind is None:
        raise FerruleError(f"its type is {given!r}, but must be stdio, http or sse.")
    if not fields.get(needed := "command" if kind == "stdio" else "url"):
        raise FerruleError(f"type {given} needs a {needed}.")
    if kind != "stdio" and not str(fields["url"]).lower().startswith(("http://", "https://", "${")):
        raise FerruleError("its url must start with http:// or https://.")
    return kind


def _words(command: Any, args: Any) -> list[Any]:
    if isinstance(args, str):
        args = _split(args)
    if not isinstance(args, list | tuple):
        raise FerruleError("args must be a list.")
    if isinstance(command, str):
        # A path may hold spaces.
        command = [command] if os.path.lexists(command) else _split(command)
    if not isinstance(command, list) or not command:
        raise FerruleError("command must be text, or a list of words.")
    return [_text(word) for word in (*command, *args)]


def _split(line: str) -> list[str]:
    """Shell words. The spaces in `${NAME:-a b}` do not part them."""
    guarded = re.sub(r"\$\{[^}]*\}", lambda use: use[0].replace(" ", "\0"), line)
    try:
        return [word.replace("\0", " ") for word in shlex.split(guarded)]
    except ValueError as error:
        raise FerruleError(f"its command cannot be read: {str(error).lower()}.") from None


def _text(value: Any) -> Any:
    """People write `"PORT": 8080` and `"DEBUG": true`."""
    return str(value).lower() if isinstance(value, int | float) else value
