"""Decides which of the folders that git ignores are too large to copy."""

import os
from contextlib import suppress
from pathlib import Path

from ferrule.system.disk.files import git_root
from ferrule.system.git.own_git import OwnGit

MOST_FILES = 50_000
MOST_BYTES = 512 << 20
"""For the ignored folders that one look finds."""

_FEW = 2_000, 16 << 20
"""Files and bytes that it is quicker to copy than to ask git about."""


class IgnoredBudget:
    """For one look."""

    def __init__(self, git: OwnGit, blank: Path) -> None:
        """`blank` becomes an empty git folder, for a folder that is in no repository."""
        self._git = git
        self._blank = blank
        self._room = MOST_FILES, MOST_BYTES
        self._ignored: set[str] = set()
        self._seen: set[str] = set()
        self._heavy: set[str] = set()

    def admits(self, path: str, *, is_work_tree: bool) -> bool:
        """Whether a new folder is to be copied. Ask for a folder before those inside it."""
        above = path.rpartition("/")[0]
        is_top = above not in self._seen
        self._seen.add(path)
        if above not in self._heavy and (not is_top or _weight(path, _FEW)):
            return True
        if is_top or is_work_tree:
            self._ignored |= self._ignored_in(Path(path))
        if path not in self._ignored:
            self._heavy.add(path)
            return True
        if (weight := _weight(path, self._room)) is None:
            return False
        self._room = self._room[0] - weight[0], self._room[1] - weight[1]
        return True

    def _ignored_in(self, folder: Path) -> set[str]:
        top = git_root(folder)
        names = self._list(folder, top, top / ".git") if top else None
        if names is None:
            for part in ("objects", "refs"):
                (self._blank / part).mkdir(parents=True, exist_ok=True)
            (self._blank / "HEAD").write_text("ref: refs/heads/main\n")
            top = next(
                (up for up in (folder, *folder.parents) if (up / ".gitignore").exists()), top
            )
            names = self._list(folder, top or folder, self._blank) or []
        return {str(top / name if top else folder / name) for name in names if name.endswith("/")}

    def _list(self, folder: Path, top: Path, git_folder: Path) -> list[str] | None:
        return self._git.names(
            top,
            *(f"--git-dir={git_folder}", f"--work-tree={top}", "--literal-pathspecs", "ls-files"),
            *("-z", "--others", "--ignored", "--exclude-standard", "--directory", str(folder)),
        )


def _weight(path: str, most: tuple[int, int]) -> tuple[int, int] | None:
    """A folder's files and bytes, or None as soon as either is past the limit."""
    files, size, pending = 0, 0, [path]
    for folder in pending:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    size += entry.stat(follow_symlinks=False).st_size
                if (files := files + 1) > most[0] or size > most[1]:
                    return None
    return files, size
