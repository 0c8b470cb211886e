"""`/import`, and what `ferrule doctor` says of other agents' files."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ferrule.config import Config
from ferrule.config.trust import Trust
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.events import YES_NO, Choice, Question
from ferrule.contracts.extension import Extension, Finding, SessionContext, SlashCommand
from ferrule.contracts.text import count

if TYPE_CHECKING:
    from ferrule.features.importing.importer import Importer

_CHOICES = (Choice("y", "Import all"), Choice("c", "Choose"), Choice("n", "Not now"))


class Importing(Extension):
    def __init__(
        self,
        session: SessionContext,
        config: Config,
        trust: Trust,
        importer: "Callable[[], Importer]",
    ) -> None:
        self._session = session
        self._config = config
        self._trust = trust
        self._importer = importer

    def commands(self) -> Sequence[SlashCommand]:
        text = "Adopt other agents' MCP servers, hooks and rules"
        return (SlashCommand("import", text, self._import, "[remove ID]"),)

    def findings(self) -> Sequence[Finding]:
        from ferrule.features.importing import survey

        return list(survey.findings(self._config, self._trust, self._importer().find()))

    async def _import(self, line: str) -> Sequence[Block]:
        from ferrule.features.importing import wording

        importer = self._importer()
        if (words := line.split())[:1] == ["remove"] and words[1:]:
            return [TextBlock(wording.removal(await asyncio.to_thread(importer.remove, words[1:])))]
        found = await asyncio.to_thread(importer.find)
        new, blocks = [it for it in found.items if it.state == "new"], wording.overview(found)
        title = f"Import {count(len(new), 'item')} from your other agents?"
        answer = await self._ask(title, blocks, _CHOICES) if new else None
        if answer is None:
            return blocks
        if answer == "n":
            return [TextBlock("Nothing was imported. /import offers it again.")]
        ids = []
        for item in new:
            shown = [TextBlock(wording.describe(item), "text")]
            if answer == "y" or await self._ask(f"Import {item.id}?", shown, YES_NO) == "y":
                ids.append(item.id)
        adopted = await asyncio.to_thread(importer.adopt, ids)
        return [TextBlock(wording.outcome(adopted, "/mcp"))]

    async def _ask(
        self, title: str, blocks: Sequence[Block], choices: tuple[Choice, ...]
    ) -> str | None:
        question = Question("choice", title, tuple(blocks), choices, user_only=True)
        answer = await self._session.ask(question)
        return answer.choice if answer else None
