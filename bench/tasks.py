"""Runs the end-to-end tasks through the real command, against one llama.cpp server.

python bench/tasks.py MODEL.gguf [--agent ferrule|no-aids|pi] [--set held-out|tuning|FILE]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path

from agents import installed, isolate, write
from task_cases import load

HERE = Path(__file__).resolve().parent
KEY = "key"
MODEL = "SmolLM2"
WINDOW = 8_192


@contextmanager
def server(model):
    if model.startswith("http://"):
        yield model
        return
    argv = [sys.executable, "-m", "ferrule.providers.embedded.serve", model, str(WINDOW)]
    env = os.environ | {"OMP_WAIT_POLICY": "PASSIVE"}
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as child:
        child.stdin.write(f"{KEY}\n".encode())
        child.stdin.flush()
        yield json.loads(child.stdout.readline())["url"]


def command(agent, task, url, home):
    """The arguments and the environment of one run."""
    if agent == "pi":
        models = [{"id": MODEL, "contextWindow": WINDOW, "maxTokens": 700}]
        local = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY}
        write(home / ".pi/agent/models.json", {"providers": {"local": local | {"models": models}}})
        return [installed("pi"), "--model", f"local/{MODEL}", "-p", task.prompt], {
            "PI_OFFLINE": "1"
        }
    if task.tools:
        args = [str(HERE / "task_server.py"), json.dumps(task.tools)]
        servers = {"office": {"command": sys.executable, "args": args}}
        write(home / ".config/ferrule/mcp.json", {"mcpServers": servers})
    argv = [Path(sys.executable).with_name("ferrule"), "-m", f"llamacpp/{MODEL}", "--base-url", url]
    argv += ["--perms", "allow", "--max-steps", "8", "-p", task.prompt]
    aids = "0" if agent == "no-aids" else "1"
    return argv, {"FERRULE_API_KEY": KEY, "FERRULE_MCP_ALLOW_ANY": "1", "FERRULE_AIDS": aids}


def attempt(agent, task, url, root, seconds):
    home, project = root / "home", root / "project"
    for folder in (home, project):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    for name, text in task.files.items():
        write(project / name, text)
    argv, env = command(agent, task, url, home)
    env |= {"HOME": str(home), "PATH": os.environ["PATH"]}
    try:
        answer = subprocess.run(
            argv, cwd=project, env=env, input="", capture_output=True, text=True, timeout=seconds
        ).stdout
    except subprocess.TimeoutExpired:
        return False, "(out of time)", calls(home)
    files = {
        str(path.relative_to(project)): path.read_text(errors="replace")
        for path in project.rglob("*")
        if path.is_file() and not {".ferrule", "__pycache__"}.intersection(path.parts)
    }
    return bool(answer.strip()) and task.passed(answer, files), answer.strip(), calls(home)


def calls(home):
    lines = (line for path in home.rglob("journal.jsonl") for line in path.read_text().splitlines())
    parts = (
        part for line in lines for part in json.loads(line).get("message", {}).get("parts", ())
    )
    return [f"{part['name']} {part['arguments']}" for part in parts if part["type"] == "tool_call"]


def score(agent, tasks, url, seconds):
    marks = defaultdict(list)
    with tempfile.TemporaryDirectory() as root:
        for task in tasks:
            began = time.monotonic()
            passed, answer, made = attempt(agent, task, url, Path(root), seconds)
            marks[task.kind].append(passed)
            head = f"{agent} {'pass' if passed else 'FAIL'} {time.monotonic() - began:.0f} s"
            details = (f"\n      {line[:200]}" for line in (*made, repr(answer)))
            print(f"{head} {task.prompt}{''.join(details)}", flush=True)
    total = sum(map(sum, marks.values()))
    kinds = ", ".join(f"{kind} {sum(it)}/{len(it)}" for kind, it in marks.items())
    return f"{agent}: {total}/{len(tasks)} ({total / len(tasks):.0%}): {kinds}"


def main(args):
    tasks = [task for task in load(args.set) if not args.kind or task.kind in args.kind]
    kinds = groupby(tasks, key=lambda task: task.kind)
    tasks = [task for _, same in kinds for task in islice(same, args.each)]
    with server(args.model) as url:
        for agent in args.agent or ["ferrule"]:
            print(score(agent, tasks, url, args.seconds), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help=f"a GGUF file, or the address of a server with the key {KEY}")
    parser.add_argument("--agent", choices=("ferrule", "no-aids", "pi"), action="append")
    parser.add_argument("--set", default="held-out", help="or tuning, or a file's absolute path")
    parser.add_argument("--kind", action="append", help="only tasks of this kind")
    parser.add_argument("--each", type=int, help="only the first so many of each run of one kind")
    parser.add_argument("--seconds", type=float, default=300, help="the limit for each task")
    arguments = parser.parse_args()
    if "pi" in (arguments.agent or ()):
        isolate()
    main(arguments)
