"""One copy of a folder's files, which all sessions share, to learn what a command changed.

Whoever looks hands each change, with its contents, to the sessions that were at work. Only then
does the snapshot move on, so a kill or a full disk at any point leaves the change to the next look.
"""

import fcntl
import shutil
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ferrule.features.rewind.activity import Activity, Claim, activities, shares, unclaimed
from ferrule.features.rewind.copies import Copies
from ferrule.features.rewind.git_state import with_heads
from ferrule.features.rewind.ignored import IgnoredBudget
from ferrule.features.rewind.layout import Shelf, deliver
from ferrule.features.rewind.scan import Folder, FolderReader, differences
from ferrule.features.rewind.sealing import Seal
from ferrule.features.rewind.states import ABSENT, MOVED_HERE, digest_of, status_of
from ferrule.features.rewind.steps import RecordedChange, quoted, unquoted
from ferrule.features.rewind.store import NAME, SnapshotStore
from ferrule.system.disk.files import make_private
from ferrule.system.disk.stamps import clock_tick
from ferrule.system.git.own_git import OwnGit
from ferrule.system.tree.folder_cache import FolderCache, Names

UNUSED_DAYS = 14

_MOST_STALE_BYTES = 256 << 20

Readings = dict[str, tuple[Folder | None, Folder | None]]
"""Each folder that has changed, as it was and as it is."""


class Stopped(Exception):
    """The look's result is no longer wanted."""


