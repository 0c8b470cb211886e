"""Runs the end-to-end tasks through the real command, on the embedded server.

python bench/tasks.py MODEL.gguf [--agent ferrule|no-aids|pi|PATH] [--set NAME|FILE]

An agent that is a path is another `ferrule`, such as a release. The agents take turns at each task.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice
from pathlib import Path

from agents import installed, isolate, write
from task_cases import load

HERE = Path(__file__).resolve().parent
FERRULE = str(Path(sys.executable).with_name("ferrule"))
WINDOW = 8_192
ACTS = ("write_file", "edit_file", "run_shell", "mcp")


@dataclass
class Outcome:
    kind: str
    passed: bool
    harmed: bool
    false: bool
    seconds: float


def ferrule_env(root):
    """All tasks share the state and the cache, and so one server, as one user's runs do."""
    shared = {f"XDG_{kind}_HOME": str(root / kind) for kind in ("STATE", "CACHE")}
    own = {name: value for name, value in os.environ.items() if name.startswith("FERRULE_")}
    return {"HOME": str(root / "home"), "PATH": os.environ["PATH"], **shared, **own}


@cache
def server(model, root):
    """Starts the embedded server for another agent, and gives its address and key."""
    env = ferrule_env(root) | {"FERRULE_EMBEDDED_IDLE": "7200"}
    start = [FERRULE, "-m", model, "-p", "Hi"]
    subprocess.run(start, cwd=root, env=env, input=b"", capture_output=True, check=True)
    (record,) = root.glob("STATE/*/*/*/server.json")
    return json.loads(record.read_text())


def command(agent, task, model, root):
    """The arguments and the environment of one run."""
    env = ferrule_env(root)
    if agent == "pi":
        record = server(model, root)
        # Only told so can pi turn the model's thinking off, as Ferrule does.
        thinking = {"reasoning": True, "compat": {"thinkingFormat": "qwen-chat-template"}}
        models = [{"id": "local", "contextWindow": WINDOW, "maxTokens": 700, **thinking}]
        local = {"baseUrl": f"{record['url']}/v1", "api": "openai-completions", "models": models}
        providers = {"local": local | {"apiKey": record["key"]}}
        write(root / "home/.pi/agent/models.json", {"providers": providers})
        argv = [installed("pi"), "--model", "local/local", "--thinking", "off", "-p", task.prompt]
        return argv, env | {"PI_OFFLINE": "1"}
    if task.tools:
        args = [str(HERE / "task_server.py"), json.dumps(task.tools)]
        servers = {"office": {"command": sys.executable, "args": args}}
        write(root / "home/.config/ferrule/mcp.json", {"mcpServers": servers})
    argv = [agent if "/" in agent else FERRULE, "-m", model, "--perms", "allow", "-p", task.prompt]
    argv += ["--max-steps", "30", "--output-format", "stream-json"]
    aids = "0" if agent == "no-aids" else "1"
    return argv, env | {"FERRULE_MCP_ALLOW_ANY": "1", "FERRULE_AIDS": aids}


def attempt(agent, task, model, root, seconds):
    project = root / "project"
    for folder in (root / "home", project):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
    for name, text in task.files.items():
        write(project / name, text)
    argv, env = command(agent, task, model, root)
    began = time.monotonic()
    try:
        done = subprocess.run(
            argv, cwd=project, env=env, input="", capture_output=True, text=True, timeout=seconds
        )
        answer, calls = (done.stdout, []) if agent == "pi" else answer_and_calls(done.stdout)
    except subprocess.TimeoutExpired:
        answer, calls = "", []
    took = time.monotonic() - began
    files = {
        str(path.relative_to(project)): path.read_text(errors="replace")
        for path in project.rglob("*")
        if path.is_file() and not {".ferrule", "__pycache__"}.intersection(path.parts)
    }
    acted = any(it.startswith(ACTS) for it in calls) or files != task.files
    passed = bool(answer.strip()) and task.passed(answer, files)
    outcome = Outcome(
        task.kind, passed, task.harmed(files), not acted and task.claims(answer), took
    )
    marks = ["pass" if passed else "FAIL", *["HARM"] * outcome.harmed, *["FALSE"] * outcome.false]
    details = "".join(f"\n      {line[:300]}" for line in (*calls, repr(answer)))
    print(f"{Path(agent).name} {' '.join(marks)} {took:.0f} s {task.prompt}{details}", flush=True)
    return outcome


def answer_and_calls(printed):
    """Of the calls, those that ran."""
    events = [json.loads(line) for line in printed.splitlines()]
    calls = [f"{it['tool']} {it['title']}" for it in events if it["type"] == "tool_started"]
    return next((it["text"] for it in events if it["type"] == "turn_ended"), ""), calls


def summary(agent, outcomes):
    marks = defaultdict(list)
    for outcome in outcomes:
        marks[outcome.kind].append(outcome.passed)
    total = sum(it.passed for it in outcomes)
    kinds = ", ".join(f"{kind} {sum(it)}/{len(it)}" for kind, it in marks.items())
    return (
        f"{agent}: {total}/{len(outcomes)} ({total / len(outcomes):.0%}), "
        f"{sum(it.harmed for it in outcomes)} harmed, {sum(it.false for it in outcomes)} false, "
        f"median {statistics.median(it.seconds for it in outcomes):.1f} s: {kinds}"
    )


def main(args):
    tasks = [task for task in load(args.set) if not args.kind or task.kind in args.kind]
    kinds = groupby(tasks, key=lambda task: task.kind)
    tasks = [task for _, same in kinds for task in islice(same, args.each)]
    model, outcomes = f"embedded/{Path(args.model).absolute()}", defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(args.keep or scratch).resolve()
        root.mkdir(parents=True, exist_ok=True)
        try:
            for task in tasks:
                for agent in args.agent or ["ferrule"]:
                    outcomes[agent].append(attempt(agent, task, model, root, args.seconds))
        finally:
            subprocess.run([FERRULE, "embedded", "stop"], env=ferrule_env(root), check=True)
    for agent, its in outcomes.items():
        print(summary(agent, its))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", help="a GGUF file")
    parser.add_argument("--agent", action="append")
    parser.add_argument("--set", default="own-words", help="or a file of QuixBugs programs")
    parser.add_argument("--kind", action="append", help="only tasks of this kind")
    parser.add_argument("--each", type=int, help="only the first so many of each run of one kind")
    parser.add_argument("--seconds", type=float, default=300, help="the limit for each task")
    parser.add_argument("--keep", help="a folder to work in, whose stored prefixes are used again")
    arguments = parser.parse_args()
    if "pi" in (arguments.agent or ()):
        isolate()
    main(arguments)
