"""The lines of `ferrule doctor` on other agents' settings, so that none is ignored silently."""

from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path

from ferrule.config import Config
from ferrule.config.claude_settings import settings_files
from ferrule.config.files import read_text
from ferrule.config.other_agents import (
    AGENTS,
    PROJECT_FILES,
    Holds,
    existing,
    parse_either,
    server_files,
)
from ferrule.config.own_links import is_own_link
from ferrule.config.switched_off import CLAUDE_SWITCHES, SkillSwitches
from ferrule.config.trust import Trust
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import Finding
from ferrule.contracts.plain_json import table
from ferrule.contracts.setup import VERDICTS
from ferrule.contracts.text import count, encodable, one_line
from ferrule.features.importing.importer import FoundSetup
from ferrule.mcpclient.dialects import SECTIONS, servers_of

_TOPIC = "set-up"
_CLAUDE_KEYS = ("$schema", "permissions", "hooks", *CLAUDE_SWITCHES)
_FIXES: dict[Holds, str] = {
    "rules": "Write what it holds as rules in config.toml.",
    "hooks": "Write its hooks in .ferrule/hooks.json.",
    "instructions": "Put what you need in AGENTS.md.",
    "commands": "Commands and agents go in .ferrule/commands and .ferrule/agents, as Markdown.",
    "plugins": "Use `ferrule capability install`.",
}
_UNREAD: dict[str, Holds] = {".windsurfrules": "instructions", ".clinerules": "instructions"}
_UNREAD |= {name: holds for it in AGENTS.values() for name, holds in it.unread.items()}


def findings(config: Config, trust: Trust, found: FoundSetup) -> Iterator[Finding]:
    places = config.places
    for file in settings_files(places):
        try:
            settings = parse_either(read_text(file.path), file.path).value
        except FerruleError as error:
            yield Finding(_TOPIC, "warning", str(error))
            continue
        idle = [key for key in settings if key not in _CLAUDE_KEYS]
        idle += [f"permissions.{it}" for it in table(settings, "permissions") if it not in VERDICTS]
        yield _line(places.shown(file.path), "read", idle)
    yield from _project_servers(config, trust)
    for name, idle in found.files.items():
        items = [it for it in found.items if it.file == name and not it.in_place]
        if new := [it.id for it in items if it.state != "imported"]:
            line = _line(name, f"not imported: {one_line(', '.join(new), 300)}", idle)
            yield Finding(_TOPIC, "warning", line.text, "Run `ferrule import`.")
        elif items or (idle and not name.endswith(".claude/settings.json")):
            yield _line(name, "imported", idle)
    yield from (Finding(_TOPIC, "warning", encodable(fault)) for fault in found.faults)
    if off := one_line(", ".join(SkillSwitches(places).names), 300):
        yield Finding(_TOPIC, "info", f"Skills that another agent has switched off: {off}.")
    for name, holds in _UNREAD.items():
        for path in filterfalse(_is_ours, existing(places, name)):
            yield Finding(_TOPIC, "warning", f"{places.shown(path)}: not read.", _FIXES[holds])


def _is_ours(path: Path) -> bool:
    """Whether it holds nothing but what `ferrule connect` has linked."""
    return is_own_link(path) or (
        path.is_dir() and not path.is_symlink() and all(map(_is_ours, path.iterdir()))
    )


def _project_servers(config: Config, trust: Trust) -> Iterator[Finding]:
    places = config.places
    with_servers = server_files(places)
    for name, agent in (
        PROJECT_FILES.items() if places.workspace in places.project_folders() else ()
    ):
        try:
            if (read := trust.file(path := places.workspace / name)) is None:
                continue
            settings = parse_either(read[1], path).value
        except FerruleError as error:
            yield Finding(_TOPIC, "warning", str(error))
            continue
        servers = servers_of(agent, settings, name)
        idle = [key for key in settings if key not in (*SECTIONS, "$schema")] + servers.idle
        state = "read" if path not in with_servers or trust.state(read[0]) == "trusted" else "held"
        yield _line(name, f"{state}, {count(len(servers.entries), 'server')}", idle)


def _line(name: str, state: str, idle: list[str]) -> Finding:
    if not idle:
        return Finding(_TOPIC, "info", f"{name}: {state}.")
    keys = one_line(", ".join(idle), 1_000)
    return Finding(
        _TOPIC, "warning", encodable(f"{name}: {state}. Partly unsupported. No effect: {keys}.")
    )
