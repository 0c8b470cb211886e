"""What one folder holds that matters to safety: secret files, configuration and more folders."""

import os
import stat
from array import array
from collections.abc import Iterable

from ferrule.system import protected
from ferrule.system.disk.stamps import stamp_of
from ferrule.system.secrets.secret_names import is_secret_file, is_secret_folder

# What a folder lies in. These are bits, since an enum would double the cost of a survey.
CONFIGURATION, GIT, SECRET = 1, 2, 4

_GIT_STORES = ("objects", "refs", "logs", "lfs", "rr-cache")

Place = tuple[str, int]
"""A folder's path, and what it lies in."""
Signatures = dict[str, tuple[int, int, int]]
"""Enough about each of some files to tell later whether it has changed."""


class FolderFacts:
    def __init__(self, place: Place, status: os.stat_result, bounds: tuple[str, ...]) -> None:
        """`bounds` are the folders, each with a last slash, in which a link is followed."""
        self.stamp = stamp_of(status)
        """The listing holds while the folder has this stamp."""
        self.below: list[Place] = []
        self.secrets: list[str] = []
        self.watched: list[str] = []
        """Files of configuration."""
        self.settings: list[str] = []
        """Files and folders of configuration that a sandbox should make read-only."""
        self.named: list[str] = []
        """What is configuration because a link or a setting of git here points to it."""
        self.repositories: list[str] = []
        """Git folders, and the `.git` files and links that stand for one."""
        self.inodes = array("Q")
        """Of its files, by which the other names of a secret file are found."""
        path, within = place
        try:
            with os.scandir(path) as found:
                entries = list(found)
        except OSError:
            if status.st_uid == os.geteuid():
                self.watched.append(path)  # Closing a folder must not hide a change in it.
            return
        self._sort(path, within, entries)
        self.named = [it for it in self.named if it.startswith(bounds) and not _is_above(it, path)]
        self.below += [(it, CONFIGURATION) for it in self.named]
        self.watched += [it for it in self.named if not os.path.isdir(it)]  # noqa: PTH112
        # `.aws -> cloud` makes all of `cloud/` secret.
        links = [it for it in self.secrets if is_secret_folder(it.rpartition("/")[2].lower())]
        targets = map(os.path.realpath, links)
        self.below += [(it, SECRET) for it in targets if it.startswith(bounds)]

    @property
    def cost(self) -> int:
        return 1 + len(self.watched)

    @property
    def is_linked(self) -> bool:
        return bool(self.named)

    def _sort(self, path: str, within: int, entries: "list[os.DirEntry[str]]") -> None:
        folder = path.rpartition("/")[2]
        is_git = folder == ".git" or protected.is_git_folder({it.name for it in entries})
        special = protected.GIT_SETTINGS if within & GIT else protected.names_in(folder)
        if is_git:
            special = {*special, *protected.GIT_SETTINGS}
            self.named += protected.named_by_git(path)
            self.repositories.append(path)
        elif within & GIT:
            special = ()
        for entry in entries:
            name, is_folder = entry.name.lower(), entry.is_dir(follow_symlinks=False)
            inner = within
            if name == ".git" and not is_folder:
                self.repositories.append(entry.path)
            if name in special or (name == ".git" and not is_folder):
                inner |= CONFIGURATION
                if not within & CONFIGURATION and name not in protected.INSTRUCTIONS:
                    self.settings.append(entry.path)
            elif is_git and within & GIT and is_folder and name in _GIT_STORES:
                continue
            if inner & CONFIGURATION and protected.is_inert(folder, entry.name):
                inner &= ~CONFIGURATION
            if is_folder:
                self.below.append((entry.path, _inside(name, inner)))
            else:
                self._take_file(entry, name, folder.lower(), inner)

    def _take_file(self, entry: "os.DirEntry[str]", name: str, folder: str, within: int) -> None:
        self.inodes.append(entry.inode())
        if is_secret_file(name, folder, bool(within & SECRET)):
            self.secrets.append(entry.path)
        if within & CONFIGURATION:
            self.watched.append(entry.path)
            if entry.is_symlink():
                self.named.append(os.path.realpath(entry.path))


def _inside(name: str, within: int) -> int:
    if name == ".git":
        return GIT
    return within | SECRET if is_secret_folder(name) else within


def _is_above(folder: str, path: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def signatures(paths: Iterable[str], *, regular: bool = False) -> Signatures:
    """With `regular`, only of those that are plain files."""
    found = Signatures()
    for path in paths:
        try:
            status = os.lstat(path)
        except OSError:
            continue
        if not regular or stat.S_ISREG(status.st_mode):
            found[path] = status.st_ino, status.st_size, status.st_ctime_ns
    return found
