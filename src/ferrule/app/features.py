"""Which features a session has. A new feature is a package in `features` and a line here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.contracts.extension import Extension
from ferrule.core import Session
from ferrule.features.capabilities import Capabilities
from ferrule.features.fetch import Fetcher
from ferrule.features.files import Files, Undo
from ferrule.features.harness import Harnesses
from ferrule.features.hooks import Hooks
from ferrule.features.mcp import Mcp, SharedMcp
from ferrule.features.schedule import ScheduleContext, Schedules
from ferrule.features.scripts import ScriptTools
from ferrule.features.secrets import SecretValues
from ferrule.features.shell import Shell
from ferrule.features.skills import Skills
from ferrule.features.subagents import Subagents
from ferrule.features.tasks import Tasks
from ferrule.features.toolsearch import ToolSearch

if TYPE_CHECKING:
    from ferrule.app.host import Host
    from ferrule.features.schedule.jobs import Job, Run
    from ferrule.mcpclient import AssignedServer, ServerEntry


def features(host: "Host", session: Session, project: Project) -> list[Extension]:
    """In order: the earlier one intercepts first, and wins a clash of names."""
    config, settings, trust = project.config, project.config.settings, project.trust
    found = [*_basics(session, project, parent=None), Undo(session)]
    if settings.todo:
        found.append(Tasks(session, config.places))
    found.append(Capabilities(session, config.places, lambda: project.catalog))
    if settings.subagents:
        found.append(Subagents(session, partial(host.open_child, session, project)))
    if settings.schedule:
        found.append(_schedules(host, session, project))
    if settings.harness:
        found.append(Harnesses(session, config, trust, project.spawner, project.redactor))
    return [*found, *_users_tools(session, project, found)]


def child_features(child: Session, parent: Session, project: Project) -> list[Extension]:
    found = list(_basics(child, project, parent))
    return [*found, *_users_tools(child, project, found)]


def _basics(session: Session, project: Project, parent: Session | None) -> Iterator[Extension]:
    config, spawner, policy = project.config, project.spawner, project.policy
    yield SecretValues(spawner.sandbox.survey, project.redactor)
    if config.settings.hooks:
        items = partial(project.trust_items, session)
        yield Hooks(session, config, project.trust, spawner, items, child=parent is not None)
    yield Files(session, config.places, spawner, policy, project.redactor, Undo(parent or session))
    yield Shell(session, spawner, policy, project.redactor)
    yield _mcp(session, project, parent)
    yield ToolSearch(session, project.index)
    yield Skills(session, project.skills)
    yield Fetcher(session, config)


def _mcp(session: Session, project: Project, parent: Session | None) -> Extension:
    if parent:
        return SharedMcp(session, next(it for it in parent.extensions if isinstance(it, Mcp)))
    services = (project.config, project.trust, project.spawner, project.redactor)
    return Mcp(session, *services, *mcp_sources(project))


def mcp_sources(
    project: Project,
) -> "tuple[Callable[[], Sequence[AssignedServer]], Mapping[str, ServerEntry]]":
    return project.assigned.servers, project.extra_servers


def _users_tools(
    session: Session, project: Project, built_in: Sequence[Extension]
) -> Iterator[Extension]:
    def reserved() -> set[str]:
        return {tool.name for extension in built_in for tool in extension.tools()}

    if project.config.settings.script_tools is not False:
        yield ScriptTools(session, project.config, project.trust, project.spawner, reserved)


def _schedules(host: "Host", session: Session, project: Project) -> Schedules:
    def present() -> Config:
        return session.config.changed(gate=session.gate, perms=session.policy.perms)

    async def run_fresh(job: "Job") -> "Run":
        from ferrule.app.jobs import run_job

        return await run_job(host, project.config, job)

    is_open = project.sessions.is_open
    return Schedules(
        session, ScheduleContext(present, project.trust, host.clock, run_fresh, is_open)
    )
