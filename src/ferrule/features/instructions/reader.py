"""Reads files of instructions with their imports, each text once."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.config.files import read_text
from ferrule.config.places import Places
from ferrule.config.trust import Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import TrustItem
from ferrule.contracts.text import SWITCHES, one_line
from ferrule.features.instructions.files import InstructionFiles, without_excluded
from ferrule.skillfile.frontmatter import split
from ferrule.skillfile.placeholders import pieces
from ferrule.skillfile.skill import MAX_GLOBS, globs_in
from ferrule.system.protected import real
from ferrule.system.tree.globs import matcher

MOST_DEPTH = 5
MOST_IMPORTS = 200
"""In all, for the files that are read at one time."""


class InstructionText(Struct, frozen=True):
    name: str
    body: str
    is_users: bool

    def __str__(self) -> str:
        whose = "the user's instructions" if self.is_users else "these project instructions"
        return f"Follow {whose}, from {self.name}:\n{self.body}"


class Rule(Struct, frozen=True):
    """A file that applies only to some paths."""

    path: Path
    body: str
    folder: Path
    globs: tuple[str, ...]
    is_users: bool

    def covers(self, paths: Sequence[Path]) -> bool:
        try:
            return any(map(matcher(self.folder, self.globs), map(str, paths)))
        except FerruleError:
            return True  # Patterns that cannot be used must not hide the instructions.


class Reader:
    def __init__(self, places: Places, trust: Trust, is_closed: Callable[[Path], bool]) -> None:
        self.texts: list[InstructionText] = []
        self.rules: list[Rule] = []
        self.states: dict[str, str] = {}
        """What became of each file that was found."""
        self.faults: list[str] = []
        self.items: list[TrustItem] = []
        self._places = places
        self._trust = trust
        self._is_closed = is_closed
        self._seen: set[Path] = set()
        self._imports = 0

    def read(self, files: InstructionFiles, folder: Path, *, is_users: bool) -> None:
        """The globs of its rules start at `folder`."""
        shown, files = self._places.shown, without_excluded(files, self._places)
        for path, winner in files.unread.items():
            self.states[shown(path)] = f"not read, since {shown(winner)} takes its place"
            if winner.name == "AGENTS.override.md" and real(path) != real(winner):
                self._seen.add(real(path))
        for path in files.main:
            if (text := self._text(path, is_users)) is not None:
                self.add(path, text, is_users)
        for path in files.rules:
            if (text := self._text(path, is_users)) is not None:
                self._add_rule(path, text, folder, is_users)

    def add(self, path: Path, text: str, is_users: bool, depth: int = 0) -> None:
        name, body = self._places.shown(path), text.strip()
        if path.name.startswith("CLAUDE") or ".claude" in path.parts:
            body = _without_comments(body)
        twin = next((it.name for it in self.texts if it.body == body), None)
        if twin or real(path) in self._seen:
            self.states.setdefault(name, f"read, and the same as {twin or 'another file'}")
            return
        self._seen.add(real(path))
        self.states[name] = "read"
        parts = list(pieces(body)) if "@" in body else []
        if body and (not parts or any(it.text.strip() for it in parts if it.kind != "file")):
            self.texts.append(InstructionText(name, body, is_users))
        for written in dict.fromkeys(it.text for it in parts if it.kind == "file"):
            self._import(path, written, is_users, depth + 1)

    def _import(self, source: Path, written: str, is_users: bool, depth: int) -> None:
        places, name = self._places, written.partition("#")[0]
        path = places.resolve(name) if name.startswith("~/") else real(source).parent / name
        path, where = (
            Path(os.path.normpath(path)),
            f"{places.shown(source)} imports {one_line(name)}",
        )
        if not os.path.isfile(path):  # noqa: PTH113 (any text may follow an @)
            if name.endswith(".md"):
                self.states[places.shown(path)] = f"missing, though {where}"
            return
        self._imports += 1
        if depth > MOST_DEPTH or self._imports > MOST_IMPORTS:
            limits = f"{MOST_DEPTH} deep and {MOST_IMPORTS} files"
            self.faults.append(f"{where}, which is not read: imports go only to {limits}.")
        elif self._is_closed(path) or ".git" in real(path).parts:
            self.faults.append(f"{where}, which is held: it may hold secrets, or a rule closes it.")
        elif is_users or self._may_import(path, where):
            try:
                self.add(path, _checked(path), is_users, depth)
            except FerruleError as error:
                self.faults.append(f"{where}, which is not read. {error}")

    def _may_import(self, path: Path, where: str) -> bool:
        if real(path).is_relative_to(self._places.repository):
            return True
        digest = hashlib.sha256(os.fsencode(real(path))).hexdigest()
        item = TrustItem(where, digest, f"Sends {self._places.shown(real(path))} to the model.")
        self.items.append(item)
        if self._trust.state(item) != "trusted":
            why = f"it lies outside the repository. Review it with {Fix('trust')}."
            self.faults.append(f"{where}, which is held: {why}")
        return self._trust.state(item) == "trusted"

    def _add_rule(self, path: Path, text: str, folder: Path, is_users: bool) -> None:
        fields, body, _ = split(text)
        name, is_cursors = self._places.shown(path), ".cursor" in path.parts
        globs = tuple(globs_in(fields.get("paths") or fields.get("globs"))[:MAX_GLOBS])
        always = SWITCHES.get(str(fields.get("alwaysapply", "")).strip().lower())
        if always or not (globs or is_cursors):
            self.add(path, body, is_users)
        elif globs:
            self.rules.append(Rule(path, body, folder, globs, is_users))
            self.states[name] = f"read, and sent with a path that fits {one_line(', '.join(globs))}"
        elif isinstance(about := fields.get("description"), str) and about.strip():
            when = f"Read that file if this applies: {one_line(about, 300)}"
            self.texts.append(InstructionText(name, when, is_users))
            self.states[name] = "named to the model, which reads it when it applies"
        else:
            self.states[name] = "not sent, since it has no alwaysApply, globs or description"

    def _text(self, path: Path, is_users: bool) -> str | None:
        try:
            if not is_users and self._is_closed(path):
                raise FerruleError(f"{path} is not read: it may hold secrets, or a rule closes it.")
            return _checked(path if is_users else self._places.contained(path))
        except FerruleError as error:
            self.faults.append(str(error))
            return None


def _checked(path: Path) -> str:
    if "\0" in (text := read_text(path)):
        raise FerruleError(f"{path}: not text. Save the file as UTF-8.")
    return text


def _without_comments(body: str) -> str:
    """Claude Code's users keep notes for each other in comments that start a line."""

    def kept() -> Iterator[str]:
        for part in re.split(r"(?ms)(^[ \t]*```.*?^[ \t]*```)", body):
            is_code = part.lstrip().startswith("```")
            yield part if is_code else re.sub(r"(?ms)^<!--.{0,4000}?-->[ \t]*\n?", "", part)

    return "".join(kept()).strip() if "<!--" in body else body
