"""Jobs and the rules for them, whether they are kept in memory or on disk."""

import hashlib
import math
import os
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from ferrule.config.settings import Settings
from ferrule.contracts.agent import Effort, Perms
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.messages import Json
from ferrule.contracts.text import count, encodable, one_line
from ferrule.features.schedule.when import SHORTEST_INTERVAL, local_time, parse_when

MOST_JOBS = 50
MOST_FAILURES = 3
LONGEST_PROMPT = 16_000
LIFETIME = 7 * 86_400
_LATENESS = 5
_RUNS_KEPT = 20
_ENDED_KEPT = 100
_LIMITS = ("sandbox_backend", "sandbox_net", "bare", "script_tools", "subagents", "harness")
"""The rights whose default is no limit at all."""
_PERMS = get_args(Perms)
_SANDBOXES = ("strict", "warn", "off")
_ID = "1 to 40 letters, digits, _ and -"

Moment = Annotated[float, Meta(ge=0, le=1e11)]
Outcome = Literal["started", "ok", "failed", "interrupted", "expired"]


class Rights(Struct, frozen=True, omit_defaults=True):
    """The settings that a job runs with in a session of its own."""

    model: str | None = None
    base_url: str | None = None
    gate: Literal[0, 1, 2, 3] | None = None
    perms: Perms = "ask"
    allow: tuple[str, ...] = ()
    timeout: Annotated[float, Meta(gt=0)] | None = None
    max_steps: Annotated[int, Meta(gt=0)] = 100
    sandbox: Literal["warn", "strict", "off"] = "warn"
    sandbox_backend: Literal["auto", "bubblewrap", "landlock"] = "auto"
    sandbox_net: bool = True
    bare: bool = False
    script_tools: bool = True
    subagents: bool = True
    harness: bool = True
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    effort: Effort | None = None
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> "Rights":
        values = {name: getattr(settings, name) for name in cls.__struct_fields__}
        values["script_tools"] = settings.script_tools is not False
        return cls(**values)

    def as_settings(self, firing: Settings) -> Json:
        """A limit that the job lacks is left out, so that the firing process's own still holds."""
        values = msgspec.structs.asdict(self)
        values |= {"ask": self.ask + firing.ask, "deny": self.deny + firing.deny}
        unset = [name for name in _LIMITS if values[name] == getattr(Rights(), name)]
        unset += [name for name in ("max_cost", "effort") if values[name] is None]
        if self.model is None and self.base_url is None:
            unset += ["model", "base_url"]
        return {name: value for name, value in values.items() if name not in unset}

    def holds_in(self, other: "Rights") -> bool:
        """Whether a session with the other rights can do no more than these allow."""
        return (
            other._ceiling <= self._ceiling
            and _PERMS.index(other.perms) <= _PERMS.index(self.perms)
            and _SANDBOXES.index(other.sandbox) <= _SANDBOXES.index(self.sandbox)
            and set(other.allow) <= set(self.allow)
            and set(self.ask) <= set(other.ask)
            and set(self.deny) <= set(other.deny)
            and other.max_steps <= self.max_steps
            and (other.timeout or math.inf) <= (self.timeout or math.inf)
            and (other.max_cost or math.inf) <= (self.max_cost or math.inf)
            and all(
                getattr(self, name) in (getattr(other, name), getattr(Rights(), name))
                for name in _LIMITS
            )
        )

    @property
    def _ceiling(self) -> int:
        return self.gate if self.gate is not None else 3 if self.perms == "yolo" else 2


class Job(Struct, frozen=True):
    id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,40}\Z", description=_ID)]
    prompt: str
    when: str
    zone: str
    created: Moment
    expires: Moment | None = None
    session: str = ""
    """The session that made it. While that one is open, the prompt enters it."""
    rights: Rights = Rights()

    @property
    def digest(self) -> str:
        """Of all that is stored, so it holds only while the format's fields stay as they are."""
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()

    def due_after(self, moment: float) -> float | None:
        return parse_when(self.when).after(moment, self.created, self.zone)


class Run(Struct):
    time: float
    outcome: Outcome
    text: str = ""
    session_id: str = ""


class Record(Struct):
    """How a job has fared. It outlives the job, so that the last result can be read."""

    digest: str
    own: bool
    """This user made the job, so it needs no trust."""
    zone: str
    due: float | None
    failures: int = 0
    runs: list[Run] = []

    @property
    def paused(self) -> bool:
        return self.failures >= MOST_FAILURES


