"""Fires what is due. Sessions and the daemon each have one, and any number may compete."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Protocol

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Level, TurnEnded
from ferrule.contracts.text import one_line
from ferrule.features.schedule.jobs import MOST_FAILURES, Job, Ledger, Run

_KEPT_CHARACTERS = 4_000

Perform = Callable[[Job], Awaitable[Run]]
"""Runs a job's prompt. The runner fills in the time."""


class JobStore(Protocol):
    """Where jobs are kept."""

    def read(self) -> Ledger: ...

    @contextmanager
    def edit(self) -> Iterator[Ledger]: ...

    @contextmanager
    def running(self, job: Job) -> Iterator[bool]: ...


class MemoryJobStore:
    """The jobs that end with their session."""

    def __init__(self) -> None:
        self._ledger = Ledger()
        self._running: set[str] = set()

    def read(self) -> Ledger:
        return self._ledger

    @contextmanager
    def edit(self) -> Iterator[Ledger]:
        yield self._ledger

    @contextmanager
    def running(self, job: Job) -> Iterator[bool]:
        if job.id in self._running:
            yield False
            return
        self._running.add(job.id)
        try:
            yield True
        finally:
            self._running.remove(job.id)


def run_of(end: TurnEnded, session_id: str, *, unattended: bool) -> Run:
    """With nobody to ask, a denial means that the job cannot do its work."""
    faults = [denial.explain() for denial in end.denied] if unattended else []
    faults += [end.error] if end.error else []
    text = "\n".join([*faults, end.text]).strip()[:_KEPT_CHARACTERS]
    if end.stopped == "interrupted":
        return Run(0, "interrupted", text, session_id)
    return Run(0, "failed" if faults else "ok", text, session_id)


def pause_notice(job: Job) -> str:
    return (
        f"Job {job.id} ({one_line(job.prompt, 40)}) is paused after {MOST_FAILURES} failed runs. "
        f"See `ferrule schedule log {job.id}`, then `ferrule schedule resume {job.id}`."
    )


class Runner:
    def __init__(
        self,
        store: JobStore,
        clock: Callable[[], float],
        performer: Callable[[Job], Perform | None],
        tell: Callable[[str, Level], None],
    ) -> None:
        """`performer` gives None for a job that should wait, or that another process will fire."""
        self._store = store
        self._clock = clock
        self._performer = performer
        self._tell = tell
        self._runs: set[asyncio.Task[Run]] = set()

    def tick(self) -> None:
        """Starts the jobs that are due. A fault is told, and the next tick tries again."""
        try:
            for job in self._store.read().due(self._clock()):
                if perform := self._performer(job):
                    self._fire(job, perform)
        except (FerruleError, OSError) as error:
            self._tell(f"Scheduled jobs cannot fire: {error}", "warning")

    @property
    def is_busy(self) -> bool:
        return bool(self._runs)

    async def settled(self) -> None:
        await asyncio.gather(*self._runs, return_exceptions=True)

    async def aclose(self) -> None:
        await asyncio.sleep(0)
        for run in self._runs:
            run.cancel()
        await self.settled()

    def _fire(self, job: Job, perform: Perform) -> None:
        now = self._clock()
        with ExitStack() as held:
            if not held.enter_context(self._store.running(job)):
                return None
            with self._store.edit() as ledger:
                if job not in ledger.due(now):
                    return None
                claimed = ledger.claim(job, now)
            if not claimed:
                return self._tell(f"Job {job.id} ({one_line(job.prompt, 40)}) has expired.", "info")
            task = asyncio.create_task(self.run(job, perform, now))
            release = held.pop_all()
        self._runs.add(task)
        task.add_done_callback(self._runs.discard)
        return task.add_done_callback(lambda _: release.close())

    async def run(self, job: Job, perform: Perform, now: float) -> Run:
        run = Run(now, "interrupted")
        try:
            run = await perform(job)
        except (FerruleError, OSError) as error:
            run = Run(now, "failed", str(error))
        finally:
            run.time = now
            with self._store.edit() as ledger:
                paused = ledger.log(job, run)
        if paused:
            self._tell(pause_notice(job), "warning")
        return run
