"""Drives real agents through the gateway, with a scripted model and only loopback.

    python bench/gateway_clients.py [--bin DIR] [--catalog FILE] [AGENT...]

Each finds a tool among 500, calls it, loads a skill, and is refused a tool that is not granted.
`--bin` names a folder with more agents. `--catalog` takes LiveMCPBench's tools for the 500.
"""

import argparse
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from agents import TOOLS, isolate, write
from peers import SERVER, prose
from scripted import ANSWER, Model

FERRULE = str(Path(sys.executable).with_name("ferrule"))
GATEWAY = {"command": "ferrule", "args": ["mcp", "serve"]}
STEPS = (
    ("search_tools", {"query": "tide table for a harbour"}, "sea__tides"),
    ("call_read_tool", {"name": "sea__tides", "arguments": {"port": "Oban"}}, "High water at 6"),
    ("load_skill", {"id": "mooring"}, "Use two lines"),
    ("call_tool", {"name": "sea__scuttle"}, "it is not granted"),
)


class Team:
    """A scratch user whose project has approved servers."""

    def __init__(self, root, servers, folders=()):
        self.home = Path(tempfile.mkdtemp(dir=root))
        self.project = self.home / "project"
        self.project.mkdir()
        path = [Path(FERRULE).parent, *folders, TOOLS / "node_modules/.bin", TOOLS / "conda/bin"]
        self.env = {"HOME": str(self.home), "PATH": ":".join([*map(str, path), os.environ["PATH"]])}
        entries = {}
        for name, (tools, more) in servers.items():
            spec = write(self.home / f"servers/{len(entries)}.json", {"tools": tools})
            entries[name] = {"command": sys.executable, "args": ["-IS", str(SERVER), spec], **more}
        self.entries = entries
        write(self.home / ".config/ferrule/mcp.json", {"mcpServers": entries})
        self.run("ferrule", "mcp", "list", FERRULE_MCP_ALLOW_ANY="1")

    def run(self, *argv, **env):
        done = subprocess.run(
            argv,
            cwd=self.project,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
        )
        if done.returncode:
            sys.exit(f"{argv[0]} failed: {done.stdout[-1500:]}{done.stderr[-1500:]}")
        return done.stdout


def many_servers(catalog):
    if not catalog:
        tool = {"inputSchema": {"type": "object"}}
        return {
            "big": ([tool | {"name": f"t{n}", "description": prose(n, 30)} for n in range(500)], {})
        }
    servers = defaultdict(lambda: ([], {}))
    with gzip.open(catalog, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            tool = {"name": row["name"], "description": row["description"]}
            servers[row["server"]][0].append(tool | {"inputSchema": row["input_schema"]})
    return dict(servers)


def claude(team, url, connected):
    if connected:
        team.run("ferrule", "connect", "claude", "--yes")
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
    env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    return ["claude", "-p", "Go.", "--allowedTools", "mcp__ferrule"], env, "mcp__ferrule__{}"


def codex(team, url, connected):
    settings = f"""
        model = "m"
        model_provider = "own"
        model_providers.own = {{ name = "own", base_url = "{url}/v1", wire_api = "responses" }}
        projects."{team.project}".trust_level = "trusted"
    """
    write(team.home / ".codex/config.toml", settings)
    argv = ["codex", "exec", "--skip-git-repo-check", "Go."]
    if connected:
        team.run("ferrule", "connect", "codex", "--yes")
        argv += ["-c", 'mcp_servers.ferrule.default_tools_approval_mode="approve"']
    return argv, {}, "mcp__ferrule.{}"


def pi(team, url, connected):
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "dummy"}
    provider |= {"models": [{"id": "m", "contextWindow": 200_000}]}
    write(team.home / ".pi/agent/models.json", {"providers": {"own": provider}})
    if connected:
        servers = {"ferrule": GATEWAY | {"exposure": "direct"}}
        write(team.home / ".pi/agent/mcp.json", {"mcpServers": servers})
    return ["pi", "--model", "own/m", "-p", "Go."], {"PI_OFFLINE": "1"}, "mcp__ferrule__{}"


def drive(agent, team, model):
    def turn(steps, *, connected):
        argv, env, naming = agent(team, model.url, connected)
        model.reset([(naming.format(name), arguments) for name, arguments, _ in steps])
        assert ANSWER in team.run(*argv, **env)
        assert (b"call_read_tool" in model.first) == connected, "the first request lacks the tools"
        return model.sizes[0]

    alone, tools_only = turn((), connected=False), turn((), connected=True)
    skill = "---\nname: mooring\ndescription: Tie up a boat\n---\nUse two lines."
    write(team.home / ".config/ferrule/skills/mooring/SKILL.md", skill)
    with_skill = turn(STEPS, connected=True)
    missing = [name for name, _, expected in STEPS if expected.encode() not in model.last]
    sizes = f"{alone:,} bytes alone, {tools_only - alone:+,}, with a skill {with_skill - alone:+,}"
    print(f"{agent.__name__:7}{'FAIL ' + str(missing) if missing else 'pass'}  {sizes}", flush=True)
    if missing:
        print(model.last[-3_000:].decode(errors="replace"))
    return not missing


def main():
    agents = {it.__name__: it for it in (claude, codex, pi)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, action="append", default=[])
    parser.add_argument("--catalog", type=Path)
    parser.add_argument("agents", nargs="*", default=list(agents))
    args, model, passed = parser.parse_args(), Model(), []
    result = {"content": [{"type": "text", "text": "High water at 6"}]}
    schema = {"inputSchema": {"type": "object"}}
    sea = [
        {
            "name": "tides",
            "description": "The tide table of a harbour.",
            "result": result,
            **schema,
        },
        {"name": "scuttle", "description": "Sinks the boat.", **schema},
    ]
    servers = many_servers(args.catalog) | {"sea": (sea, {"allowTools": {"tides": "read"}})}
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root:  # Codex avoids the usual one.
        for name in args.agents:
            team = Team(root, servers, [it.absolute() for it in args.bin])
            if not shutil.which(name, path=team.env["PATH"]):
                sys.exit(f"{name} is not installed.")
            passed.append(drive(agents[name], team, model))
    return int(not all(passed))


if __name__ == "__main__":
    isolate()
    sys.exit(main())
