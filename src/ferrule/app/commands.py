"""The slash commands that are about the session itself."""

from collections.abc import Callable, Sequence
from typing import Literal

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Leave
from ferrule.contracts.extension import Extension, SlashCommand
from ferrule.core import Session
from ferrule.core.compaction import compact
from ferrule.core.inbox import Work
from ferrule.journal import SessionStore

Blocks = Sequence[Block]

_GATES = (
    "reading, searching, tasks and subagents",
    "also writing files and scheduling",
    "also shell, network, MCP, harnesses and capability changes",
    "also unsandboxed commands",
)
_PERMS = {
    "ask": "commands and fetches ask first",
    "allow": "only outside paths, secrets and lasting changes ask",
    "yolo": "nothing asks",
}


class SessionCommands(Extension):
    def __init__(
        self, session: Session, store: SessionStore, switch: Callable[[str], Work]
    ) -> None:
        self._session = session
        self._store = store
        self._switch = switch

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("help", "List the commands", self._help),
            SlashCommand("new", "Start a new session", lambda _: self._leave("new")),
            SlashCommand("resume", "List stored sessions, or open one", self._resume, "[ID]"),
            SlashCommand("model", "Show or switch the model", self._model, "[PROVIDER/NAME]"),
            SlashCommand("providers", "Show each provider's state", self._providers),
            SlashCommand("gate", "Show or set the ceiling for tools", self._gate, "[0-3]"),
            SlashCommand("perms", "Show or set what asks first", self._perms, "[ask|allow|yolo]"),
            SlashCommand("context", "Show what the next request holds", self._context),
            SlashCommand("compact", "Summarise the conversation now", self._compact),
            SlashCommand("quit", "Leave", lambda _: self._leave("quit")),
        )

    async def _help(self, _: str) -> Blocks:
        rows = tuple(
            (f"{'/' * (command.name != '!')}{command.name} {command.usage}".strip(), command.help)
            for command in self._session.commands()
            if command.listed
        )
        skills = TextBlock("/ID TEXT runs a skill, and $ID in a prompt loads one.")
        return (TableBlock(("Command", "Does"), rows), skills)

    async def _leave(self, to: Literal["quit", "new", "resume"], session_id: str = "") -> Blocks:
        self._session.emit(Leave(to, session_id))
        return ()

    async def _resume(self, wanted: str) -> Blocks:
        if wanted:
            return await self._leave("resume", self._store.find(wanted).name)
        rows = tuple((it.id, it.title) for it in self._store.summaries()[:50])
        return (TableBlock(("Session", "First prompt"), rows) if rows else TextBlock("None yet."),)

    async def _model(self, name: str) -> Blocks:
        if name:
            await self._session.inbox.run_exclusive(self._switch(name))
        model = self._session.model
        return (TextBlock(f"{model.name}: window {model.window:,} tokens, tier {model.tier}."),)

    async def _providers(self, _: str) -> Blocks:
        from ferrule.providers import states_table, survey

        return (states_table(await survey(self._session.config)),)

    async def _gate(self, value: str) -> Blocks:
        policy = self._session.policy
        if value:
            policy.gate = self._session.config.changed(gate=value).settings.gate
        return (TextBlock(f"Gate {policy.gate}: {_GATES[policy.gate]}."),)

    async def _perms(self, value: str) -> Blocks:
        policy = self._session.policy
        if value:
            policy.perms = self._session.config.changed(perms=value).settings.perms
        return (TextBlock(f"Permissions are {policy.perms}: {_PERMS[policy.perms]}."),)

    async def _context(self, _: str) -> Blocks:
        from ferrule.core.context import report

        return report(self._session).blocks()

    async def _compact(self, _: str) -> Blocks:
        if not await self._session.inbox.run_exclusive(compact(self._session, forced=True)):
            raise FerruleError("There is nothing to compact yet.")
        return ()
