"""A server that replays raw replies in any wire format, and helpers that drive a provider."""

import json
import socket
import threading
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ferrule.app import Project
from ferrule.contracts.events import Notice, StreamReset, TextDelta
from ferrule.contracts.messages import Message, Text, ToolCall, ToolResult
from ferrule.contracts.models import Request
from ferrule.contracts.tools import ToolSpec, parameters
from ferrule.providers import open_provider

READ = ToolSpec("read_file", "Read a file.", parameters("path", path="string", limit="integer"))
SHELL = ToolSpec("run_shell", "Run a command.", parameters("command", command="string"))


@dataclass
class Raw:
    body: object
    """Bytes, or anything else as JSON. A list of bytes is sent as one chunk each."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    hold: threading.Event | None = None
    """The reply stays unfinished until this is set."""


def sse(*events):
    named = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    frames = (f"{name}data: {json.dumps(e)}\n\n" for name, e in zip(named, events, strict=True))
    return Raw("".join(frames).encode(), headers={"Content-Type": "text/event-stream"})


def deltas(*parts, finish="stop"):
    """A Chat Completions stream. A string stands for a delta with that content."""
    parts = [{"content": part} if isinstance(part, str) else part for part in parts]
    chunks = [{"choices": [{"delta": part}]} for part in parts]
    return sse(*chunks, {"choices": [{"delta": {}, "finish_reason": finish}]})


class RawServer(ThreadingHTTPServer):
    """Each path answers from its own list, whose last entry repeats. Other paths get a 404."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.routes, self.seen = {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def on(self, path, *replies):
        """A reply is a `Raw`, a function of the request that gives one, or a JSON body."""
        self.routes[path] = list(replies)

    def bodies(self, path):
        return [seen.body for seen in self.seen if seen.path == path]

    def handle_error(self, request, client_address):
        """A client that hangs up is part of many tests."""

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


@dataclass
class Seen:
    path: str
    headers: object
    data: bytes
    port: int

    @property
    def body(self):
        return json.loads(self.data)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.path.partition("?")[0], self.headers, data, self.client_address[1])
        self.server.seen.append(seen)
        replies = self.server.routes.get(seen.path) or [Raw({"error": "not found"}, 404)]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        reply = reply(seen) if callable(reply) else reply
        reply = reply if isinstance(reply, Raw) else Raw(reply)
        chunks = reply.body
        if not (isinstance(chunks, list) and isinstance(chunks[0], bytes)):
            chunks = [chunks if isinstance(chunks, bytes) else json.dumps(chunks).encode()]
        self.send_response(reply.status)
        framing = {} if self.command == "HEAD" else {"Transfer-Encoding": "chunked"}
        for name, value in (framing | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if framing:
            self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(c), c) for c in chunks if c))
            if reply.hold:
                reply.hold.wait(60)
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_HEAD = do_POST


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@asynccontextmanager
async def opened(user, env=None, warnings=None, **settings):
    warn = ([] if warnings is None else warnings).append
    project = Project(user.config(env, **settings), warn)
    try:
        provider = await open_provider(project.config, lambda: project.spawner, project.trust, warn)
        try:
            yield provider
        finally:
            await provider.aclose()
    finally:
        await project.aclose()


def asks(text, *parts):
    return Message("user", "user", (Text(text), *parts))


def says(*parts, model=""):
    return Message(
        "assistant", "model", tuple(Text(p) if type(p) is str else p for p in parts), model
    )


def reads(call_id, path="a.txt"):
    return ToolCall(call_id, "read_file", json.dumps({"path": path}))


def result(call_id, text, *parts, error=False):
    return Message("tool", "ferrule", (ToolResult(call_id, "read_file", text, error), *parts))


def request(*messages, tools=(READ, SHELL), **options):
    return Request("Be brief.", messages or (asks("What is in a.txt?"),), tools, **options)


class Streamed(list):
    """The events of one request."""

    @property
    def reply(self):
        return self[-1]

    @property
    def text(self):
        return self.reply.message.text

    @property
    def shown(self):
        start = max((at for at, it in enumerate(self) if isinstance(it, StreamReset)), default=0)
        return "".join(event.text for event in self[start:] if isinstance(event, TextDelta))

    @property
    def notices(self):
        return "\n".join(event.text for event in self if isinstance(event, Notice))

    @property
    def calls(self):
        return [(call.name, json.loads(call.arguments)) for call in self.reply.message.calls]


async def stream(provider, sent=None):
    return Streamed([event async for event in provider.stream(sent or request())])
