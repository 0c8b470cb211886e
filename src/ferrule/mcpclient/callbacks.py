"""What a server may ask of its client: the roots, and input from the user."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec

from ferrule.config.files import Warn
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.events import Choice, Question
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Answer
from ferrule.contracts.text import one_line
from ferrule.mcpclient.deadlines import Deadlines
from ferrule.mcpclient.peer import RpcError
from ferrule.mcpclient.protocol import INVALID_PARAMS, METHOD_NOT_FOUND
from ferrule.mcpclient.shapes import Elicitation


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

    async def provide(self, method: str, params: Json) -> Json:
        """The result of a server's request, or `RpcError`."""
        match method:
            case "ping":
                return {}
            case "roots/list":
                return {"roots": [{"uri": self._workspace.as_uri(), "name": self._workspace.name}]}
            case "elicitation/create":
                return await self._elicit(params)
        raise RpcError(METHOD_NOT_FOUND, f"{one_line(method, 80)} is not supported")

    async def _elicit(self, params: Json) -> Json:
        try:
            request = msgspec.convert(params, Elicitation)
        except msgspec.ValidationError as error:
            raise RpcError(INVALID_PARAMS, f"The question is malformed: {error}") from None
        question = _question(self._name, params)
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
            self._warn(f"it asked {one_line(request.message)!r}, and nobody was there to answer.")
        return _reply(question, answer)

    def withdraw_questions(self) -> None:
        for asking in self._questions:
            asking.cancel()


def _question(server: str, request: Json) -> Question:
    blocks, title = [TextBlock(request["message"])], f"MCP server {server} asks"
    if request.get("url"):
        blocks.append(TextBlock(f"Open this page if you trust it: {request['url']}"))
    choices = (Choice("y", "Done" if request.get("url") else "Send"), Choice("n", "Decline"))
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
