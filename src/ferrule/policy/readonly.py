"""Programs and flags that are known to do nothing but read."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace


class _Flags(Struct, frozen=True):
    short: str = ""
    """Letters, as for getopt: a colon follows one that takes a value."""
    long: str = ""
    """Names, with spaces between. A value must be joined on with `=`."""
    operands: int | None = None
    """The most that it may have, where one more would be written to or changed."""


_DIFF = (
    "stat numstat shortstat name-only name-status summary cached staged patch no-patch color "
    "no-color unified word-diff diff-filter check quiet exit-code no-ext-diff ignore-all-space"
)
_LOG = _Flags(
    "pswn:S:G:U:",
    f"{_DIFF} oneline graph all decorate no-decorate format pretty abbrev-commit author since "
    "until after before grep max-count reverse follow merges no-merges first-parent date",
)
_SEARCH = (
    "ignore-case line-number count files-with-matches invert-match fixed-strings word-regexp "
    "only-matching color context after-context before-context max-count quiet no-filename"
)

_PROGRAMS = {
    "basename": _Flags(),
    "cat": _Flags("AbEnsTv", "number"),
    "cd": _Flags(operands=1),
    "cmp": _Flags("ls"),
    "cut": _Flags("sb:c:d:f:"),
    "date": _Flags("uIR", operands=0),
    "diff": _Flags("bBiquwyU:", "brief unified color"),
    "dirname": _Flags(),
    "du": _Flags("achkmsd:", "max-depth"),
    "false": _Flags(),
    "file": _Flags("bi", "mime-type"),
    "grep": _Flags(
        "EFGHIPachilLnoqrsvwxA:B:C:e:m:",
        f"{_SEARCH} recursive extended-regexp include exclude exclude-dir",
    ),
    "head": _Flags("qvc:n:", "lines bytes"),
    "id": _Flags("gGnu"),
    "ls": _Flags("AFRSadfghilnoprst", "all color group-directories-first"),
    "md5sum": _Flags(),
    "nl": _Flags("b:w:"),
    "pwd": _Flags("LP"),
    "readlink": _Flags("ef"),
    "realpath": _Flags(),
    "rg": _Flags(
        "FHINSPcilnoqsvwxA:B:C:T:e:g:m:t:",
        f"{_SEARCH} files glob type smart-case no-heading heading sort json max-depth",
    ),
    "sha256sum": _Flags(),
    "sort": _Flags("Vbfhnruk:t:"),
    "stat": _Flags("c:", "format"),
    "tac": _Flags(),
    "tail": _Flags("qvc:n:", "lines bytes"),
    "tr": _Flags("cds"),
    "tree": _Flags("adfFI:L:", "dirsfirst gitignore"),
    "true": _Flags(),
    "uname": _Flags("amrs"),
    "uniq": _Flags("cdiu", operands=1),
    "wc": _Flags("clmwL", "lines words bytes"),
    "which": _Flags("a"),
    "whoami": _Flags(),
    "git blame": _Flags("lswL:"),
    "git branch": _Flags("arv", "all list remotes show-current verbose merged", operands=0),
    "git describe": _Flags("", "tags always long abbrev"),
    "git diff": _Flags("bpwU:", _DIFF),
    "git grep": _Flags("EFIchilnvwA:B:C:e:", _SEARCH),
    "git log": _LOG,
    "git ls-files": _Flags("cdmos", "cached modified others exclude-standard"),
    "git ls-tree": _Flags("dlrt", "name-only"),
    "git merge-base": _Flags(),
    "git reflog": _Flags("n:", "date oneline", operands=0),
    "git reflog show": _Flags("n:", "date oneline"),
    "git remote": _Flags("v", "verbose", operands=0),
    "git rev-list": _Flags("n:", "count all max-count"),
    "git rev-parse": _Flags("", "abbrev-ref short show-toplevel verify is-inside-work-tree"),
    "git shortlog": _Flags("ens"),
    "git show": _LOG,
    "git stash list": _Flags("n:", "date oneline", operands=0),
    "git worktree list": _Flags("v", "porcelain", operands=0),
    "git status": _Flags("bsu:", "short branch porcelain untracked-files ignored"),
    "git tag": _Flags("l", "list sort", operands=0),
}

_FIND_TESTS = {"-name", "-iname", "-path", "-ipath", "-type", "-maxdepth", "-mindepth", "-size"}
_FIND_TESTS |= {"-mtime", "-mmin", "-regex"}
_FIND_WORDS = {"-o", "-or", "-a", "-and", "-not", "!", "(", ")", "-prune", "-print", "-print0"}
_FIND_WORDS |= {"-empty"}


_SHOW_NO_CONTENT = frozenset(
    {"basename", "cd", "date", "dirname", "du", "false", "find", "id", "ls", "pwd", "readlink"}
    | {"realpath", "stat", "tree", "true", "uname", "which", "whoami"}
)


class ReadOnlyCommand(Struct, frozen=True):
    """A command that only reads, with its globs expanded in a folder where it may run."""

    folder: Path
    program: str
    """For git, with the subcommand."""
    arguments: list[str]
    paths: list[str]
    """The words that may name a file."""

    @property
    def is_git(self) -> bool:
        return self.program.startswith("git ")

    @property
    def opens_files(self) -> bool:
        return self.program not in _SHOW_NO_CONTENT

    @property
    def searches(self) -> bool:
        """Whether it may open files that it does not name."""
        recursive = any(re.match(r"-\w*r|--recursive", it) for it in self.arguments)
        return self.program == "rg" or (self.program == "grep" and recursive)

    @property
    def reaches_further(self) -> bool:
        """Whether its words alone cannot tell what it will show."""
        return self.searches or self.is_git


def reading_of(words: Sequence[str], folder: Path) -> ReadOnlyCommand | None:
    """None if the command is not known to only read."""
    program, *rest = words
    if program == "git":
        rest = rest[1:] if rest[:1] == ["--no-pager"] else rest
        if rest[:1] == ["-C"] and len(rest) > 2:
            inner = reading_of(["git", *rest[2:]], folder / rest[1]) if rest[2] != "-C" else None
            return inner and replace(inner, paths=[".", *inner.paths])
        length = 2 if f"git {' '.join(rest[:2])}" in _PROGRAMS else 1
        if any(" " in word for word in rest[:length]):
            return None
        program, rest = f"git {' '.join(rest[:length])}", rest[length:]
    elif " " in program:
        return None
    paths = _paths_read(program, rest)
    return None if paths is None else ReadOnlyCommand(folder, program, rest, paths)


def _paths_read(program: str, rest: list[str]) -> list[str] | None:
    if program == "find":
        return _find(rest)
    if program == "sed":
        printing = len(rest) > 1 and rest[0] == "-n" and re.fullmatch(r"\d+(,(\d+|\$))?p", rest[1])
        return _operands(rest[2:], _Flags()) if printing else None
    if program == "cd" and (not rest or rest[0].startswith("-")):
        return None
    paths = _operands(rest, _PROGRAMS[program]) if program in _PROGRAMS else None
    if paths is not None and program in ("grep", "rg"):
        for pattern in _patterns(rest, _PROGRAMS[program]):
            paths.remove(pattern)
    return paths


def _patterns(arguments: list[str], flags: _Flags) -> list[str]:
    """The words of a search that are surely no files: its pattern, and the values of flags."""
    if "--files" in arguments or "--" in arguments:
        return []
    for flag, following in itertools.pairwise(arguments):
        if flag.startswith("--") and "=" not in flag and following.startswith("-"):
            return []  # That may be the long flag's value.
    found, operands, has_pattern, words = [], [], False, iter(arguments)
    for word in words:
        if not word.startswith("-") or word == "-":
            operands.append(word)
        elif not word.startswith("--"):
            at = next((at for at, it in enumerate(word) if f"{it}:" in flags.short), 0)
            has_pattern |= word[at] == "e"
            if at == len(word) - 1 and not (value := next(words, "-")).startswith("-"):
                found.append(value)
    return found if has_pattern else found + operands[:1]


def _operands(arguments: list[str], flags: _Flags) -> list[str] | None:
    operands: list[str] = []
    values: list[str] = []
    for index, word in enumerate(arguments):
        if word == "--":
            # It may be a flag's value, so what follows is judged both as flags and as files.
            values += arguments[index + 1 :]
            continue
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            if name not in flags.long.split():
                return None
            values.append(value)
        elif word.startswith("-") and word != "-":
            # A value in the next word is judged as a flag or a path, which errs on the safe side.
            if not _known_letters(word[1:], flags.short):
                return None
        else:
            operands.append(word)
    too_many = flags.operands is not None and len(operands) > flags.operands
    return None if too_many else operands + values


def _known_letters(letters: str, known: str) -> bool:
    for letter in letters:
        if not letter.isdigit() and (letter == ":" or letter not in known):
            return False
        if f"{letter}:" in known:
            break
    return True


def _find(arguments: list[str]) -> list[str] | None:
    paths = []
    words = iter(arguments)
    for word in words:
        if word in _FIND_TESTS:
            next(words, None)
        elif word not in _FIND_WORDS:
            if word.startswith("-"):
                return None
            paths.append(word)
    return paths
