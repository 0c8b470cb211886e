"""Fires what is due. Sessions and the daemon each have one, and any number may compete."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress

from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.events import Level
from ferrule.contracts.text import one_line
from ferrule.features.schedule.attempt import Attempt
from ferrule.features.schedule.jobs import Job
from ferrule.features.schedule.ledger import MOST_FAILURES, JobRun
from ferrule.features.schedule.store import JobStore

_WATCH_SECONDS = 0.25

Perform = Callable[[Attempt], Awaitable[JobRun]]
"""Finds a session for the attempt, and runs it there."""


def pause_notice(job: Job) -> str:
    return (
        f"Job {job.id} ({one_line(job.prompt, 40)}) is paused after {MOST_FAILURES} failed runs. "
        f"See {Fix('command', 'schedule log', job.id)}, then "
        f"{Fix('command', 'schedule resume', job.id)}."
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
        self._runs: set[asyncio.Task[JobRun]] = set()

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
            if not held.enter_context(self._store.running(job.id)):
                return None
            with self._store.edit() as ledger:
                if job not in ledger.due(now):
                    return None
                claimed = ledger.claim(job, now)
            if not claimed:
                return self._tell(f"Job {job.id} ({one_line(job.prompt, 40)}) has expired.", "info")
            task = asyncio.create_task(self._run(job, perform, now))
            release = held.pop_all()
        self._runs.add(task)
        task.add_done_callback(self._runs.discard)
        return task.add_done_callback(lambda _: release.close())

    async def run_now(self, name: str, perform: Perform) -> JobRun:
        """A run beside the job's own times."""
        job, now = self._store.read().job(name), self._clock()
        with self._store.running(job.id) as free:
            if not free:
                raise Conflict(
                    f"Job {name} is running now. See {Fix('command', 'schedule log', name)}."
                )
            with self._store.edit() as ledger:
                ledger.begin(ledger.job(name), now)
            return await self._run(job, perform, now)

    async def _run(self, job: Job, perform: Perform, now: float) -> JobRun:
        attempt = Attempt(job, now, self._clock, lambda run: self._log(job, run))
        watching, run = asyncio.create_task(self._heed_stop(attempt)), None
        try:
            run = await perform(attempt)
        except (FerruleError, OSError) as error:
            run = attempt.as_run("failed", str(error))
        finally:
            watching.cancel()
            self._log(job, run or attempt.as_run("interrupted"))
        return run

    def _log(self, job: Job, run: JobRun) -> None:
        with self._store.edit() as ledger:
            paused = ledger.log(job, run)
        if paused:
            self._tell(pause_notice(job), "warning")

    async def _heed_stop(self, attempt: Attempt) -> None:
        """The request may come from any process, so it is looked for."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(FerruleError, OSError):  # `tick` names the fault.
                if self._store.read().record(attempt.job.id).request == "stop":
                    return attempt.stop()
