"""Judges a command line: every command in it must be read-only or match a rule."""

import glob
import itertools
import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.policy.bash import Line, Redirect, Word, parse
from ferrule.policy.paths import Paths
from ferrule.policy.prefixes import prefix_of
from ferrule.policy.readonly import paths_read
from ferrule.policy.rules import words_of
from ferrule.system.secret_names import has_secret_name

_MOST_MATCHES = 500
_MOST_FOLDERS = 8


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


def doubt(command: str, rules: Iterable[str], paths: Paths) -> Doubt | None:
    """Why the line may not run unasked, or None."""
    line = parse(command)
    if line is None:
        return Doubt("the command is too intricate to check")
    judge = _Judge(line, paths)
    for redirect in line.redirects:
        if not judge.is_ordinary(redirect, may_write=True):
            return Doubt(f"the command is redirected to or from {redirect.target.text}")
    allowed = [words for rule in rules if (words := tuple(map(Word, words_of(rule))))]
    unruled = [it for it in line.commands if not any(it[: len(rule)] == rule for rule in allowed)]
    doubtful = [it for it in unruled if not judge.only_reads(it)]
    if len(unruled) == len(line.commands):
        doubtful = doubtful or unruled  # No rule covers what `echo x > file` writes.
    if not doubtful and line.commands:
        return None
    prefixes = [prefix_of(it) for it in doubtful]
    offered = tuple(shlex.join(it or ()) for it in prefixes) if all(prefixes) else ()
    return Doubt("the command is not known to be read-only", offered)


class _Judge:
    def __init__(self, line: Line, paths: Paths) -> None:
        self._paths = paths
        self._folders = _folders(line, paths.workspace)

    def only_reads(self, command: Sequence[Word]) -> bool:
        if not command or command[0].kind != "literal" or not self._folders:
            return False
        if os.path.lexists(self._paths.workspace / ".venv/bin" / command[0].text):
            return False  # That folder is first on PATH, and a repository can bring its own.
        if command[0].text == "echo":
            # A variable may hold a secret, and a glob lists a folder.
            return all(it.kind == "literal" or it.text in ("$?", '"$?"') for it in command)
        return all(self._reads_ordinary_files(command, folder) for folder in self._folders)

    def is_ordinary(self, redirect: Redirect, *, may_write: bool) -> bool:
        target = redirect.target
        if target == Word("/dev/null"):
            return True
        if target.kind != "literal" or not self._folders or (redirect.writes and not may_write):
            return False
        concern = self._paths.write_concern if redirect.writes else self._paths.read_concern
        return not any(concern(folder / target.text) for folder in self._folders)

    def _reads_ordinary_files(self, command: Sequence[Word], folder: Path) -> bool:
        words = _expanded(command, folder)
        names = paths_read(words) if words else None
        if not words or names is None:
            return False
        if words[0] == "grep" and any(it.startswith("-") and "r" in it for it in words):
            searched = [folder / it for it in names if os.path.lexists(folder / it)] or [folder]
            if any(_holds_secret(it) for it in searched):
                return False
        # `git show HEAD:.env` names a file after the colon.
        return not any(
            self._paths.read_concern(folder / name) or has_secret_name(name.rpartition(":")[2])
            for name in names
        )


def _folders(line: Line, workspace: Path) -> list[Path]:
    """Every folder that a command of the line might run in. Empty if that cannot be told."""
    folders = [workspace]
    for command in line.commands:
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


def _holds_secret(folder: Path) -> bool:
    """Whether a recursive search would come upon a secret file, outside of dependencies."""
    for _, folders, files in itertools.islice(os.walk(folder), _MOST_MATCHES):
        folders[:] = [it for it in folders if it not in (".git", ".venv", "venv", "node_modules")]
        if any(map(has_secret_name, files + folders)):
            return True
    return False
