"""The jobs and how they have fared, whether they are kept in memory or on disk."""

from typing import Literal

from msgspec import Struct

from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import Conflict, FerruleError, NotFound
from ferrule.contracts.text import one_line
from ferrule.features.schedule.jobs import Job
from ferrule.features.schedule.when import SHORTEST_INTERVAL

MOST_JOBS = 50
MOST_FAILURES = 3
_LATENESS = 5
_RUNS_KEPT = 20
_ENDED_KEPT = 100

Outcome = Literal["started", "waiting", "ok", "failed", "interrupted", "unanswered", "expired"]
Ending = Literal["done", "expired", "cancelled", "closed"]
"""`done`: its only time has come. `closed`: with the session that held it."""


class JobRun(Struct):
    time: float
    outcome: Outcome
    text: str = ""
    session_id: str = ""

    @property
    def is_open(self) -> bool:
        return self.outcome in ("started", "waiting")


class JobRecord(Struct):
    """How a job has fared. It outlives the job, so that its runs can be read."""

    digest: str
    own: bool
    """This user made the job, so it needs no trust."""
    zone: str
    due: float | None
    failures: int = 0
    runs: list[JobRun] = []
    job: Job | None = None
    """As it last was. Version 1 kept none."""
    ended: Ending | None = None
    request: Literal["run", "stop"] | None = None
    """For whichever process fires the job, or is running it."""

    @property
    def paused(self) -> bool:
        return self.failures >= MOST_FAILURES

    def is_due(self, now: float) -> bool:
        return not self.paused and (self.due or 0) <= now


class Ledger(Struct):
    jobs: dict[str, Job] = {}
    """Those that may fire."""
    held: dict[str, Job] = {}
    """Those that await trust."""
    records: dict[str, JobRecord] = {}
    faults: list[str] = []
    """Why the file, or a job in it, cannot be read."""

    def __len__(self) -> int:
        return len(self.jobs) + len(self.held)

    def ended(self) -> list[str]:
        """Oldest first."""
        return [name for name in self.records if name not in self.jobs and name not in self.held]

    def add(self, job: Job, now: float, *, own: bool = True) -> None:
        """In place of the job with its id, if there is one. That one's runs stay."""
        record = JobRecord(job.digest, own, job.zone, job.due_after(now), job=job)
        if old := self.records.get(job.id):
            record.runs, record.request = old.runs, old.request
        self.jobs[job.id] = job
        self.keep({job.id: record})

    def keep(self, records: dict[str, JobRecord]) -> None:
        self.records |= records
        for name in self.ended()[:-_ENDED_KEPT]:
            del self.records[name]

    def record(self, name: str) -> JobRecord:
        """Also of a job that has ended."""
        if name not in self.records:
            self.job(name)
        return self.records[name]

    def job(self, name: str) -> Job:
        if name in self.held:
            raise FerruleError(f"Job {name} is held. Review it with {Fix('trust')}.")
        if name in self.jobs:
            return self.jobs[name]
        if name in self.records:
            raise NotFound(f"Job {name} has ended.")
        raise NotFound(f"There is no job {one_line(name, 40)!r}. The schedule's list has the ids.")

    def last_known(self, name: str) -> Job:
        """Also of a job that has ended. Of one that version 1 ended, only the id is left."""
        if name not in self.ended():
            return self.job(name)
        record = self.records[name]
        return record.job or Job(name, "", "", record.zone, 0)

    def end(self, name: str, ending: Ending) -> None:
        if self.held.pop(name, None) is None:
            del self.jobs[self.job(name).id]
        if record := self.records.pop(name, None):
            # Forgetting the hash keeps a copy of the old file from bringing the job back.
            record.digest, record.due, record.ended = "", None, ending
            record.request = None if record.request == "run" else record.request
            self.records[name] = record

    def forget(self, name: str) -> None:
        if name not in self.ended():
            raise Conflict(f"Job {self.job(name).id} has not ended. Cancel it first.")
        del self.records[name]

    def resume(self, name: str, now: float) -> None:
        job = self.job(name)
        self.records[name].failures, self.records[name].due = 0, job.due_after(now) or now

    def stop(self, name: str, now: float) -> None:
        """Times that have passed during the run are dropped, or it would start again at once."""
        record = self.record(name)
        record.request = "stop"
        if name in self.jobs and record.is_due(now):
            record.due = self.jobs[name].due_after(now) or record.due

    def due(self, now: float) -> list[Job]:
        """Those whose time has come, to fire or to expire, and those that were asked to run."""
        return [
            job
            for job in self.jobs.values()
            if (record := self.records[job.id]).request == "run"
            or record.is_due(now)
            or _has_expired(job, now)
        ]

    def claim(self, job: Job, now: float) -> bool:
        """Uses up the due time, and any that were missed. False if the job has expired."""
        record = self.records[job.id]
        if record.due is None or _has_expired(job, now):
            self.end(job.id, "expired")
            self.log(job, JobRun(now, "expired"))
            return False
        if record.is_due(now):
            record.due = job.due_after(now + SHORTEST_INTERVAL - _LATENESS)
        if record.due is None:
            self.end(job.id, "done")
        self.begin(job, now)
        return True

    def begin(self, job: Job, now: float) -> None:
        record = self.records[job.id]
        record.request = None
        if record.paused:
            # A success ends the pause, and this run is the catch-up.
            record.due = job.due_after(now) or record.due
        self.log(job, JobRun(now, "started"))

    def log(self, job: Job, run: JobRun) -> bool:
        """Records a run, or what has become of it. True if that has paused the job."""
        record = self.records.get(job.id)
        if record is None:
            return False
        earlier = [old for old in record.runs if not (old.time == run.time and old.is_open)]
        record.runs = [*earlier, run][-_RUNS_KEPT:]
        if run.outcome in ("ok", "failed"):
            record.failures = record.failures + 1 if run.outcome == "failed" else 0
        return run.outcome == "failed" and record.paused and job.id in self.jobs


def _has_expired(job: Job, now: float) -> bool:
    return job.expires is not None and job.expires + _LATENESS < now
