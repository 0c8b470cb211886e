"""A project's jobs: the durable ones, and those of the sessions that are open here."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, to_builtins
from msgspec.structs import asdict

from ferrule.app.jobs import JobEdit, ProjectJobs, SeenJob
from ferrule.contracts.agent import Effort, Perms
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint

_TIMES_SHOWN = 3
_Positive = Annotated[float, Meta(gt=0)]


class JobRights(Body, frozen=True):
    """What is left out stays as it is, or for a new job as the daemon's settings have it."""

    model: str | UnsetType | None = UNSET
    effort: Effort | UnsetType | None = UNSET
    gate: Literal[0, 1, 2, 3] | UnsetType | None = UNSET
    perms: Perms | UnsetType = UNSET
    allow: list[str] | UnsetType = UNSET
    sandbox: Literal["warn", "strict", "off"] | UnsetType = UNSET
    timeout: _Positive | UnsetType | None = UNSET
    max_steps: Annotated[int, Meta(gt=0, le=1_000_000)] | UnsetType = UNSET
    max_cost: _Positive | UnsetType | None = UNSET


class NewJob(Body, frozen=True):
    prompt: str
    when: str
    expires: str | None = None
    """Of a recurring job: a duration, or `never`. 7d by default."""
    zone: str | None = None
    """Such as `Europe/Berlin`. The daemon's by default."""
    rights: JobRights = JobRights()


class JobEditBody(Body, frozen=True):
    prompt: str | None = None
    when: str | None = None
    expires: str | None = None
    rights: JobRights = JobRights()
    seen: SeenJob | None = None
    """With this, a job that has changed or ended since it was listed is left as it is."""


class TrustedJob(Body, frozen=True):
    digest: str
    """Of the job as it was listed."""


class JobsQuery(Struct):
    all: bool = False


class TimesQuery(Struct):
    when: str
    zone: str = ""
    expires: str = "never"
    """Empty for the default, or with `job` for the expiry that it has."""
    job: str = ""


class Attention(Struct):
    paused: int = 0
    held: int = 0
    faults: list[str] = []
    """Why the schedule's file, or a job in it, cannot be read."""


async def list_jobs(daemon: Daemon, project_id: str, query: JobsQuery) -> list[Json]:
    """A project's durable jobs, as `ferrule schedule list --json` gives them.

    With `all`, also those that have ended, and those that last only as long as an open session.
    """
    async with _jobs(daemon, project_id) as jobs:
        return jobs.timetable.rows(ended=True) if query.all else _durable(jobs)


async def job_defaults(daemon: Daemon, project_id: str) -> Json:
    """The rights that a new job has unless it is given others."""
    async with _jobs(daemon, project_id) as jobs:
        return asdict(jobs.rights({}))


async def job_times(daemon: Daemon, project_id: str, query: TimesQuery) -> list[str]:
    """The first three times at which a job would fire, if it were added or changed now."""
    async with _jobs(daemon, project_id) as jobs:
        edit = JobEdit("-", query.when or None, query.expires)
        return jobs.times(edit, query.zone, _TIMES_SHOWN, query.job)


async def job_attention(daemon: Daemon, project_id: str) -> Attention:
    """What keeps a project's jobs from running until the user acts."""
    if not daemon.config.settings.schedule:
        return Attention()
    async with _jobs(daemon, project_id) as jobs:
        states = [row["state"] for row in jobs.timetable.rows()]
        return Attention(states.count("paused"), states.count("held"), jobs.faults())


async def add_job(daemon: Daemon, project_id: str, body: NewJob) -> Json:
    """Adds a durable job."""
    async with _jobs(daemon, project_id) as jobs:
        rights = jobs.rights(to_builtins(body.rights))
        job = jobs.draft(JobEdit(body.prompt, body.when, body.expires, rights), body.zone)
        jobs.timetable.add(job)
        return jobs.timetable.row(job.id)


