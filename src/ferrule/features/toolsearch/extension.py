"""`search_tools`, `/tools`, and schemas added for what the user has just asked."""

from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.events import Notice, Replied
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Prompt
from ferrule.contracts.text import one_line
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters
from ferrule.features.toolsearch.finder import FEW_TOOLS, ToolFinder
from ferrule.features.toolsearch.groups import groups_line
from ferrule.search import Index

MAX_ROWS = 200

_FOUND = {"tiny": 3, "lean": 5, "full": 5}
_CLEAR = {"tiny": 2, "lean": 3, "full": 5}


class ToolSearch(Extension):
    def __init__(self, session: SessionContext, index: Index) -> None:
        self._session = session
        self._index = index
        self._finder: tuple[Mapping[str, Tool], ToolFinder] | None = None
        self._tools = (
            Tool(
                "search_tools",
                "Find more tools by keywords.",
                parameters("query", query="string"),
                self._prepare,
                tier="tiny",
            ),
        )

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def instructions(self) -> str:
        named = (tool for tool in self._unsent() if tool.advertised)
        return groups_line(named, self._session.model.tier)

    def commands(self) -> Sequence[SlashCommand]:
        return (SlashCommand("tools", "List or search the tools", self._show, "[WORDS]"),)

    async def on_input(self, prompt: Prompt) -> None:
        if prompt.source in ("job", "ferrule") or not self._unsent():
            return
        limit = _CLEAR[self._session.model.tier]
        finder = self._current_finder()
        find = partial(finder.clear_matches, prompt.text, limit)
        found = find() if len(finder.tools) <= FEW_TOOLS else await self._index.offload(find)
        sent = set(self._session.tools.offered())
        if wanted := [tool.name for tool in found if tool.name not in sent]:
            offered = self._session.tools.offer(wanted)
            if added := [name for name in wanted if name in offered]:
                self._session.emit(Notice(f"Added tools that match: {', '.join(added)}."))

    async def on_empty_reply(self, prompt: Prompt, reply: Replied) -> None:
        """Ollama drops a call to a tool that was not offered, so offer the likeliest ones."""
        if reply.stop == "swallowed":
            await self._search(prompt.text)

    def _prepare(self, arguments: Json) -> PreparedCall:
        return PreparedCall(one_line(arguments["query"]), lambda: self._search(arguments["query"]))

    async def _search(self, query: str) -> Output:
        limit = _FOUND[self._session.model.tier]
        sent = set(self._session.tools.offered())
        ranked = await self._ranked(query, limit + len(sent))
        ranked = [tool for tool in ranked if tool.name != "search_tools"]
        new = [tool for tool in ranked if tool.name not in sent][:limit]
        offered = self._session.tools.offer(tool.name for tool in new)
        lines = [_result(tool, tool.name in offered, tool is new[0]) for tool in new]
        if had := [tool.name for tool in ranked[:limit] if tool.name in sent]:
            lines.append(f"You already have: {', '.join(had)}")
        if lines:
            return Output("\n".join(["Call one of these tools:", *lines]))
        return Output(f"No tool matches. Try other words. {self.instructions()}".strip())

    async def _show(self, words: str) -> Sequence[Block]:
        tools = list(self._session.tools.permitted().values())
        if words.strip():
            tools = await self._ranked(words, 20)
        if not tools:
            return [TextBlock("No tool matches.")]
        sent = set(self._session.tools.offered())
        rows = tuple(
            (
                tool.name,
                "held" if tool.held else "sent" if tool.name in sent else "on demand",
                one_line(tool.held or tool.description),
            )
            for tool in tools[:MAX_ROWS]
        )
        blocks: list[Block] = [TableBlock(("name", "schema", "description"), rows)]
        if rest := len(tools) - len(rows):
            blocks.append(TextBlock(f"{rest:,} more. Search them with /tools WORDS."))
        return blocks

    def _unsent(self) -> list[Tool]:
        sent = set(self._session.tools.offered())
        permitted = self._session.tools.permitted().values()
        return [tool for tool in permitted if tool.name not in sent and not tool.held]

    async def _ranked(self, query: str, limit: int) -> list[Tool]:
        return await self._index.offload(partial(self._current_finder().search, query, limit))

    def _current_finder(self) -> ToolFinder:
        permitted = self._session.tools.permitted()
        if self._finder is None or self._finder[0] is not permitted:
            self._finder = (permitted, ToolFinder(self._index, permitted.values()))
        return self._finder[1]


def _result(tool: Tool, offered: bool, best: bool) -> str:
    """A best match whose schema is too large to offer can still be called, so describe it."""
    line = f"- {tool.name}: {one_line(tool.description, 160)}"
    if offered or not best:
        return line
    return f"{line}\n  Arguments: {one_line(msgspec.json.encode(tool.schema).decode(), 2_000)}"
