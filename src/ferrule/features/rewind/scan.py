"""Looks at every file that git does not ignore, and reads those that may have changed."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ferrule.config.places import Places
from ferrule.features.rewind.ignored import GitIgnores, rule_files
from ferrule.features.rewind.states import ABSENT, FOLDER, MOST_COPIED, Keep, state_of

MOST_FILES = 100_000
MOST_BYTES = 1 << 30

_UNREAD = "?"


class WorkspaceTooLarge(Exception):
    """The workspace is past a limit."""


class Stopped(Exception):
    """The scan's result is no longer wanted."""


class Folder(Struct, array_like=True, gc=False):
    """A stamp is a number that changes whenever its file does."""

    stamp: int
    rule_files: list[str]
    rule_stamps: list[int]
    is_work_tree: bool
    subfolders: list[str]
    ignored: list[str]
    names: list[str]
    stamps: list[int]
    states: list[str]
    size: int


Tree = dict[str, Folder]
"""By path from the workspace: empty, or ending in a slash."""


class FolderScan:
    """One look. A folder in which nothing has changed is the same object as in `known`."""

    def __init__(self, places: Places, git: GitIgnores, known: Tree, stop: threading.Event) -> None:
        self._places = places
        self._root = f"{places.workspace}/"
        self._own = {str(it) for it in (places.state, places.data, places.cache)}
        self._git = git
        self._known = known
        self._stop = stop
        self._ignored: dict[str, set[str]] = {}
        self._began = time.time_ns()

    def run(self, keep: Keep) -> Tree:
        """Nothing is copied until the whole is known to be within the limits."""
        tree, files, size = Tree(), 0, 0
        for path, folder in self._walk():
            tree[path] = folder
            files, size = files + len(folder.names) + 1, size + folder.size
            if files > MOST_FILES or size > MOST_BYTES:
                raise WorkspaceTooLarge
        for path, folder in tree.items():
            if folder is not self._known.get(path):
                for index, state in enumerate(folder.states):
                    if state == _UNREAD:
                        self._check_stop()
                        folder.states[index] = state_of(
                            self._root + path + folder.names[index], keep
                        )
        return tree

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise Stopped

    def _walk(self) -> Iterator[tuple[str, Folder]]:
        pending = [("", "", False)]
        while pending:
            self._check_stop()
            path, work_tree, rules_changed = pending.pop()
            known = self._known.get(path)
            try:
                descriptor = os.open(self._root + path, os.O_RDONLY | os.O_DIRECTORY)
            except OSError:
                continue
            try:
                if known and not rules_changed and _is_unchanged(known, descriptor):
                    folder = known
                else:
                    folder = self._list(path, descriptor, work_tree, rules_changed)
                    rules_changed |= not known or known.rule_stamps != folder.rule_stamps
            except OSError:
                continue
            finally:
                os.close(descriptor)
            yield path, folder
            work_tree = path if folder.is_work_tree else work_tree
            pending += [(f"{path}{name}/", work_tree, rules_changed) for name in folder.subfolders]

    def _list(self, path: str, descriptor: int, work_tree: str, rules_changed: bool) -> Folder:
        stamp = self._settled_stamp(os.fstat(descriptor))
        entries = {entry.name: entry for entry in os.scandir(descriptor)}
        is_work_tree = entries.pop(".git", None) is not None
        rules = self._rule_files(path, is_work_tree, ".gitignore" in entries)
        folder = Folder(stamp, rules, _rule_stamps(rules), is_work_tree, [], [], [], [], [], 0)
        work_tree = path if is_work_tree else work_tree
        known = self._known.get(path)
        has_same_rules = not rules_changed and known and known.rule_stamps == folder.rule_stamps
        if known and has_same_rules and _has_no_new_name(known, entries):
            ignored, prefix = set(known.ignored), ""
        else:
            ignored, prefix = self._ignored_in(work_tree), path.removeprefix(work_tree)
        old = dict(zip(zip(known.names, known.stamps), known.states)) if known else {}  # noqa: B905
        for name, entry in entries.items():
            if prefix + name in ignored or self._root + path + name in self._own:
                folder.ignored.append(name)
            elif entry.is_dir(follow_symlinks=False):
                folder.subfolders.append(name)
            else:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    folder.names.append(name)
                    folder.stamps.append(self._settled_stamp(status))
                    folder.states.append(old.get((name, folder.stamps[-1]), _UNREAD))
                    folder.size += status.st_size if status.st_size <= MOST_COPIED else 0
        return folder

    def _rule_files(self, path: str, is_work_tree: bool, has_gitignore: bool) -> list[str]:
        files = [f"{self._root}{path}.gitignore"] if has_gitignore else []
        if is_work_tree:
            files += rule_files(Path(self._root + path))
        elif not path:
            top, above = self._places.repository, self._places.workspace.parents
            files += [f"{up}/.gitignore" for up in above if up.is_relative_to(top)]
            files += rule_files(top)
        return files

    def _ignored_in(self, work_tree: str) -> set[str]:
        if work_tree not in self._ignored:
            folder = Path(self._root + work_tree)
            is_top = work_tree or (folder / ".git").exists()
            top = folder if is_top else self._places.repository
            self._ignored[work_tree] = self._git.ignored(folder, top)
        return self._ignored[work_tree]

    def _settled_stamp(self, status: os.stat_result) -> int:
        """A file can change again within its clock's tick, so a fresh one gets no true stamp."""
        is_settled = status.st_ctime_ns < self._began - clock_tick(status.st_ctime_ns)
        return _stamp(status) if is_settled else -self._began


def clock_tick(moment_ns: int) -> int:
    """How far a file's time may lag. Some file systems keep only whole seconds."""
    return 20_000_000 if moment_ns % 1_000_000_000 else 2_000_000_000


def _stamp(status: os.stat_result) -> int:
    return hash((status.st_ctime_ns, status.st_ino, status.st_size))


def _rule_stamps(files: list[str]) -> list[int]:
    return [_stamp(os.lstat(file)) if os.path.lexists(file) else 0 for file in files]


def _is_unchanged(known: Folder, descriptor: int) -> bool:
    if known.stamp != _stamp(os.fstat(descriptor)):
        return False
    stamps = [_stamp(os.lstat(name, dir_fd=descriptor)) for name in known.names]
    return stamps == known.stamps and _rule_stamps(known.rule_files) == known.rule_stamps


def _has_no_new_name(known: Folder, entries: Mapping[str, os.DirEntry[str]]) -> bool:
    """Then git need not be asked again, which takes as long as half a scan."""
    files, folders = {*known.names, *known.ignored}, {*known.subfolders, *known.ignored}
    return all(
        name in (folders if entry.is_dir(follow_symlinks=False) else files)
        for name, entry in entries.items()
    )


def differences(old: Tree, new: Tree) -> Iterator[tuple[str, str, str]]:
    """Each path whose state differs, with both states. One that is not listed is absent."""
    for path in old.keys() | new.keys():
        if old.get(path) is not new.get(path):
            before, after = _states(old.get(path)), _states(new.get(path))
            for name in before.keys() | after.keys():
                if before.get(name) != after.get(name):
                    yield path + name, before.get(name, ABSENT), after.get(name, ABSENT)


def _states(folder: Folder | None) -> dict[str, str]:
    if folder is None:
        return {}
    files = dict(zip(folder.names, folder.states, strict=True))
    return files | dict.fromkeys(folder.subfolders, FOLDER)


def is_ignored(path: str, tree: Tree) -> bool:
    above = ""
    for name in path.split("/"):
        if above in tree and name in tree[above].ignored:
            return True
        above += f"{name}/"
    return False
