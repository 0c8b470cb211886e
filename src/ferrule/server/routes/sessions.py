"""Sessions: operations go in, and events come out."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Literal

from msgspec import Meta, Struct, convert
from msgspec.structs import asdict, replace

from ferrule.app import Project, Session
from ferrule.app.mentions import mistyped_mentions
from ferrule.contracts.agent import Effort, Perms
from ferrule.contracts.events import Configured, Event
from ferrule.contracts.messages import Usage
from ferrule.contracts.operations import Command, Operation, Prompt
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint
from ferrule.server.wire import EventStream, frame, read_event_id
from ferrule.system.disk.images import checked_image


class OwnSettings(Body, frozen=True):
    """What a session was told by `/model`, `/effort`, `/gate` and `/perms`."""

    model: str | None = None
    gate: Literal[0, 1, 2, 3] | None = None
    perms: Perms | None = None
    effort: Effort | None = None


class OpenSession(Body, frozen=True):
    resume: str | None = None
    own_settings: OwnSettings = OwnSettings()
    """Those of an earlier session, for a new one that is to keep them, as after `/new`."""


class Defaults(Struct):
    model: str | None
    """None if it is left to be found."""
    perms: str
    effort: Effort | None
    plan: bool


class SessionView(Struct):
    id: str
    title: str
    """Empty until it is renamed."""
    workspace: str
    model: str
    images: bool
    """Whether the model can see them."""
    window: int
    window_used: int
    usage: Usage
    perms: str
    gate: int
    effort: Effort | None
    own_settings: OwnSettings
    busy: bool
    running: tuple[Command, ...]
    waiting: list[str]
    """The ids of the user's prompts that can be withdrawn, oldest first."""
    last_event_id: int
    stored: bool
    """False until it has a journal. Until then, its id ends with the daemon."""


class PartOfPath(Struct):
    q: Annotated[str, Meta(max_length=200)] = ""


class Draft(Body, frozen=True):
    text: str


class CommandRow(Struct):
    name: str
    usage: str
    help: str
    listed: bool
    """False for a skill, which `/help` leaves out."""


class Accepted(Struct):
    """Whatever the operation causes has a greater event id than `after`."""

    after: int


class SessionClosed(Struct):
    id: str


async def session_defaults(daemon: Daemon, project_id: str) -> Defaults:
    """What a new session of a project would start with."""
    project = Project(daemon.config_of(project_id).as_defaults(), daemon.own.warn)
    it = project.attended_config().settings
    return Defaults(it.model, it.perms, it.effort, it.plan)


async def find_files(daemon: Daemon, project_id: str, query: PartOfPath) -> list[str]:
    """Up to 100 paths in a project that fit `q`, for an `@` in a prompt."""
    names = daemon.file_names(daemon.config_of(project_id).places.workspace)
    await names.relist()
    return names.matching(query.q)


async def check_mentions(daemon: Daemon, project_id: str, body: Draft) -> dict[str, str]:
    """The `@paths` of a message that look mistyped, each with the nearest path, or with none."""
    places = daemon.config_of(project_id).places
    names = daemon.file_names(places.workspace)
    await names.relist()
    return await asyncio.to_thread(mistyped_mentions, body.text, places, names)


async def open_session(daemon: Daemon, project_id: str, body: OpenSession) -> SessionView:
    """Opens a new session, or with `resume` a stored one."""
    async with daemon.project(project_id) as project:
        resume = body.resume
        live = daemon.host.sessions.get(resume or "")
        is_live_here = live and live.state().workspace == project.config.places.workspace
        if resume is not None and not is_live_here:
            resume = project.sessions.find(resume).name
    told = Configured(**asdict(body.own_settings))
    return _state(await daemon.open(project.config, resume, told))


async def session_state(daemon: Daemon, session_id: str) -> SessionView:
    """A session's model, use and permissions.

    Like its operations, events and commands, this resumes a session that is not open.
    """
    return _state(await daemon.session(session_id))


async def list_commands(daemon: Daemon, session_id: str) -> list[CommandRow]:
    """A session's slash commands, skills included."""
    session = await daemon.session(session_id)
    return [CommandRow(it.name, it.usage, it.help, it.listed) for it in session.commands()]


async def send_operation(daemon: Daemon, session_id: str, operation: Operation) -> Accepted:
    """Sends an operation, such as a prompt, an answer or a command. Its outcome comes as events."""
    session = await daemon.session(session_id)
    if isinstance(operation, Prompt):
        operation = replace(operation, images=tuple(map(checked_image, operation.images)))
    accepted = Accepted(session.state().last_event_id)
    session.send(operation)
    return accepted


async def stream_events(daemon: Daemon, session_id: str, last_event_id: str) -> EventStream:
    """The session's events so far, or those after `Last-Event-ID`, and then new ones."""
    after = read_event_id("Last-Event-ID", last_event_id)
    session = await daemon.session(session_id)

    async def frames() -> AsyncGenerator[bytes, None]:
        async with aclosing(daemon.watch(session, after)) as events:
            async for event in events:
                yield frame(event, event.id)

    return EventStream(frames())


async def close_session(daemon: Daemon, session_id: str) -> SessionClosed:
    """Interrupts and closes a session now, so that a terminal can resume it."""
    await daemon.close(session_id)
    return SessionClosed(session_id)


def _state(session: Session) -> SessionView:
    state = session.state()
    return SessionView(
        id=session.id,
        title=state.title,
        workspace=str(state.workspace),
        model=state.model.name,
        images=state.model.images,
        window=state.model.window,
        window_used=session.window_used(),
        usage=state.usage,
        perms=state.spec.perms,
        gate=state.spec.gate,
        effort=state.spec.effort,
        own_settings=convert(state.configured, OwnSettings, from_attributes=True),
        busy=not state.idle,
        running=state.running,
        waiting=[it.prompt_id for it in state.waiting if it.prompt.source == "user"],
        last_event_id=state.last_event_id,
        stored=state.stored,
    )


_PROJECT, _ONE = "/api/projects/{id}", "/api/sessions/{id}"
ENDPOINTS = (
    Endpoint("GET", f"{_PROJECT}/defaults", session_defaults, Defaults),
    Endpoint("GET", f"{_PROJECT}/files", find_files, list[str], query=PartOfPath),
    Endpoint("POST", f"{_PROJECT}/mentions", check_mentions, dict[str, str], body=Draft),
    Endpoint("POST", f"{_PROJECT}/sessions", open_session, SessionView, body=OpenSession),
    Endpoint("GET", _ONE, session_state, SessionView),
    Endpoint("GET", f"{_ONE}/commands", list_commands, list[CommandRow]),
    Endpoint("POST", f"{_ONE}/operations", send_operation, Accepted, body=Operation),
    Endpoint("GET", f"{_ONE}/events", stream_events, header="Last-Event-ID", events=Event),
    Endpoint("POST", f"{_ONE}/close", close_session, SessionClosed),
)
