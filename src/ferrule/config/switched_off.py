"""What the user has switched off in another agent, in a file apart from the thing itself."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from ferrule.config.other_agents import AGENTS, Agent, existing, read_settings
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import objects, table, texts
from ferrule.system.git.git_safety import text_of

CLAUDE_SWITCHES = (
    *("disabledMcpjsonServers", "deniedMcpServers", "allowedMcpServers"),
    *("disableAllHooks", "skillOverrides", "claudeMdExcludes"),
)
_GEMINI_SWITCHES = "~/.gemini/mcp-server-enablement.json"


def layers(places: Places, agent: Agent, word: str = "", *, project: bool = True) -> list[Json]:
    """An agent's settings files that hold a word, the user's first. `doctor` names broken ones."""
    users, *names = AGENTS[agent].settings
    folders = places.project_folders() if project else ()
    paths = existing(places, users) + [places.borrowed(it / n) for it in folders for n in names]
    return list(_read([it for it in paths if word in text_of(it)]))


class ServerSwitches:
    """Tells which of an agent's MCP servers are off. Without `project`, only the user's count."""

    def __init__(self, places: Places, agent: Agent, *, project: bool) -> None:
        self._key = AGENTS[agent].servers_key
        self._layers = layers(places, agent, project=project)
        self._names: set[str] = set()
        if agent == "gemini":
            for states in _read(existing(places, _GEMINI_SWITCHES)):
                self._names = {it for it in states if table(states, it).get("enabled") is False}
        if agent == "claude" and project:
            folders = {*places.project_folders(), *map(places.shared, places.project_folders())}
            for state in _read(existing(places, AGENTS[agent].user_files[0])):
                self._layers += [table(state, "projects", str(it)) for it in folders]
            keys = ("disabledMcpjsonServers", "disabledMcpServers")
            self._names = {n for it in self._layers for key in keys for n in texts(it.get(key))}

    def is_off(self, name: str, argv: Sequence[str], url: str) -> bool:
        def fits(rule: Json) -> bool:
            is_address = url and fnmatchcase(url, str(rule.get("serverUrl", "")))
            is_named = rule.get("serverName") == name or rule.get("serverCommand") == list(argv)
            return bool(is_address) or is_named

        off, allowed, is_limited, enabled = set(self._names), False, False, True
        for it in self._layers:
            if any(map(fits, objects(it.get("deniedMcpServers")))):
                return True
            off.update(texts(table(it, "mcp").get("excluded")))
            only = [word.lower() for word in texts(table(it, "mcp").get("allowed"))]
            is_limited |= bool(only) or isinstance(it.get("allowedMcpServers"), list)
            allowed |= name.lower() in only or any(map(fits, objects(it.get("allowedMcpServers"))))
            enabled = table(it, self._key, name).get("enabled", enabled)
        is_listed = name.lower() in (word.lower().strip() for word in off)
        return is_listed or (is_limited and not allowed) or enabled is False


class SkillSwitches:
    """Tells which skills in a folder that another agent reads are off, or only for the user."""

    def __init__(self, places: Places) -> None:
        self._claude: Json = {}
        for it in layers(places, "claude", "skillOverrides"):
            self._claude |= table(it, "skillOverrides")
        self._shared: dict[str, object] = {}
        """Whether each is on, by its name or the real path of its folder."""
        for it in layers(places, "codex", "skills", project=False):
            for rule in objects(table(it, "skills").get("config")):
                path = str(rule.get("path", "")).removesuffix("/SKILL.md").replace("\0", "")
                key = os.path.realpath(places.resolve(path)) if path else str(rule.get("name"))
                self._shared[key] = rule.get("enabled")
        for it in layers(places, "gemini", "disabled"):
            names = texts(table(it, "skills").get("disabled"))
            self._shared |= dict.fromkeys(map(str.lower, names), False)

    def state(self, name: str, root: str, folder: str) -> Literal["on", "explicit", "off"]:
        if root.endswith(AGENTS["claude"].skills[0]):
            said = self._claude.get(name)
            return "off" if said == "off" else "explicit" if said == "user-invocable-only" else "on"
        is_off = any(self._shared.get(it) is False for it in (name.lower(), folder))
        return "off" if is_off and root.endswith(AGENTS["codex"].skills[0]) else "on"

    @property
    def names(self) -> list[str]:
        off = [name for name, said in self._claude.items() if said == "off"]
        return off + [Path(name).name for name, is_on in self._shared.items() if is_on is False]


def excluded_instructions(places: Places) -> list[str]:
    """The globs of `claudeMdExcludes`, which are for absolute paths."""
    found = layers(places, "claude", "claudeMdExcludes")
    return [glob for it in found for glob in texts(it.get("claudeMdExcludes"))]


def _read(paths: Sequence[Path]) -> Iterator[Json]:
    for path in filter(os.path.exists, paths):
        with suppress(FerruleError):
            yield read_settings(path)
