"""What git must reach beyond the sandbox, so that it asks first and does not stop halfway."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ferrule.contracts.effects import ReadPath, WritePath
from ferrule.features.shell.git_lines import GitCommand
from ferrule.system.disk.files import git_root
from ferrule.system.git.git_safety import starts_program
from ferrule.system.git.own_git import OwnGit
from ferrule.system.protected import real
from ferrule.system.sandbox.view import View, within

WRITES_CONFIG = frozenset(
    {"branch", "checkout", "config", "fetch", "init", "pull", "push", "remote", "sparse-checkout"}
    | {"submodule", "switch", "worktree"}
)
_GOES_TO_A_COMMIT = ("checkout", "merge", "pull", "rebase", "reset", "restore", "switch")
_APPLIES_A_COMMIT = ("cherry-pick", "revert")
_WORKTREE_VALUES = ("-b", "-B", "--reason")
_MOST_OPERANDS = 8


class GitNeeds(Struct):
    write: list[Path] = []
    read: list[Path] = []
    made: list[Path] = []
    """Those of `write` that must exist as folders before the command starts."""
    remotes: list[Path] = []
    """Those of `write` that are other repositories."""

    @property
    def effects(self) -> list[ReadPath | WritePath]:
        return [*map(WritePath, dict.fromkeys(self.write)), *map(ReadPath, self.read)]


def git_needs(commands: Sequence[GitCommand], view: View, git: OwnGit) -> GitNeeds:
    """It blocks. `view.protected` must hold only what the backend really protects."""
    needs, fetches = GitNeeds(), any(it.action in ("fetch", "pull") for it in commands)
    for command in commands:
        if not view.shows(command.folder):
            continue
        if top := git_root(command.folder):
            needs.write += _closed_files(command, top, view, git, fetches=fetches)
        if (target := _new_worktree(command)) and not within(target, view.write):
            needs.write.append(target)
            needs.made.append(target)
        for remote in _local_remotes(command, top or command.folder, git):
            if command.action == "push" and not within(remote, view.write):
                needs.write.append(remote)
                needs.remotes.append(remote)
            elif not view.shows(remote):
                needs.read.append(remote)
    return needs


def _closed_files(
    command: GitCommand, top: Path, view: View, git: OwnGit, *, fetches: bool
) -> set[Path]:
    """The read-only places in the work tree that the command would have to change."""
    if command.action not in (*_GOES_TO_A_COMMIT, *_APPLIES_A_COMMIT, "stash"):
        return set()
    closed = {it for it in view.protected if it.is_relative_to(top) and ".git" not in it.parts}
    if not closed and within(top, view.write):
        return set()
    if fetches and command.action in ("merge", "pull", "rebase", "reset"):
        names = git.names(top, "ls-files", "-z") or []  # What will come is not known yet.
    else:
        names = [it for pair in _comparisons(command, top) for it in _changed(pair, command, git)]
    found = set()
    for path in (top / name for name in names):
        found |= {up for up in (path, *path.parents) if up in closed}
        found |= set() if within(path, view.write) else {top}
    return found


def _comparisons(command: GitCommand, top: Path) -> Iterator[tuple[str, ...]]:
    """Arguments for `git diff`. An operand that is no commit simply gives nothing."""
    action, operands = command.action, command.operands[:_MOST_OPERANDS]
    is_new_branch = not {"-b", "-c", "--create"}.isdisjoint(command.arguments)
    if action == "stash" and operands[:1] in (["pop"], ["apply"], ["branch"]):
        entry = next((it for it in operands if it.startswith("stash@")), "stash")
        yield f"{entry}^", entry
    elif action == "stash" and operands[:1] in (["list"], ["show"], ["drop"], ["clear"]):
        return
    elif action in _APPLIES_A_COMMIT:
        yield from ((it,) if ".." in it else (f"{it}^", it) for it in operands)
    elif action != "stash":
        for name in operands[is_new_branch:] or (["@{u}"] if action in ("merge", "rebase") else []):
            yield "HEAD", "@{-1}" if name == "-" else name
            yield "HEAD", f"origin/{name}"
    # To compare the work tree, git reads its files, through any filter that the repository names.
    discards = action in ("stash", "restore") or not {"--hard", "--", ".", "-f"}.isdisjoint(
        command.arguments
    )
    if discards and not starts_program(top / ".git", overridden=True):
        yield ("HEAD",)


def _changed(pair: Sequence[str], command: GitCommand, git: OwnGit) -> list[str]:
    options = ("--name-only", "-z", "--no-renames", "--no-relative", "--ignore-submodules=all")
    return git.names(command.folder, "diff", *options, "--end-of-options", *pair, "--") or []


def _new_worktree(command: GitCommand) -> Path | None:
    if command.action != "worktree" or command.arguments[:1] != ("add",):
        return None
    for before, word in zip(command.arguments, command.arguments[1:], strict=False):
        if not word.startswith("-") and before not in _WORKTREE_VALUES:
            return None if word.startswith(("~", "$")) else real(command.folder / word)
    return None


def _local_remotes(command: GitCommand, top: Path, git: OwnGit) -> Iterator[Path]:
    """The repositories on this machine that the command will talk to."""

    def settings(*words: str) -> list[str]:
        return [it.partition("\n")[2] for it in git.names(top, "config", "-z", *words) or ()]

    if command.action == "submodule" and command.operands[:1] == ["update"]:
        urls = settings("--file=.gitmodules", "--get-regexp", r"^submodule\..*\.url$")
    elif command.action in ("clone", "fetch", "ls-remote", "pull", "push"):
        name, push = next(iter(command.operands), "origin"), command.action == "push"
        known = git.output(top, "remote", "get-url", *(["--push"] if push else []), "--", name)
        urls = known.splitlines() if known else [name]
    else:
        return
    for url in urls:
        path = real(top / url.removeprefix("file://"))
        if any((path / it).is_file() for it in ("HEAD", ".git/HEAD")):
            yield path
