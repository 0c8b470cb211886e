"""A server's reach in a session: its sandbox, the questions about new hosts, and changes."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.catalog.storage.grants import ServerGrant
from ferrule.catalog.types.decisions import answered_reach, host_question, reach_question
from ferrule.catalog.types.descriptor import RequestedGrants
from ferrule.config.places import Places
from ferrule.contracts.errors import Denied, FerruleError
from ferrule.contracts.events import Contacted
from ferrule.contracts.operations import Answer
from ferrule.contracts.reach import UNCONFINED, Destination, Reach
from ferrule.contracts.tools import running_call
from ferrule.features.mcp.context import ServerContext
from ferrule.features.mcp.sources import ServerSource
from ferrule.mcpclient.reach import in_words, label_of, portable, proposed, refuse_missing
from ferrule.system.network.gate import HostGate

if TYPE_CHECKING:
    from ferrule.mcpclient.sandbox import ServerSandbox

_READ_ONLY = r"Read-only file system|readonly database|\bEROFS\b"
_MISSING = r"No such file|Permission denied|\bE(NOENT|ACCES)\b"


class ServerReach:
    """`stored` is called once the grant has been changed."""

    def __init__(
        self,
        source: ServerSource,
        context: ServerContext,
        grant: ServerGrant,
        stored: Callable[[], None],
    ) -> None:
        self.gate = HostGate(self._judge, self._record)
        self._calls = 0
        self._call_id = ""
        """Of the newest call, which a connection is taken to belong to."""
        self._source = source
        self._context = context
        self._grant = grant
        self._stored = stored
        self._sandbox: ServerSandbox | None = None
        self._declined: dict[Destination, Answer] = {}

    @property
    def current(self) -> Reach | None:
        """None for a remote server, and for one that was set up without a reach."""
        granted, entry = self._grant.current.reach, self._source.entry
        if not entry.command:
            return None
        if self._source.assigned or entry.reach is None or entry.reach.unconfined:
            return granted if self._source.assigned else granted or entry.reach
        return entry.reach.plus(granted or Reach())

    @property
    def is_unconfined(self) -> bool:
        reach = self.current
        return bool(self._source.entry.command) and (reach is None or reach.unconfined)

    @property
    def can_confine(self) -> bool:
        return self._context.spawner.confines()

    @property
    def writes(self) -> bool:
        return bool(self.current and self.current.write)

    @property
    def places(self) -> Places:
        return self._source.config_in(self._context.config).places

    @property
    def proposal(self) -> Reach:
        return proposed(self._source.entry, self.places, self._context.config.env)

    def in_words(self, reach: Reach | None = None) -> str:
        if not self._source.entry.command:
            return ""
        return in_words(reach or self.current, self._context.spawner.sandbox.server_gaps())

    @property
    def label(self) -> str:
        return label_of(self.in_words())

    def command(self, *flags: str) -> str:
        """The command line that changes its reach by these flags."""
        verb = "capability assign" if self._source.assigned else "mcp approve"
        return f"`ferrule {verb} {shlex.join([self._source.name, *flags])}`"

    def change(self, reach: Reach | None) -> None:
        self._grant.set_reach(reach)
        self._stored()

    async def edit(self) -> None:
        """Shows the reach in a form, and stores what the user makes of it."""
        self._require_local()
        name = self._source.name
        shown = self.proposal if self.is_unconfined or not self.current else self.current
        answer = await self._context.user.ask(reach_question(name, shown, self.in_words()))
        if answer and (wanted := answered_reach(answer)):
            self._store(portable(wanted, self.places.workspace, self.places))

    def apply(self, request: RequestedGrants) -> None:
        """Stores what the command line's flags ask for."""
        self._require_local()
        given = portable(
            request.reach or Reach(), self._context.config.places.workspace, self.places
        )
        if self.is_unconfined and not (request.confine and request.reach):
            given = given.plus(self.proposal.without(given))
        elif not request.confine:
            given = (self._grant.current.reach or Reach()).plus(given)
        self._store(UNCONFINED if request.unconfined else given)

    def _require_local(self) -> None:
        if not self._source.entry.command:
            raise FerruleError(f"MCP server {self._source.name} runs elsewhere, and has no reach.")

    def _store(self, wanted: Reach) -> None:
        """What an entry's own `reach` has stays, since only its file can take that back."""
        source = self._source
        refuse_missing(wanted.without(self.current or Reach()), self.places)
        written = None if source.assigned else source.entry.reach
        if written and not written.unconfined:
            written = portable(written, self.places.workspace, self.places)
            if wanted.unconfined:
                raise FerruleError(f"The entry of {source.name} has a reach. Remove it there.")
            wanted = wanted.without(written)
        self.change(wanted)

    def new_sandbox(self) -> "ServerSandbox | None":
        self._declined.clear()
        self.gate.forget()
        if (reach := self.current) is None:
            self._sandbox = None
            return None
        from ferrule.mcpclient.sandbox import ServerSandbox, private_home

        source, context, places = self._source, self._context, self.places
        assigned = source.assigned
        home = private_home(places, source.name, assigned.owner if assigned else source.scope)
        own = assigned.own_folders if assigned else ()
        services = (context.spawner, context.redactor)
        self._sandbox = ServerSandbox(reach, home, own, places, *services, self.gate)
        return self._sandbox

    async def needs_restart(self) -> bool:
        """Whether the running server can reach other files than it would now be given."""
        sandbox, now = self._sandbox, self.current
        if sandbox is None or now is None:
            return sandbox is not None or now is not None
        was = sandbox.reach
        is_filtered = not self._context.spawner.sandbox.why_not_filtered()
        if is_filtered and set(was.hosts) <= set(now.hosts):
            sandbox.reach = was = replace(was, hosts=now.hosts)
        return was != now or (not now.unconfined and await sandbox.is_outdated())

    @contextmanager
    def during_call(self) -> Iterator[None]:
        """What was allowed once lasts until the next call that runs alone."""
        call = running_call.get(None)
        self._call_id = call.id if call else ""
        if not self._calls:
            self.gate.forget()
        self._calls += 1
        try:
            yield
        except asyncio.CancelledError:
            self.gate.withdraw_questions()
            raise
        finally:
            self._calls -= 1

    def file_hint(self, failure: str) -> str:
        """What to tell the model if a failed call seems to have met the limits of its files."""
        if not (self.current and not self.is_unconfined and self.can_confine):
            return ""
        if re.search(_READ_ONLY, failure[:4_000]):
            return f"The server is confined. {self.command('--allow-write', 'DIR')} lets it write."
        paths = re.findall(r"(?<![\w.:/])/[^\s\0:'\"`,]+", failure[:4_000])
        if re.search(_MISSING, failure[:4_000]) and any(map(os.path.lexists, paths)):
            return f"The server is confined. {self.command('--allow-read', 'DIR')} lets it read."
        return ""

    async def _judge(self, to: Destination) -> None:
        if rule := self._context.spawner.spec.denies_host(to):
            raise Denied(f"{rule} forbids it.")
        self._grant.reload()
        if any(map(to.fits, self.current.hosts if self.current else ())):
            return
        name, fix = self._source.name, self.command("--allow-host", str(to))
        answer = self._declined.get(to) or await self._ask(to)
        if answer is None:
            self._context.user.notify(
                f"MCP server {name} was refused a connection to {to.in_words}. Allow it with {fix}."
            )
            raise Denied(f"MCP server {name} is not granted that host.", fix)
        if answer.choice == "n":
            self._declined[to] = answer
            raise Denied(f"the user said no{f': {answer.text}' if answer.text else '.'}", fix)
        if answer.choice == "a":
            self._grant.reload()
            self.change((self._grant.current.reach or Reach()).plus(Reach(hosts=(str(to),))))

    async def _ask(self, to: Destination) -> Answer | None:
        assert self._sandbox
        question = replace(host_question(self._source.name, to), call_id=self._call_id)
        with self._sandbox.deadlines.paused():
            return await self._context.user.ask(question)

    def _record(self, to: Destination, allowed: bool) -> None:
        event = Contacted(to.host, to.port, allowed, self._call_id, self._source.name)
        self._context.user.emit(event)
