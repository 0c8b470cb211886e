"""Sessions: operations go in, and events come out."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from msgspec import Struct, convert
from msgspec.structs import asdict

from ferrule.app import Session
from ferrule.contracts.agent import Effort, Perms
from ferrule.contracts.events import Configured, Event
from ferrule.contracts.messages import Usage
from ferrule.contracts.operations import Operation
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint
from ferrule.server.wire import EventStream, frame, read_event_id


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


class SessionRow(Struct):
    id: str
    title: str
    updated: float
    source: str
    open: bool
    busy: bool
    asking: bool
    """A question waits for its answer."""


class Activity(Struct):
    id: str
    busy: bool
    asking: bool
    """A question waits for its answer."""
    turns: int
    title: str
    """Empty until it is renamed."""


class SessionState(Struct):
    id: str
    workspace: str
    model: str
    window: int
    window_used: int
    usage: Usage
    perms: str
    gate: int
    effort: Effort | None
    own_settings: OwnSettings
    busy: bool
    last_event_id: int


class CommandRow(Struct):
    name: str
    usage: str
    help: str


class Accepted(Struct):
    """Whatever the operation causes has a greater event id than `after`."""

    after: int


class Closed(Struct):
    id: str


async def list_sessions(daemon: Daemon, project_id: str) -> list[SessionRow]:
    """A project's sessions, newest first."""
    async with daemon.project(project_id) as project:
        stored = await asyncio.to_thread(project.sessions.summaries)
    workspace = project.config.places.workspace
    states = {key: session.state() for key, session in daemon.host.sessions.items()}
    live = {key: state for key, state in states.items() if state.workspace == workspace}

    def row(key: str, title: str, updated: float, source: str) -> SessionRow:
        state = live.get(key)
        busy, asking = (not state.idle, state.asking) if state else (False, False)
        return SessionRow(key, title, updated, source, key in live, busy, asking)

    rows = {key: row(key, "", daemon.host.sessions[key].past()[-1].time, "user") for key in live}
    rows |= {it.id: row(it.id, it.title, it.updated, it.source) for it in stored}
    return sorted(rows.values(), key=lambda row: row.updated, reverse=True)


async def list_activity(daemon: Daemon) -> list[Activity]:
    """What the open sessions of all projects are doing. It is cheap, and keeps none open."""
    states = {key: session.state() for key, session in daemon.host.sessions.items()}
    return [Activity(key, not it.idle, it.asking, it.turns, it.title) for key, it in states.items()]


async def open_session(daemon: Daemon, project_id: str, body: OpenSession) -> SessionState:
    """Opens a new session, or with `resume` a stored one."""
    async with daemon.project(project_id) as project:
        resume = body.resume
        live = daemon.host.sessions.get(resume or "")
        is_live_here = live and live.state().workspace == project.config.places.workspace
        if resume is not None and not is_live_here:
            resume = project.sessions.find(resume).name
    told = Configured(**asdict(body.own_settings))
    return _state(await daemon.open(project.config, resume, told))


async def session_state(daemon: Daemon, session_id: str) -> SessionState:
    """A session's model, use and permissions.

    Like its operations, events and commands, this resumes a session that is not open.
    """
    return _state(await daemon.session(session_id))


async def list_commands(daemon: Daemon, session_id: str) -> list[CommandRow]:
    """A session's slash commands, skills included."""
    session = await daemon.session(session_id)
    return [CommandRow(it.name, it.usage, it.help) for it in session.commands()]


async def send_operation(daemon: Daemon, session_id: str, operation: Operation) -> Accepted:
    """Sends an operation, such as a prompt, an answer or a command. Its outcome comes as events."""
    session = await daemon.session(session_id)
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


async def close_session(daemon: Daemon, session_id: str) -> Closed:
    """Interrupts and closes a session now, so that a terminal can resume it."""
    await daemon.close(session_id)
    return Closed(session_id)


def _state(session: Session) -> SessionState:
    state = session.state()
    return SessionState(
        id=session.id,
        workspace=str(state.workspace),
        model=state.model.name,
        window=state.model.window,
        window_used=session.window_used(),
        usage=state.usage,
        perms=state.spec.perms,
        gate=state.spec.gate,
        effort=state.spec.effort,
        own_settings=convert(state.configured, OwnSettings, from_attributes=True),
        busy=not state.idle,
        last_event_id=state.last_event_id,
    )


_ALL, _ONE = "/api/projects/{id}/sessions", "/api/sessions/{id}"
ENDPOINTS = (
    Endpoint("GET", _ALL, list_sessions, list[SessionRow]),
    Endpoint("POST", _ALL, open_session, SessionState, body=OpenSession),
    Endpoint("GET", "/api/sessions", list_activity, list[Activity]),
    Endpoint("GET", _ONE, session_state, SessionState),
    Endpoint("GET", f"{_ONE}/commands", list_commands, list[CommandRow]),
    Endpoint("POST", f"{_ONE}/operations", send_operation, Accepted, body=Operation),
    Endpoint("GET", f"{_ONE}/events", stream_events, header="Last-Event-ID", events=Event),
    Endpoint("POST", f"{_ONE}/close", close_session, Closed),
)
