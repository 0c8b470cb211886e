"""Asks git what it ignores. This changes nothing in a repository, and runs none of its programs."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from ferrule.config.places import Places
from ferrule.system.git.own_git import OwnGit


class GitIgnores:
    def __init__(self, places: Places, env: Mapping[str, str], blank: Path) -> None:
        """`blank` becomes an empty git folder, for a workspace that is in no repository."""
        self._blank = blank
        self._git = OwnGit(env, places.repository)

    def ignored(self, folder: Path, top: Path) -> set[str]:
        """Untracked files and whole folders below `folder`, in the work tree `top`."""
        names = self._list(folder, top, top / ".git") if (top / ".git").exists() else None
        if names is None:
            for part in ("objects", "refs"):
                (self._blank / part).mkdir(parents=True, exist_ok=True)
            (self._blank / "HEAD").write_text("ref: refs/heads/main\n")
            names = self._list(folder, top, self._blank) or []
        # A folder that merely holds nothing else is listed too, and then so is its content.
        holders = {str(parent) for name in names for parent in Path(name).parents}
        return {name.rstrip("/") for name in names} - holders

    def _list(self, folder: Path, top: Path, git_folder: Path) -> list[str] | None:
        return self._git.names(
            folder,
            *(f"--git-dir={git_folder}", f"--work-tree={top}"),
            *("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
        )


def rule_files(top: Path) -> list[str]:
    """The files of a work tree, other than `.gitignore`, that decide what is ignored."""
    git_folder = top / ".git"
    with suppress(OSError):
        if git_folder.is_file():
            git_folder = top / os.fsdecode(git_folder.read_bytes()).partition(": ")[2].strip()
    return [f"{git_folder}/{name}" for name in ("index", "info/exclude", "config")]
