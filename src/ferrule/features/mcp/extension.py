"""How MCP joins a session. With no server set up, nothing else of the feature is imported."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.config.trust import Trust
from ferrule.contracts.blocks import Block
from ferrule.contracts.extension import Extension, Finding, SessionContext, SlashCommand
from ferrule.contracts.messages import Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.tools import Call, Output, Tool
from ferrule.system.redact import Redactor
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.features.mcp.hub import Hub
    from ferrule.mcpclient import AssignedServer, ServerEntry


class _Offering(Extension):
    """Tools, and their servers' instructions: in the prompt if they fit, else with a result."""

    def __init__(self, session: SessionContext) -> None:
        self._session = session
        self._in_prompt: dict[str, str] = {}

    def hub(self) -> "Hub | None":
        raise NotImplementedError

    def tools(self) -> Sequence[Tool]:
        return hub.tools() if (hub := self.hub()) else ()

    def instructions(self) -> str:
        self._in_prompt = hub.standing(self._session.model.tier) if (hub := self.hub()) else {}
        return "\n\n".join(self._in_prompt.values())

    async def after_tool(self, call: Call, output: Output) -> Output:
        hub, server = self.hub(), call.tool.group
        if not (hub and call.label.startswith("mcp:")):
            return output
        note = Note(hub.instructions(server, self._session.model.share(0.05)), f"mcp:{server}")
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
        self._assigned = assigned
        self._extra = extra
        self._hub: Hub | None = None
        self._looked = False

    def hub(self) -> "Hub | None":
        # A session that is only looked at never starts, and must name what is held all the same.
        if not self._looked and (hub := self._look(files=True)) and not self._session.interactive:
            hub.name_held()
        return self._hub

    async def start(self) -> None:
        if hub := self._look(files=True):
            await hub.attend()

    async def on_input(self, prompt: Prompt) -> None:
        if hub := self._look(files=True):
            await hub.attend()

    async def before_step(self) -> None:
        if hub := self._look(files=False):
            await hub.attend()
            hub.announce()

    async def close(self) -> None:
        if self._hub:
            await self._hub.close()

    def commands(self) -> Sequence[SlashCommand]:
        usage = "[NAME | approve|revoke|restart|login|logs NAME]"
        own = SlashCommand("mcp", "Show or manage the MCP servers", self._slash, usage)
        return (own, *(hub.commands() if (hub := self.hub()) else ()))

    def findings(self) -> Sequence[Finding]:
        return hub.findings() if (hub := self.hub()) else ()

    async def _slash(self, line: str) -> Sequence[Block]:
        return await (self._look(files=True) or self._build()).slash(line)

    def _look(self, *, files: bool) -> "Hub | None":
        self._looked = True
        if self._hub:
            (self._hub.fleet.read_files if files else self._hub.fleet.refresh)()
        elif self._assigned() or (files and self._is_configured()):
            self._build()
        return self._hub

    def _is_configured(self) -> bool:
        places = self._config.places
        return bool(
            self._extra
            or places.has_project_file("mcp.json")
            or os.path.lexists(places.workspace / ".mcp.json")
            or (not self._config.settings.bare and places.user_file("mcp.json").exists())
        )

    def _build(self) -> "Hub":
        from ferrule.features.mcp.hub import Hub
        from ferrule.features.mcp.setting import Setting, ask_to_log_in

        login = partial(ask_to_log_in, self._session) if self._session.interactive else None
        setting = Setting(self._session, self._config, *self._services, login)
        self._hub = Hub(self._session, setting, self._assigned, self._extra)
        self._hub.fleet.read_files()
        return self._hub


class SharedMcp(_Offering):
    """For a subagent: its parent's connections and approvals."""

    def __init__(self, session: SessionContext, parent: Mcp) -> None:
        super().__init__(session)
        self._parent = parent

    def hub(self) -> "Hub | None":
        return self._parent.hub()
