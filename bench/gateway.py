"""Measures the gateway beside other gateways, with all of its checks and its record on.

    python bench/gateway.py [--bin DIR]... [--retrieval FOLDER]

It moves itself into a network namespace that has only loopback. Each `--bin` is searched for
`mcp-compressor`, `fastmcp` and `mcp-proxy`. FOLDER is LiveMCPBench, as for `retrieval.py`.
"""

import argparse
import http.client
import json
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from agents import isolate, write
from gateway_clients import FERRULE, Team, many_servers
from retrieval import rows

ECHO = """
import json, sys
for line in sys.stdin:
    it = json.loads(line)
    if "id" in it:
        reply = {"jsonrpc": "2.0", "id": it["id"], "result": {
            "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                           "serverInfo": {"name": "echo", "version": "1"}},
            "tools/list": {"tools": [{"name": "echo", "description": "Echoes.", "inputSchema": {
                "type": "object", "properties": {"text": {"type": "string"}}}}]},
            "tools/call": {"content": [{"type": "text", "text": "echoed"}]},
        }.get(it["method"])}
        if reply["result"] is None:
            reply = {"jsonrpc": "2.0", "id": it["id"], "error": {"code": -32601, "message": "No."}}
        print(json.dumps(reply), flush=True)
"""
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}
TEXT = {"text": "hello"}
PORT = 18_931


class Client:
    """Starts a gateway and shakes hands, over stdio or, with a `path`, over HTTP."""

    def __init__(self, team, argv, path="", headers=()):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        env = team.env | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
        self.process = subprocess.Popen(argv, cwd=team.project, env=env, **pipes)
        self.path, self.number = path, 0
        self.headers = dict(headers) | {"Accept": "application/json, text/event-stream"}
        self.headers |= {"Content-Type": "application/json"}
        while path and not self._listens():
            time.sleep(0.002)
        self.http = http.client.HTTPConnection("127.0.0.1", PORT)
        self.request("initialize", HELLO)
        self._send({"method": "notifications/initialized"})

    def request(self, method, params):
        self.number += 1
        return self._send({"id": self.number, "method": method, "params": params})["result"]

    def call(self, name, arguments):
        result = self.request("tools/call", {"name": name, "arguments": arguments})
        return result["content"][0]["text"]

    def mebibytes(self):
        """Of its processes, less the server's."""
        pids, total = [self.process.pid], 0
        for pid in pids:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                pids += children.read_text().split()
            if not Path(f"/proc/{pid}/cmdline").read_text().endswith("-IS\0echo.py\0") or not total:
                resident = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
                total += int(resident[1]) if resident else 0
        return total / 1_024

    def close(self):
        self.http.close()
        self.process.terminate()
        self.process.communicate()

    def _listens(self):
        assert self.process.poll() is None, f"{self.process.args} has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", PORT)) == 0

    def _send(self, message):
        data = json.dumps({"jsonrpc": "2.0", **message}).encode()
        if self.path:
            self.http.request("POST", self.path, data, self.headers)
            response = self.http.getresponse()
            if session := response.getheader("mcp-session-id"):
                self.headers["mcp-session-id"] = session
            lines = (it.removeprefix(b"data:") for it in response.read().splitlines())
        else:
            self.process.stdin.write(data + b"\n")
            self.process.stdin.flush()
            lines = self.process.stdout
        replies = (json.loads(it) for it in lines if it.lstrip().startswith(b"{"))
        return "id" in message and next(it for it in replies if it.get("id") == message["id"])


