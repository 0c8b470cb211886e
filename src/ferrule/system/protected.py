"""Paths in a project that decide what runs later, outside any sandbox."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

AGENT_CONFIGURATION = (
    ".ferrule",
    ".nullray",
    ".agents",
    ".claude",
    ".codex",
    ".cursor",
    ".gemini",
    ".opencode",
    ".pi",
    ".mcp.json",
    ".crush.json",
    ".aider.conf.yml",
    "opencode.json",
)

_GIT_CONFIGURATION = ("hooks", "config", "config.worktree", "commondir")
_OUR_OWN = ("todos", "scheduled_tasks.json", ".scheduled_tasks.json", ".gitignore", "__pycache__")
_MOST_WATCHED = 2_000

Snapshot = dict[str, tuple[int, ...]]


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def git_folders(repository: Path) -> list[Path]:
    """The repository's git folder, and for a worktree also the one that it shares.

    A `.git` file can name any folder, so it is believed only where git's own layout agrees.
    """
    entry = repository / ".git"
    if entry.is_symlink() or not entry.is_file():
        return [entry] if entry.is_dir() and not entry.is_symlink() else []
    try:
        own = real(repository / os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip())
        if any(own.is_relative_to(up / ".git/modules") for up in repository.parents):
            return [own]
        back = real(own / os.fsdecode((own / "gitdir").read_bytes()).strip())
    except (OSError, ValueError):
        return []
    return [own, own.parent.parent] if back == entry and own.parent.name == "worktrees" else []


def protected_paths(workspace: Path, repository: Path, git: Iterable[Path]) -> list[Path]:
    """Whether or not they exist."""
    paths = [workspace / name for name in AGENT_CONFIGURATION]
    paths += [folder / name for folder in git for name in _GIT_CONFIGURATION]
    return [*paths, repository / ".git"] if (repository / ".git").is_file() else paths


def snapshot(paths: Iterable[Path]) -> Snapshot:
    """Enough about the files at and under these paths to tell later whether one has changed."""
    return {
        file: signature
        for path in paths
        for file, signature in itertools.islice(_signatures(str(path)), _MOST_WATCHED)
    }


def changes(before: Snapshot, after: Snapshot) -> list[str]:
    return sorted(file for file in before | after if before.get(file) != after.get(file))


def _signatures(path: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    pending = [path]
    for file in pending:
        try:
            status = os.lstat(file)
            if status.st_mode & 0o170000 == 0o040000:
                names = sorted(os.listdir(file))  # noqa: PTH208 (this runs around every command)
                pending += [f"{file}/{name}" for name in names if not name.startswith(_OUR_OWN)]
            elif not file.endswith(".sample"):  # `git init` writes these, and git never runs them.
                yield file, (status.st_ino, status.st_size, status.st_ctime_ns)
        except OSError:
            continue
