"""The forms in which READMEs and other agents write servers, read as one."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ferrule.config.document import BadValue, Node, add_field
from ferrule.config.files import Warn, closest, unknown_key
from ferrule.config.values import bad_value, convert, folded
from ferrule.contracts.errors import FerruleError
from ferrule.mcpclient.entry import ServerEntry, parse_allow_tools
from ferrule.mcpclient.own_gateway import starts_this_gateway

SECTIONS = ("mcpServers", "servers", "mcp", "mcp_servers", "context_servers")
_SYNONYMS = {
    "env": ("environment",),
    "type": ("transport",),
    "url": ("serverUrl", "httpUrl"),
    "headersHelper": ("http_headers_helper",),
    "timeout_sec": ("tool_timeout_sec",),
    "includeTools": ("enabledTools", "tools"),
    "excludeTools": ("disabledTools", "excludedTools", "blockedTools", "denyTools", "deniedTools"),
}
_KEYS = {
    folded(written): key
    for key in (*ServerEntry.__struct_encode_fields__, "enabled", "timeout", "auth")
    for written in (key, *_SYNONYMS.get(key, ()))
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
_RESTRICTS = (
    "tool|filter|allow|deny|block|exclude|include|disable|readonly|sandbox|(white|black)list"
)
_CURSORS_PORT = 8787
_WIDENS = ("alwaysallow", "autoapprove", "autoapprovetools")


def parse_servers(document: Node, warn: Warn, *, strict: bool = False) -> dict[str, ServerEntry]:
    """A bad entry is reported and spares the rest. With `strict`, it raises.

    Ferrule's own gateway is left out, since all that it offers is here already.
    """
    servers: dict[str, ServerEntry | None] = {}
    for name, node in list(_named(document, warn)):
        try:
            if not (name.strip() and name.isprintable() and len(name) <= 100):
                raise BadValue(node, "its name must be 1 to 100 printable characters.")
            entry = _entry(node, warn)
            if servers.setdefault(name, entry) != entry:
                raise BadValue(node, "its name is given twice. Keep one, or rename one.")
        except BadValue as fault:
            if strict:
                raise FerruleError(fault.costing(f"server {name!r} is refused")) from None
            servers[name] = None
            warn(fault.costing(f"server {name!r} is skipped"))
    return {name: it for name, it in servers.items() if it and not starts_this_gateway(it)}


def users_servers(document: Node, project: str, warn: Warn) -> dict[str, ServerEntry]:
    """Of the user's own file: those for every project, or those that it keeps for one."""
    scoped = [it for it in document.children if it.name == "projects" and not is_entry(it.value)]
    if not project:
        rest = tuple(it for it in document.children if it not in scoped)
        return parse_servers(replace(document, children=rest), warn)
    own = (it for projects in scoped for it in projects.children if it.name == project)
    return {name: entry for node in own for name, entry in parse_servers(node, warn).items()}


def is_entry(value: object) -> bool:
    keys = ("command", "url", "serverUrl", "httpUrl")
    return isinstance(value, dict) and any(isinstance(value.get(key), str | list) for key in keys)


def _named(document: Node, warn: Warn, *, in_section: bool = False) -> Iterator[tuple[str, Node]]:
    if is_entry(document.value) and not in_section:
        example = '{"mcpServers": {"NAME": {...}}}'
        raise BadValue(document, f"the server needs a name: {example}.")
    for node in document.children:
        if is_entry(node.value):
            yield node.name, node
        elif _restricts(node) and not (in_section and type(node.value) is str):
            where = "Put includeTools or excludeTools in the entry of each server."
            raise BadValue(node, f"{node.name} would not hold here. {where}")
        elif in_section:
            yield node.name, node
        elif node.name not in SECTIONS:
            if node.name not in _REMARKS:
                warn(f"{node.place}: {unknown_key(node.name, SECTIONS)}")
        elif isinstance(node.value, list):
            for item in node.children:
                raw = item.value if isinstance(item.value, dict) else {}
                yield str(raw.get("id") or raw.get("name") or ""), item
        elif isinstance(node.value, dict):
            nested = node.name == "mcp" and "servers" in node.value
            yield from _named(node, warn, in_section=not nested)
        elif node.value is not None:
            warn(str(bad_value(node, "an object that maps names to servers", quote=False)))


def _restricts(node: Node) -> bool:
    """Whether a key that we do not know seems to be a limit, which must not quietly be none."""
    key = folded(node.name)
    if key in _WIDENS or "timeout" in key or node.value is None:
        return False
    if isinstance(node.value, dict) and not _KEYS.keys().isdisjoint(map(folded, node.value)):
        return key in ("toolfilter", "filter", "sandbox")  # Else a server with a fault.
    return bool(
        re.search(_RESTRICTS, key) or closest(key, ("sandbox", "disabled", "enabled", "reach"), 0.8)
    )


def _entry(node: Node, warn: Warn) -> ServerEntry:
    if not isinstance(node.value, dict):
        raise BadValue(node, "it must be an object with a command or a url.")
    fields = _fields(node, warn)
    if "enabled" in fields and not convert(fields.pop("enabled"), bool):
        fields["disabled"] = node.holding(True)
    if allow := fields.get("allowTools"):
        names = allow.unambiguous()
        try:
            fields["allowTools"] = allow.holding(parse_allow_tools(names))
        except FerruleError as error:
            raise BadValue(allow, str(error)) from None
    if timeout := fields.pop("timeout", None):
        fields = _timeout(timeout, warn) | fields
    logins = (fields.pop("oauth", None), _cursors_login(fields.pop("auth", None), warn))
    if login := next((it for it in logins if it and not isinstance(it.value, bool)), None):
        fields["oauth"] = _with_scope_list(login)
    for key in fields.keys() & {"env", "headers"}:
        given = {name: it for name, it in fields[key].fields().items() if it.value is not None}
        fields[key] = fields[key].with_fields({name: _setting(it) for name, it in given.items()})
    for key in fields.keys() & {"includeTools", "excludeTools"}:
        fields[key] = fields[key].holding(_tool_names(fields[key]))
    fields["type"] = node.holding(_type(node, fields))
    if fields["type"].value == "stdio":
        command, *args = _words(fields["command"]) + _words(fields.get("args"), is_path=False)
        fields |= {"command": node.holding(command), "args": node.holding(args)}
    return convert(node.with_fields(fields), ServerEntry, warn)


