"""Gathers the written permission rules. A project's `allow` rules count once they are trusted."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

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
    """Looks at the files on every use. A restriction that is taken out holds until a new session,
    so that nothing which runs in this one can lift it."""

    def __init__(self, config: Config, trust: Trust) -> None:
        self._places = places = config.places
        self._trust = trust
        self._given = [
            WrittenRule(verdict, text, "", places.workspace, places.workspace)
            for verdict in VERDICTS
            for text in getattr(config.settings, verdict)
        ]
        self._read: dict[Path, tuple[object, RuleFile]] = {}
        self._restrictions: dict[WrittenRule, None] = {}

    def in_force(self) -> tuple[WrittenRule, ...]:
        rules = list(self._given)
        for file in self.files():
            held = self.is_held(file)
            for rule in file.rules:
                if rule.verdict != "allow" and not rule.fault:
                    self._restrictions[rule] = None
                elif rule.fault or not held:
                    rules.append(rule)
        return (*rules, *self._restrictions)

    def is_held(self, file: RuleFile) -> bool:
        return file.item is not None and self._trust.state(file.item) != "trusted"

    def files(self) -> list[RuleFile]:
        places = self._places
        found = [self._file(it.path, it.project, _claude_lists) for it in settings_files(places)]
        for folder in places.project_folders():
            if os.path.exists(path := joined(folder, ".ferrule/config.toml")):  # noqa: PTH110
                found.append(self._file(path, folder, project_lists))
        return found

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
    found = project_lists(path) if path.exists() else ()
    return {it: rules if isinstance(rules, list) else split_list(str(rules)) for it, rules in found}


def _claude_lists(path: Path) -> Lists:
    """A key that is given twice counts twice, and a misspelt restriction is a fault."""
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
