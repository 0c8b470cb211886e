"""The slash commands that are about the session itself."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

from ferrule.config import Config
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Configured, Leave
from ferrule.contracts.extension import CommandOutcome, Extension, SlashCommand
from ferrule.contracts.models import Provider
from ferrule.core.commands import commands_of
from ferrule.core.context import LiveContext
from ferrule.journal import SessionStore, renamed

Blocks = Sequence[Block]

_EFFORTS = "[off|low|medium|high|xhigh|max]"
_GATES = (
    "reading, searching, tasks and subagents",
    "also writing files and scheduling",
    "also shell, network, MCP, harnesses and capability changes",
    "also unsandboxed commands",
)
_PERMS = {
    "ask": "commands and fetches ask first",
    "auto": "commands run unasked, in the sandbox with no network and no secret files",
    "allow": "only outside paths, secrets and lasting changes ask",
    "yolo": "nothing asks",
}


def told_in_words(told: Mapping[str, object]) -> str:
    """What a session that opens has been told by its commands, if anything."""
    settings = [
        f"{name} {told[name]}" for name in ("model", "effort", "gate", "perms") if name in told
    ]
    return f"This session keeps its own settings: {', '.join(settings)}." if settings else ""


class SessionCommands(Extension):
    def __init__(
        self,
        session: LiveContext,
        store: SessionStore,
        present: Callable[[], Config],
        provider_named: Callable[[str], Awaitable[Provider]],
    ) -> None:
        self._session = session
        self._store = store
        self._present = present
        self._provider_named = provider_named

    def commands(self) -> Sequence[SlashCommand]:
        return (
            SlashCommand("help", "List the commands", self._help),
            SlashCommand("new", "Start a new session", self._new),
            SlashCommand("clear", "The same as /new", self._new),
            SlashCommand("rename", "Give this session a name", self._rename, "NAME"),
            SlashCommand("resume", "List stored sessions, or open one", self._resume, "[ID]"),
            SlashCommand("fork", "Go on in a copy of this session", self._fork),
            SlashCommand("model", "Show or switch the model", self._model, "[PROVIDER/NAME]"),
            SlashCommand("effort", "Show or set how hard the model thinks", self._effort, _EFFORTS),
            SlashCommand("providers", "Show each provider's state", self._providers),
            SlashCommand("gate", "Show or set the ceiling for tools", self._gate, "[0-3]"),
            SlashCommand(
                "perms", "Show or set what asks first", self._perms, "[ask|auto|allow|yolo]"
            ),
            SlashCommand("context", "Show what the next request holds", self._context),
            SlashCommand(
                "compact", "Summarise the conversation now", self._compact, "[WHAT TO KEEP]"
            ),
            SlashCommand("quit", "Leave", self._quit),
            SlashCommand("exit", "The same as /quit", self._quit),
        )

    async def _help(self, _: str) -> Blocks:
        rows = tuple(
            (f"{'' if it.name == '!' else '/'}{it.name} {it.usage}".strip(), it.help)
            for it in commands_of(self._session.extensions)
            if it.listed
        )
        skills = TextBlock("/ID TEXT runs a skill, and $ID in a prompt loads one.")
        return (TableBlock(("Command", "Does"), rows), skills)

    async def _new(self, _: str) -> Leave:
        return Leave("new")

    async def _quit(self, _: str) -> Leave:
        return Leave("quit")

    async def _rename(self, title: str) -> Blocks:
        self._session.emit(event := renamed(title))
        return (TextBlock(f"This session is now called {event.title}."),)

    async def _resume(self, wanted: str) -> CommandOutcome:
        if wanted:
            return Leave("resume", self._store.find(wanted).name)
        rows = tuple((it.id, it.title) for it in self._store.summaries()[:50])
        return (TableBlock(("Session", "Title"), rows) if rows else TextBlock("None yet."),)

    async def _fork(self, _: str) -> Leave:
        session = self._session
        if not session.log.is_stored:
            raise FerruleError("There is nothing to fork yet.")
        copy = await session.run_exclusive(
            lambda: asyncio.to_thread(self._store.fork, session.folder, session.notify)
        )
        return Leave("fork", copy.name, f"Session {copy.name} is a copy of {session.id}.")

    async def _model(self, name: str) -> Blocks:
        async def switch() -> None:
            self._session.agent.use(await self._provider_named(name))

        if name:
            await self._session.run_exclusive(switch)
        model = self._session.model
        return (TextBlock(f"{model.name}: window {model.window_text}, tier {model.tier}."),)

    async def _effort(self, value: str) -> Blocks:
        if value:
            checked = self._present().changed(effort=value)
            self._session.emit(Configured(effort=checked.settings.effort))
        if effort := self._session.agent.own_spec.effort:
            return (TextBlock(f"Effort is {effort}, or the nearest level that the model takes."),)
        return (TextBlock(f"Effort is left to the model. /effort {_EFFORTS} sets it."),)

    async def _providers(self, _: str) -> Blocks:
        from ferrule.providers import states_table, survey

        states = await survey(self._present())
        return (states_table(states),)

    async def _gate(self, value: str) -> Blocks:
        if value:
            self._session.emit(Configured(gate=self._present().changed(gate=value).settings.gate))
        gate = self._session.agent.own_spec.gate
        return (TextBlock(f"Gate {gate}: {_GATES[gate]}."),)

    async def _perms(self, value: str) -> Blocks:
        if value:
            checked = self._present().changed(perms=value)
            self._session.emit(Configured(perms=checked.settings.perms))
        perms = self._session.agent.own_spec.perms
        return (TextBlock(f"Permissions are {perms}: {_PERMS[perms]}."),)

    async def _context(self, _: str) -> Blocks:
        from ferrule.core.report import report

        return report(self._session.requests).blocks()

    async def _compact(self, focus: str) -> Blocks:
        session = self._session
        if not await session.run_exclusive(lambda: session.loop.compact(forced=True, focus=focus)):
            raise FerruleError("There is nothing to compact yet: a summary would be no shorter.")
        return ()
