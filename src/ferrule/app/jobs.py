"""Durable jobs outside a session: for the daemon and for `ferrule schedule`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.projects import Registry
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import TurnEnded
from ferrule.contracts.operations import Prompt
from ferrule.core import Session
from ferrule.features.schedule.extension import TICK_SECONDS
from ferrule.features.schedule.jobs import Job, Run
from ferrule.features.schedule.runner import Perform, Runner, run_of

OpenSession = Callable[[Config], Awaitable[Session]]
"""Opens one that nobody attends."""


async def run_job(open_session: OpenSession, config: Config, job: Job) -> Run:
    """Runs a job in a fresh session, with the rights that were stored with it and no others."""
    session = await open_session(config.changed(**job.rights.as_settings(config.settings)))
    try:
        async for event in session.context.run(Prompt(job.prompt, "schedule")):
            if isinstance(event, TurnEnded):
                return run_of(event, session.id, unattended=True)
    finally:
        await session.close()
    return Run(0, "interrupted", session_id=session.id)


def job_runner(open_session: OpenSession, clock: Callable[[], float], project: Project) -> Runner:
    def performer(job: Job) -> Perform | None:
        busy = project.sessions.is_open(job.session)
        return None if busy else partial(run_job, open_session, project.config)

    return Runner(project.jobs, clock, performer, lambda text, _: project.warn(text))


async def fire_registered_jobs(
    open_session: OpenSession, clock: Callable[[], float], config: Config, warn: Warn
) -> None:
    """Until it is cancelled. `warn` is called at each tick for a fault that lasts."""
    registry, runners = Registry(config.places.state, warn), dict[str, Runner]()
    try:
        while config.settings.schedule:
            try:
                for entry in registry.projects():
                    if entry.path not in runners and Path(entry.path).is_dir():
                        project = Project(config.moved_to(Path(entry.path)), warn)
                        runners[entry.path] = job_runner(open_session, clock, project)
            except (FerruleError, OSError) as error:
                warn(str(error))
            for runner in runners.values():
                runner.tick()
            await asyncio.sleep(TICK_SECONDS)
    finally:
        await asyncio.gather(*(runner.aclose() for runner in runners.values()))
