"""Opens sessions, and owns what they share."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ferrule.app.commands import SessionCommands
from ferrule.app.features import child_features, features
from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.events import Event, Opened
from ferrule.contracts.extension import Extension
from ferrule.contracts.models import ModelInfo, Provider, Request, StreamEvent
from ferrule.core import Session
from ferrule.core.event_log import EventLog
from ferrule.core.recovery import close_open_ends
from ferrule.journal import VERSION, Journal, read_journal
from ferrule.providers import open_provider

if TYPE_CHECKING:
    from ferrule.mcpclient import ServerEntry

LATEST = "latest"
"""As `resume`: the workspace's newest session."""

_MODEL_SETTINGS = ("model", "base_url", "api_key", "prompt", "ollama_num_ctx", "aids", "toolshim")


class Host:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.clock = clock
        """The time by which schedules fire."""
        self.sessions: dict[str, Session] = {}
        """The open ones, without subagents."""
        self._providers: dict[object, Provider] = {}
        self._opening = asyncio.Lock()
        self._cleanup = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        try:
            await asyncio.gather(*(session.close() for session in list(self.sessions.values())))
        finally:
            await self._cleanup.aclose()

    async def open(
        self,
        config: Config,
        *,
        resume: str | None = None,
        interactive: bool = True,
        extensions: Sequence[Extension] = (),
        servers: "Mapping[str, ServerEntry] | None" = None,
    ) -> Session:
        """A new session, or a stored one. With `interactive`, somebody answers its questions."""
        early = list(config.warnings)
        session: Session | None = None

        def warn(text: str) -> None:
            (session.notify if session else early.append)(text)

        project = Project(config, warn)
        project.extra_servers = servers or {}
        folder = _folder(project, resume)
        provider = await self.provider(config, project)
        log = _open_log(project, folder, resumed=resume is not None)
        session = self._session(project, folder, provider, log, interactive)
        session.cleanup.push_async_callback(project.aclose)
        session.extensions += extensions
        for text in early:
            session.notify(text)
        session.start()
        return session

    async def inspect(self, project: Project, *, model: bool, resume: str | None) -> Session:
        folder = _folder(project, resume)
        past = read_journal(project.sessions.journal(folder.name))[0] if resume else []
        config = project.config
        provider = await self.provider(config, project) if model else _NoModel(config)
        return self._session(project, folder, provider, EventLog(None, past), interactive=False)

    async def open_child(
        self, parent: Session, project: Project, model: str | None, read_only: bool
    ) -> Session:
        """A subagent's session. It shares its parent's policy, so it can never have more rights."""
        folder = project.sessions.new()
        config = for_model(parent.config, model) if model else parent.config
        child = Session(
            folder=folder,
            config=config,
            provider=await self.provider(config, project) if model else parent.provider,
            policy=project.policy,
            redact=project.redactor,
            log=_open_log(project, folder, resumed=False, parent=parent.id),
            interactive=parent.interactive,
            asker=parent.ask,
            max_gate=0 if read_only else 3,
        )
        project.scratch.append(child.scratch)
        child.extensions += child_features(child, parent, project)
        return child

    async def provider(self, config: Config, project: Project) -> Provider:
        """Sessions with the same model settings share one, and so one embedded server."""
        key = (config.places.workspace, *(getattr(config.settings, s) for s in _MODEL_SETTINGS))
        async with self._opening:
            if key not in self._providers:
                # Its server outlives the session that asked first, so it has its own spawner.
                own = Project(config, project.warn)
                provider = await open_provider(config, lambda: own.spawner, own.trust, own.warn)
                self._cleanup.push_async_callback(own.aclose)
                self._cleanup.push_async_callback(provider.aclose)
                self._providers[key] = provider
        return self._providers[key]

    def _session(
        self, project: Project, folder: Path, provider: Provider, log: EventLog, interactive: bool
    ) -> Session:
        session = Session(
            folder=folder,
            config=project.config,
            provider=provider,
            policy=project.policy,
            redact=project.redactor,
            log=log,
            interactive=interactive,
        )
        self.sessions[session.id] = session
        session.cleanup.callback(self.sessions.pop, session.id, None)
        project.scratch.append(session.scratch)

        async def switch(name: str) -> None:
            config = for_model(session.config, name)
            session.switch(await self.provider(config, project), config)

        session.extensions += [
            SessionCommands(session, project.sessions, switch),
            *features(self, session, project),
        ]
        return session


def for_model(config: Config, name: str) -> Config:
    """The settings for another model. An address and a key go only to their own provider."""
    from ferrule.providers.services import SERVICES

    def service(model: str | None) -> str:
        prefix = (model or "").partition("/")[0].lower()
        return prefix if prefix in SERVICES else ""

    current = service(config.settings.model) or "openai-compat" * bool(config.settings.base_url)
    if service(name) in ("", current):
        return config.changed(model=name if service(name) or not current else f"{current}/{name}")
    return config.changed(model=name, base_url=None, api_key=None)


def _folder(project: Project, resume: str | None) -> Path:
    if resume is None:
        return project.sessions.new()
    return project.sessions.latest() if resume == LATEST else project.sessions.find(resume)


def _open_log(project: Project, folder: Path, *, resumed: bool, parent: str = "") -> EventLog:
    journal = Journal(folder, project.redactor)
    past: list[Event] = journal.recover(project.warn) if resumed else []
    log = EventLog(journal, past)
    try:
        if not past:
            log.emit(Opened(VERSION, folder.name, str(project.config.places.workspace), parent))
        close_open_ends(log)
    except BaseException:
        log.close()
        raise
    return log


class _NoModel:
    """Lets commands that list tools or faults work while no model does."""

    def __init__(self, config: Config) -> None:
        self.info = ModelInfo("none", 32_768, config.settings.prompt or "lean")

    def encode(self, request: Request) -> bytes:
        return request.system.encode()

    def stream(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        raise ModelSetupError("This session was opened without a model.")

    async def aclose(self) -> None:
        return None
