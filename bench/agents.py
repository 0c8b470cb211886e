"""How each agent is pointed at a scripted model, and where it looks for skills and servers."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1] / ".tools"
PROMPT = "Say that you are done."
WINDOW = 1_000_000

FLOOR = """
import argparse, asyncio, sqlite3, sys
import httpx2, msgspec

async def main():
    async with httpx2.AsyncClient(verify=False) as client:
        body = msgspec.json.encode({"tools": [{}]})
        async with client.stream("POST", sys.argv[1], content=body) as response:
            print([line async for line in response.aiter_lines()])

asyncio.run(main())
"""


@dataclass
class Agent:
    name: str
    program: str | None
    configure: Callable
    """Takes the home folder, the model's address and MCP servers. Gives arguments and variables."""
    skills: str | None = None
    read: tuple[str, str] | None = None
    """The tool that reads a file, and its argument."""
    mcp: bool = False


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)


def isolate():
    """Starts this script again with only loopback, since other agents contact their makers."""
    if "FERRULE_BENCH_ISOLATED" not in os.environ:
        os.environ["FERRULE_BENCH_ISOLATED"] = "1"
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.argv]
        os.execvp("unshare", ["unshare", "--net", "--map-root-user", *inside])


def installed(name):
    folders = (TOOLS / "node_modules/.bin", TOOLS / "conda/bin")
    return shutil.which(name) or shutil.which(name, path=":".join(map(str, folders)))


def ferrule(home, url, servers):
    write(
        home / ".config/ferrule/model_profiles.json",
        {"profiles": [{"match": "*", "num_ctx": WINDOW}]},
    )
    if servers:
        write(home / ".config/ferrule/mcp.json", {"mcpServers": servers})
    args = ["-m", "openai-compat/m", "--base-url", url, "--max-steps", "1000", "-p", PROMPT]
    return args, {"FERRULE_MCP_ALLOW_ANY": "1"}


def ferrule_hosted(home, url, servers):
    """As a user with a key runs it: Anthropic's format, the full prompt, and a price."""
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
    return ["-m", "anthropic/claude-opus-5-6", "-p", PROMPT], env


def claude(home, url, servers):
    config = ["--mcp-config", write(home / "mcp.json", {"mcpServers": servers})] if servers else []
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy"}
    return ["-p", PROMPT, *config], env | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def crush(home, url, servers):
    models = [{"id": "m", "context_window": WINDOW, "default_max_tokens": 1_000}]
    local = {"type": "openai-compat", "base_url": f"{url}/v1", "api_key": "dummy", "models": models}
    chosen = dict.fromkeys(("large", "small"), {"provider": "local", "model": "m"})  # noqa: RUF024
    mcp = {name: {"type": "stdio", **entry} for name, entry in servers.items()}
    write(
        home / ".config/crush/crush.json",
        {"providers": {"local": local}, "models": chosen, "mcp": mcp},
    )
    return ["run", "--quiet", PROMPT], {"CRUSH_DISABLE_PROVIDER_AUTO_UPDATE": "1"}


def pi(home, url, servers):
    local = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "dummy"}
    models = [{"id": "m", "contextWindow": WINDOW}]
    write(home / ".pi/agent/models.json", {"providers": {"local": local | {"models": models}}})
    if servers:
        write(home / ".pi/agent/mcp.json", {"mcpServers": servers})
    return ["--model", "local/m", "-p", PROMPT], {"PI_OFFLINE": "1"}


def floor(home, url, servers):
    return ["-c", FLOOR, f"{url}/v1/chat/completions"], {}


OURS = str(Path(sys.executable).with_name("ferrule"))
AGENTS = [
    Agent("Ferrule", OURS, ferrule, ".agents/skills", ("read_file", "path"), mcp=True),
    Agent(
        "Claude Code", installed("claude"), claude, ".claude/skills", ("Read", "file_path"), True
    ),
    Agent("Crush", installed("crush"), crush, ".config/crush/skills", ("view", "file_path"), True),
    Agent("pi", installed("pi"), pi, ".agents/skills", ("read", "path"), mcp=True),
    Agent("Python floor", sys.executable, floor),
]
OVER_TLS = [Agent("Ferrule", OURS, ferrule_hosted), AGENTS[1]]
