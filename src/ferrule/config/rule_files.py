"""Gathers the written permission rules. A project's `allow` rules count once they are trusted."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.config.claude_settings import settings_files
from ferrule.config.document import read_document
from ferrule.config.files import closest
from ferrule.config.load import Config
from ferrule.config.places import Places, joined
from ferrule.config.settings_file import project_lists
from ferrule.config.trust import Trust
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import TrustItem
from ferrule.contracts.setup import VERDICTS, Verdict, WrittenRule, split_list
from ferrule.contracts.text import encodable

MOST_RULES = 5_000
"""In one list."""

Lists = Iterator[tuple[Verdict, object]]


class RuleFile(Struct):
    name: str
    rules: list[WrittenRule] = []
    faults: list[str] = []
    item: TrustItem | None = None
    """Its allow rules, if they need trust."""


class RuleFiles:
    """The rules in force, read from their files on every use.

    A restriction that is taken out holds until a new session, so that this one cannot lift it.
    """

    def __init__(self, config: Config, trust: Trust) -> None:
        self._places = places = config.places
        self._trust = trust
        self._read: dict[Path, tuple[object, RuleFile]] = {}
        own = self._users_file()
        origins = {(it.verdict, it.text): it.origin for it in own}
        self._given = [
            WrittenRule(verdict, text, origins.get((verdict, text), ""), folder, folder)
            for verdict in VERDICTS
            for text in getattr(config.settings, verdict)
            # A restriction on a relative path holds from the root too.
            for folder in dict.fromkeys((places.workspace, *[places.root] * (verdict != "allow")))
        ]
        self._restrictions = dict.fromkeys(config.restrictions)

    def in_force(self) -> tuple[WrittenRule, ...]:
        rules = list(self._given)
        for rule in self._users_file():
            if rule.fault:
                rules.append(rule)
            elif rule.verdict != "allow":
                self._restrictions[replace(rule, top=rule.folder)] = None
        for file in self.files():
            held = self.is_held(file)
            for rule in file.rules:
                if rule.verdict != "allow" and not rule.fault:
                    self._restrictions[rule] = None
                elif rule.fault or not held:
                    rules.append(rule)
        return tuple(dict.fromkeys((*rules, *self._restrictions)))

    def is_held(self, file: RuleFile) -> bool:
        return file.item is not None and self._trust.state(file.item) != "trusted"

    def files(self) -> list[RuleFile]:
        places = self._places
        found = [self._file(it.path, it.project, _claude_lists) for it in settings_files(places)]
        for folder in places.project_folders():
            path = places.borrowed(joined(folder, ".ferrule/config.toml"))
            if os.access(path, os.F_OK):
                found.append(self._file(path, folder, project_lists))
        return found

    def _users_file(self) -> list[WrittenRule]:
        """The rules in the user's `config.toml` now, which may be newer than the settings."""
        path = self._places.user_file("config.toml")
        return self._file(path, None, _own_lists).rules if os.path.isfile(path) else []  # noqa: PTH113

    def _file(self, path: Path, project: Path | None, lists: Callable[[Path], Lists]) -> RuleFile:
        status = path.stat()
        stamp = (status.st_ino, status.st_size, status.st_ctime_ns)
        if path not in self._read or self._read[path][0] != stamp:
            self._read[path] = stamp, self._parse(path, project, lists)
        return self._read[path][1]

    def _parse(self, path: Path, project: Path | None, lists: Callable[[Path], Lists]) -> RuleFile:
        file = RuleFile(self._places.shown(path))
        where = (file.name, project or self._places.workspace, project or path.parent)
        try:
            for verdict, value in lists(path):
                entries = value if isinstance(value, list) else [] if value is None else [value]
                texts = [encodable(it) for it in entries if isinstance(it, str)]
                if len(texts) < len(entries) or len(texts) > MOST_RULES:
                    fault = f"{verdict} must be a list of up to {MOST_RULES:,} rules in quotes."
                    raise FerruleError(f"{path}: {fault}")
                file.rules += [
                    WrittenRule(verdict, it, *where, path.suffix == ".json") for it in texts
                ]
        except FerruleError as error:
            file.rules, fault = [], f"{error} Its rules cannot be read"
            if _may_restrict(path):
                fault += ", so no tool runs until it is mended"
                file.rules = [WrittenRule("deny", "*", *where, fault=fault)]
            file.faults.append(f"{fault}.")
        allowed = "\n".join(rule.text for rule in file.rules if rule.verdict == "allow")
        if project and allowed:
            file.item = self._trust.part(path, "allow rules", allowed)
        return file


def own_lists(places: Places) -> dict[Verdict, list[str]]:
    """The rules in the user's `config.toml` as it is now."""
    path = places.user_file("config.toml")
    return dict(_own_lists(path)) if path.exists() else {}


def _own_lists(path: Path) -> Iterator[tuple[Verdict, list[str]]]:
    for verdict, rules in project_lists(path):
        yield verdict, rules if isinstance(rules, list) else split_list(str(rules))


def _claude_lists(path: Path) -> Lists:
    """The lists in Claude Code's settings. A repeated key adds up, and a misspelt one fails."""
    for section in read_document(path).children:
        if section.name != "permissions" or section.value is None:
            continue
        if not isinstance(section.value, dict):
            raise FerruleError(f"{section.place}: permissions must be an object in {{ }}.")
        for node in section.children:
            meant = closest(node.name, ("deny", "denied", "ask"), 0.75)
            if verdict := next((it for it in VERDICTS if it == node.name.strip().lower()), None):
                yield verdict, node.value
            elif meant and node.value:
                raise FerruleError(f"{node.place}: write deny or ask in place of {node.name!r}.")


def _may_restrict(path: Path) -> bool:
    with suppress(OSError):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            text = file.read(8 << 20).replace(b"\0", b"")
        return bool(re.search(rb"(?i)\b(den\w+|ask)\W{0,3}\s*[:=]\s*(?!\[\s*\])\S", text))
    return True
