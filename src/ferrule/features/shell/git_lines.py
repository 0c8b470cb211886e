"""What the words of a command line say about its git commands, and about the paths it writes."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from ferrule.policy.bash import Word, parse
from ferrule.policy.git_words import subcommand_at
from ferrule.policy.loose import loosely
from ferrule.system.protected import real

_SHOW_NO_CONTENT = frozenset(
    {"add", "branch", "checkout", "cherry-pick", "commit", "describe", "fetch", "gc", "ls-files"}
    | {"ls-tree", "merge", "merge-base", "pull", "push", "rebase", "remote", "reset", "restore"}
    | {"rev-list", "rev-parse", "revert", "rm", "shortlog", "stash", "status", "switch", "tag"}
)
_LOUD_LETTERS = r"-[a-zA-Z]*?[pvxieFt].*"
_LOUD_OPTIONS = (
    *("--patch", "--verbose", "--exec", "--interactive", "--edit", "--file", "--template"),
    *("--pathspec-from-file", "--show-current-patch", "--upload-pack", "--receive-pack"),
    *("--strategy", "--exclude-from", "--exclude-per-directory"),
)
_SUMMARY = r"--(stat|numstat|shortstat|name-only|name-status|summary)(=.*)?"
_LISTING = (
    rf"{_SUMMARY}|--(oneline|graph|all|decorate|reverse|cached|staged|(no-)?merges|abbrev-commit)|"
    r"--(format|pretty|author|since|until|after|before|max-count|date|decorate)=.*|-n?\d+"
)
_TAKE_A_MESSAGE = ("commit", "merge", "stash", "tag")
_WRITE_ALL = ("rm", "rmdir", "mv", "touch", "tee", "mkdir", "truncate", "chmod", "sed", "unlink")
_WRITE_LAST = ("cp", "ln", "install", "rsync")


class GitCommand(Struct, frozen=True):
    folder: Path
    """Where it will most likely run."""
    action: str
    arguments: tuple[str, ...]

    @property
    def operands(self) -> list[str]:
        return [it for it in self._without_messages if it == "-" or not it.startswith("-")]

    @property
    def flags(self) -> list[str]:
        before_paths = itertools.takewhile(lambda it: it != "--", self._without_messages)
        return [it for it in before_paths if it.startswith("-") and it != "-"]

    @property
    def is_quiet(self) -> bool:
        """Whether it is known to show no file's content, and to run no command that it is given."""
        action, flags, first = self.action, self.flags, "".join(self.operands[:1])
        if action in ("log", "reflog") or (action, first) == ("stash", "list"):
            return all(it == "-n" or re.fullmatch(_LISTING, it, re.DOTALL) for it in flags)
        if action in ("diff", "show") or (action, first) == ("stash", "show"):
            # `git show` prints a file that it is given, whatever its flags.
            commits = (re.fullmatch(r"HEAD[~^\d]*", it) for it in self.operands)
            return (
                (action != "show" or all(commits))
                and any(re.fullmatch(_SUMMARY, it) for it in flags)
                and all(re.fullmatch(_LISTING, it, re.DOTALL) for it in flags)
            )
        harmless = ("-v", "-vv", "-av", "--verbose") if action in ("branch", "remote") else ()
        return action in _SHOW_NO_CONTENT and not any(
            _is_loud(it) for it in flags if it not in harmless
        )

    def takes_in(self, path: str, *, is_tracked: bool) -> bool:
        """Whether it may record a changed file in the index or a stash. In doubt, it may."""
        operands, letters = self.operands, "".join(it for it in self.flags if it[1] != "-")
        if self.action == "stash":
            if operands[:1] not in ([], ["push"], ["save"]):
                return False
            is_wanted = is_tracked or re.search("[ua]|--(inc|all)", " ".join(self.flags))
            operands = operands[1:] if operands[:1] == ["push"] else []
            return bool(is_wanted) and (not operands or self._names(operands, path))
        if self.action == "commit":
            takes_all = "a" in letters.partition("m")[0] or "--all" in self.flags
            return is_tracked and (takes_all or self._names(operands, path))
        only_tracked = "u" in letters or "--update" in self.flags
        if self.action not in ("add", "stage") or (only_tracked and not is_tracked):
            return False
        return not operands or self._names(operands, path)

    def _names(self, operands: list[str], path: str) -> bool:
        def covers(name: str) -> bool:
            return f"{path}/".startswith(os.path.normpath(self.folder / name).rstrip("/") + "/")

        left_out = [it[2:] for it in operands if it.startswith((":!", ":^"))]
        if any(map(covers, left_out)):
            return False
        return any(re.search(r"[*?\[$`{]|^:", it) or covers(it) for it in operands)

    @property
    def _without_messages(self) -> list[str]:
        """`-F -` takes the message from a heredoc."""
        words, rest = list[str](), iter(self.arguments)
        for word in rest:
            if re.fullmatch(r"-[a-zA-Z]*m|--message", word) and self.action in _TAKE_A_MESSAGE:
                next(rest, None)
            if words[-1:] == ["-F"] and word == "-":
                words.pop()
            else:
                words.append(word)
        return words


