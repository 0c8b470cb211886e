"""A model with no latency that speaks Chat Completions, Responses and Anthropic Messages."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ANSWER = "All done."


class Model(ThreadingHTTPServer):
    """Asks for the calls that `reset` was given, one a step, and then answers.

    A call is a name and arguments, or a function of the request that gives them.
    """

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.reset([])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self, calls):
        self.calls, self.sizes, self.gaps, self.replied, self.last = list(calls), [], [], None, b""

    def handle_error(self, request, address):
        pass


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        self.send(404, "application/json", "{}")

    do_HEAD = do_GET

    def do_POST(self):
        model, arrived = self.server, time.perf_counter()
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "count_tokens" in self.path:
            return self.send(200, "application/json", '{"input_tokens": 1}')
        # A request without tools is on the side, such as for a title.
        main, call = b'"tools":[{' in body or b'"tools": [{' in body, None
        if main:
            model.sizes.append(len(body))
            model.gaps += [arrived - model.replied] if model.replied else []
            model.first, model.last = body if len(model.sizes) == 1 else model.first, body
            call = model.calls.pop(0) if model.calls else None
            call = call(json.loads(body)) if callable(call) else call
        formats = {"messages": messages, "responses": responses}
        stream = formats.get(self.path.partition("?")[0].rpartition("/")[2], completions)
        text = "".join(stream(call, f"call_{len(model.sizes)}"))
        model.replied = time.perf_counter() if main else model.replied
        return self.send(200, "text/event-stream", text)

    def send(self, status, kind, text):
        head = f"HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
        self.wfile.write((head + text * (self.command != "HEAD")).encode())


def completions(call, call_id):
    delta = {"role": "assistant", "content": ANSWER}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        entry = {"index": 0, "id": call_id, "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [entry]}
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11}
    for part, finish in ((delta, None), ({}, "tool_calls" if call else "stop")):
        choices = [{"index": 0, "delta": part, "finish_reason": finish}]
        yield f"data: {json.dumps({'id': call_id, 'choices': choices, 'usage': usage})}\n\n"
    yield "data: [DONE]\n\n"


def responses(call, call_id):
    text = [{"type": "output_text", "text": ANSWER}]
    item = {"type": "message", "role": "assistant", "id": call_id, "content": text}
    if call:
        namespace, _, name = call[0].rpartition(".")
        item = {"type": "function_call", "call_id": call_id, "name": name}
        item |= {"arguments": json.dumps(call[1])} | ({"namespace": namespace} if namespace else {})
    for kind, fields in (
        ("response.created", {"response": {"id": call_id}}),
        ("response.output_item.done", {"item": item}),
        ("response.completed", {"response": {"id": call_id}}),
    ):
        yield f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def messages(call, call_id):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
    if call:
        block = {"type": "tool_use", "id": call_id, "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 10, "output_tokens": 1}
    start = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "m"}
    for kind, fields in (
        ("message_start", {"message": start | {"content": [], "usage": usage}}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}),
        ("content_block_stop", {"index": 0}),
        (
            "message_delta",
            {"delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        ),
        ("message_stop", {}),
    ):
        yield f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
