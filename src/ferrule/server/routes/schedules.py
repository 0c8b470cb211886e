"""A project's durable jobs."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ferrule.app import Project
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Endpoint


async def list_jobs(daemon: Daemon, project_id: str) -> list[Json]:
    """A project's durable jobs, as `ferrule schedule list --json` gives them."""
    async with _project(daemon, project_id) as project:
        return project.jobs.read().rows(durable=True)


async def job_log(daemon: Daemon, project_id: str, job: str) -> list[Json]:
    """A job's last runs, as `ferrule schedule log --json` gives them."""
    async with _project(daemon, project_id) as project:
        return project.jobs.read().runs(job)


async def cancel_job(daemon: Daemon, project_id: str, job: str) -> list[Json]:
    """Removes a job, and gives those that are left."""
    async with _project(daemon, project_id) as project:
        with project.jobs.edit() as ledger:
            ledger.cancel(job)
        return ledger.rows(durable=True)


async def resume_job(daemon: Daemon, project_id: str, job: str) -> list[Json]:
    """Lets a paused job fire again, and gives all jobs."""
    async with _project(daemon, project_id) as project:
        with project.jobs.edit() as ledger:
            ledger.resume(job, daemon.host.clock())
        return ledger.rows(durable=True)


@asynccontextmanager
async def _project(daemon: Daemon, project_id: str) -> AsyncIterator[Project]:
    if not daemon.config.settings.schedule:
        raise FerruleError("Schedules are turned off. Start the daemon without FERRULE_SCHEDULE=0.")
    async with daemon.project(project_id) as project:
        yield project


_ALL = "/api/projects/{id}/schedules"
ENDPOINTS = (
    Endpoint("GET", _ALL, list_jobs, list[Json]),
    Endpoint("GET", _ALL + "/{job}/log", job_log, list[Json]),
    Endpoint("POST", _ALL + "/{job}/cancel", cancel_job, list[Json]),
    Endpoint("POST", _ALL + "/{job}/resume", resume_job, list[Json]),
)
