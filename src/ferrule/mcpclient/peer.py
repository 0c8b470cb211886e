"""One end of a JSON-RPC conversation, with MCP's progress and cancellation.

It does no I/O and takes neither side: a transport gives it the messages that arrive, and sends
the ones that it makes.
"""

import asyncio
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from msgspec import Struct

from ferrule.contracts.messages import Json
from ferrule.contracts.plain_json import table
from ferrule.mcpclient import protocol
from ferrule.mcpclient.limits import MAX_NESTING, is_too_deep

MAX_OPEN_REQUESTS = 1_000
"""Of those that the other end has sent, and that are not answered yet."""

OnProgress = Callable[[float, float | None, str | None], None]
"""Takes how far the work is, out of how much, and a message."""

RequestId = int | str

_TOO_DEEP = f"is nested deeper than the limit of {MAX_NESTING} levels"
_NEVER_CANCELLED = ("initialize", "server/discover")


class RpcError(Exception):
    """An error reply. A handler raises one to send it."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.data = code, message, data

    def __str__(self) -> str:
        if self.data in (None, "", {}, [], self.message):
            return self.message
        data = self.data
        detail = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        return f"{self.message.rstrip('.')}: {detail}"

    def as_json(self) -> Json:
        detail = {} if self.data is None else {"data": self.data}
        return {"code": self.code, "message": self.message, **detail}


class Disconnected(Exception):
    """No reply can come any more. The text says why."""


class Request(Struct, frozen=True):
    """What the other end asks. If it withdraws the request, the handler's task is cancelled."""

    id: RequestId
    method: str
    params: Json
    peer: "Peer"

    def report(self, progress: float, total: float | None, message: str | None) -> None:
        """Tells the sender how far the work is, if it asked to be told."""
        if (token := table(self.params, "_meta").get("progressToken")) is not None:
            told = {
                "progressToken": token,
                "progress": progress,
                "total": total,
                "message": message,
            }
            self.peer.notify(protocol.PROGRESS, {k: v for k, v in told.items() if v is not None})


class Handler(Protocol):
    async def answer(self, request: Request) -> Json:
        """The result of a request. Requests are answered side by side."""

    def hear(self, method: str, params: Json) -> None:
        """Takes a notification, other than of progress or cancellation."""

    def complain(self, text: str) -> None:
        """Is told of a message that breaks the protocol."""

    def closed(self, error: Exception) -> None:
        """Is told, once, why the conversation has ended."""


class _Waiting(Struct, frozen=True):
    method: str
    reply: "asyncio.Future[Json]"
    progress: OnProgress | None


