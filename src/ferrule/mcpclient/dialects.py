"""Takes the servers out of another agent's settings, with the limits that stand beside them."""

import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from msgspec import Struct

from ferrule.config.document import Node
from ferrule.config.other_agents import Agent
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table, texts
from ferrule.mcpclient.entry import ServerEntry, map_text
from ferrule.mcpclient.forms import parse_servers

SECTIONS = ("mcpServers", "mcp_servers", "servers", "mcp")

_IDLE = ("trust", "required", "dev", "gallery", "version", "autoApprove", "alwaysAllow")
_CODEX_IDLE = ("tools", "default_tools_approval_mode", "supports_parallel_tool_calls", "scopes")


class Servers(Struct):
    entries: dict[str, ServerEntry] = {}
    faults: list[str] = []
    idle: list[str] = []
    """The keys that have no effect, each after its server's name."""


def servers_of(agent: Agent, settings: Json, origin: object) -> Servers:
    found = Servers()
    for name, written in _entries(agent, settings):
        if not isinstance(written, dict):
            continue
        entry = dict(map_text(written, _variables(agent)))
        idle = (*_IDLE, *_CODEX_IDLE) if agent == "codex" else _IDLE
        found.idle += [f"{name}.{key}" for key in idle if entry.pop(key, None)]
        _in_our_words(agent, name, entry, settings)
        said: list[str] = []
        found.entries |= parse_servers(Node.of({"mcpServers": {name: entry}}, origin), said.append)
        for text in said:
            unknown = re.search(r"unknown key '(.*?)' is ignored", text)
            found.idle += [f"{name}.{unknown[1]}"] if unknown else []
            found.faults += [] if unknown else [text]
    return found


def restated(agent: Agent, written: Json) -> Json:
    """One entry that stands by itself, as in a plugin, with our keys in place of the agent's."""
    entry = dict(map_text(written, _variables(agent)))
    _in_our_words(agent, "", entry, {})
    return entry


def _entries(agent: Agent, settings: Json) -> Iterator[tuple[str, Any]]:
    nested = table(settings, "mcp", "servers")
    flat = table(settings, "mcp") if agent == "opencode" and not nested else {}
    for section in (*(table(settings, key) for key in SECTIONS[:3]), nested, flat):
        yield from section.items()


def _variables(agent: Agent) -> Callable[[str], str]:
    def rewritten(text: str) -> str:
        text = text.replace("${userHome}", "${HOME}").replace("${pathSeparator}", "/")
        text = re.sub(r"(?<=\$\{)input:([^}]+)", lambda it: re.sub(r"\W", "_", it[1]).upper(), text)
        text = re.sub(r"(?<!\$)\{env:(\w+)\}", r"${\1}", text)
        return re.sub(r"\$([A-Z_][A-Z0-9_]*)\b", r"${\1}", text) if agent == "gemini" else text

    return rewritten


def _in_our_words(agent: Agent, name: str, entry: Json, settings: Json) -> None:
    starts = "startup_timeout_sec"
    durations = {
        "timeout": starts if agent == "opencode" else "timeout_sec",
        "startup_timeout_ms": starts,
    }
    for key, ours in durations.items():
        if type(entry.get(key)) in (int, float) and entry[key] > 0:
            entry[ours] = min(entry.pop(key) / 1_000, 86_400)
    if "sandboxEnabled" in entry:
        entry["sandbox"] = entry.pop("sandboxEnabled") or None
    if agent == "codex":
        _codex(entry)
    if agent == "gemini":
        _gemini(entry)
    only = table(settings, "mcp").get("allowed", settings.get("allowMCPServers"))
    off = [table(settings, "mcp").get("excluded")]
    off += [settings.get(key) for key in ("excludeMCPServers", "disabledMcpServers")]
    if any(name in texts(it) for it in off) or (texts(only) and name not in texts(only)):
        entry["disabled"] = True
    if agent == "opencode":
        _opencode_filters(name, entry, settings)


def _gemini(entry: Json) -> None:
    if "httpUrl" in entry:
        entry.pop("url", None)

    def empty_if_unset(text: str) -> str:
        return re.sub(r"\$\{(\w+)\}|\$([A-Za-z_]\w*)", lambda it: f"${{{it[1] or it[2]}:-}}", text)

    for key in entry.keys() & {"env", "headers"}:
        entry[key] = map_text(entry[key], empty_if_unset)


def _codex(entry: Json) -> None:
    # A variable whose source is "remote" is one of another machine's.
    written = entry.pop("env_vars", None)
    listed = written if isinstance(written, list) else [written]
    local = (it for it in listed if table(it).get("source", "local") == "local")
    names = texts([table(it).get("name", it) for it in local])
    passed = {name: f"${{{name}:-}}" for name in names}
    headers = table(entry.pop("http_headers", None))
    headers |= {key: f"${{{it}}}" for key, it in table(entry.pop("env_http_headers", None)).items()}
    if token := entry.pop("bearer_token_env_var", None):
        headers["Authorization"] = f"Bearer ${{{token}}}"
    if passed:
        entry["env"] = passed | table(entry, "env")
    if headers:
        entry["headers"] = headers


def _opencode_filters(name: str, entry: Json, settings: Json) -> None:
    """It switches tools off at the top of the file, as `SERVER_TOOL`. The last word counts."""
    switches = {key: it is not False for key, it in table(settings, "tools").items()}
    switches |= {key: it != "deny" for key, it in table(settings, "permission").items()}
    for rule in settings["permissions"] if isinstance(settings.get("permissions"), list) else ():
        if isinstance(action := table(rule).get("action"), str):
            switches[action] = rule.get("effect") != "deny"
    for key, is_on in switches.items():
        if fnmatchcase(f"{name}_\0", key):
            entry.pop("excludeTools", None)
            entry["includeTools"] = None if is_on else []
        elif key.startswith(f"{name}_") and not is_on:
            entry.setdefault("excludeTools", []).append(key.removeprefix(f"{name}_"))
        elif key.startswith(f"{name}_") and entry.get("includeTools") is not None:
            entry["includeTools"].append(key.removeprefix(f"{name}_"))
