"""Times each feature through the command line, the HTTP API, the gateway and Python.

    python bench/interfaces.py

The large project has 20,000 files, 1,000 skills, 300 MCP tools and a session of 200 calls.
Each figure is the median of three runs, after one that fills the caches. The slowest come first.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from snapshots import project

from tests.server.served import Served
from tests.support.mcp import configure, simple_entry
from tests.support.model import call, say

COMMANDS = (
    *("doctor", "context", "usage", "rules list", "connect", "trust --list", "secret list"),
    *("skills list", "skills search job", "skills why job", "skills check", "tools search tool"),
    *("capability list", "mcp list", "mcp call big t0", "sessions list", "sessions search done"),
    *("-c -p /diff", "-c -p /status", "schedule list"),
)
ROUTES = ("capabilities", "sessions", "sessions?q=done", "usage", "files?q=f12", "defaults")
PYTHON_TURN = """
import asyncio, ferrule
async def main():
    async with ferrule.open_session() as session:
        assert (await session.run("Go.")).text
asyncio.run(main())
"""


def milliseconds(work):
    times = []
    for _ in range(4):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return 1_000 * statistics.median(times[1:])


def through_gateway(user, name, arguments):
    """From the launch to the answer."""
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench"}}
    requests = (("initialize", hello), ("tools/call", {"name": name, "arguments": arguments}))
    with user.start("mcp", "serve", "--list", "search", stdin=subprocess.PIPE) as gateway:
        for number, (method, params) in enumerate(requests):
            message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(message), file=gateway.stdin, flush=True)
            reply = next(it for it in map(json.loads, gateway.stdout) if it.get("id") == number)
            assert not reply["result"].get("isError"), reply


def through_python(user):
    user.model.script(say("Done.").because("a new session"))
    words = [sys.executable, "-c", PYTHON_TURN]
    subprocess.run(words, cwd=user.workspace, env=user.env, check=True)


def first_mcp_call(user):
    user.model.script(call("mcp__big__t0"), "Done.")
    user.run("-p", "Go.")
    return 1_000 * (user.model.requests[-1].time - user.model.requests[-2].time)


def measure(user, tools, calls):
    configure(user, big=simple_entry(*(f"t{n}" for n in range(tools))))
    user.run("mcp", "approve", "big", "--yes")
    found = {"A turn's first MCP call": statistics.median(first_mcp_call(user) for _ in range(3))}
    found["Python: a turn"] = milliseconds(partial(through_python, user))
    writes = (call("write_file", path=f"new/{n}.txt", content="x\n") for n in range(calls))
    user.model.script(*writes, "Done.")
    user.run("-p", "Go.", "--max-steps", "999")
    for line in COMMANDS:
        found[f"ferrule {line}"] = milliseconds(partial(user.run, *line.split()))
    for name, arguments in (("search_tools", {"query": "job"}), ("call_tool", {"name": "big__t0"})):
        found[f"gateway: {name}"] = milliseconds(partial(through_gateway, user, name, arguments))
    with Served(user) as daemon:
        root = daemon.project()
        for route in ROUTES:
            found[f"GET {route}"] = milliseconds(partial(daemon.get, f"{root}/{route}"))
    return found


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small = measure(project(scratch, 20, 3), tools=3, calls=2)
        large = measure(project(scratch, 20_000, 1_000), tools=300, calls=200)
    for name in sorted(large, key=large.get, reverse=True):
        print(f"{name:32}{small[name]:7,.0f} ms small {large[name]:7,.0f} ms large")


if __name__ == "__main__":
    main()
