"""Judges a command line: every command in it must be read-only or match a rule."""

import glob
import itertools
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.policy.bash import Line, Redirect, Word, parse
from ferrule.policy.destructive import destroys
from ferrule.policy.paths import Paths
from ferrule.policy.prefixes import is_plain_variable, is_whole_command, prefix_of, wrapper_length
from ferrule.policy.readonly import ReadOnlyCommand, reading_of
from ferrule.policy.rules import words_of
from ferrule.policy.spelling import CommandRule
from ferrule.system.secrets.secret_names import has_secret_name

_MOST_MATCHES = 500
_MOST_FOLDERS = 8
_WITH_STATUS = r'"([^"$`\\]|\$\?)*"|([\w=:-]|\$\?)+'
_LOGS = (".log", ".out", ".tmp")

Command = tuple[Word, ...]


class Doubt(Struct, frozen=True):
    reason: str
    prefixes: tuple[str, ...] = ()
    """Rules with which the whole line would pass, if there are any."""


def is_read_only(command: str, paths: Paths) -> bool:
    line = parse(command)
    if line is None:
        return False
    judge = _Judge(line, paths)
    return all(map(judge.only_reads, line.commands)) and all(
        judge.is_ordinary(redirect, may_write=False) for redirect in line.redirects
    )


def readings(command: str, paths: Paths) -> list[ReadOnlyCommand]:
    """Those commands of the line that only read, once for each folder in which they may run."""
    line = parse(command)
    if line is None:
        return []
    judge = _Judge(line, paths)
    return [reading for it in line.commands for reading in judge.readings(it) or ()]


def doubt(
    command: str,
    given: Sequence[CommandRule],
    remembered: Iterable[str],
    paths: Paths,
    exposure: str,
) -> Doubt | None:
    """Why the line may not run unasked, or None. The `given` rules are the written ones."""
    if any(rule.pattern == "*" for rule in given):
        return None
    if any("*" not in rule.pattern and rule.pattern == command.strip() for rule in given):
        return None
    line = parse(command)
    if line is None:
        return Doubt("the command is too intricate to check")
    judge = _Judge(line, paths)
    for redirect in line.redirects:
        if not judge.is_ordinary(redirect, may_write=True):
            return Doubt(f"the command is redirected to or from {redirect.target.text}")
        if judge.overwrites(redirect):
            return Doubt(f"the command would overwrite {redirect.target.text}")
    rules = given, _as_commands(remembered)
    unruled = [it for it in line.commands if not judge.is_covered(it, *rules)]
    doubtful = [it for it in unruled if not judge.only_reads(it, exposed=bool(exposure))]
    if len(unruled) == len(line.commands):
        doubtful = doubtful or unruled  # No rule covers what `echo x > file` writes.
    if not doubtful and line.commands:
        return None
    if any(destroys(it, judge.folders) for it in doubtful):
        return Doubt("the command can destroy work")
    prefixes = [prefix_of(judge.unwrapped(it)) for it in doubtful]
    offered = tuple(shlex.join(it or ()) for it in prefixes) if all(prefixes) else ()
    exposed = exposure and all(map(judge.only_reads, doubtful))
    return Doubt(exposure if exposed else "the command is not known to be read-only", offered)


def _fits(rule: CommandRule, command: Command) -> bool:
    if not rule.pattern:
        return command[: len(rule.words)] == tuple(map(Word, rule.words))
    return rule.fits([it.text for it in command])


def _as_commands(rules: Iterable[str]) -> list[Command]:
    return [words for rule in rules if (words := tuple(map(Word, words_of(rule))))]


