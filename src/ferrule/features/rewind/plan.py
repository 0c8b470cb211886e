"""Works out what taking some changes back comes to, path by path, without touching anything."""

import os
import stat
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.text import encodable
from ferrule.features.rewind import git_state
from ferrule.features.rewind.copies import Copies
from ferrule.features.rewind.git_state import GitState, part_of, place_of
from ferrule.features.rewind.states import (
    ABSENT,
    MOVED_HERE,
    digest_of,
    is_folder,
    is_same,
    is_uncopied,
    kind_of,
    state_of,
    status_of,
    uncopied,
)
from ferrule.features.rewind.steps import Chains, RecordedChange, quoted

CHANGED_SINCE = "it has changed since"
NO_COPY = "there is no copy of what it held"

_ONLY_COPY = "it is too large to copy, so this may be the only copy"
_MOST_NAMED = 40


class Restoration(Struct):
    moves: dict[str, RecordedChange] = {}
    """From `after`, which is what the path holds now, to `before`."""
    kept: dict[str, str] = {}
    """With the reason."""
    forceable: set[str] = set()
    """Those of `kept` that `force` would take back."""
    already: list[str] = []
    """Paths that are as they were, though nobody has taken their changes back."""
    linked: dict[str, list[str]] = {}
    """The names that each file with hard links had."""
    obstacles: dict[str, str] = {}
    """Paths that are in the way of a move, each with the new name that it is to get."""

    def keep(self, name: str, why: str) -> None:
        self.moves.pop(name, None)
        self.kept[name] = why

    def set_aside(self, name: str) -> None:
        self.obstacles.setdefault(name, f"{name}.aside-{os.urandom(2).hex()}")

    def report(self, *, done: bool) -> str:
        removed, restored = ("Removed", "Restored") if done else ("Removes", "Restores")
        moves, folders, holders = self.moves, _holders(self.moves), _holders(self.kept)
        lines = [
            f"{'Moved' if done else 'Moves'} {it} aside, to {to}."
            for it, to in self.obstacles.items()
        ]
        folders -= {it for it in folders if it in moves and _has_content(moves[it])}
        for shown, name in _grouped(it for it in moves if it not in folders):
            is_removed = moves[name].before == ABSENT and (_is_head(name) or shown == name)
            slash = "/" * (shown == name and is_folder(moves[name].before or moves[name].after))
            lines.append(f"{removed if is_removed else restored} {shown}{slash}.")
        kept = [
            f"{'Kept' if done else 'Keeps'} {shown}: {self.kept[name]}."
            for shown, name in _grouped(it for it in self.kept if it not in holders)
        ]
        same = [f"{shown} was already as before." for shown, _ in _grouped(self.already)]
        return encodable("\n".join([*_few(lines), *_few(kept), *_few(same)]))