class Peer:
    def __init__(
        self, send: Callable[[Json], None], handler: Handler, ids: Iterator[int] | None = None
    ) -> None:
        """`send` must not block. If it cannot deliver a request, it calls `fail` or `close`.

        Peers that speak to one other end share the `ids` of their requests.
        """
        self.send = send
        self.closed: Exception | None = None
        self._handler = handler
        self._ids = ids or itertools.count(1)
        self._waiting: dict[RequestId, _Waiting] = {}
        self._answering: dict[RequestId, asyncio.Task[None]] = {}

    async def request(self, method: str, params: Json, progress: OnProgress | None = None) -> Json:
        """Sends a request and returns its whole result. Cancelling it tells the other end."""
        if self.closed:
            raise self.closed
        number = next(self._ids)
        if progress:
            params = params | {"_meta": table(params, "_meta") | {"progressToken": number}}
        reply: asyncio.Future[Json] = asyncio.get_running_loop().create_future()
        self._waiting[number] = _Waiting(method, reply, progress)
        try:
            self.send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
            return await reply
        except asyncio.CancelledError:
            if reply.cancelled() and method not in _NEVER_CANCELLED:
                self.notify(protocol.CANCELLED, {"requestId": number})
            raise
        finally:
            del self._waiting[number]

    def notify(self, method: str, params: Json | None = None) -> None:
        self._say({"method": method, "params": params} if params else {"method": method})

    def awaits(self, request_id: object) -> bool:
        """Whether this request of ours still has no reply."""
        return self._find(request_id) is not None

    def fail(self, request_id: object, error: Exception) -> None:
        """Makes a request of ours raise this error."""
        if waiting := self._find(request_id):
            waiting.reply.set_exception(error)

    def answers(self) -> list["asyncio.Task[None]"]:
        """A task for each request that is being answered."""
        return list(self._answering.values())

    def close(self, error: Exception) -> None:
        """Fails every open request with this error, and stops answering."""
        if self.closed:
            return
        self.closed = error
        for number in self._waiting:
            self.fail(number, error)
        for task in self._answering.values():
            task.cancel()
        self._handler.closed(error)

    def receive(self, message: Json) -> None:
        if self.closed:
            return None
        if "method" not in message:
            return self._take_reply(message)
        number, method, params = message.get("id"), message["method"], message.get("params") or {}
        if is_too_deep(message):
            self._refuse(number, f"The message {_TOO_DEEP}")
        elif not (isinstance(method, str) and isinstance(params, dict)):
            self._refuse(number, "The message is not valid JSON-RPC")
        elif number is None:
            self._take_notification(method, params)
        elif not _is_id(number) or number in self._answering:
            self._refuse(number, "The request's id is not valid, or is in use")
        elif len(self._answering) >= MAX_OPEN_REQUESTS:
            self._refuse(number, f"{MAX_OPEN_REQUESTS:,} requests are open already")
        else:
            task = asyncio.create_task(self._answer(Request(number, method, params, self)))
            self._answering[number] = task
            task.add_done_callback(lambda _: self._answering.pop(number))
        return None

    def _take_reply(self, message: Json) -> None:
        """A malformed reply fails its request at once, where dropping it would leave it waiting."""
        if (waiting := self._find(message.get("id"))) is None:
            if error := error_in(message):
                self._handler.complain(f"An error that answers no open request: {error.message}")
        elif is_too_deep(message):
            waiting.reply.set_exception(RpcError(protocol.PARSE_ERROR, f"its reply {_TOO_DEEP}"))
        elif isinstance(result := message.get("result"), dict) and not message.get("error"):
            waiting.reply.set_result(result)
        else:
            if (error := error_in(message)) is None:
                self._handler.complain(f"Not valid JSON-RPC: {str(message)[:1_000]}")
                error = RpcError(protocol.PARSE_ERROR, "the reply was not valid JSON-RPC")
            waiting.reply.set_exception(error)

    def _take_notification(self, method: str, params: Json) -> None:
        if method == protocol.PROGRESS:
            waiting = self._find(params.get("progressToken"))
            done, total, text = (params.get(key) for key in ("progress", "total", "message"))
            if waiting and waiting.progress and isinstance(done, int | float):
                total = total if isinstance(total, int | float) else None
                waiting.progress(done, total, text if isinstance(text, str) else None)
        elif method != protocol.CANCELLED:
            self._handler.hear(method, params)
        elif _is_id(number := params.get("requestId", ())) and number in self._answering:
            self._answering[number].cancel()
        elif (waiting := self._find(number)) and waiting.method == protocol.LISTEN:
            waiting.reply.set_result({})  # This is how a server ends a subscription over stdio.

    async def _answer(self, request: Request) -> None:
        try:
            reply = {"result": await self._handler.answer(request)}
        except RpcError as error:
            reply = {"error": error.as_json()}
        except Exception as error:
            self._handler.complain(f"{request.method} could not be answered: {error!r}")
            reply = {"error": RpcError(protocol.INTERNAL_ERROR, "Internal error").as_json()}
        self._say({"id": request.id, **reply})

    def _refuse(self, number: object, reason: str) -> None:
        self._handler.complain(f"{reason}.")
        if _is_id(number):
            self._say({"id": number, "error": RpcError(protocol.INVALID_REQUEST, reason).as_json()})

    def _say(self, fields: Json) -> None:
        if not self.closed:
            self.send({"jsonrpc": "2.0", **fields})

    def _find(self, number: Any) -> _Waiting | None:
        if isinstance(number, str) and number.isdecimal() and len(number) < 20:
            number = int(number)  # Some servers give a number back as text.
        waiting = self._waiting.get(number) if _is_id(number) else None
        return waiting if waiting and not waiting.reply.done() else None


def error_in(reply: Json) -> RpcError | None:
    error = table(reply, "error")
    code, text = error.get("code"), error.get("message")
    if not isinstance(text, str):
        return None
    known = code if isinstance(code, int) else protocol.INTERNAL_ERROR
    return RpcError(known, text, error.get("data"))


def _is_id(value: object) -> bool:
    return type(value) in (int, str)
