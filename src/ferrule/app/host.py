"""Opens sessions, and owns what they share."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Self

from ferrule.app.commands import SessionCommands, told_in_words
from ferrule.app.fallback import Fallback
from ferrule.app.features import Wiring, features
from ferrule.app.models import NoModel, Providers, for_model
from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.contracts.advice import Screen, shown_on
from ferrule.contracts.errors import ModelError
from ferrule.contracts.events import Configured, Opened
from ferrule.contracts.extension import Extension
from ferrule.contracts.messages import Json
from ferrule.contracts.models import Provider
from ferrule.core import Session
from ferrule.core.context import LiveContext
from ferrule.core.event_log import EventLog
from ferrule.core.questions import Attendant
from ferrule.journal import VERSION, Journal, read_journal

LATEST = "latest"
"""As `resume`: the workspace's newest session."""


class Host:
    def __init__(
        self, clock: Callable[[], float] = time.time, *, at_terminal: bool = False
    ) -> None:
        self.clock = clock
        """The time by which schedules fire."""
        self._at_terminal = at_terminal
        """Its user types at this machine's terminal, so a `!command` is theirs."""
        self.sessions: dict[str, Session] = {}
        """The open ones, without subagents."""
        self._providers = Providers()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        try:
            await asyncio.gather(*(session.close() for session in list(self.sessions.values())))
        finally:
            await self._providers.aclose()

    async def open(
        self,
        config: Config,
        *,
        resume: str | None = None,
        fork: bool = False,
        told: Configured | None = None,
        interactive: bool = True,
        extensions: Sequence[Extension] = (),
        servers: Mapping[str, Json] | None = None,
        screen: Screen = "chat",
    ) -> Session:
        """A new session, a stored one, or with `fork` a copy of that.

        `told` is what a new one takes over from another. With `interactive`, somebody answers
        its questions. `servers` are more MCP servers, as in `mcp.json`. Advice is worded
        for `screen`, or with nobody there for the command line.
        """
        with shown_on(screen if interactive else "command"):
            early = list(config.warnings)
            session: Session | None = None

            def warn(text: str) -> None:
                (session.context.notify if session else early.append)(text)

            project = Project(config, warn, servers)
            if interactive:
                project.config = project.attended_config()
            folder = _folder(project, resume)
            if resume is not None:
                store = project.sessions
                folder = store.fork(folder, project.warn) if fork else store.adopt(folder)
            log = _open_log(project, folder, resumed=resume is not None, told=told)
            try:
                provider = await self._provider(project, log)
                session = self._session(project, folder, log, provider, interactive)
            except BaseException:
                log.close()
                raise
            self.sessions[session.id] = session
            session.cleanup.callback(self.sessions.pop, session.id, None)
            session.cleanup.push_async_callback(project.aclose)
            session.context.extensions += extensions
            for text in early:
                warn(text)
            if words := told_in_words(log.lasting.configured):
                session.context.notify(words, "info")
            if resume is not None:
                session.context.restore()
                before, now = log.history.instructed, provider.info.name
                if (
                    before
                    and before.model != now
                    and "model" not in {*config.flags, *log.lasting.configured}
                ):
                    warn(f"This session last used {before.model}, and goes on with {now}.")
            session.started()
            return session

    async def open_unattended(self, config: Config) -> Session:
        return await self.open(config, interactive=False)

    def open_for_calls(self, project: Project, attendant: Attendant | None = None) -> Session:
        """A session with no model, for a front end that makes the calls itself.

        It has no tools of its own. Its extensions only guard each call, and are never started.
        """
        folder = project.sessions.new()
        log = _open_log(project, folder, resumed=False, told=None)
        model, interactive = _no_model(project), attendant is not None
        session = self._session(project, folder, log, model, interactive, chat=False)
        if attendant:
            session.context.attend(attendant)
        self.sessions[session.id] = session
        session.cleanup.callback(self.sessions.pop, session.id, None)
        return session

    async def _provider(self, project: Project, log: EventLog) -> Provider:
        name = log.lasting.configured.get("model")
        try:
            return await self._providers.get(for_model(project.config, name), project)
        except ModelError as error:
            if name is None:
                raise
            reason = f"This session's model, {name}, cannot be used. {error} /model sets another."
            project.warn(reason)
            return NoModel(project.config, f"{name} (unavailable)", reason)

    @asynccontextmanager
    async def _open_child(
        self, project: Project, parent: LiveContext, told: Configured, worktree: str = ""
    ) -> AsyncIterator[LiveContext]:
        if worktree:
            from ferrule.app.worktrees import child_project

            async with (
                child_project(project, parent, worktree) as own,
                self._open_child(own, parent, told) as inside,
            ):
                yield inside
            return
        provider = parent.agent.provider
        if told.model:
            provider = await self._named_provider(project, parent, told.model)
        folder = project.sessions.new(parent.folder)
        log = _open_log(project, folder, resumed=False, told=told, parent=parent.id)
        child = self._session(project, folder, log, provider, parent.interactive, parent)
        try:
            yield child.context
        finally:
            await child.close()

    async def _named_provider(self, project: Project, context: LiveContext, name: str) -> Provider:
        """Opens a model by name. A bare name is one of the session's present provider."""
        whole = for_model(_present(project, context), name).settings.model
        return await self._providers.get(for_model(project.config, whole), project)

    def _session(
        self,
        project: Project,
        folder: Path,
        log: EventLog,
        provider: Provider,
        interactive: bool,
        parent: LiveContext | None = None,
        *,
        chat: bool = True,
    ) -> Session:
        """Every session is put together here. A parent's rights cap those of its child."""
        context = LiveContext(
            folder=folder,
            config=project.config,
            provider=provider,
            policy=project.policy,
            redact=project.redactor,
            log=log,
            interactive=interactive,
            parent=parent,
        )
        present = partial(_present, project, context)
        if parent is None:
            project.scratch.append(context.scratch)
            named = partial(self._named_provider, project, context)
            context.extensions.append(SessionCommands(context, project.sessions, present, named))
        if fallback := project.config.settings.fallback_model:
            other = partial(self._providers.get, for_model(project.config, fallback), project)
            context.extensions.append(Fallback(context, other))
        wiring = Wiring(
            session=context,
            project=project,
            parent=parent,
            chat=chat,
            present=present,
            clock=self.clock,
            at_terminal=self._at_terminal,
            open_child=partial(self._open_child, project, context),
            open_unattended=self.open_unattended,
        )
        context.extensions += features(wiring)
        return Session(context)


