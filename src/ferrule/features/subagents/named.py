"""Tells the model and the user of the defined subagents, in a fixed number of bytes."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.extension import Extension, Finding, SessionContext, SlashCommand
from ferrule.contracts.messages import Json, Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters
from ferrule.features.subagents.rights import unsupported
from ferrule.features.subagents.roster import Definition, Roster
from ferrule.search import Index
from ferrule.search.budget import shortened, wire_size
from ferrule.skillfile.locations import PromptSources

LISTING_BYTES = {"tiny": 200, "lean": 400, "full": 1_500}
MOST_ROWS = 200

_HEAD = "Subagents (give one as `agent` to the task tool):"
_CANDIDATES = 3
_SPEAKS = r"(?i)agent|delegat|@\w"


class NamedAgents(Extension):
    def __init__(self, session: SessionContext, sources: PromptSources, index: Index) -> None:
        self._session = session
        self._sources = sources
        self._index = index
        self._roster: Roster | None = None
        self._wanted: list[Definition] = []
        self._tools = (
            Tool(
                "list_agents",
                "Search the subagents by keywords.",
                parameters(query="string"),
                self._prepare,
                tier="full",
                advertised=False,
            ),
        )

    def roster(self, *, fresh: bool = True) -> Roster:
        if self._roster is None or fresh:
            places = list(self._sources.locate("agents", self._session.notify))
            if self._roster is None or self._roster.places != places:
                self._roster = Roster(self._index, places, self._session.notify)
        return self._roster

    @property
    def _waits(self) -> bool:
        """Plugins' agents were checked when they were installed, so they are read only on need."""
        return self._roster is None and self._has_only_bundled

    @cached_property
    def _has_only_bundled(self) -> bool:
        first = next(self._sources.locate("agents", self._session.notify), None)
        return first is not None and first.bundle is not None

    def tools(self) -> Sequence[Tool]:
        return self._tools if self._waits or self.roster(fresh=False).agents else ()

    def instructions(self) -> str:
        """A smaller model has no `task` tool from the start, so it hears only of what is meant."""
        tier = self._session.model.tier
        if (tier != "full" and not self._wanted) or not (agents := self.roster(fresh=False).agents):
            return ""
        first = {it.name: it for it in (*self._wanted, *(agents[:40] if tier == "full" else ()))}
        lines = _lines(first.values(), LISTING_BYTES[tier])
        rest = ["Find others with list_agents."] if len(lines) < len(agents) else []
        return "\n".join([_HEAD, *lines, *rest])

    def commands(self) -> Sequence[SlashCommand]:
        return (SlashCommand("agents", "List or search the subagents", self._show, "[WORDS]"),)

    def findings(self) -> Sequence[Finding]:
        roster, known = self.roster(), self._session.tools.known()
        files = [(it.place, unsupported(it.file, known)) for it in roster.agents]
        faults = [Finding("agents", "warning", fault) for fault in roster.faults]
        return self._sources.findings("agents", files) + faults

    async def on_input(self, prompt: Prompt) -> None:
        session = self._session
        if self._waits and session.model.tier != "full" and not re.search(_SPEAKS, prompt.text):
            return
        roster = self.roster(fresh=session.turns > 1 or session.interactive)
        if not roster.agents or prompt.source in ("job", "ferrule"):
            return
        self._wanted = await self._meant(roster, prompt.text)
        system = session.system_prompt
        if self._wanted:
            session.tools.offer(["task"])
        if system and (new := [it for it in self._wanted if f"\n- {it.name}:" not in system]):
            session.note(Note("\n".join([_HEAD, *_lines(new, LISTING_BYTES["lean"])])))

    async def _meant(self, roster: Roster, text: str) -> list[Definition]:
        speaks_of_one = re.search(_SPEAKS, text)
        if not speaks_of_one and self._session.model.tier != "full":
            return []
        words = re.findall(r"[\w-]+(?::[\w-]+)*", text[:20_000]) if speaks_of_one else []
        found = [agent for word in words if (agent := roster.find(word))]
        found += await self._index.offload(lambda: roster.matches(text, _CANDIDATES))
        return list({it.name: it for it in found}.values())[:_CANDIDATES]

    def _prepare(self, arguments: Json) -> PreparedCall:
        query = (arguments.get("query") or "").strip()

        async def run() -> Output:
            lines = _lines(await self._search(query, 10), 3_000)
            self._session.tools.offer(["task"])
            return Output("\n".join([_HEAD, *lines]) if lines else "No agent matches.")

        return PreparedCall(one_line(query), run, parallel=True)

    async def _search(self, query: str, limit: int) -> list[Definition]:
        roster = self.roster()
        if not query:
            return roster.agents[:limit]
        return await self._index.offload(lambda: roster.search(query, limit))

    async def _show(self, words: str) -> Sequence[Block]:
        found = await self._search(words, 20 if words else MOST_ROWS)
        if not found:
            return [
                TextBlock(
                    "No agent matches." if words else "No agents. They go in .ferrule/agents."
                )
            ]
        rows = tuple(
            (
                it.name,
                "all"
                if it.file.tools is None
                else one_line(", ".join(it.file.tools), 40) or "none",
                one_line(it.file.description),
            )
            for it in found
        )
        blocks: list[Block] = [TableBlock(("agent", "tools", "description"), rows)]
        if not words and (rest := len(self.roster(fresh=False).agents) - len(rows)):
            blocks.append(TextBlock(f"{rest:,} more. Search them with /agents WORDS."))
        return blocks


def _lines(agents: Iterable[Definition], room: int) -> list[str]:
    lines, listed = [], list(agents)
    each = max(room // max(len(listed), 1), 120)
    for agent in listed:
        line = shortened(f"- {agent.name}: {agent.file.description}", min(each, 400, room - 2))
        if not line.startswith(f"- {agent.name}:"):
            break
        room -= wire_size(line) + 2
        lines.append(line)
    return lines
