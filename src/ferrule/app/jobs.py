"""Jobs outside a session: for the daemon and for `ferrule schedule`."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path

import msgspec

from ferrule.app.models import for_model
from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.projects import Registry
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.setup import WrittenRule
from ferrule.contracts.text import one_line
from ferrule.core import Session
from ferrule.features.schedule.attempt import Attempt
from ferrule.features.schedule.extension import TICK_SECONDS, Schedules
from ferrule.features.schedule.jobs import Job, JobEdit, SeenJob, edited, new_job
from ferrule.features.schedule.ledger import JobRun
from ferrule.features.schedule.rights import Rights
from ferrule.features.schedule.runner import Perform, Runner
from ferrule.features.schedule.store import trust_item
from ferrule.features.schedule.timetable import Timetable
from ferrule.features.schedule.when import check_zone, local_time, user_zone
from ferrule.policy.book import RuleBook

__all__ = [
    "JobEdit",
    "ProjectJobs",
    "Rights",
    "SeenJob",
    "fire_registered_jobs",
    "job_runner",
    "run_job",
]

OpenSession = Callable[[Config], Awaitable[Session]]
"""Opens one that nobody attends."""


class ProjectJobs:
    """A project's durable jobs, and those of the given sessions that are open in it."""

    def __init__(
        self, project: Project, clock: Callable[[], float], sessions: Iterable[Session] = ()
    ) -> None:
        self._project = project
        self._clock = clock
        in_memory = [
            extension.planner.memory
            for session in sessions
            if session.context.workspace == project.config.places.workspace
            for extension in session.context.extensions
            if isinstance(extension, Schedules)
        ]
        self.timetable = Timetable(project.jobs, clock, in_memory)

    def rights(self, changes: Json, of: str | None = None) -> Rights:
        """A job's rights, or else those of the settings, with some of them changed."""
        config = self._project.config
        base = self.timetable.job(of).rights if of else Rights.of(config.settings)
        values = msgspec.structs.asdict(base) | changes
        if "model" in changes and "base_url" not in changes:
            values["base_url"] = None
            if name := changes["model"]:
                known = config.changed(**base.as_settings(config.settings))
                settings = for_model(known, name).settings
                values |= {"model": settings.model, "base_url": settings.base_url}
        rights = msgspec.convert(values, Rights)
        inherited = base.allow if of or "allow" not in config.flags else ()
        self._check_rules(it for it in rights.allow if it not in inherited)
        return rights

    def _check_rules(self, allowed: Iterable[str]) -> None:
        """Nobody would see a warning when the job runs."""
        places = self._project.config.places
        rules = (WrittenRule("allow", it, "", places.workspace, places.workspace) for it in allowed)
        for rule, why in RuleBook(rules, places.workspace, places.home).idle.items():
            raise FerruleError(f"Cannot use {one_line(str(rule), 200)}: {why}.")

    def draft(self, edit: JobEdit, zone: str | None = None) -> Job:
        zone = check_zone(zone) if zone else user_zone(self._project.config.env)
        return new_job(edit, now=self._clock(), zone=zone)

    def times(self, edit: JobEdit, zone: str | None, most: int, of: str = "") -> list[str]:
        """The first times at which a new job would fire, or the job `of` after this edit."""
        now = self._clock()
        job = edited(self.timetable.job(of), edit, now) if of else self.draft(edit, zone)
        moments = [now]
        while len(moments) <= most and (due := job.due_after(moments[-1])):
            if job.expires and due > job.expires:
                break
            moments.append(due)
        return [local_time(moment, job.zone) or "" for moment in moments[1:]]

    def faults(self) -> list[str]:
        """Why the schedule's file, or a job in it, cannot be read."""
        return self._project.jobs.read().faults

    def trust(self, name: str, digest: str) -> None:
        """Lets a held job fire, if it is still the one that the user has seen."""
        job = self._project.jobs.read().held.get(name) or self.timetable.job(name)
        if job.digest != digest:
            raise Conflict(f"Job {name} has changed since it was shown. Review it again.")
        self._project.trust.approve([trust_item(job)])


async def run_job(open_session: OpenSession, config: Config, attempt: Attempt) -> JobRun:
    """Runs a job in a fresh session, with the rights that were stored with it and no others."""
    config = config.afresh(config.places.workspace)
    session = await open_session(config.changed(**attempt.job.rights.as_settings(config.settings)))
    try:
        return await attempt.run_in(session.context)
    finally:
        await session.close()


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
                paths = {entry.path for entry in registry.projects() if not entry.missing}
                for path in runners.keys() - paths:
                    await runners.pop(path).aclose()
                for path in paths - runners.keys():
                    project = Project(config.afresh(Path(path)), warn)
                    runners[path] = job_runner(open_session, clock, project)
            except (FerruleError, OSError) as error:
                warn(str(error))
            for runner in runners.values():
                runner.tick()
            await asyncio.sleep(TICK_SECONDS)
    finally:
        await asyncio.gather(*(runner.aclose() for runner in runners.values()))
