"""How MCP joins a session. With no server set up, nothing else of the feature is imported."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.config.files import read_text
from ferrule.config.key_store import KeyStore
from ferrule.config.other_agents import server_files
from ferrule.config.trust import Trust, project_server_files
from ferrule.contracts.blocks import Block
from ferrule.contracts.extension import (
    Extension,
    Finding,
    SessionContext,
    SlashCommand,
)
from ferrule.contracts.messages import Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.served import ServedSkill
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.tools import Call, Output, Tool
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.features.mcp.session_servers import SessionServers
    from ferrule.mcpclient import AssignedServer, ServerEntry


class _Offering(Extension):
    """Tools, and their servers' instructions: in the prompt if they fit, else with a result."""

    def __init__(self, session: SessionContext) -> None:
        self._session = session
        self._in_prompt: dict[str, str] = {}

    def servers(self) -> "SessionServers | None":
        raise NotImplementedError

    def tools(self) -> Sequence[Tool]:
        return servers.tools() if (servers := self.servers()) else ()

    def skills(self) -> Sequence[ServedSkill]:
        return servers.skills() if (servers := self.servers()) else ()

    def instructions(self) -> str:
        self._in_prompt = (
            servers.standing(self._session.model.tier) if (servers := self.servers()) else {}
        )
        return "\n\n".join(self._in_prompt.values())

    def shares(self, system_prompt: str) -> Mapping[str, int]:
        notes = self._session.pinned_notes().items()
        told = {key[4:]: it.text for key, it in notes if key.startswith("mcp:")} | self._in_prompt
        return {f"server {name}": len(text.encode()) for name, text in told.items() if text}

    async def after_tool(self, call: Call, output: Output) -> Output:
        servers, server = self.servers(), call.tool.group
        if not (servers and call.label.startswith("mcp:")):
            return output
        note = Note(servers.instructions(server, self._session.model.share(0.05)), f"mcp:{server}")
        told = (
            self._session.pinned_notes().get(note.key) == note
            or self._in_prompt.get(server) == note.text
        )
        return output if told or not note.text else replace(output, notes=(*output.notes, note))


class Mcp(_Offering):
    def __init__(
        self,
        session: SessionContext,
        config: Config,
        trust: Trust,
        spawner: Spawner,
        redactor: Redactor,
        assigned: "Callable[[], Sequence[AssignedServer]]",
        extra: "Mapping[str, ServerEntry]",
    ) -> None:
        super().__init__(session)
        self._config = config
        self._services = (trust, spawner, redactor)
        self._redactor = redactor
        self._assigned = assigned
        self._extra = extra
        for name in config.settings.mcp_config:
            read_text(config.places.resolve(name))  # A mistake in a flag stops the run at once.
        self._servers: SessionServers | None = None
        self._looked = False

    def servers(self) -> "SessionServers | None":
        # A session that is only looked at never starts, and must name what is held all the same.
        if (
            not self._looked
            and (servers := self._look(files=True))
            and not self._session.interactive
        ):
            servers.name_held()
        return self._servers

    async def start(self) -> None:
        if servers := self._look(files=True):
            await servers.take_up_new()

    async def on_input(self, prompt: Prompt) -> None:
        # Another process may have stored a key since the last prompt.
        KeyStore(self._config.places, self._session.notify).hide_all(self._redactor.add)
        if servers := self._look(files=True):
            await servers.take_up_new()

    async def before_step(self) -> None:
        if servers := self._look(files=False):
            await servers.take_up_new()
            servers.announce()

    def restore(self) -> None:
        if self._servers:
            self._servers.restore()

    async def close(self) -> None:
        if self._servers:
            await self._servers.close()

    def commands(self) -> Sequence[SlashCommand]:
        usage = "[NAME | approve|revoke|restart|login|logs|reach NAME]"
        own = SlashCommand("mcp", "Show or manage the MCP servers", self._slash, usage)
        keys = SlashCommand(
            "secret", "Show or change stored keys", self._secret, "[set NAME | remove NAME]"
        )
        return (own, keys, *(servers.commands() if (servers := self.servers()) else ()))

    def findings(self) -> Sequence[Finding]:
        return servers.findings() if (servers := self.servers()) else ()

    def unavailable(self) -> Sequence[LeftOut]:
        return self._servers.unavailable() if self._servers else ()

    async def _slash(self, line: str) -> Sequence[Block]:
        return await (self._look(files=True) or self._build()).slash(line)

    async def _secret(self, line: str) -> Sequence[Block]:
        return await (self._look(files=True) or self._build()).secret(line)

    def _look(self, *, files: bool) -> "SessionServers | None":
        self._looked = True
        if self._servers:
            (self._servers.server_set.read_files if files else self._servers.server_set.refresh)()
        elif self._assigned() or (files and self._is_configured()):
            self._build()
        return self._servers

    def _is_configured(self) -> bool:
        places = self._config.places
        return bool(
            self._extra
            or self._config.settings.mcp_config
            or project_server_files(places)
            or server_files(places)
            or (not self._config.settings.bare and places.user_file("mcp.json").exists())
        )

    def _build(self) -> "SessionServers":
        from ferrule.features.mcp.context import ServerContext, ask_to_log_in
        from ferrule.features.mcp.session_servers import SessionServers

        login = partial(ask_to_log_in, self._session) if self._session.interactive else None
        context = ServerContext(self._session, self._config, *self._services, login)
        self._servers = SessionServers(self._session, context, self._assigned, self._extra)
        self._servers.server_set.read_files()
        return self._servers


class SharedMcp(_Offering):
    """For a subagent: its parent's connections and approvals."""

    def __init__(self, session: SessionContext, parent: Mcp) -> None:
        super().__init__(session)
        self._parent = parent

    def servers(self) -> "SessionServers | None":
        return self._parent.servers()
