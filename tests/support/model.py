"""A strict, scripted Chat Completions server on loopback."""

import itertools
import json
import re
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


@dataclass
class Reply:
    """One scripted answer. A script entry may also be a string, or a function of the request."""

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    finish: str | None = None
    status: int = 200
    body: object = None
    """With a status other than 200: the error's JSON or text."""
    headers: dict = field(default_factory=dict)
    chunk: int = 24
    delay: float = 0.0
    """Seconds between chunks."""
    hold: threading.Event | None = None
    """The stream stops after its text until this is set."""
    drop: bool = False
    """The connection closes before the reply is whole."""
    rewrites: str = ""
    """Why the request that this answers need not extend the one before."""
    prompt_tokens: int | None = None

    def __add__(self, other):
        return Reply(self.text + other.text, self.calls + other.calls)

    def because(self, reason):
        self.rewrites = reason
        return self


def say(text, **options):
    return Reply(text, **options)


def call(tool, /, **arguments):
    """A reply with one tool call. Add replies for several: `call(…) + call(…)`."""
    return raw_call(tool, json.dumps(arguments))


def raw_call(tool, arguments, **options):
    return Reply(calls=[(f"call_{next(_ids)}", tool, arguments)], **options)


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


class Seen(dict):
    """A request's body."""

    size = 0
    time = 0.0
    headers = None

    @property
    def system(self):
        return text_of(self["messages"][0])

    @property
    def last(self):
        """Without the note on the date and git, which most prompts carry."""
        return re.sub(r"\n*\[Today is .*\]", "", text_of(self["messages"][-1]))

    @property
    def text(self):
        return "\n".join(map(text_of, self["messages"]))

    @property
    def results(self):
        return [text_of(message) for message in self["messages"] if message["role"] == "tool"]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.get("tools", [])]


def history_faults(request):
    waiting = []
    for index, message in enumerate(request["messages"]):
        if message["role"] == "system" and index:
            yield "a late system message"
        if message["role"] == "tool":
            if not waiting or waiting.pop(0) != message["tool_call_id"]:
                yield f"a result for {message['tool_call_id']} out of turn"
            continue
        if waiting:
            yield f"unanswered tool calls {waiting}"
        waiting = [entry["id"] for entry in message.get("tool_calls") or []]
    if waiting:
        yield f"unanswered tool calls {waiting}"
    for name in request.tools:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) or request.tools.count(name) > 1:
            yield f"an illegal or repeated tool name {name!r}"


def extends(request, previous):
    """Messages and tools may be appended, and so may text, to a message that got no reply."""
    *settled, last = previous["messages"]
    messages, tools = request["messages"], previous.get("tools", [])
    return (
        len(messages) > len(settled)
        and messages[: len(settled)] == settled
        and text_of(messages[len(settled)]).startswith(text_of(last))
        and request.get("tools", [])[: len(tools)] == tools
    )


class ScriptedModel:
    """Answers from `script`, and records in `faults` what a strict provider would refuse."""

    def __init__(self):
        self.replies = []
        self.requests = []
        self.faults = []
        self.pages = {}
        """JSON for GET requests, by path. Others get a 404."""
        self.otherwise = None
        """Answers once the script has run out. Requests may then interleave conversations."""
        self._previous = None
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *replies):
        self.replies += replies
        return self

    def new_conversation(self):
        self._previous = None

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            self.faults += history_faults(request)
            scripted = bool(self.replies)
            entry = self.replies.pop(0) if scripted else self.otherwise
            previous, self._previous = self._previous, request
        if entry is None:
            self.faults.append(f"the script ran out at: {request.last[:300]!r}")
            return Reply(status=400, body={"error": {"message": "the script ran out"}})
        reply = entry(request) if callable(entry) else entry
        reply = Reply(reply) if isinstance(reply, str) else reply
        if scripted and previous and not reply.rewrites and not extends(request, previous):
            self.faults.append(f"request {len(self.requests)} does not extend the one before")
        return reply


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """A client that hangs up is part of many tests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        page = self.server.model.pages.get(self.path)
        self._whole(404 if page is None else 200, page or {"error": "not found"})

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/v1/chat/completions":
            return self._whole(404, {"error": "not found"})
        request = Seen(json.loads(data))
        request.size, request.time, request.headers = len(data), time.perf_counter(), self.headers
        try:
            reply = self.server.model.answer(request)
        except Exception as error:
            self.server.model.faults.append(f"the script raised {error!r}")
            reply = Reply(status=400, body=repr(error))
        if reply.status != 200:
            return self._whole(reply.status, reply.body, reply.headers)
        return self._stream(reply, reply.prompt_tokens or len(data) // 4)

    def _whole(self, status, body, headers=None):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        kind = "text/plain" if isinstance(body, str) else "application/json"
        for name, value in {"Content-Type": kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def _stream(self, reply, prompt_tokens):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for key, text in (("reasoning_content", reply.reasoning), ("content", reply.text)):
            for start in range(0, len(text), reply.chunk):
                self.wfile.write(_delta({key: text[start : start + reply.chunk]}))
                time.sleep(reply.delay)
        if reply.hold:
            reply.hold.wait(60)
        if reply.drop:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        rest = b""
        for index, (call_id, name, arguments) in enumerate(reply.calls):
            function = {"name": name, "arguments": arguments}
            entry = {"index": index, "id": call_id, "type": "function", "function": function}
            rest += _delta({"tool_calls": [entry]})
        rest += _delta({}, reply.finish or ("tool_calls" if reply.calls else "stop"))
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 1 + len(reply.text) // 4}
        rest += _frame(json.dumps({"choices": [], "usage": usage}))
        self.wfile.write(rest + _frame("[DONE]") + b"0\r\n\r\n")


def _delta(delta, finish=None):
    return _frame(json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}))


def _frame(data):
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)
