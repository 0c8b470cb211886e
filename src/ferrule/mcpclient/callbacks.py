"""What a server may ask of its client: the roots, and input from the user."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import mcp_types as types

from ferrule.config.files import Warn
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import one_line
from ferrule.mcpclient.deadlines import Deadlines
from ferrule.mcpclient.listing import as_json


class Callbacks:
    def __init__(
        self,
        name: str,
        workspace: Path,
        deadlines: Deadlines,
        ask: Callable[[Question], Awaitable[Answer | None]],
        warn: Warn,
    ) -> None:
        self._name = name
        self._workspace = workspace
        self._deadlines = deadlines
        self._ask = ask
        self._warn = warn
        self._questions: set[asyncio.Future[Answer | None]] = set()

    async def roots(self, context: object) -> types.ListRootsResult:
        root = {"uri": self._workspace.as_uri(), "name": self._workspace.name}
        return types.ListRootsResult.model_validate({"roots": [root]})

    async def elicit(self, context: object, params: Any) -> types.ElicitResult:
        question = _question(self._name, as_json(params))
        asking = asyncio.ensure_future(self._ask(question))
        self._questions.add(asking)
        try:
            with self._deadlines.paused():
                await asyncio.wait([asking])
        finally:
            self._questions.discard(asking)
            asking.cancel()
        answer = None if asking.cancelled() else asking.result()
        if answer is None and not asking.cancelled():
            self._warn(f"it asked {one_line(params.message)!r}, and nobody was there to answer.")
        return types.ElicitResult.model_validate(_reply(question, answer))

    def withdraw_questions(self) -> None:
        for asking in self._questions:
            asking.cancel()


def _question(server: str, request: Json) -> Question:
    blocks, title = [TextBlock(request["message"])], f"MCP server {server} asks"
    if "url" in request:
        blocks.append(TextBlock(f"Open this page if you trust it: {request['url']}"))
    choices = (Choice("y", "Done" if "url" in request else "Send"), Choice("n", "Decline"))
    form = request.get("requestedSchema")
    return Question("elicitation", title, tuple(blocks), choices, form, user_only=True)


def _reply(asked: Question, answer: Answer | None) -> Json:
    """Fields that the user left out get their defaults, and only the form's own are sent."""
    if answer is None or answer.choice != "y":
        return {"action": "decline" if answer else "cancel"}
    if asked.form is None:
        return {"action": "accept"}
    given = answer.values or {}
    values = {
        name: given.get(name, field.get("default"))
        for name, field in asked.form.get("properties", {}).items()
    }
    return {"action": "accept", "content": {k: v for k, v in values.items() if v is not None}}