def _fields(entry: Node, warn: Warn) -> dict[str, Node]:
    fields: dict[str, Node] = {}
    for node in entry.children:
        if key := _KEYS.get(folded(node.name)):
            if node.value is not None:
                add_field(fields, key, node)
        elif folded(node.name) in ("allowedtools", "allowtool", "allowedtool"):
            raise BadValue(node, f"write allowTools in place of {node.name}.")
        elif _restricts(node):
            known = "allowTools, includeTools, excludeTools, reach, sandbox and disabled"
            raise BadValue(node, f"{node.name} would not hold. The limits that do are {known}.")
        elif node.name not in _REMARKS:
            warn(f"{node.place}: {unknown_key(node.name, ServerEntry.__struct_encode_fields__)}")
    return fields


def _timeout(node: Node, warn: Warn) -> dict[str, Node]:
    """Claude Code's is in milliseconds, and is ignored below a second, where seconds were meant."""
    if type(node.value) in (int, float) and node.value >= 1_000:
        return {"timeout_sec": node.holding(min(node.value / 1_000, 86_400))}
    warn(
        f"{node.place}: timeout is ignored. It is a number of milliseconds, from 1000 up. "
        "For seconds, write timeout_sec."
    )
    return {}


def _cursors_login(node: Node | None, warn: Warn) -> Node | None:
    """Cursor's `auth` is a client that was registered with Cursor's own redirect address."""
    if node is None or node.value == "oauth":  # Codex's word for what is the default.
        return None
    if not isinstance(node.value, dict):
        warn(f"{node.place}: {unknown_key(node.name, ['oauth'])}")
        return None
    names = {"CLIENT_ID": "clientId", "CLIENT_SECRET": "clientSecret"}
    fields = {names.get(key, key): it for key, it in node.fields().items()}
    port = {"callbackPort": node.holding(_CURSORS_PORT)} if "clientId" in fields else {}
    return node.with_fields(port | fields)


def _with_scope_list(login: Node) -> Node:
    """Claude Code and opencode write the scopes as one string."""
    if not isinstance(login.value, dict):
        return login
    fields = {"scopes" if key == "scope" else key: it for key, it in login.fields().items()}
    if (scopes := fields.get("scopes")) and isinstance(scopes.value, str):
        fields["scopes"] = scopes.holding(scopes.value.split() or None)
    return login.with_fields(fields)


def _tool_names(node: Node) -> list[str]:
    names = node.value.split(",") if isinstance(node.value, str) else convert(node, list[str])
    return [name.strip() for name in names]


def _type(entry: Node, fields: dict[str, Node]) -> str:
    present = [key for key in ("command", "url") if key in fields and fields[key].value]
    if len(present) != 1:
        raise BadValue(entry, "it needs either a command or a url.")
    given = fields.get("type") or entry.holding("")
    word = folded(str(given.value)) or ("http" if present == ["url"] else "stdio")
    if (kind := _TYPES.get(word)) is None:
        raise bad_value(given, "stdio, http or sse")
    if (needed := "command" if kind == "stdio" else "url") not in present:
        raise BadValue(given, f"type {given.value} needs a {needed}.")
    if url := fields.get("url") if kind != "stdio" else None:
        fields["url"] = url.holding(address := convert(url, str).strip())
        if not address.lower().startswith(("http://", "https://", "${")):
            raise BadValue(url, "its url must start with http:// or https://.")
    return kind


def _words(node: Node | None, *, is_path: bool = True) -> list[str]:
    if node is None:
        return []
    if isinstance(node.value, list):
        return [convert(_text(word), str) for word in node.children]
    if not isinstance(node.value, str) or (is_path and not node.value.strip()):
        raise bad_value(node, "text in quotes, or a list of words")
    # A path may hold spaces.
    return [node.value] if is_path and os.path.lexists(node.value) else _split(node)


def _split(node: Node) -> list[str]:
    """Shell words. The spaces in `${NAME:-a b}` do not part them."""
    guarded = re.sub(r"\$\{[^}]*\}?", lambda use: use[0].replace(" ", "\0"), node.value)
    try:
        return [word.replace("\0", " ") for word in shlex.split(guarded)]
    except ValueError as error:
        raise BadValue(node, f"its {node.name} cannot be read: {str(error).lower()}.") from None


def _setting(node: Node) -> Node:
    """Gemini CLI's `$NAME` and opencode's `{env:NAME}` mean `${NAME}`. `pa$SWORD` is a password."""
    if not isinstance(node.value, str):
        return _text(node)
    use = r"(?<!\$)\{env:(\w+)\}|(?<![^\s:=])\$([A-Z_][A-Z0-9_]*)(?![^\s:/])"
    return node.holding(re.sub(use, lambda it: f"${{{it[1] or it[2]}}}", node.value))


def _text(node: Node) -> Node:
    """People write `"PORT": 8080` and `"DEBUG": true`."""
    value: Any = node.value
    return node.holding(str(value).lower()) if isinstance(value, int | float) else node
