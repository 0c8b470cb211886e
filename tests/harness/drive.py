"""Has a real agent edit a file through `harness_run`. Run it where there is only loopback.

Usage: python -m tests.harness.drive ENGINE BACKEND FOLDER
"""

import json
import os
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.model import ScriptedModel, call
from tests.support.needs import program
from tests.support.user import User, write
from tests.system.calls import act

PROMPT = "--change red to teal in colour.txt"
ANSWER = "It is teal now."


class Messages(BaseHTTPRequestHandler):
    """Anthropic's Messages API. It answers with the next of the server's `steps`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": ANSWER}
        if request.get("tools") and self.server.steps:
            name, arguments = self.server.steps.pop(0)
            block = {
                "type": "tool_use",
                "id": f"toolu_{len(self.server.steps)}",
                "name": name,
                "input": {},
            }
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(self.server.requests)}", "type": "message", "role": "assistant"}
        message |= {"model": request["model"], "content": [], "usage": usage}
        stop = "tool_use" if "name" in block else "end_turn"
        events = {
            "message_start": {"message": message},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, data in events.items():
            self.wfile.write(
                f"event: {kind}\ndata: {json.dumps({'type': kind} | data)}\n\n".encode()
            )

    def log_message(self, *args):
        pass


def claude(user, file):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Messages)
    path = {"file_path": str(file)}
    server.steps = [("Read", path), ("Edit", path | {"old_string": "red", "new_string": "teal"})]
    server.requests = []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    write(user.config_dir / "harnesses.json", {"claude": {"env": ["ANTHROPIC_API_KEY"]}})
    user.env |= {
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    return server.requests


def pi(user, file):
    model = ScriptedModel().script(
        call("edit", path=file.name, edits=[{"oldText": "red", "newText": "teal"}]), ANSWER
    )
    provider = {"baseUrl": model.url, "api": "openai-completions", "apiKey": "dummy"}
    provider["models"] = [{"id": "scripted", "contextWindow": 100_000}]
    folder = user.home / ".pi/agent"
    write(folder / "models.json", {"providers": {"local": provider}})
    write(folder / "settings.json", {"defaultProvider": "local", "defaultModel": "scripted"})
    user.env["PI_OFFLINE"] = "1"
    return model.requests


def main(engine, backend, folder):
    assert [name for _, name in socket.if_nameindex() if is_up(name)] == ["lo"]
    user = User(Path(folder), ScriptedModel())
    folders = [str(Path(program(name)).parent) for name in (engine, "node")]
    user.env["PATH"] = os.pathsep.join([*folders, user.env["PATH"]])
    user.env |= {"FERRULE_SANDBOX": "strict", "FERRULE_SANDBOX_BACKEND": backend}
    file = user.write("colour.txt", "red\n")
    requests = {"claude": claude, "pi": pi}[engine](user, file)
    results, stderr = act(user, call("harness_run", engine=engine, prompt=PROMPT, timeout_sec=100))
    assert results == [ANSWER], (results, stderr)
    assert PROMPT in json.dumps(requests) and file.read_text() == "teal\n"


def is_up(interface):
    """A new network namespace may hold tunnel devices, which are down."""
    import fcntl
    import struct

    with socket.socket() as probe:
        reply = fcntl.ioctl(probe, 0x8913, struct.pack("40s", interface.encode()))  # SIOCGIFFLAGS
    return bool(struct.unpack_from("H", reply, 16)[0] & 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
