"""What can be done to a project's jobs, from a session, the command line or the daemon."""

from collections.abc import Callable, Sequence

from msgspec.structs import asdict

from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.messages import Json
from ferrule.features.schedule.jobs import Job, JobEdit, SeenJob, announcement, edited, revived
from ferrule.features.schedule.ledger import MOST_JOBS, JobRecord, JobRun, Ledger
from ferrule.features.schedule.store import JobStore
from ferrule.features.schedule.when import local_time


class Timetable:
    """Each change gives a sentence that says what was done."""

    def __init__(
        self, durable: JobStore, clock: Callable[[], float], in_memory: Sequence[JobStore] = ()
    ) -> None:
        self._durable = durable
        self._clock = clock
        self._stores = (*in_memory, durable)

    def rows(self, *, ended: bool = False) -> list[Json]:
        """A job whose last run still goes on is always listed. Ended ones come newest first."""
        live, over = [], []
        for store in self._stores:
            ledger = store.read()
            live += [self._row(store, ledger, name) for name in (*ledger.jobs, *ledger.held)]
            for name in reversed(ledger.ended()):
                record = ledger.records[name]
                if self._is_running(store, name, record):
                    live.append(self._row(store, ledger, name))
                elif ended and (record.job or record.runs):
                    over.append(self._row(store, ledger, name))
        return live + over

    def row(self, name: str) -> Json:
        store = self._store_of(name)
        return self._row(store, store.read(), name)

    def job(self, name: str) -> Job:
        return self._store_of(name).read().last_known(name)

    def runs(self, name: str) -> list[Json]:
        record = self._store_of(name).read().record(name)
        return [_run_row(run, record) for run in record.runs]

    def check_room(self) -> None:
        if sum(len(store.read()) for store in self._stores) >= MOST_JOBS:
            raise FerruleError(f"A workspace has at most {MOST_JOBS} jobs. Cancel one first.")

    def add(self, job: Job, store: JobStore | None = None) -> str:
        self.check_room()
        with (store or self._durable).edit() as ledger:
            ledger.add(job, job.created)
        return announcement(job, ledger.records[job.id].due)

    def edit(self, name: str, edit: JobEdit, seen: SeenJob | None = None) -> str:
        """Changes a job, unless it is no longer as it was `seen`.

        It ends a pause, and schedules an ended job again. A run under way goes on as it was.
        """
        store, now = self._store_of(name), self._clock()
        if edit.rights and store is not self._durable:
            raise FerruleError(f"Job {name} is not durable, so it has the rights of its session.")
        if name in store.read().ended():
            self.check_room()
        with store.edit() as ledger:
            old, due = ledger.last_known(name), ledger.records[name].due
            goes_on = name in ledger.jobs
            if seen and not (goes_on or seen.ended):
                raise Conflict(f"Job {name} has ended, so nothing was saved.")
            if seen and seen != SeenJob(old.digest, not goes_on):
                raise Conflict(f"Job {name} has changed since it was shown, so nothing was saved.")
            job = (edited if goes_on else revived)(old, edit, now)
            keeps_its_time = goes_on and edit.when is None
            was_paused = ledger.records[name].paused
            ledger.add(job, now)
            record = ledger.records[name]
            if keeps_its_time and not (was_paused and record.due):
                record.due = due
        return announcement(job, record.due)

    def run_soon(self, name: str) -> str:
        """Asks whoever fires the job for a run beside its own times."""
        store = self._store_of(name)
        with store.edit() as ledger:
            record = ledger.record(name)
            if self._is_running(store, name, record):
                raise Conflict(f"Job {name} is running now.")
            ledger.job(name)
            record.request = "run"
        return f"Job {name} is about to run."

    def stop(self, name: str) -> str:
        store = self._store_of(name)
        with store.edit() as ledger:
            record = ledger.record(name)
            if record.request != "run" and not self._is_running(store, name, record):
                raise Conflict(f"Job {name} is not running.")
            ledger.stop(name, self._clock())
        return f"Stopping the run of job {name}."

    def cancel(self, name: str, *, spare: str | None = None) -> str:
        """Also stops a run, unless that is in the session to `spare`."""
        store = self._store_of(name)
        with store.edit() as ledger:
            record = ledger.records.get(name)
            running = record is not None and self._is_running(store, name, record)
            if not (running and name in ledger.ended()):
                ledger.end(name, "cancelled")
            if running and record and record.runs[-1].session_id != spare:
                ledger.stop(name, self._clock())
                return f"Cancelled job {name}. Its run is being stopped."
        return f"Cancelled job {name}."

    def resume(self, name: str) -> str:
        with self._store_of(name).edit() as ledger:
            ledger.resume(name, self._clock())
        return f"Resumed job {name}."

    def forget(self, name: str) -> str:
        store = self._store_of(name)
        with store.edit() as ledger:
            if self._is_running(store, name, ledger.record(name)):
                raise Conflict(f"Job {name} is running now. Stop it first.")
            ledger.forget(name)
        return f"Forgot job {name} and its runs. Their sessions stay."

    def _store_of(self, name: str) -> JobStore:
        return next((it for it in self._stores[:-1] if name in it.read().records), self._durable)

    def _is_running(self, store: JobStore, name: str, record: JobRecord) -> bool:
        """A crash leaves the run open, but frees the lock."""
        if not (record.runs and record.runs[-1].is_open):
            return False
        with store.running(name) as free:
            return not free

    def _activity(self, store: JobStore, name: str, record: JobRecord) -> str | None:
        if self._is_running(store, name, record):
            if record.request == "stop":
                return "stopping"
            return "waiting" if record.runs[-1].outcome == "waiting" else "running"
        is_late = record.due is not None and record.is_due(self._clock())
        return "due" if record.request == "run" or is_late else None

    def _row(self, store: JobStore, ledger: Ledger, name: str) -> Json:
        job = ledger.held.get(name) or ledger.last_known(name)
        row = {
            "id": name,
            "when": job.when,
            "prompt": job.prompt,
            "state": "held",
            "activity": None,
            "ended": None,
            "next": None,
            "expires": local_time(job.expires, job.zone),
            "zone": job.zone,
            "durable": store is self._durable,
            "session": job.session,
            "digest": job.digest,
            "rights": asdict(job.rights),
            "runs": 0,
            "last_run": None,
        }
        if name in ledger.held:
            return row
        record = ledger.records[name]
        state = "ended" if name not in ledger.jobs else "paused" if record.paused else "active"
        activity = self._activity(store, name, record)
        runs = [run for run in record.runs if run.outcome != "expired"]
        return row | {
            "state": state,
            "activity": None if (state, activity) == ("ended", "due") else activity,
            "ended": record.ended or ("unlisted" if state == "ended" and record.digest else None),
            "next": local_time(record.due, job.zone) if state == "active" else None,
            "runs": len(runs),
            "last_run": _run_row(runs[-1], record) if runs else None,
        }


def summary(row: Json) -> Json:
    """A row for a table, where one column says how the job stands and one how it last did."""
    last = row["last_run"] and row["last_run"]["outcome"]
    return row | {"state": row["activity"] or row["ended"] or row["state"], "last": last}


def _run_row(run: JobRun, record: JobRecord) -> Json:
    return asdict(run) | {"time": local_time(run.time, record.zone)}