class Planner:
    def __init__(self, workspace: Path, copies: Copies, git: GitState) -> None:
        self._prefix = f"{workspace}/"
        self._copies = copies
        self._git = git
        self._real_folders = {"": True}

    def path(self, name: str) -> str:
        return name if name.startswith("/") else self._prefix + name

    def plan(self, chains: Chains, *, force: bool = False) -> Restoration:
        """With `force`, a path that somebody else may have changed is taken back too."""
        found, chains, moved_heads = Restoration(), self._git.relevant(chains), []
        for name, chain in chains.items():
            if chain[0].links:
                found.linked.setdefault(chain[0].links, []).append(name)
            now = self._now(name, chain)
            if len(chain) == 1 and self._is_plain_deletion(chain[0], now):
                found.moves[name] = chain[0]
            elif all(it.before == it.after for it in chain):
                moved_heads += [name] * (name.endswith("HEAD") and now != chain[0].before)
            else:
                self._judge(found, name, chain, now, force)
        self._find_obstacles(found, force)
        self._keep_only_copies(found)
        self._keep_repositories(found, [] if force else moved_heads, self._git.used_since(chains))
        return found

    def _is_plain_deletion(self, change: RecordedChange, now: str) -> bool:
        """A short way through `_judge`, for the one kind of change that comes by the thousand."""
        is_gone = now == change.after == ABSENT and not change.doubt and change.quoted[0] != "/"
        return is_gone and bool(digest := digest_of(change.before)) and self._copies.has(digest)

    def _now(self, name: str, chain: Sequence[RecordedChange]) -> str:
        path = self.path(name)
        # Below a link lies another file, which is not this path's.
        status = status_of(path) if self._is_real_folder(path.rpartition("/")[0]) else None
        if status and any(uncopied(status) in (it.before, it.after) for it in chain):
            return uncopied(status)
        return state_of(path, status)

    def _is_real_folder(self, path: str) -> bool:
        """Whether a folder is there, and no link leads to it."""
        if path not in self._real_folders:
            status = status_of(path) if self._is_real_folder(path.rpartition("/")[0]) else None
            self._real_folders[path] = bool(status and stat.S_ISDIR(status.st_mode))
        return self._real_folders[path]

    def _judge(
        self, found: Restoration, name: str, chain: Sequence[RecordedChange], now: str, force: bool
    ) -> None:
        first = chain[0].before
        target = ABSENT if first == MOVED_HERE else _with_mode(now, chain)
        if target == now or (target == "folder" and is_folder(now)):
            found.already += [name] * (not is_same(first, chain[-1].after))
            return
        if is_folder(target) and is_folder(now) and not is_folder(chain[-1].after):
            return  # Somebody has made it again, and it may as well keep its new mode.
        doubt = "" if force else self._doubt(name, chain, now)
        if digest_of(target) and not self._copies.has(digest_of(target)):
            found.kept[name] = NO_COPY
        elif doubt:
            found.kept[name] = doubt
            found.forceable.add(name)
        else:
            found.moves[name] = RecordedChange(quoted(name), target, now, chain[0].links)

    def _doubt(self, name: str, chain: Sequence[RecordedChange], now: str) -> str:
        """Why taking a path back might undo somebody else's work, or nothing."""
        if not _leads_back(now, chain):
            is_index = part_of(name) == "index"
            if not (is_index and self._git.is_same_index(name, chain[-1].after)):
                return CHANGED_SINCE
        if chain[0].before == MOVED_HERE and not place_of(name):
            return "it was moved or unpacked here, and may be the only copy"
        return next((it.doubt for it in chain if it.doubt and it.before != it.after), "")

    def _find_obstacles(self, found: Restoration, force: bool) -> None:
        """A file where a folder was, or a folder of other files where a file was, is in the way."""
        moves, by_folder = found.moves, dict[str, str]()
        for name, move in list(moves.items()):
            if (above := name.rpartition("/")[0]) not in by_folder:
                by_folder[above] = self._in_place_of(above, moves)
            obstacle = by_folder[above]
            if is_folder(move.after) and digest_of(move.before):
                inside = (f"{name}/{it.name}" for it in Path(self.path(name)).iterdir())
                obstacle = obstacle or name * any(it not in moves for it in inside)
            if obstacle and move.before != ABSENT and force:
                found.set_aside(obstacle)
            elif obstacle and move.before != ABSENT:
                found.keep(name, f"{obstacle} is in the way")
                found.forceable.add(name)

    def _in_place_of(self, folder: str, moves: Container[str]) -> str:
        """The file or link that stands where this folder, or one above it, should be."""
        while folder and not self._is_real_folder(self.path(folder)):
            above = folder.rpartition("/")[0]
            if self._is_real_folder(self.path(folder).rpartition("/")[0]):
                return folder if folder not in moves and status_of(self.path(folder)) else ""
            folder = above
        return ""

    def _keep_only_copies(self, found: Restoration) -> None:
        """What has no copy can only be moved: back to where it came from, or out of the way."""
        while True:
            moves = found.moves
            wanted = {it.before for it in moves.values() if is_uncopied(it.before)}
            at_hand = {it.after for it in moves.values() if is_uncopied(it.after)}
            lost, homeless = wanted - at_hand, at_hand - wanted
            stuck = {
                name: NO_COPY if is_uncopied(it.before) else _ONLY_COPY
                for name, it in moves.items()
                if it.before in lost or it.after in homeless
            }
            if not stuck:
                return
            for name, why in stuck.items():
                if digest_of(moves[name].before):
                    found.set_aside(name)
                    moves[name] = replace(moves[name], after=ABSENT)
                else:
                    found.keep(name, why)

    def _keep_repositories(self, found: Restoration, heads: list[str], used: set[str]) -> None:
        reasons = dict.fromkeys(used, "it has been used since")
        for name in (*heads, *found.kept):
            if (place := place_of(name)) and place[1] in ("ref", "index"):
                why = found.kept.get(name, "another branch is checked out now")
                reasons.setdefault(place[0], why)
        for name, move in list(found.moves.items()) if reasons else ():
            place = place_of(name)
            if place and place[0] in reasons and (place[1] != "object" or not move.before):
                found.keep(name, reasons[place[0]])
                found.forceable |= set() if place[0] in used else {name}


def _leads_back(now: str, chain: Sequence[RecordedChange]) -> bool:
    """Whether the session's changes are all that has happened to a path since the first."""
    if is_same(now, chain[0].before):
        return True
    for change in reversed(chain):
        if is_same(now, change.after):
            now = change.before
        elif not is_same(now, change.before):
            return False
    return True


def _with_mode(now: str, chain: Sequence[RecordedChange]) -> str:
    """The first state. A mode that the session did not change stays as it is now."""
    first, last = chain[0].before, chain[-1].after
    are_files = all(digest_of(it) and kind_of(it) != "link" for it in (first, last, now))
    if are_files and kind_of(first) in ("file", kind_of(last)):
        return f"{kind_of(now)}:{digest_of(first)}"
    return first


def _has_content(move: RecordedChange) -> bool:
    return bool(digest_of(move.before) or digest_of(move.after))


def _holders(names: Iterable[str]) -> set[str]:
    """The folders that are mentioned anyway, by a path inside them."""
    return {name.rpartition("/")[0] for name in names}


def _grouped(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """What to call each path, and the path. One stands for all of a git folder."""
    repositories: dict[str, list[str]] = {}
    for name in names:
        if place := place_of(name):
            repositories.setdefault(place[0], []).append(name)
        else:
            yield name, name
    for folder, inside in repositories.items():
        head = f"{folder}/HEAD"
        yield git_state.in_words(folder, inside), head if head in inside else inside[0]


def _is_head(name: str) -> bool:
    """Whether it is a git folder's own `HEAD`, which comes and goes only with the folder."""
    place = place_of(name)
    return place is not None and name == f"{place[0]}/HEAD"


def _few(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_NAMED
    return [*lines[:_MOST_NAMED], f"And {more:,} more."] if more > 0 else lines