async def edit_job(daemon: Daemon, project_id: str, job: str, body: JobEditBody) -> Json:
    """Changes a job and ends its pause, or schedules an ended one again. Its runs stay."""
    async with _jobs(daemon, project_id) as jobs:
        changes = to_builtins(body.rights)
        rights = jobs.rights(changes, job) if changes else None
        jobs.timetable.edit(job, JobEdit(body.prompt, body.when, body.expires, rights), body.seen)
        return jobs.timetable.row(job)


async def run_job(daemon: Daemon, project_id: str, job: str) -> Json:
    """Asks for a run beside the job's own times. It starts as a due one does."""
    async with _jobs(daemon, project_id) as jobs:
        jobs.timetable.run_soon(job)
        return jobs.timetable.row(job)


async def stop_job(daemon: Daemon, project_id: str, job: str) -> Json:
    """Stops a job's present run, in whichever process that is. The job stays."""
    async with _jobs(daemon, project_id) as jobs:
        jobs.timetable.stop(job)
        return jobs.timetable.row(job)


async def trust_job(daemon: Daemon, project_id: str, job: str, body: TrustedJob) -> Json:
    """Lets a held job fire."""
    async with _jobs(daemon, project_id) as jobs:
        jobs.trust(job, body.digest)
        return jobs.timetable.row(job)


async def job_log(daemon: Daemon, project_id: str, job: str) -> list[Json]:
    """A job's last runs, as `ferrule schedule log --json` gives them."""
    async with _jobs(daemon, project_id) as jobs:
        return jobs.timetable.runs(job)


async def cancel_job(daemon: Daemon, project_id: str, job: str) -> list[Json]:
    """Ends a job and stops its run, and gives the durable jobs that are left."""
    async with _jobs(daemon, project_id) as jobs:
        jobs.timetable.cancel(job)
        return _durable(jobs)


async def resume_job(daemon: Daemon, project_id: str, job: str) -> list[Json]:
    """Lets a paused job fire again, and gives the durable jobs."""
    async with _jobs(daemon, project_id) as jobs:
        jobs.timetable.resume(job)
        return _durable(jobs)


async def forget_job(daemon: Daemon, project_id: str, job: str) -> list[Json]:
    """Removes an ended job and its runs, and gives the durable jobs."""
    async with _jobs(daemon, project_id) as jobs:
        jobs.timetable.forget(job)
        return _durable(jobs)


def _durable(jobs: ProjectJobs) -> list[Json]:
    return [row for row in jobs.timetable.rows() if row["durable"]]


@asynccontextmanager
async def _jobs(daemon: Daemon, project_id: str) -> AsyncIterator[ProjectJobs]:
    if not daemon.config.settings.schedule:
        raise FerruleError("Schedules are turned off. Start the daemon without FERRULE_SCHEDULE=0.")
    async with daemon.project(project_id) as project:
        yield ProjectJobs(project, daemon.host.clock, daemon.host.sessions.values())


_ALL = "/api/projects/{id}/schedules"
ENDPOINTS = (
    Endpoint("GET", _ALL, list_jobs, list[Json], query=JobsQuery),
    Endpoint("POST", _ALL, add_job, Json, body=NewJob),
    Endpoint("GET", _ALL + "/defaults", job_defaults, Json),
    Endpoint("GET", _ALL + "/attention", job_attention, Attention),
    Endpoint("GET", _ALL + "/times", job_times, list[str], query=TimesQuery),
    Endpoint("GET", _ALL + "/{job}/log", job_log, list[Json]),
    Endpoint("POST", _ALL + "/{job}/edit", edit_job, Json, body=JobEditBody),
    Endpoint("POST", _ALL + "/{job}/run", run_job, Json),
    Endpoint("POST", _ALL + "/{job}/stop", stop_job, Json),
    Endpoint("POST", _ALL + "/{job}/trust", trust_job, Json, body=TrustedJob),
    Endpoint("POST", _ALL + "/{job}/cancel", cancel_job, list[Json]),
    Endpoint("POST", _ALL + "/{job}/resume", resume_job, list[Json]),
    Endpoint("POST", _ALL + "/{job}/forget", forget_job, list[Json]),
)