def gateways(team, folders):
    """By name: what starts a client, and the call that reaches the server."""
    write(team.project / "echo.py", ECHO)
    server = [sys.executable, "-IS", "echo.py"]
    entry = {"command": server[0], "args": server[1:]}
    ours = {"e": entry | {"sandbox": False}, "c": entry | {"reach": {}}}
    write(team.home / ".config/ferrule/mcp.json", {"mcpServers": ours})
    team.run(FERRULE, "mcp", "list", FERRULE_MCP_ALLOW_ANY="1")
    project = json.loads(team.run(FERRULE, "projects", "add", ".", "--json"))["id"]
    write(
        team.home / ".local/state/ferrule/daemon.json",
        {"version": 1, "port": PORT, "token": "t" * 32},
    )
    daemon = [FERRULE, "serve", "--port", str(PORT)], f"/api/projects/{project}/mcp"
    found = {
        "None": ((server,), ("echo", TEXT)),
        "Ferrule": (([FERRULE, "mcp", "serve"],), ("e__echo", TEXT)),
        "Ferrule, confined": (([FERRULE, "mcp", "serve"],), ("c__echo", TEXT)),
        "Ferrule, HTTP": ((*daemon, {"Authorization": "Bearer " + "t" * 32}), ("e__echo", TEXT)),
    }
    for folder in folders:
        if (program := folder / "mcp-compressor").exists():
            call = ("server_invoke_tool", {"tool_name": "echo", "tool_input": TEXT})
            found["mcp-compressor"] = (([program, "-c", "max", "--", *server],), call)
        if (program := folder / "fastmcp").exists():
            file = write(team.home / "fastmcp/mcp.json", {"mcpServers": {"e": entry}})
            found["FastMCP"] = (([program, "run", file, "--no-banner"],), ("echo", TEXT))
        if (program := folder / "mcp-proxy").exists():
            argv = [program, "--host", "127.0.0.1", "--port", str(PORT), "--", *server]
            origin = "npm" if folder.name == ".bin" else "PyPI"
            found[f"mcp-proxy ({origin})"] = ((argv, "/mcp"), ("echo", TEXT))
    return found


def one_run(team, start, call, calls):
    began = time.perf_counter()
    with closing(Client(team, *start)) as client:
        client.request("tools/list", {})
        assert "echoed" in client.call(*call)
        launch, times = time.perf_counter() - began, []
        for _ in range(calls):
            began = time.perf_counter()
            assert "echoed" in client.call(*call)
            times.append(time.perf_counter() - began)
        return median(times) * 1_000, launch, client.mebibytes()


def speed(root, args):
    team = Team(root, {})
    found = gateways(team, [it.absolute() for it in args.bin])
    # Taking turns spreads the machine's noise over all of them. The first round fills caches.
    rounds = [
        {name: one_run(team, *it, args.calls) for name, it in found.items()}
        for _ in range(args.runs + 1)
    ][1:]
    figures = {it: [*map(median, zip(*(run[it] for run in rounds), strict=True))] for it in found}
    for name, row in figures.items():
        print("{:18}{:6.2f} ms a call {:6.3f} s to the first {:6.1f} MiB".format(name, *row))
    base = figures["None"][0]
    for name in (it for it in found if it != "None" and not it.startswith("Ferrule")):
        ours, theirs = figures["Ferrule"], figures[name]
        added, launch = (ours[0] - base) / (theirs[0] - base), ours[1] / theirs[1]
        print(f"Beside {name:18} time added to a call {added:5.2f} x, launch {launch:5.2f} x")


def search(root, folder):
    team = Team(root, many_servers(folder / "catalog.jsonl.gz"))
    queries = rows(folder / "queries.jsonl.gz")
    for listing in ("all", "search"):
        with closing(Client(team, [FERRULE, "mcp", "serve", "--list", listing])) as client:
            tools = client.request("tools/list", {})["tools"]
            size = len(json.dumps(tools, separators=(",", ":"), ensure_ascii=False).encode())
            print(f"--list {listing}: {len(tools)} tools, {size:,} bytes")
    with closing(Client(team, [FERRULE, "mcp", "serve"])) as client:
        from ferrule.mcpclient import wire_name

        hits = 0
        for query in queries:
            text = client.call("search_tools", {"query": query["query"]})
            names = {f"mcp__{it}" for it in re.findall(r"(?m)^- ([\w-]+)", text)}
            hits += any(wire_name(*it.rsplit("/", 1)) in names for it in query["relevant"])
        print(f"hit@5 {hits / len(queries):.0%} of {len(queries)}, {client.mebibytes():.1f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, action="append", default=[])
    parser.add_argument("--retrieval", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--calls", type=int, default=500)
    isolate()
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        speed(root, args)
        if args.retrieval:
            search(root, args.retrieval)