@asynccontextmanager
async def inspect(
    project: Project, *, model: bool = False, resume: str | None = None
) -> AsyncIterator[LiveContext]:
    """A session to look at: nothing is started or stored. `model` asks the real one."""
    folder = _folder(project, resume)
    log = EventLog(None, read_journal(project.sessions.journal(folder.name))[0] if resume else [])
    log.lasting.forget(project.config.flags)
    async with Host() as host:
        provider = await host._provider(project, log) if model else _no_model(project)
        session = host._session(project, folder, log, provider, interactive=False)
        try:
            yield session.context
        finally:
            await session.close()


def _no_model(project: Project) -> Provider:
    return NoModel(project.config, "none", "No model was asked for.")


def _present(project: Project, context: LiveContext) -> Config:
    """The settings, with the session's model and rights as they are now."""
    config, spec = (
        for_model(project.config, context.log.lasting.configured.get("model")),
        context.spec,
    )
    return config.changed(gate=spec.gate, perms=spec.perms, effort=spec.effort)


def _folder(project: Project, resume: str | None) -> Path:
    if resume is None:
        return project.sessions.new()
    return project.sessions.latest() if resume == LATEST else project.sessions.find(resume)


def _open_log(
    project: Project, folder: Path, *, resumed: bool, told: Configured | None, parent: str = ""
) -> EventLog:
    journal = Journal(folder, project.redactor)
    log = EventLog(journal, journal.recover(project.warn) if resumed else [])
    try:
        last, workspace = log.lasting.opened[-1:], str(project.config.places.workspace)
        if [(it.version, it.session_id, it.workspace) for it in last] != [
            (VERSION, folder.name, workspace)
        ]:
            log.emit(Opened(VERSION, folder.name, workspace, parent))
        log.lasting.forget(project.config.flags)
        if told and told != Configured():
            log.emit(told)
        log.close_open_ends()
    except BaseException:
        log.close()
        raise
    return log