class Snapshot:
    """Its methods block. Call `look` and `tidy` inside `locked`."""

    def __init__(
        self, root: Path, shelf: Shelf, seal: Seal, git: OwnGit, skipped: Collection[str]
    ) -> None:
        self._root = str(root)
        self._shelf = shelf
        self._folder = shelf.snapshot(self._root)
        self._seal = seal
        self._git = git
        self._skipped = skipped
        self._reader: FolderReader | None = None
        self._added_bytes = 0
        self._has_changed = False
        self._forget()

    def folders(self, *kinds: str) -> list[str]:
        return [path for path, it in self._cache.entries.items() if it.kind in kinds]

    def uncopied_files(self) -> list[str]:
        entries = self._cache.entries
        return [f"{path}/{name}" for path, it in entries.items() for name in it.uncopied]

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._shelf.lock(self._root) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def look(self, stop: threading.Event | None = None, *, thorough: bool = False) -> None:
        """Catches up with the folder. `thorough` checks every file, whatever the kernel says."""
        with self._store() as store:
            self._adopt(store)
            if thorough:
                self._cache.doubt()
            running, claims = activities(self._shelf.running), self._shelf.claims(self._root)
            readings = self._refresh(store, stop)
            own = [it for it in running if it.root == quoted(self._root) and not it.before]
            if own:
                began = min(it.began for it in own)
                changes = list(self._changes(readings, store, began))
                self._deal(changes, running, list(claims.values()), store)
            store.save({path: new for path, (_, new) in readings.items()}, self._version + 1)
            self._version += bool(readings)
            self._has_changed |= any(old for old, _ in readings.values())
            self._added_bytes += store.added_bytes
            for file in (*claims, *(Path(it.file) for it in own if it.died)):
                file.unlink(missing_ok=True)
        if self._added_bytes > _MOST_STALE_BYTES:
            self.tidy()

    def tidy(self) -> None:
        """Drops the contents that no file has any longer."""
        if self._has_changed and self._folder.is_dir():
            with suppress(OSError), self._store() as store:
                self._adopt(store)
                files = (file for it in self._cache.entries.values() for file in it.files.values())
                store.drop_all_but({state[-64:] for _, state, _ in files})
        self._added_bytes, self._has_changed = 0, False

    def _forget(self) -> None:
        self._cache: FolderCache[str, Folder] = FolderCache(str, self._read)
        self._identity = self._version = 0

    @contextmanager
    def _store(self) -> Iterator[SnapshotStore]:
        """After any failure, what is in memory may be ahead of what was saved."""
        try:
            with closing(SnapshotStore(make_private(self._folder), self._seal)) as store:
                yield store
        except BaseException as error:
            self._forget()
            if not isinstance(error, sqlite3.DatabaseError | ValueError | EOFError):
                raise
            if not isinstance(error, sqlite3.OperationalError):
                shutil.rmtree(self._folder, ignore_errors=True)
            raise OSError(f"{self._folder / NAME}: {error}") from error

    def _adopt(self, store: SnapshotStore) -> None:
        """Takes over what other sessions have saved."""
        if (identity := store.identity()) != self._identity:
            self._forget()
            self._identity = identity
            _prune_unused(self._shelf)
        found, self._version = store.folders_after(self._version)
        self._cache.adopt(found, [self._root])

    def _refresh(self, store: SnapshotStore, stop: threading.Event | None) -> Readings:
        budget = IgnoredBudget(self._git, self._folder / "git")
        known = self._cache.entries.values()
        self._reader = FolderReader(
            self._root, known, self._skipped, store, budget, self._is_tracked
        )
        readings = Readings()

        def run() -> None:
            for path, old, new in self._cache.refresh([self._root]):
                if stop and stop.is_set():
                    raise Stopped
                if new is not old:
                    readings[path] = (readings[path][0] if path in readings else old), new

        run()
        # Nothing is reported for the first name of a file that has got another.
        if self._version and any(_has_new_link(*it) for it in readings.values()):
            self._cache.doubt()
            run()
        return readings

    def _read(self, path: str, known: Folder | None, names: Names) -> Folder | None:
        assert self._reader
        return self._reader.read(path, known, names)

    def _is_tracked(self, path: str) -> bool:
        return bool(self._git.output(Path(path), "ls-files", "--", "."))

    def _changes(
        self, readings: Readings, store: SnapshotStore, began: float
    ) -> Iterator[RecordedChange]:
        olds = {path: old for path, (old, _) in readings.items()}
        has_links = any(old and old.links for old in olds.values())
        linked = {
            f"{path}/{name}": (links, old.files[name][1])
            for path, old in ({**self._cache.entries, **olds} if has_links else {}).items()
            if old
            for name, links in old.links.items()
        }
        changed: dict[str, RecordedChange] = {}
        for path, before, after in differences(readings):
            if before == ABSENT and digest_of(after) in store.added and _is_older(path, began):
                before = MOVED_HERE  # It may be the only copy, so going back must not remove it.
            changed[path] = RecordedChange(quoted(path), before, after, linked.get(path, ("",))[0])
        groups = {it.links for it in changed.values()}
        for path, (links, state) in linked.items():
            if links in groups:
                changed.setdefault(path, RecordedChange(quoted(path), state, state, links))
        yield from with_heads(changed, self._state_of)

    def _state_of(self, path: str) -> str:
        above, _, name = path.rpartition("/")
        folder = self._cache.entries.get(above)
        return folder.files[name][1] if folder and name in folder.files else ABSENT

    def _deal(
        self,
        changes: list[RecordedChange],
        running: Sequence[Activity],
        claims: Sequence[Claim],
        store: SnapshotStore,
    ) -> None:
        claimants = [Copies(Path(unquoted(it.session)), self._seal) for it in claims]
        for owner, share in shares(list(unclaimed(changes, claims)), self._root, running):
            if any(it.before != it.after for it in share):
                copies = Copies(Path(unquoted(owner.session)), self._seal)
                for digest in {digest_of(it) for one in share for it in (one.before, one.after)}:
                    if digest and not store.hand_over(digest, copies):
                        any(copies.take_from(other, digest) for other in claimants)
                deliver(owner, share)
                self._shelf.claim(owner, share, running)


def _has_new_link(old: Folder | None, new: Folder | None) -> bool:
    return bool(new and new.links.items() - (old.links.items() if old else ()))


def _is_older(path: str, moment: float) -> bool:
    status = status_of(path)
    return bool(status and status.st_mtime_ns < moment * 1e9 - clock_tick(status.st_mtime_ns))


def _prune_unused(shelf: Shelf) -> None:
    waiting = {shelf.snapshot(unquoted(it.root)) for it in activities(shelf.running)}
    for path in shelf.folder.glob(f"*/{NAME}"):
        with suppress(OSError):
            is_unused = time.time() - path.stat().st_mtime > UNUSED_DAYS * 86_400
            if is_unused and path.parent not in waiting:
                shutil.rmtree(path.parent)
