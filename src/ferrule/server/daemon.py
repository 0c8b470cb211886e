"""What all routes share: the registered projects, and the sessions that are open."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import cache
from pathlib import Path

from ferrule.app import Host, Project, Session
from ferrule.config import Config
from ferrule.config.projects import RegisteredProject, Registry
from ferrule.contracts.advice import shown_on
from ferrule.contracts.errors import Conflict, NotFound
from ferrule.contracts.events import Configured, Event, Question
from ferrule.contracts.text import one_line
from ferrule.gateway.http import HttpGateway
from ferrule.system.diagnostics import report_bug
from ferrule.system.tree.file_names import FileNames

UNWATCHED_SECONDS = 60
"""After this, an idle session closes, so that a terminal can resume it."""
UNUSED_SECONDS = 3_600
"""The same for one that has no journal yet, so its id ends with it."""
MOST_SESSIONS = 200


class Daemon:
    def __init__(self, host: Host, own: Project) -> None:
        """`own` is the folder that the daemon was started in. Its flags hold everywhere."""
        self.host = host
        self.own = own
        self.config = own.config
        self.registry = Registry(own.config.places.state, own.warn)
        self.file_names = cache(FileNames)
        """By workspace."""
        self.questions: dict[str, tuple[Question, asyncio.Future[str]]] = {}
        """The open ones of catalog work, by id, each with the choice that it waits for."""
        self._last_used: dict[str, float] = {}
        """Of the sessions that were opened here, and not by a job."""
        self._gateways: dict[str, HttpGateway] = {}
        self._watchers = Counter[str]()
        self._resuming = asyncio.Lock()

    def registered(self, project_id: str) -> RegisteredProject:
        for entry in self.registry.projects():
            if entry.id == project_id:
                return entry
        raise NotFound(f"There is no project {one_line(project_id)!r}. It may have been removed.")

    def config_of(self, project_id: str) -> Config:
        entry = self.registered(project_id)
        if entry.missing:
            raise NotFound(
                f"The project's folder, {entry.path}, no longer exists. Put it back, or remove "
                "the project under Projects."
            )
        return self.config.afresh(Path(entry.path))

    @asynccontextmanager
    async def project(self, project_id: str) -> AsyncIterator[Project]:
        """A project's services for one request, so that it sees other processes' changes.

        Messages that are made meanwhile are worded for a page.
        """
        project = Project(self.config_of(project_id), self.own.warn)
        try:
            with shown_on("web"):
                yield project
        finally:
            await project.aclose()

    def gateway(self, project_id: str) -> HttpGateway:
        if project_id not in self._gateways:
            project = Project(self.config_of(project_id), self.own.warn)
            self._gateways[project_id] = HttpGateway(project)
        return self._gateways[project_id]

    async def close_gateways(self, *, every: bool = False) -> None:
        """Those that are idle, or whose project was removed."""
        kept = set() if every else {entry.id for entry in self.registry.projects()}
        ending = [key for key, it in self._gateways.items() if key not in kept or it.is_idle]
        await asyncio.gather(*(self._gateways.pop(key).close() for key in ending))

    async def open(
        self, config: Config, resume: str | None = None, told: Configured | None = None
    ) -> Session:
        """Opens a new session, or the one whose whole id is `resume`."""
        if resume is None:
            return await self._open(config, None, told)
        # Two requests for one stored session, or one that is closing, must not race for its lock.
        async with self._resuming:
            return self._live(resume) or await self._open(config, resume)

    async def session(self, session_id: str) -> Session:
        """An open session, or a stored one of any registered project, which is resumed."""
        return self._live(session_id) or await self.open(self.home_of(session_id), session_id)

    def home_of(self, session_id: str) -> Config:
        for entry in self.registry.projects():
            project = Project(self.config.moved_to(Path(entry.path)), self.own.warn)
            if not entry.missing and project.sessions.has(session_id):
                return self.config_of(entry.id)
        raise NotFound(f"No registered project has a session {one_line(session_id)!r}.")

    async def watch(self, session: Session, after: int) -> AsyncGenerator[Event, None]:
        self._watchers[session.id] += 1
        try:
            async with aclosing(session.events(after)) as events:
                async for event in events:
                    yield event
        finally:
            self._watchers -= Counter([session.id])
            self._touch(session)

    async def close(self, session_id: str) -> None:
        async with self._resuming:
            if session := self.host.sessions.get(session_id):
                self._last_used.pop(session_id, None)
                await session.close()
            else:
                self.home_of(session_id)

    async def close_unwatched(self) -> None:
        async with self._resuming:
            for session in [self.host.sessions[key] for key in self._last_used]:
                if self._watchers[session.id] or session.state().has_work:
                    self._touch(session)
                limit = UNWATCHED_SECONDS if session.state().stored else UNUSED_SECONDS
                if self.host.clock() - self._last_used[session.id] > limit:
                    del self._last_used[session.id]
                    await session.close()

    async def close_unregistered(self) -> None:
        """The sessions of projects that were removed, here or by `ferrule projects remove`."""
        async with self._resuming:
            folders = {Path(entry.path) for entry in self.registry.projects()}
            for session in list(self.host.sessions.values()):
                if session.state().workspace not in folders:
                    self._last_used.pop(session.id, None)
                    await session.close()

    def report_bug(self, error: Exception) -> str:
        text = report_bug(error, self.config.places.state, self.own.redactor)
        self.own.warn(text)
        return text

    async def _open(
        self, config: Config, resume: str | None, told: Configured | None = None
    ) -> Session:
        if len(self._last_used) >= MOST_SESSIONS:
            raise Conflict(f"{MOST_SESSIONS} sessions are open, which is the limit. Close one.")
        session = await self.host.open(
            config.as_defaults(), resume=resume, told=told, screen="web_chat"
        )
        self._last_used[session.id] = self.host.clock()
        return session

    def _live(self, session_id: str) -> Session | None:
        session = self.host.sessions.get(session_id)
        if session is None or session.closed:
            return None
        self._touch(session)
        return session

    def _touch(self, session: Session) -> None:
        if session.id in self._last_used:
            self._last_used[session.id] = self.host.clock()