def git_commands(line: str, workspace: Path) -> list[GitCommand]:
    found: dict[tuple[str, ...], GitCommand] = {}
    for folder, (program, *words) in _in_their_folders(line, workspace):
        if program == "git" and (at := subcommand_at(words)) < len(words):
            for option, value in itertools.pairwise(words[:at]):
                folder = real(folder / value) if option == "-C" and "\0" not in value else folder
            # A command comes first as it was written, and then again without its options.
            command = GitCommand(folder, words[at], tuple(words[at + 1 :]))
            found.setdefault(tuple(words[at:]), command)
    return list(found.values())


def is_plain_git(line: str, workspace: Path) -> bool:
    """Whether a line does nothing but quiet git, so that nothing need be hidden from it."""
    if (parsed := parse(line)) is None or any(not it.writes for it in parsed.redirects):
        return False
    programs = {command[0].text for command in parsed.commands if command}
    if "git" not in programs or any(
        os.path.lexists(workspace / ".venv/bin" / it) for it in programs
    ):
        return False
    return all(map(_is_plain, filter(None, parsed.commands)))


def written_paths(line: str, workspace: Path) -> tuple[Path, ...]:
    names = [(workspace, name) for name in loosely(line).written]
    for folder, (program, *words) in _in_their_folders(line, workspace):
        operands = [it for it in words if not it.startswith("-")]
        taken = operands if program in _WRITE_ALL else operands[-1:] * (program in _WRITE_LAST)
        names += [(folder, name) for name in taken]
    paths = (Path(os.path.normpath(folder / name)) for folder, name in names[:100])
    return tuple(path for path in paths if not workspace.is_relative_to(path))


def _in_their_folders(line: str, workspace: Path) -> Iterator[tuple[Path, list[str]]]:
    folder = workspace
    for words in loosely(line).commands:
        if words[0] in ("cd", "pushd") and len(words) == 2 and "\0" not in words[1]:
            folder = real(folder / words[1])
        yield folder, words


def _is_plain(command: tuple[Word, ...]) -> bool:
    program, *words = (it.text for it in command)
    if program in ("cat", "head", "tail", "wc"):
        return all(re.fullmatch(r"-[a-z]?\d*|\d+", it) for it in words)
    if program != "git":
        return program in ("cd", "echo", "true")
    words = words[1:] if words[:1] == ["--no-pager"] else words
    words = words[2:] if words[:1] == ["-C"] else words
    git = GitCommand(Path(), "".join(words[:1]), tuple(words[1:]))
    # Such a word could turn out to be a flag.
    unknown = {it.text for it in command if it.kind != "literal"}
    return git.is_quiet and unknown.isdisjoint([*git.operands, *git.flags])


def _is_loud(flag: str) -> bool:
    """Git takes a long option by any start of its name."""
    if flag.startswith("--"):
        return any(it.startswith(flag.partition("=")[0]) for it in _LOUD_OPTIONS)
    return bool(re.fullmatch(_LOUD_LETTERS, flag, re.DOTALL))
