"""One project's servers and the session that guards them, shared by all of its clients."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from msgspec import Struct

from ferrule.app import Host, Project
from ferrule.app.features import mcp_sources
from ferrule.config.key_store import KeyStore
from ferrule.contracts.events import Event, Notice, Progress, Question
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Answer
from ferrule.contracts.tools import Output, Tool
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.server import McpServer
from ferrule.features.mcp.server_set import ServerSet
from ferrule.gateway.offer import Offer
from ferrule.mcpclient.own_gateway import is_gateway
from ferrule.mcpclient.peer import OnProgress

_FILES_SECONDS = 1.0
"""Files of servers are read again after so long. The catalog is looked at for every request."""


class Requester(Struct, eq=False):
    """The way back to the client that has made a request."""

    progress: OnProgress | None = None
    ask: Callable[[Question], Awaitable[Answer | None]] | None = None
    unasked: str = ""
    """The title of a question that could not be put to it."""


class _OpenCall(Struct, eq=False):
    id: str
    tool: Tool
    requester: Requester


_making: ContextVar[_OpenCall] = ContextVar("gateway_call")


class Gateway:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._host = Host()
        self.session = self._host.open_for_calls(project, self)
        services = (project.config, project.trust, project.spawner, project.redactor)
        context = ServerContext(self.session.context, *services)
        self._servers = ServerSet(context, *mcp_sources(project), self._changed)
        self._offer = Offer(self._servers, [], self.session.context)
        self._is_stale = True
        self._assigned: object = None
        self._files_read = -_FILES_SECONDS
        self._open: dict[str, _OpenCall] = {}
        self._numbers = itertools.count(1)

    async def offer(self, *, thorough: bool = True) -> Offer:
        """What is granted now. It is the same object until that changes."""
        assigned = self.project.assigned.servers()
        if thorough or time.monotonic() > self._files_read + _FILES_SECONDS:
            self._files_read = time.monotonic()
            KeyStore(self.project.config.places, self.project.warn).hide_all(
                self.project.redactor.add
            )
            self._servers.read_files()
            waiting = [it for it in self._usable() if it.trusted and it.awaits_variable]
            await asyncio.gather(*(it.connect_and_review() for it in waiting if not it.fault))
        elif assigned is not self._assigned:
            self._servers.refresh()
        self._assigned = assigned
        if self._is_stale:
            self._is_stale = False
            if not self._offer.is_current(servers := self._usable()):
                self._offer = Offer(self._servers, servers, self.session.context)
        return self._offer

    async def call(self, tool: Tool, arguments: Json, requester: Requester) -> Output:
        """Passes a call through the pipeline. Its progress and questions go to the requester."""
        call = _OpenCall(f"gateway_{next(self._numbers)}", tool, requester)
        self._open[call.id] = call
        token = _making.set(call)
        try:
            return await self.session.call_tool(
                tool, arguments, "gateway", whole=True, call_id=call.id
            )
        finally:
            _making.reset(token)
            del self._open[call.id]

    async def close(self) -> None:
        try:
            await self._servers.close()
        finally:
            await self._host.aclose()

    # What its session passes on.

    def emit(self, event: Event) -> None:
        if isinstance(event, Notice):
            self.project.warn(event.text)
        elif isinstance(event, Progress) and not event.finished:
            call = self._open.get(event.call_id)
            if call and call.requester.progress:
                message = event.label.removeprefix(call.tool.label).strip()
                call.requester.progress(event.done, event.total, message or None)

    async def ask(self, question: Question) -> Answer | None:
        if (call := self._open.get(question.call_id) or self._call_that_asks()) is None:
            return None
        ask = call.requester.ask
        if (answer := await ask(question) if ask else None) is None:
            call.requester.unasked = question.title
        return answer

    def _call_that_asks(self) -> _OpenCall | None:
        """A server's own question names no call, and comes in the task of the one that started it.

        If that call has ended, the question goes with the newest open call of the same server.
        """
        origin = _making.get(None)
        if origin and origin.id in self._open:
            return origin
        calls = reversed(self._open.values())
        return next((it for it in calls if not origin or it.tool.group == origin.tool.group), None)

    def _usable(self) -> list[McpServer]:
        """Another project's gateway is left out too, since it may name this one."""
        entries = ((it, it.source.entry) for it in self._servers.servers.values())
        return [it for it, entry in entries if not (entry.disabled or is_gateway(entry))]

    def _changed(self) -> None:
        self._is_stale = True
