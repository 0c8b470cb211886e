"""A git worktree of its own for a session or a subagent, so that several can work side by side."""

import asyncio
import fcntl
import os
import re
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.config.places import Places, key_of
from ferrule.config.rule_files import RuleFiles
from ferrule.config.trust import Trust
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Note
from ferrule.contracts.setup import WrittenRule
from ferrule.contracts.text import count, one_line
from ferrule.system.disk.files import make_private
from ferrule.system.git.own_git import OwnGit
from ferrule.system.protected import is_inert

_PROJECT = ".project"
"""A link beside a project's worktrees, which names the project after they are gone."""


def project_of(places: Places, workspace: Path) -> Path:
    """The identity of a folder's project, also if it lay in a worktree that Ferrule removed."""
    if workspace.is_relative_to(_home_of(places)):
        return places.identity
    for home in workspace.parents:
        if home.parent == places.worktrees and (home / _PROJECT).is_symlink():
            return (home / _PROJECT).readlink()
    return places.at(workspace).identity


class Worktree:
    """It is in use from when it is made or opened until `leave`."""

    def __init__(self, config: Config, name: str) -> None:
        """Makes it from the present commit, or opens the one of that name. It blocks."""
        if not re.fullmatch(r"\w[\w-]{0,63}", name):
            raise FerruleError(
                f"{one_line(name)!r} cannot name a worktree. Use up to 64 letters, digits, - and _."
            )
        places = config.places
        self.name, self.branch = name, f"ferrule/{name}"
        self.path = _home_of(places) / name
        self._repository = places.repository
        self._git = OwnGit(config.env, places.repository)
        self._env = {"PATH": config.env.get("PATH", os.defpath)}  # For Git LFS.
        if self._ask(places.repository, "rev-parse", "--verify", "HEAD") is None:
            raise FerruleError("A worktree needs a git repository with at least one commit.")
        self._lock = (make_private(self.path.parent) / f".{name}.lock").open("ab")
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        with suppress(FileExistsError):
            self.path.with_name(_PROJECT).symlink_to(places.identity)
        if not (self.path / ".git").exists():
            self._make()
        inner = self.path / places.workspace.relative_to(places.repository)
        moved = config.moved_to(inner if inner.is_dir() else self.path)
        self.config = replace(moved, restrictions=self._restrictions_of(config))
        """The same settings, at the same place in the worktree."""

    def release(self) -> None:
        """Ends its use, and keeps it."""
        self._lock.close()

    def leave(self) -> str:
        """Removes it if it holds no work and nobody else uses it. Returns what to tell the user."""
        with self._lock:
            branch = (self._ask(self.path, "branch", "--show-current") or "").strip()
            others = [f"--exclude={branch}", "--branches", "--remotes"]
            commits = self._ask(self.path, "rev-list", "--count", "HEAD", "--not", *others)
            status = self._ask(self.path, "status", "--porcelain", "-z", "-uall", "--ignored")
            if commits is None or status is None:
                return f"The worktree {self.name} is kept, in {self.path}."
            changes = [it for it in status.split("\0")[:-1] if not _is_our_own(it[3:])]
            if int(commits) or changes:
                ignored = [it[3:] for it in changes if it.startswith("!!")]
                told = self._how_to_merge(branch, int(commits), len(changes) - len(ignored))
                return told + _warning_of(ignored)
            if not self._is_alone() or not self._remove(branch):
                return f"The worktree {self.name} holds no work yet. It is in {self.path}."
        return f"The worktree {self.name} held no work, and was removed."

    def _restrictions_of(self, config: Config) -> tuple[WrittenRule, ...]:
        """The project's deny and ask rules as they are now, since its commit may lack some."""

        def inside(path: Path) -> Path:
            top = self._repository
            return self.path / path.relative_to(top) if path.is_relative_to(top) else path

        files = RuleFiles(config, Trust(config.places, lambda _: None)).files()
        return config.restrictions + tuple(
            replace(rule, folder=inside(rule.folder), top=inside(rule.top))
            for file in files
            for rule in file.rules
            if rule.verdict != "allow" and not rule.fault
        )

    def _make(self) -> None:
        known = self._ask(self._repository, "rev-parse", "--verify", f"refs/heads/{self.branch}")
        words = (str(self.path), self.branch) if known else ("-b", self.branch, str(self.path))
        self._ask(self._repository, "worktree", "remove", str(self.path))  # If its folder is gone.
        if self._ask(self._repository, "worktree", "add", "--quiet", *words) is None:
            self.release()
            raise FerruleError(
                f"Git could not make the worktree. `git worktree add {shlex.join(words)}` says why."
            )

    def _how_to_merge(self, branch: str, commits: int, changes: int) -> str:
        holds = [count(commits, "commit")] * bool(commits)
        holds += [count(changes, "uncommitted file")] * bool(changes)
        where, target = shlex.quote(str(self.path)), shlex.quote(branch or "COMMIT")
        if not holds:
            return f"The worktree {self.name} has nothing to merge, and is kept in {where}."
        first = f"Commit with `git -C {where} add -A && git -C {where} commit`, and merge" * bool(
            changes
        )
        return (
            f"The worktree {self.name} holds {' and '.join(holds)}, on the branch "
            f"{branch or '(none)'}. {first or 'Merge'} with `git merge {target}`. "
            f"Then `git worktree remove {where}` removes it."
        )

    def _is_alone(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _remove(self, branch: str) -> bool:
        is_gone = self._ask(self._repository, "worktree", "remove", str(self.path)) is not None
        if is_gone and branch == self.branch:
            self._ask(self._repository, "branch", "-D", branch)  # Others hold all of its commits.
        return is_gone

    def _ask(self, folder: Path, *words: str) -> str | None:
        return self._git.output(folder, *words, seconds=600, env=self._env)


@asynccontextmanager
async def child_project(
    project: Project, parent: SessionContext, name: str
) -> AsyncIterator[Project]:
    """A subagent's project. To its parent the worktree is an added folder, which `/undo` covers."""
    worktree = await asyncio.to_thread(Worktree, project.config, name)
    project.added.append(worktree.path)
    own = Project(worktree.config, project.warn)
    try:
        yield own
    finally:
        await own.aclose()
        told = await asyncio.to_thread(worktree.leave)
        parent.notify(told, "info")
        parent.note(Note(f"[{told}]"))
        if not worktree.path.exists():
            project.added.remove(worktree.path)


def _home_of(places: Places) -> Path:
    return places.worktrees / key_of(places.identity)


def _warning_of(ignored: list[str]) -> str:
    if not ignored:
        return ""
    names = ", ".join(map(one_line, ignored[:3])) + ", …" * (len(ignored) > 3)
    return (
        f" It holds {count(len(ignored), 'ignored file')} ({names}), which no merge brings over "
        "and removing it deletes, so copy what you need first."
    )


def _is_our_own(name: str) -> bool:
    _, found, inside = name.rpartition(".ferrule/")
    return bool(found) and is_inert(".ferrule", inside)
