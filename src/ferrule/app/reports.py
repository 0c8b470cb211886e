"""`/status` and `/export`: the session as a whole, on the screen or in a file."""

import asyncio
from collections.abc import Sequence

from ferrule import __version__
from ferrule.app.project import Project
from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.extension import Extension, SlashCommand
from ferrule.contracts.text import count, dollars, encodable
from ferrule.core.context import LiveContext
from ferrule.journal import transcript


class SessionReports(Extension):
    def __init__(self, session: LiveContext, project: Project) -> None:
        self._session = session
        self._project = project

    def commands(self) -> Sequence[SlashCommand]:
        status, export = "Show the session, model, rights and usage", "Save the chat as Markdown"
        return (
            SlashCommand("status", status, self._status, gives_way=True),
            SlashCommand("export", export, self._export, "[FILE]", gives_way=True),
        )

    async def _status(self, _: str) -> Sequence[Block]:
        session, project = self._session, self._project
        spec, model, lasting = session.spec, session.model, session.log.lasting
        usage, sandbox = lasting.usage, None
        if project.config.settings.sandbox != "off":
            sandbox = await asyncio.to_thread(lambda: project.spawner.backend)
        spent = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
        rows = {
            "Name": lasting.title,
            "Folder": encodable(str(session.workspace)),
            "Model": model.name + (f", effort {spec.effort}" if spec.effort else ""),
            "Context": f"about {session.requests.tokens():,} of {model.window:,} tokens",
            "Spent": f"{count(session.turns, 'turn')}, {spent}",
            "Cost": dollars(usage.cost_usd) if usage.cost_usd else "",
            "Rights": f"perms {spec.perms}, gate {spec.gate}",
            "Sandbox": sandbox or "none",
            "Active": ", ".join(it.text for it in session.log.statuses.values() if it.text),
            "Ferrule": __version__,
        }
        return (TableBlock(("Session", session.id), tuple(it for it in rows.items() if it[1])),)

    async def _export(self, name: str) -> Sequence[Block]:
        session, places = self._session, self._project.config.places
        if not session.prompts:
            raise FerruleError("There is nothing to export yet.")
        path = places.resolve(name.strip("'\""))
        if path.is_dir():
            path /= f"ferrule-{session.id}-{session.turns}.md"
        elif path.suffix not in (".md", ".txt"):
            path = path.with_name(f"{path.name}.md")
        text = self._project.redactor(transcript(session.log.past(), results=True))
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(f"{text}\n")
        except FileExistsError:
            raise Conflict(f"{places.shown(path)} exists. Give /export another name.") from None
        return (TextBlock(f"Saved the conversation as {places.shown(path)}."),)
