"""Ferrule's peak memory while an MCP server sends far too much: `python bench/mcp_memory.py`.

Each case is one `ferrule mcp call`, against a server that this file also plays.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import repeat
from pathlib import Path
from typing import Any

MB = 1_000_000
TEXT = b'{"type":"text","text":"'
WORDS = ("some words\\n" * 83 + "😀").encode()
SIZES = ("60 MB text", "200 MB text", "9 texts", "50 texts")
CASES = (*SIZES, "small values", "images", "notices", "pages")
TRANSPORTS = ("stdio", "json", "gzip", "events")


def result(case: str, request: dict[str, Any]) -> Iterator[bytes]:
    if request["method"] == "initialize":
        about = {"protocolVersion": "2025-11-25", "serverInfo": {"name": "big", "version": "1"}}
        yield json.dumps(about | {"capabilities": {"tools": {}}}).encode()
    elif request["method"] == "tools/list":
        page = int((request.get("params") or {}).get("cursor", 0))
        text = "word " * 200_000 if case == "pages" else ""
        tool = {"name": f"t{page}", "description": text, "inputSchema": {"type": "object"}}
        more = {"nextCursor": str(page + 1)} if case == "pages" else {}
        yield json.dumps({"tools": [tool]} | more).encode()
    else:
        yield b'{"content":['
        if case.endswith("MB text"):
            yield from (TEXT, *repeat(WORDS * 100, int(case.split()[0]) * 10), b'"},')
        elif case.endswith("texts"):
            yield from repeat(TEXT + WORDS * 1_000 + b'"},', int(case.split()[0]))
        elif case == "images":
            image = b'{"type":"image","mimeType":"image/png","data":"' + b"A" * 6 * MB + b'"},'
            yield from repeat(image, 8)
        yield TEXT + b'end"}]'
        if case == "small values":
            yield b',"structuredContent":{"rows":[' + b'{"a":[]},' * 99_000 + b"0]}"
        yield b"}"


def reply(case: str, request: dict[str, Any], start: bytes, end: bytes) -> Iterator[bytes]:
    if case == "notices" and request["method"] == "tools/call" and end:
        notice = {"jsonrpc": "2.0", "method": "notifications/message"}
        line = json.dumps(notice | {"params": {"level": "info", "data": "word " * 4_000}})
        yield from repeat(start + line.encode() + end, 15_000)
    yield start + b'{"jsonrpc":"2.0","id":%s,' % json.dumps(request["id"]).encode()
    if request["method"] in ("initialize", "tools/list", "tools/call"):
        yield from (b'"result":', *result(case, request))
    else:
        yield b'"error":{"code":-32601,"message":"unknown"}'
    yield b"}" + end


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        _, transport, number = self.path.split("/")
        events, packer = transport == "events", zlib.compressobj(1, wbits=31)
        self.send_response(200 if "id" in request else 202)
        self.send_header("Content-Type", "text/event-stream" if events else "application/json")
        if transport == "gzip":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        frame = (b"data: ", b"\n\n") if events else (b"", b"")
        with suppress(OSError):
            for part in reply(CASES[int(number)], request, *frame) if "id" in request else ():
                self.wfile.write(packer.compress(part) if transport == "gzip" else part)
            self.wfile.write(packer.flush() if transport == "gzip" else b"")


def serve_stdio(case: str) -> None:
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            sys.stdout.buffer.writelines(reply(case, request, b"", b"\n"))
            sys.stdout.buffer.flush()


def measure(entry: dict[str, Any]) -> tuple[int, str]:
    """Peak MiB, and the end of what the command said."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as said:
        (config := Path(home, ".config/ferrule")).mkdir(parents=True)
        (config / "mcp.json").write_text(json.dumps({"mcpServers": {"big": entry}}))
        env = {"HOME": home, "PATH": os.environ["PATH"], "FERRULE_MCP_ALLOW_ANY": "1"}
        argv = [sys.executable, "-m", "ferrule", "mcp", "call", "big", "t0"]
        child = subprocess.Popen(argv, cwd=home, env=env, stdout=said, stderr=said)
        peak = os.wait4(child.pid, 0)[2].ru_maxrss >> (20 if sys.platform == "darwin" else 10)
        said.seek(max(said.seek(0, os.SEEK_END) - 110, 0))
        return peak, " ".join(said.read().decode(errors="replace").split())


def main() -> None:
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        for transport in sys.argv[1:] or TRANSPORTS:
            for number, case in enumerate(CASES):
                entry: dict[str, Any] = {
                    "url": f"http://127.0.0.1:{site.server_port}/{transport}/{number}"
                }
                if transport == "stdio":
                    entry = {"command": sys.executable, "args": [__file__, "--serve", case]}
                peak, said = measure(entry)
                print(f"{transport:<7}{case:<13}{peak:>4} MiB  {said}", flush=True)


if __name__ == "__main__":
    serve_stdio(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
