"""Announces a session's calls and jobs, has the snapshots looked at, and journals the result."""

import asyncio
import logging
import re
import threading
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.effects import CallServer, Effect, RunCommand, WritePath
from ferrule.contracts.errors import Denied, in_words
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.recording import StopJob
from ferrule.contracts.text import encodable
from ferrule.features.rewind.activity import HEARTBEAT, Activity, Announcement, activities, late
from ferrule.features.rewind.copies import Copies
from ferrule.features.rewind.layout import Shelf, deliver, delivered
from ferrule.features.rewind.sealing import Seal
from ferrule.features.rewind.states import digest_of, links_of, state_of, status_of
from ferrule.features.rewind.steps import (
    FileHistory,
    RecordedChange,
    changes_of,
    quoted,
    unquoted,
)
from ferrule.system.git.own_git import OwnGit
from ferrule.system.protected import real
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.features.rewind.snapshot import Snapshot

_MOST_FROZEN = 300
_MAKES_LINKS = r"\b(ln|link)\b|\bcp\s+-\w*l"
"""The kernel reports a write through a short-lived hard link only under that link's name."""


class RunningJob(Struct, frozen=True):
    name: str
    stop: StopJob
    after: int
    """The id of the last event before it began."""


class Tracker:
    def __init__(self, session: SessionContext, spawner: Spawner, redactor: Redactor) -> None:
        spec = spawner.spec
        self._session = session
        self._spawner = spawner
        self._shelf = Shelf(spec.state)
        self._seal = Seal(spec.data, spawner.sandbox.survey.may_hold_secrets, redactor)
        self._snapshots: dict[Path, Snapshot] = {}
        self._too_large: dict[Path, str] = {}
        self._unwatched: set[Path] = set()
        self.history = FileHistory(session)
        self.copies = Copies(session.folder, self._seal)
        self.git = OwnGit(spawner.env, spec.repository)
        self.jobs: list[RunningJob] = []

    async def catch_up(self) -> None:
        """Journals what this session's running or killed activities have changed until now."""
        session = quoted(str(self._session.folder))
        own = [it for it in activities(self._shelf.running) if it.session == session]
        for activity in own:
            if activity.before and activity.died:
                self._finish_files(activity)
                Path(activity.file).unlink()
        for root in dict.fromkeys(it.root for it in own if not it.before):
            await asyncio.to_thread(self._look, self._snapshot(Path(unquoted(root))))
        self._collect()

    @asynccontextmanager
    async def files(self, files: Iterable[Path]) -> AsyncIterator[None]:
        """Records a write to these files, and refuses it if they cannot be copied first."""
        paths = [str(it) for file in map(real, files) for it in (file, *_missing_parents(file))]
        try:
            await self.catch_up()
            before = tuple(map(self._as_it_stands, paths))
            named = tuple(it.quoted for it in before)
            activity = replace(self._activity(named[-1], named), before=before)
            announced = Announcement(self._shelf.running, activity)
        except OSError as error:
            raise Denied(f"no copy could be kept to undo it: {in_words(error)}") from error
        async with _kept_alive([announced]):
            try:
                yield
            finally:
                with suppress(OSError):  # Otherwise it is left to be found like a killed one.
                    self._finish_files(announced.activity)
                    announced.withdraw()
                    self._collect()

    @asynccontextmanager
    async def folders(
        self, effects: Sequence[Effect], *, is_job: bool = False
    ) -> AsyncIterator[str]:
        """Records all that changes in the writable folders. Yields why it cannot, or nothing."""
        commands = [it for it in effects if isinstance(it, RunCommand)]
        named = tuple(quoted(str(path)) for it in commands for path in it.writes)
        thorough = any(re.search(_MAKES_LINKS, it.command) for it in commands)
        announced: list[Announcement] = []
        async with _kept_alive(announced):
            try:
                fault = ""
                for root in self._roots(effects):
                    activity = replace(self._activity(quoted(str(root)), named), is_job=is_job)
                    why = await self._begin(root, activity, announced)
                    fault = fault or (why if root not in self._optional_roots() else "")
                self._collect()
                yield fault or self._why_not_frozen()
            finally:
                await self._end(announced, thorough)
                self._note_unseen(effects)

    @asynccontextmanager
    async def job(self, effect: RunCommand, name: str, stop: StopJob) -> AsyncIterator[None]:
        job = RunningJob(name, stop, self._session.last_event_id)
        async with self.folders([effect], is_job=True):
            self.jobs.append(job)
            try:
                yield
            finally:
                self.jobs.remove(job)

    def claim(self, changes: Iterable[RecordedChange]) -> None:
        """Keeps the writes of an undo or a redo from being taken for those of a running command."""
        if running := activities(self._shelf.running):
            whole = [
                replace(it, quoted=quoted(str(self._session.workspace / it.path))) for it in changes
            ]
            self._shelf.claim(self._activity("", ()), whole, running)

    def unrestorable(self) -> tuple[Path, ...]:
        snapshots = [it for root, it in self._snapshots.items() if root not in self._unwatched]
        files = [Path(path) for it in snapshots for path in it.uncopied_files()]
        if len(files) > _MOST_FROZEN:
            files = list(dict.fromkeys(file.parent for file in files))
        folders = (Path(path) for it in snapshots for path in it.folders("left out", "closed"))
        return (*files, *folders, *(self._unwatched & set(self._optional_roots())))

    async def close(self) -> None:
        for job in list(self.jobs):
            await job.stop()
        for snapshot in self._snapshots.values():
            with suppress(OSError), snapshot.locked():
                snapshot.tidy()
        history, waiting = self.history, (it for _, it in delivered(self._session.folder))
        steps = history.steps()
        newest = [it for it in steps if it.turn >= steps[-1].turn]
        moves = (move for it in history.reversals for move in it.moves)
        needed = (*changes_of([*newest, *waiting]), *moves)
        self.copies.prune({digest_of(it) for one in needed for it in (one.before, one.after)})

    def _roots(self, effects: Sequence[Effect]) -> list[Path]:
        """Git's folders are snapshots of their own, since several checkouts may share one."""
        spec, git = self._spawner.spec, self._spawner.sandbox.git_folders()
        # From a subfolder, git may have been allowed to change the rest of the checkout.
        wider = [spec.repository] if WritePath(spec.repository) in effects else []
        trees = _outermost([spec.workspace, *wider, *spec.added(), *self._optional_roots()])
        return [*trees, *_outermost(git)]

    def _optional_roots(self) -> list[Path]:
        """Writable paths that are closed to a contained command if they cannot be copied."""
        spec = self._spawner.spec
        return [it for it in map(real, spec.extra_rw) if it.exists() and it != spec.workspace]

    def _activity(self, root: str, named: tuple[str, ...]) -> Activity:
        return Activity(quoted(str(self._session.folder)), self._session.turns, root, named)

    def _snapshot(self, root: Path) -> "Snapshot":
        if root not in self._snapshots:
            from ferrule.features.rewind.snapshot import Snapshot

            spec, git = self._spawner.spec, self._spawner.sandbox.git_folders()
            skipped = {
                str(real(it)) for it in (spec.state, spec.data, spec.cache, *_outermost(git))
            }
            self._snapshots[root] = Snapshot(root, self._shelf, self._seal, self.git, skipped)
        return self._snapshots[root]

    async def _begin(self, root: Path, activity: Activity, announced: list[Announcement]) -> str:
        """Returns why the root cannot be watched, or nothing."""
        from ferrule.features.rewind.scan import WorkspaceTooLarge

        snapshot, stop = self._snapshot(root), threading.Event()

        def begin() -> None:
            with snapshot.locked(), _timed():
                snapshot.look(stop)
                if not stop.is_set():
                    announced.append(Announcement(self._shelf.running, activity))

        fault = self._too_large.get(root, "" if root.is_dir() else "it is no folder")
        try:
            if not fault:
                await asyncio.to_thread(begin)
        except OSError as error:
            fault = in_words(error).rstrip(".")
            if isinstance(error, WorkspaceTooLarge):
                self._too_large[root] = fault
        finally:
            stop.set()
        self._unwatched = self._unwatched | {root} if fault else self._unwatched - {root}
        is_news = fault and root.is_dir() and self.history.add_unseen([self._shown(root)])
        if is_news:
            self._session.notify(
                f"In {self._shown(root)}, /undo takes back the file tools' changes, but not those "
                f"of commands: {fault}."
            )
        return fault

    async def _end(self, announced: Sequence[Announcement], thorough: bool) -> None:
        def end(one: Announcement) -> None:
            snapshot = self._snapshots[Path(unquoted(one.activity.root))]
            with snapshot.locked(), _timed():
                snapshot.look(thorough=thorough)
                one.withdraw()

        for one in announced:
            try:
                await asyncio.to_thread(end, one)
            except OSError as error:
                self._session.notify(
                    f"What a command changed is not on record yet: {in_words(error).rstrip('.')}. "
                    "Once that is mended, /diff and /undo will find it."
                )
        self._collect()

    def _look(self, snapshot: "Snapshot") -> None:
        with snapshot.locked():
            snapshot.look()

    def _collect(self) -> None:
        for file, step in delivered(self._session.folder):
            self.history.add(step)
            file.unlink()

    def _as_it_stands(self, path: str) -> RecordedChange:
        status = status_of(path)
        state = state_of(path, status, self.copies)
        return RecordedChange(quoted(path), state, state, links_of(status))

    def _finish_files(self, activity: Activity) -> None:
        changes = []
        for old in activity.before:
            change = replace(old, after=state_of(old.path, status_of(old.path), self.copies))
            if change.after != change.before:
                changes.append(replace(change, doubt=late(change, activity)))
        if changes:
            deliver(activity, changes)
            self._shelf.claim(activity, changes, activities(self._shelf.running))

    def _why_not_frozen(self) -> str:
        too_many = len(self.unrestorable()) > _MOST_FROZEN
        return f"over {_MOST_FROZEN} folders hold files that are too large to copy" * too_many

    def _note_unseen(self, effects: Sequence[Effect]) -> None:
        """Records where the call could write without a record, so that reports can say so."""
        commands = [it for it in effects if isinstance(it, RunCommand)]
        is_contained = commands and all(it.contained for it in commands)
        kinds = ("disposable",) if is_contained else ("disposable", "left out")
        folders = [path for it in self._snapshots.values() for path in it.folders(*kinds)]
        names = (
            "__pycache__/" if it.endswith("/__pycache__") else self._shown(it) for it in folders
        )
        is_loose = any(it.unsandboxed for it in commands) or not self._spawner.confines()
        is_loose |= any(isinstance(it, CallServer) for it in effects)
        self.history.add_unseen(
            dict.fromkeys([*names, *["folders outside the project"] * is_loose])
        )

    def _shown(self, folder: Path | str) -> str:
        if str(folder) == str(self._session.workspace):
            return "the workspace"
        return encodable(f"{self.history.name(str(folder))}/")


@asynccontextmanager
async def _kept_alive(announced: Sequence[Announcement]) -> AsyncIterator[None]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(HEARTBEAT)
            for one in announced:
                one.renew()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
        for one in announced:
            one.abandon()


@contextmanager
def _timed() -> Iterator[None]:
    began = time.monotonic()
    yield
    logging.getLogger(__name__).debug("snapshot in %.4f s", time.monotonic() - began)


def _missing_parents(file: Path) -> list[Path]:
    return [up for up in file.parents if not up.exists()]


def _outermost(folders: Sequence[Path]) -> list[Path]:
    unique = list(dict.fromkeys(folders))
    return [it for it in unique if not any(other in it.parents for other in unique)]
