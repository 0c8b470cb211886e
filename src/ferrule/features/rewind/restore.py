"""Puts files back. Each is copied before it goes, and doing it all again changes nothing more."""

import errno
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ferrule.features.rewind.copies import Copies
from ferrule.features.rewind.git_state import GitState, part_of, place_of
from ferrule.features.rewind.plan import CHANGED_SINCE, NO_COPY, Restoration
from ferrule.features.rewind.states import (
    ABSENT,
    digest_of,
    is_folder,
    is_same,
    is_uncopied,
    kind_of,
    mode_of,
    state_of,
    status_of,
    uncopied,
)
from ferrule.features.rewind.steps import RecordedChange
from ferrule.system.disk.files import write_atomic

_PRUNED = "git has since pruned objects that it needs"


class Restorer:
    """Carries out one restoration. A move that fails goes over to those that are kept."""

    def __init__(
        self, found: Restoration, path_of: Callable[[str], str], copies: Copies, git: GitState
    ) -> None:
        self._found = found
        self._path_of = path_of
        self._copies = copies
        self._git = git
        self._ready: set[str] = set()
        self._made: set[str] = set()
        self._draft_name = f".{os.urandom(4).hex()}.tmp"
        self._owner_of = cache(status_of)
        self._is_root = os.geteuid() == 0

    def run(self) -> None:
        moves = self._found.moves
        for name, aside in self._found.obstacles.items():
            Path(self._path_of(name)).rename(self._path_of(aside))
        tops = (it for it in moves if it.endswith((".git/HEAD", "/.git")))
        gone = {it.removesuffix("/HEAD") for it in tops if moves[it].before == ABSENT}
        places = {name: it for name in moves if (it := place_of(name)) and it[0] not in gone}
        self._each(self._open_folder, [name for name, it in moves.items() if is_folder(it.after)])
        self._each(self._move_back, [name for name, it in moves.items() if is_uncopied(it.before)])
        # Git's objects come first, so that it can then be asked whether it has them all.
        self._put([name for name in moves if name not in places or places[name][1] == "object"])
        for folder in {folder for folder, _ in places.values()}:
            inside = [it for it in moves if it in places and places[it][0] == folder]
            self._put_repository(folder, [it for it in inside if places[it][1] != "object"])
        self._each(self._set_mode, [it for it in reversed(moves) if is_folder(moves[it].before)])

    def _put_repository(self, folder: str, names: list[str]) -> None:
        moves = self._found.moves
        parts = {name: part_of(name) for name in names}
        pointers = {it: moves[it].before for it in names if parts[it] in ("ref", "index", "log")}
        lacking = self._git.lacking_objects(folder, pointers)
        for name in names if any(parts[it] != "log" for it in lacking) else lacking:
            self._found.keep(name, _PRUNED)
        self._put([name for name in names if name in moves])

    def _put(self, names: list[str]) -> None:
        moves = self._found.moves
        names = [it for it in names if not is_uncopied(moves[it].before)]
        in_the_way = [it for it in names if _is_in_the_way(moves[it])]
        self._each(self._clear, sorted(in_the_way, reverse=True))  # A folder after its content.
        names = [it for it in names if it in moves and moves[it].before != ABSENT]
        # A file that is still there comes first, so that its other names can be linked to it.
        self._each(self._fill, sorted(names, key=lambda it: not self._is_still_there(it)))

    def _is_still_there(self, name: str) -> bool:
        move = self._found.moves[name]
        status = status_of(self._path_of(name)) if move.links else None
        return bool(status and _has_its_old_links(status, move))

    def _each(self, work: Callable[[str, RecordedChange], None], names: Iterable[str]) -> None:
        moves = self._found.moves
        for name in names:
            try:
                if name in moves:
                    work(self._path_of(name), moves[name])
            except OSError as error:
                # A new folder that has got other files is nothing to report.
                if error.errno == errno.ENOTEMPTY and moves[name].before == ABSENT:
                    del moves[name]
                else:
                    self._found.keep(name, (error.strerror or str(error)).lower())

    def _check_and_copy(self, path: str, *expected: str) -> os.stat_result | None:
        """Makes sure that a path is still as planned, and that its content has a copy."""
        above = path.rpartition("/")[0] or "/"
        if above not in self._ready and os.path.realpath(above) != above:
            raise OSError("a link has taken the place of its folder")
        status = status_of(path)
        now = state_of(path, status, self._copies)
        if is_uncopied(now) or not any(is_same(now, it) for it in expected):
            raise OSError(CHANGED_SINCE)
        return status

    def _open_folder(self, path: str, move: RecordedChange) -> None:
        status = self._check_and_copy(path, move.after, ABSENT)
        if status and ~status.st_mode & stat.S_IRWXU:
            Path(path).chmod(stat.S_IMODE(status.st_mode) | stat.S_IRWXU)

    def _move_back(self, path: str, move: RecordedChange) -> None:
        moves = self._found.moves
        name = next((name for name, it in moves.items() if it.after == move.before), None)
        source = self._path_of(name or "")
        try:
            status = status_of(source) if name else None
            if status is None or uncopied(status) != move.before:
                raise OSError(NO_COPY)
            self._check_and_copy(path, move.after, ABSENT)
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(source).replace(path)
        except OSError:
            if name:
                self._found.keep(name, "it could not be moved back")
            raise

    def _clear(self, path: str, move: RecordedChange) -> None:
        if self._check_and_copy(path, move.after, ABSENT):
            Path(path).rmdir() if is_folder(move.after) else Path(path).unlink()

    def _fill(self, path: str, move: RecordedChange) -> None:
        above = path.rpartition("/")[0] or "/"
        is_fresh = above in self._made  # Then nothing is in it, and no link leads to it.
        status = None if is_fresh else self._check_and_copy(path, move.after, ABSENT, move.before)
        if is_folder(move.before):
            if not status:
                Path(path).mkdir(parents=True, exist_ok=is_fresh)
                self._made.add(path)
                self._ready.add(path)
            return
        if (content := self._copies.read(digest_of(move.before))) is None:
            raise OSError(NO_COPY)
        if above not in self._ready:
            Path(above).mkdir(parents=True, exist_ok=True)
            self._ready.add(above)
        if status and _has_its_old_links(status, move):
            write_atomic(Path(path), content)  # All its names were changed, and all go back.
            self._set_mode(path, move)
            return
        draft = f"{above}/{self._draft_name}"
        try:
            if kind_of(move.before) == "link":
                Path(draft).symlink_to(os.fsdecode(content))
            elif move.links and (twin := self._twin(path, move)):
                os.link(twin, draft)
            else:
                self._write(draft, content, move, status)
            os.replace(draft, path)  # noqa: PTH105 (for each file)
        except OSError:
            Path(draft).unlink(missing_ok=True)
            raise

    def _twin(self, path: str, move: RecordedChange) -> str | None:
        """Another name that the file had, and that holds the right content by now."""
        others = (self._path_of(it) for it in self._found.linked.get(move.links, ()))
        found = (it for it in others if it != path and state_of(it, status_of(it)) == move.before)
        return next(found, None)

    def _write(
        self, draft: str, content: bytes, move: RecordedChange, old: os.stat_result | None
    ) -> None:
        mode = mode_of(move.before)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = os.open(draft, flags, 0o666 if mode is None else 0o600)
        try:
            rest = memoryview(content)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            owner = (old or self._owner_of(draft.rpartition("/")[0])) if self._is_root else None
            if owner and owner.st_uid:
                with suppress(OSError):
                    os.fchown(descriptor, owner.st_uid, owner.st_gid)
            if mode is not None:
                os.fchmod(descriptor, mode)
        finally:
            os.close(descriptor)

    def _set_mode(self, path: str, move: RecordedChange) -> None:
        is_direct = path in self._made or os.path.realpath(path) == path
        if is_direct and (mode := mode_of(move.before)) is not None:
            Path(path).chmod(mode)


def _is_in_the_way(move: RecordedChange) -> bool:
    """A file or link that another file or link replaces goes in the same move."""
    if move.after == ABSENT or is_uncopied(move.after):
        return False
    return move.before == ABSENT or is_folder(move.before) != is_folder(move.after)


def _has_its_old_links(status: os.stat_result, move: RecordedChange) -> bool:
    inode, _, count = move.links.partition("-")
    is_same_file = stat.S_ISREG(status.st_mode) and inode == str(status.st_ino)
    return is_same_file and status.st_nlink <= int(count)
