"""Which features a session has. A new feature is a package in `features` and a line here."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from ferrule.app.indexing import Indexing
from ferrule.app.models import ProviderModels
from ferrule.app.project import Project
from ferrule.app.reports import SessionReports
from ferrule.config import Config
from ferrule.contracts.extension import Extension
from ferrule.core import Session
from ferrule.core.context import LiveContext
from ferrule.features.ask_user import AskUser
from ferrule.features.attachments import Attachments
from ferrule.features.capabilities import Capabilities
from ferrule.features.checks import Checks
from ferrule.features.code import CodeCalls
from ferrule.features.commands import FileCommands
from ferrule.features.cost import Cost
from ferrule.features.fetch import Fetcher
from ferrule.features.files import FileTools
from ferrule.features.folders import AddedFolders
from ferrule.features.guided import Guided
from ferrule.features.harness import Harnesses
from ferrule.features.hooks import Hooks
from ferrule.features.importing import Importing
from ferrule.features.instructions import Instructions
from ferrule.features.mcp import Mcp, SharedMcp
from ferrule.features.neighbours import Neighbours
from ferrule.features.plan import PlanMode
from ferrule.features.review import Review
from ferrule.features.rewind import ChangeRecorder, Rewind
from ferrule.features.rules import RuleNotices
from ferrule.features.schedule import ScheduleContext, Schedules
from ferrule.features.scripts import ScriptTools
from ferrule.features.secrets import SecretValues
from ferrule.features.shell import Shell
from ferrule.features.skills import Skills
from ferrule.features.subagents import NamedAgents, OpenChild, Subagents
from ferrule.features.surroundings import Surroundings
from ferrule.features.tasks import Tasks
from ferrule.features.toolsearch import ToolSearch
from ferrule.skillfile.locations import PromptSources

if TYPE_CHECKING:
    from ferrule.features.schedule.attempt import Attempt
    from ferrule.features.schedule.ledger import JobRun
    from ferrule.mcpclient import AssignedServer, ServerEntry

E = TypeVar("E", bound=Extension)


class Wiring(Struct, frozen=True, kw_only=True):
    """What one session's features are made from."""

    session: LiveContext
    project: Project
    parent: LiveContext | None
    chat: bool
    """False for a session that has no model, and only takes calls."""
    present: Callable[[], Config]
    """The settings, with the session's model and rights as they are now."""
    clock: Callable[[], float]
    at_terminal: bool
    open_child: OpenChild
    open_unattended: Callable[[Config], Awaitable[Session]]


def features(wiring: Wiring) -> list[Extension]:
    """In order: the earlier one intercepts first, and wins a clash of names."""
    session, project = wiring.session, wiring.project
    if not wiring.chat:
        return [*_guards(wiring), PlanMode(session, at_start=project.config.settings.plan)]
    if wiring.parent:
        built_in = [*_for_every_agent(wiring, _parents(wiring.parent, ChangeRecorder))]
    else:
        recorder = ChangeRecorder(session, project.spawner, project.redactor)
        built_in = [*_for_every_agent(wiring, recorder), *_for_the_main_agent(wiring, recorder)]

    def reserved() -> set[str]:
        return {tool.name for extension in built_in for tool in extension.tools()}

    if project.config.settings.script_tools is False:
        return built_in
    scripts = ScriptTools(session, project.config, project.trust, project.spawner, reserved)
    return [*built_in, scripts]


def _guards(wiring: Wiring) -> Iterator[Extension]:
    session, project, parent = wiring.session, wiring.project, wiring.parent
    config, spawner = project.config, project.spawner
    yield SecretValues(spawner.sandbox.survey, project.redactor)
    if config.settings.hooks:
        items = partial(project.trust_items, session.extensions)
        yield Hooks(
            session,
            config,
            project.trust,
            spawner,
            items,
            project.assigned.hooked_bundles,
            child=parent is not None,
        )


def _for_every_agent(wiring: Wiring, recorder: ChangeRecorder) -> Iterator[Extension]:
    session, project, parent = wiring.session, wiring.project, wiring.parent
    config, spawner, policy = project.config, project.spawner, project.policy
    yield Cost(session, config.settings.max_cost, _parents(parent, Cost) if parent else None)
    yield from _guards(wiring)
    yield Instructions(session, config, project.trust, policy.is_closed, project.redactor)
    yield recorder
    yield FileTools(session, config.places, spawner, policy, project.redactor)
    yield Guided(session, policy, recorder)
    yield Checks(session, spawner, config.settings.check_command)
    yield Surroundings(session, config, wiring.clock)
    yield Shell(
        session, spawner, policy, project.redactor, recorder, at_terminal=wiring.at_terminal
    )
    yield (mcp := SharedMcp(session, _parents(parent, Mcp)) if parent else _mcp(session, project))
    yield ToolSearch(session, project.index)
    yield Skills(session, project.skills, mcp.skills if wiring.chat and not parent else None)
    yield Fetcher(session, config)
    yield CodeCalls(session, spawner, project.redactor)


def _for_the_main_agent(wiring: Wiring, recorder: ChangeRecorder) -> Iterator[Extension]:
    session, project = wiring.session, wiring.project
    config, settings = project.config, project.config.settings
    sources = PromptSources(config, project.assigned.bundles, project.policy.is_closed)
    yield RuleNotices(session, project.rule_files, project.policy, project.spawner.sandbox)
    yield Rewind(session, recorder, project.redactor, project.policy.is_closed)
    yield Neighbours(session, config.places)
    yield Review()
    yield SessionReports(session, project)
    yield Indexing(session, project)
    yield AddedFolders(session, config, project.added)
    yield Attachments(session, config.places)
    yield AskUser(session)
    yield PlanMode(session, at_start=settings.plan)
    if settings.json_schema:
        from ferrule.features.structured import StructuredAnswer

        yield StructuredAnswer(session, config, settings.json_schema)
    if settings.todo:
        yield Tasks(session, config.places)
    yield Capabilities(session, config.places, lambda: project.catalog, project.policy.is_closed)
    if settings.subagents:
        yield (named := NamedAgents(session, sources, project.index))
        yield Subagents(
            session, wiring.open_child, named.roster, ProviderModels(session, wiring.present).find
        )
    if settings.schedule:
        yield _schedules(wiring)
    if settings.harness:
        yield Harnesses(session, config, project.trust, project.spawner, project.redactor)
    yield Importing(session, config, project.trust, lambda: project.importer)
    yield FileCommands(session, sources, partial(_other_commands, session))


def _other_commands(session: LiveContext) -> list[str]:
    others = (it for it in session.extensions if not isinstance(it, FileCommands))
    return [it.name for extension in others for it in extension.commands() if not it.gives_way]


def _parents(parent: LiveContext, kind: type[E]) -> E:
    return next(extension for extension in parent.extensions if isinstance(extension, kind))


def _mcp(session: LiveContext, project: Project) -> Mcp:
    services = (project.config, project.trust, project.spawner, project.redactor)
    return Mcp(session, *services, *mcp_sources(project))


def mcp_sources(
    project: Project,
) -> "tuple[Callable[[], Sequence[AssignedServer]], Mapping[str, ServerEntry]]":
    return project.assigned.servers, project.extra_servers


def _schedules(wiring: Wiring) -> Schedules:
    project = wiring.project

    async def run_fresh(attempt: "Attempt") -> "JobRun":
        from ferrule.app.jobs import run_job

        return await run_job(wiring.open_unattended, project.config, attempt)

    context = ScheduleContext(
        wiring.present, project.trust, wiring.clock, run_fresh, project.sessions.is_open
    )
    return Schedules(wiring.session, context)
