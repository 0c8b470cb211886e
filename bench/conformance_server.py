"""Runs the official MCP conformance scenarios for servers against the daemon's gateway.

    python bench/conformance_server.py [--runner PATH] [--revision 2026-07-28] [SCENARIO...]

A server behind the gateway has the scenarios' tools, prompts and resources. The runner can send
no token and expects bare names, so a relay adds the one, and takes `peer__` off listed names.
"""

import argparse
import asyncio
import json
import re
import sys
import tempfile
from pathlib import Path

import uvicorn
from agents import write
from conformance import ROOT, run
from gateway_clients import FERRULE, Team

from ferrule.app import Host, Project
from ferrule.config import load_config
from ferrule.server.address import ListenAddress
from ferrule.server.application import application
from ferrule.server.daemon import Daemon
from ferrule.server.run import _listen

LEFT_OUT = {
    "logging|sampling|completion|subscribe|^tasks-": "capabilities that it does not declare",
    "server-sse-polling": "streams that can be resumed",
    "^input-required": "tools whose own input requests have fixed names, which it words anew",
}


def relayed(app, path, token):
    async def relay(scope, receive, send):
        async def renaming(message):
            if message["type"] == "http.response.start":
                kept = [it for it in message["headers"] if it[0] != b"content-length"]
                message = message | {"headers": kept}
            elif body := message.get("body"):
                message = message | {"body": body.replace(b'"name":"peer__', b'"name":"')}
            await send(message)

        headers = [*scope["headers"], (b"authorization", f"Bearer {token}".encode())]
        await app(scope | {"path": path, "headers": headers}, receive, renaming)

    return relay


async def main(args, root):
    team = Team(root, {})
    entry = {"command": sys.executable, "args": [str(ROOT / "bench/conformance_peer.py")]}
    write(team.home / ".config/ferrule/mcp.json", {"mcpServers": {"peer": entry}})
    team.run(FERRULE, "mcp", "approve", "peer", "--yes")
    skill = team.project / ".agents/skills/release"
    write(
        skill / "SKILL.md", "---\nname: release\ndescription: Cut one\nmetadata: {a: b}\n---\nSo."
    )
    write(skill / "references/steps.md", "Tag it.")
    project_id = json.loads(team.run(FERRULE, "projects", "add", ".", "--json"))["id"]
    only = ["--spec-version", args.revision] * bool(args.revision)
    listed = re.findall(r"- (\S+) \[(.*)\]", run(args.runner, "list", "--server").stdout)
    names = args.scenarios or [
        name
        for name, revisions in listed
        if re.search(f"{args.revision or '2025-11-25'}|extension", revisions)
        and not re.search("|".join(LEFT_OUT), name)
    ]
    passed = 0
    async with Host() as host:
        daemon = Daemon(host, Project(load_config(team.project, {}, team.env), lambda _: None))
        with _listen(0) as listener:
            address = ListenAddress(listener.getsockname()[1], "t" * 32)
            app = relayed(application(daemon, address), f"/api/projects/{project_id}/mcp", "t" * 32)
            server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="error"))
            serving = asyncio.create_task(server.serve([listener]))
            url = f"http://127.0.0.1:{address.port}/mcp"
            for name in names:
                arguments = (
                    "server",
                    "--url",
                    url,
                    "--scenario",
                    name,
                    *only,
                    *["--force"] * bool(only),
                )
                done = await asyncio.to_thread(run, args.runner, *arguments)
                checks = re.search(r"Passed: (\d+)/\d+, 0 failed.*", done.stdout)
                passed += (good := bool(checks and int(checks[1]) and not done.returncode))
                print("pass" if good else "FAIL", name, checks[0] if checks else "", flush=True)
                for line in (done.stdout + done.stderr).splitlines():
                    if re.search("Error: |WARNING|SKIPPED", line):
                        print("    ", line[:300])
            await daemon.close_gateways(every=True)
            server.should_exit = True
            await serving
    print(f"{passed} of {len(names)} passed")
    return int(not names or passed < len(names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    default = ROOT / ".tools/node_modules/.bin/conformance"
    parser.add_argument("--runner", type=lambda it: Path(it).absolute(), default=default)
    parser.add_argument("--revision", help="needs runner 0.2")
    parser.add_argument("scenarios", nargs="*")
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(parser.parse_args(), folder)))