def new_job(
    prompt: str, when: str, *, now: float, zone: str, lifetime: float | None, **others: object
) -> Job:
    if not 0 < len(prompt.strip()) <= LONGEST_PROMPT:
        raise FerruleError(f"A job's prompt takes 1 to {LONGEST_PROMPT:,} characters.")
    expires = now + lifetime if lifetime and parse_when(when).recurs else None
    fields = {"prompt": encodable(prompt.strip()), "when": " ".join(when.split()), "zone": zone}
    job = msgspec.convert(
        {"id": os.urandom(3).hex(), "created": now, "expires": expires, **fields, **others}, Job
    )
    due = job.due_after(now)
    if due is None:
        raise FerruleError(f"{when!r} never comes. Check its day and month.")
    if expires and due > expires:
        raise FerruleError(
            f"{when!r} does not come before the job expires, on {local_time(expires, zone)}. "
            "The user can allow longer with --expires."
        )
    return job


class Ledger(Struct):
    jobs: dict[str, Job] = {}
    """Those that may fire."""
    held: dict[str, Job] = {}
    """Those that await trust."""
    records: dict[str, Record] = {}

    def __len__(self) -> int:
        return len(self.jobs) + len(self.held)

    def add(self, job: Job, now: float, *, own: bool = True) -> None:
        self.jobs[job.id] = job
        self.records[job.id] = Record(job.digest, own, job.zone, job.due_after(now))
        ended = [name for name in self.records if name not in self.jobs and name not in self.held]
        for name in ended[:-_ENDED_KEPT]:
            del self.records[name]

    def job(self, name: str) -> Job:
        if name in self.held:
            raise FerruleError(f"Job {name} is held. Review it with `ferrule trust`.")
        if name not in self.jobs:
            raise NotFound(
                f"There is no job {one_line(name, 40)!r}. The schedule's list has the ids."
            )
        return self.jobs[name]

    def cancel(self, name: str) -> None:
        if self.held.pop(name, None) is None:
            self._end(self.job(name))

    def resume(self, name: str, now: float) -> None:
        job = self.job(name)
        self.records[name].failures, self.records[name].due = 0, job.due_after(now) or now

    def due(self, now: float) -> list[Job]:
        """Those whose time has come, to fire or to expire."""
        return [
            job
            for job in self.jobs.values()
            if (job.expires is not None and job.expires + _LATENESS < now)
            or (not (record := self.records[job.id]).paused and (record.due or 0) <= now)
        ]

    def claim(self, job: Job, now: float) -> bool:
        """Uses up the due time, and any that were missed. False if the job has expired."""
        record = self.records[job.id]
        if record.due is None or (job.expires is not None and job.expires + _LATENESS < now):
            self._end(job)
            self.log(job, Run(now, "expired"))
            return False
        record.due = job.due_after(now + SHORTEST_INTERVAL - _LATENESS)
        if record.due is None:
            self._end(job)
        self.log(job, Run(now, "started"))
        return True

    def log(self, job: Job, run: Run) -> bool:
        """Records a run, or its end. True if that has paused the job."""
        record = self.records.get(job.id)
        if record is None:
            return False
        earlier = [old for old in record.runs if (old.time, old.outcome) != (run.time, "started")]
        record.runs = [*earlier, run][-_RUNS_KEPT:]
        if run.outcome in ("ok", "failed"):
            record.failures = record.failures + 1 if run.outcome == "failed" else 0
        return run.outcome == "failed" and record.paused and job.id in self.jobs

    def rows(self, *, durable: bool) -> list[Json]:
        rows = []
        for job in (*self.jobs.values(), *self.held.values()):
            record = None if job.id in self.held else self.records[job.id]
            state = "held" if record is None else "paused" if record.paused else "active"
            runs = self.runs(job.id) if record else []
            rows.append(
                {
                    "id": job.id,
                    "when": job.when,
                    "prompt": job.prompt,
                    "state": state,
                    "next": local_time(record.due, job.zone)
                    if record and state == "active"
                    else None,
                    "expires": local_time(job.expires, job.zone),
                    "zone": job.zone,
                    "durable": durable,
                    "rights": msgspec.structs.asdict(job.rights),
                    "last_run": runs[-1] if runs else None,
                }
            )
        return rows

    def runs(self, name: str) -> list[Json]:
        if name not in self.records:
            self.job(name)
        record = self.records[name]
        return [
            msgspec.structs.asdict(run) | {"time": local_time(run.time, record.zone)}
            for run in record.runs
        ]

    def _end(self, job: Job) -> None:
        del self.jobs[job.id]
        # Forgetting the hash keeps a copy of the old file from bringing the job back.
        self.records[job.id].digest, self.records[job.id].due = "", None


def check_room(*ledgers: Ledger) -> None:
    if sum(map(len, ledgers)) >= MOST_JOBS:
        raise FerruleError(f"A workspace has at most {MOST_JOBS} jobs. Cancel one first.")


def announcement(job: Job) -> str:
    first = local_time(job.due_after(job.created), job.zone)
    text = f"Scheduled job {job.id} ({job.when}), due at {first}."
    if job.expires:
        days, rest = divmod(round(job.expires - job.created), 86_400)
        after = "" if rest else f" after {count(days, 'day')},"
        return f"{text} It expires{after} on {local_time(job.expires, job.zone)}."
    return text
