"""Finding sessions and naming them. None of this opens one."""

import asyncio
from typing import Annotated

from msgspec import Meta, Struct

from ferrule.app import Project, Session
from ferrule.contracts.events import Shown
from ferrule.contracts.operations import UNSHOWN
from ferrule.contracts.text import one_line
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint


class Activity(Struct):
    id: str
    busy: bool
    asking: bool
    """A question waits for its answer."""
    turns: int
    title: str
    """Empty until it is renamed."""


class SessionRow(Struct):
    id: str
    title: str
    updated: float
    source: str
    open: bool = False
    busy: bool = False
    asking: bool = False
    """A question waits for its answer."""
    excerpt: str = ""
    """After a search, the line that fits best."""


class CapabilitySearch(Struct):
    q: Annotated[str, Meta(max_length=1000)] = ""


class Name(Body, frozen=True):
    title: str


async def list_activity(daemon: Daemon) -> list[Activity]:
    """What the open sessions of all projects are doing. It is cheap, and keeps none open."""
    states = {key: session.state() for key, session in daemon.host.sessions.items()}
    return [Activity(key, it.busy, it.asking, it.turns, it.title) for key, it in states.items()]


async def list_sessions(
    daemon: Daemon, project_id: str, query: CapabilitySearch
) -> list[SessionRow]:
    """A project's sessions, newest first. With `q`, those that hold each of its words."""
    async with daemon.project(project_id) as project:
        rows = await asyncio.to_thread(_stored, project, query.q.strip())
    for key, session in daemon.host.sessions.items():
        if (state := session.state()).workspace != project.config.places.workspace:
            continue
        if not state.stored and not query.q.strip():
            title = state.title or _first_command(session)
            rows[key] = SessionRow(key, title, session.past()[-1].time, "user")
        if row := rows.get(key):
            row.open, row.busy, row.asking = True, state.busy, state.asking
    return sorted(rows.values(), key=lambda row: row.updated, reverse=True)


async def rename_session(daemon: Daemon, session_id: str, body: Name) -> Name:
    """Names a session, as `/rename` does. One that is not open keeps its place in the list."""
    if session := daemon.host.sessions.get(session_id):
        await session.consult("rename", body.title)
        return Name(session.state().title)
    project = Project(daemon.home_of(session_id), daemon.own.warn)
    return Name(project.sessions.rename(session_id, body.title, project.redactor, project.warn))


def _stored(project: Project, words: str) -> dict[str, SessionRow]:
    store = project.sessions
    found = store.search(words) if words else ((it, "") for it in store.summaries())
    return {
        it.id: SessionRow(it.id, it.title, it.updated, it.source, excerpt=line)
        for it, line in found
    }


def _first_command(session: Session) -> str:
    shown = (it for it in session.past() if isinstance(it, Shown) and it.ref != UNSHOWN)
    return next((one_line(it.command, 80) for it in shown), "")


_ALL = "/api/projects/{id}/sessions"
ENDPOINTS = (
    Endpoint("GET", "/api/sessions", list_activity, list[Activity]),
    Endpoint("GET", _ALL, list_sessions, list[SessionRow], query=CapabilitySearch),
    Endpoint("POST", "/api/sessions/{id}/rename", rename_session, Name, body=Name),
)