class _Judge:
    def __init__(self, line: Line, paths: Paths) -> None:
        self._paths = paths
        self.folders = _folders(map(self.unwrapped, line.commands), paths.workspace)

    def unwrapped(self, command: Command) -> Command:
        """Without `timeout 60` and the like, which change nothing about what runs."""
        while (skipped := wrapper_length(command)) and not self._is_shadowed(command[0].text):
            command = command[skipped:]
        return command

    def _is_shadowed(self, program: str) -> bool:
        """That folder is first on PATH, and a repository can bring its own."""
        return os.path.lexists(self._paths.workspace / ".venv/bin" / program)

    def is_covered(
        self, command: Command, given: Sequence[CommandRule], remembered: list[Command]
    ) -> bool:
        plain = tuple(itertools.dropwhile(is_plain_variable, command))
        forms = {command, self.unwrapped(command), plain, self.unwrapped(plain)}
        given = [rule for rule in given if any(_fits(rule, form) for form in forms)]
        if destroys(command, self.folders):
            named = (tuple(map(Word, rule.words)) for rule in given if rule.words)
            return any(destroys(words, self.folders) for words in named)
        # More words make another command of `rm -r build` or `sed s/a/b/ notes`.
        return bool(given) or any(
            form == rule or (form[: len(rule)] == rule and not is_whole_command(rule))
            for rule in remembered
            for form in forms
        )

    def only_reads(self, command: Command, *, exposed: bool = False) -> bool:
        found = self.readings(command)
        return found is not None and not (exposed and any(it.reaches_further for it in found))

    def readings(self, command: Command) -> list[ReadOnlyCommand] | None:
        """None unless it only reads ordinary files."""
        command = self.unwrapped(command)
        if not command or command[0].kind != "literal" or not self.folders:
            return None
        if self._is_shadowed(command[0].text):
            return None
        if command[0].text == "echo":
            # A variable may hold a secret, and a glob lists a folder.
            plain = all(
                it.kind == "literal" or re.fullmatch(_WITH_STATUS, it.text) for it in command
            )
            return [] if plain else None
        found = [self._reading(command, folder) for folder in self.folders]
        return list(filter(None, found)) if all(found) else None

    def overwrites(self, redirect: Redirect) -> bool:
        name = redirect.target.text
        is_scratch = name.endswith(_LOGS) or self._is_temporary(redirect.target)
        if not redirect.writes or redirect.appends or is_scratch:
            return False
        files = (folder / name for folder in self.folders)
        return any(os.path.isfile(it) and it.stat().st_size for it in files)  # noqa: PTH113

    def is_ordinary(self, redirect: Redirect, *, may_write: bool) -> bool:
        target = redirect.target
        if target == Word("/dev/null") or (may_write and self._is_temporary(target)):
            return True
        if target.kind != "literal" or not self.folders or (redirect.writes and not may_write):
            return False
        concern = self._paths.write_concern if redirect.writes else self._paths.read_concern
        return not any(concern(folder / target.text) for folder in self.folders)

    def _is_temporary(self, target: Word) -> bool:
        """A file right in the temporary folder that is not somebody else's."""
        if target.kind == "dynamic":
            return bool(re.fullmatch(r'("?)\$(TMPDIR|\{TMPDIR\})/\w[\w.-]*\1', target.text))
        is_in_tmp = target.kind == "literal" and re.fullmatch(r"/tmp/\w[\w.-]*", target.text)
        return bool(is_in_tmp) and (self._paths.has_own_tmp() or not os.path.lexists(target.text))

    def _reading(self, command: Command, folder: Path) -> ReadOnlyCommand | None:
        words = _expanded(command, folder)
        reading = reading_of(words, folder) if words else None
        folder = reading.folder if reading else folder
        for name in reading.paths if reading else ():
            # `git show HEAD:.env` names a file after the colon.
            if self._paths.read_concern(folder / name) or has_secret_name(name.rpartition(":")[2]):
                return None
            if command[0].text == "diff" and os.path.isdir(folder / name):  # noqa: PTH112
                return None  # It follows the links in a folder, wherever they lead.
        return reading


def _folders(commands: Iterable[Command], workspace: Path) -> list[Path]:
    """Every folder that a command of the line might run in. Empty if that cannot be told."""
    folders = [workspace]
    for command in commands:
        if command and command[0].text in ("cd", "pushd", "popd"):
            if len(command) != 2 or command[1].kind != "literal" or len(folders) > _MOST_FOLDERS:
                return []
            if ".." in Path(command[1].text).parts:
                return []  # After a symlink, bash and the kernel mean different folders by it.
            folders = list(dict.fromkeys([*folders, *(it / command[1].text for it in folders)]))
    return folders


def _expanded(command: Sequence[Word], folder: Path) -> list[str] | None:
    words: list[str] = []
    for word in command:
        if word.kind == "dynamic":
            return None
        matches: list[str] = []
        if word.kind == "glob":
            # An old bash lets `.*` match `..`, and a deep pattern could take minutes to expand.
            *above, _ = word.text.split("/")
            if word.text.count("*") > 4 or any(it[:1] in ("", ".") and it != "." for it in above):
                return None
            found = glob.iglob(word.text, root_dir=folder)  # noqa: PTH207 (it skips dotfiles)
            matches = sorted(itertools.islice(found, _MOST_MATCHES + 1))
            if len(matches) > _MOST_MATCHES:
                return None
        words += matches or [word.text]
    return words
