"""Puts a session's question to a client as an elicitation, in either revision of MCP."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from ferrule.contracts.events import Question
from ferrule.contracts.messages import Json
from ferrule.contracts.operations import Answer
from ferrule.contracts.plain_json import table
from ferrule.contracts.text import printable
from ferrule.mcpclient import protocol
from ferrule.mcpclient.peer import Disconnected, RpcError

ELICIT = "elicitation/create"
WAITING_SECONDS = 600
"""A stateless client has so long to come back with an answer."""

Elicit = Callable[[Json], Awaitable[Json]]


def can_be_asked(capabilities: Json) -> bool:
    modes = capabilities.get("elicitation")
    return isinstance(modes, dict) and ("form" in modes or not modes)


async def ask(elicit: Elicit, question: Question) -> Answer | None:
    """MCP forbids asking for a key in a form."""
    if question.kind == "key":
        return None
    choices = {it.label: it.key for it in question.choices if it.key != "n"}
    first = next(iter(choices))
    field = {"type": "string", "title": "Answer", "enum": [*choices], "default": first}
    form = {"type": "object", "properties": {"answer": field} if len(choices) > 1 else {}}
    message = printable(f"{question.title}\n{question.text}".strip())
    try:
        reply = await elicit({"message": message, "requestedSchema": question.form or form})
    except (RpcError, Disconnected):
        return None
    if reply.get("action") != "accept":
        return Answer("", "n") if reply.get("action") == "decline" else None
    values = table(reply, "content")
    label = first if question.form else values.get("answer", first)
    return Answer("", choices.get(str(label), "n"), values=values if question.form else None)


class _Exchange:
    """A request that goes on running while its client is away to get an answer."""

    def __init__(self) -> None:
        self.questions: asyncio.Queue[tuple[Json, asyncio.Future[Json]]] = asyncio.Queue()
        self.task: asyncio.Task[Json]

    async def elicit(self, params: Json) -> Json:
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self.questions.put_nowait((params, reply))
        return await reply


class Rounds:
    """A stateless client gets a question in place of a result, and repeats its request."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[object, _Exchange, asyncio.Future[Json]]] = {}

    async def answer(
        self, method: str, params: Json, work: Callable[[Elicit], Coroutine[Any, Any, Json]]
    ) -> Json:
        subject = (method, *map(params.get, ("name", "arguments", "uri")))
        if (state := params.get("requestState")) is None:
            exchange = _Exchange()
            exchange.task = asyncio.create_task(work(exchange.elicit))
        elif (
            isinstance(state, str) and state in self._waiting and self._waiting[state][0] == subject
        ):
            _, exchange, reply = self._waiting.pop(state)
            if not reply.done():
                reply.set_result(table(params, "inputResponses", "question"))
        else:
            text = "The requestState has expired, or belongs to another request."
            raise RpcError(protocol.INVALID_PARAMS, text)
        asked = asyncio.ensure_future(exchange.questions.get())
        try:
            await asyncio.wait([exchange.task, asked], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            exchange.task.cancel()
            raise
        finally:
            asked.cancel()
        if exchange.task.done():
            return exchange.task.result()
        (question, reply), state = asked.result(), os.urandom(16).hex()
        self._waiting[state] = (subject, exchange, reply)
        asyncio.get_running_loop().call_later(WAITING_SECONDS, self._give_up, state)
        wanted = {"question": {"method": ELICIT, "params": question}}
        return {"resultType": "input_required", "inputRequests": wanted, "requestState": state}

    def close(self) -> None:
        for state in list(self._waiting):
            self._give_up(state)

    def _give_up(self, state: str) -> None:
        if waiting := self._waiting.pop(state, None):
            waiting[1].task.cancel()
