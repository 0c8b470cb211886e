"""Runs Ferrule beside Claude Code, Crush, pi and Python's floor, and prints ratios from that run.

It moves itself into a network namespace that has only loopback, so it needs Linux. An agent that
is not installed is left out, and one on the PATH comes before that of `.ci/run`.
`--times 10` runs Ferrule alone, at these sizes and at ten times them.
"""

import argparse
import os
import random
import runpy
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from agents import AGENTS, OVER_TLS, isolate, write
from scripted import ANSWER, Model

SUPPORT = Path(__file__).resolve().parents[1] / "tests/support"
SERVER = SUPPORT / "mcp_server.py"
WORK = {"turn": 1, "tls": 1, "skills": 1_000, "mcp": 300, "steps": 50}
TARGETS = (
    ("One turn", "turn", "s", "Crush", 1.25),
    ("One turn", "turn", "s", "Claude Code", 1.0),
    ("One turn over TLS", "tls", "s", "Claude Code", 1.0),
    ("With 1,000 skills", "skills", "s", "Crush", 0.6),
    ("With 300 MCP tools", "mcp", "s", "Claude Code", 1.0),
    ("A step", "steps", "ms/step", "pi", 0.4),
    ("Peak memory", "turn", "MiB", "Crush", 0.8),
    ("First request", "turn", "bytes", "pi", 1.0),
    *(
        ("Request, 1,000 skills", "skills", "bytes", it, 1 / 6)
        for it in ("Claude Code", "Crush", "pi")
    ),
)


def prose(seed, words):
    draw = random.Random(seed)
    syllables = [a + b for a in "bdfgklmnprstv" for b in "aeiou"]
    return " ".join("".join(draw.choices(syllables, k=2)) + "n" for _ in range(words))


class Trial:
    """One agent with one kind of work, in a home folder of its own."""

    def __init__(self, agent, work, size, model, root):
        self.agent, self.work, self.model, self.runs, self.calls = agent, work, model, [], []
        home = Path(tempfile.mkdtemp(dir=root))
        self.project, servers = home / "project", {}
        self.project.mkdir()
        for n in range(size if work == "skills" else 0):
            text = f"---\nname: skill-{n}\ndescription: {prose(n, 35)}\n---\n{prose(-n, 300)}\n"
            write(home / agent.skills / f"skill-{n}/SKILL.md", text)
        if work == "mcp":
            fields = {name: {"type": "string", "description": prose(name, 10)} for name in "abc"}
            schema = {"type": "object", "properties": fields}
            tools = [
                {"name": f"tool_{n}", "description": prose(n, 30), "inputSchema": schema}
                for n in range(size)
            ]
            spec = write(home / "server.json", {"tools": tools})
            servers = {"big": {"command": sys.executable, "args": ["-IS", str(SERVER), spec]}}
        for n in range(size if work == "steps" else 0):
            path = write(self.project / f"file{n}.txt", f"mark{n}mark\n" + f"{prose(n, 10)}\n" * 17)
            self.calls.append((agent.read[0], {agent.read[1]: path}))
        args, env = agent.configure(home, model.url, servers)
        self.argv = [agent.program, *args]
        self.env = env | {"HOME": str(home), "PATH": os.environ["PATH"]}

    def run(self):
        self.model.reset(self.calls)
        started = time.perf_counter()
        pipes = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        }
        # A child's peak memory starts from its parent's, so the parent is the tiny GNU time.
        timed = ["/usr/bin/time", "--format=%M", *self.argv]
        done = subprocess.run(
            timed, cwd=self.project, env=self.env, text=True, timeout=300, **pipes
        )
        seconds, model = time.perf_counter() - started, self.model
        read_all = not self.calls or f"mark{len(self.calls) - 1}mark".encode() in model.last
        if ANSWER not in done.stdout or not read_all:
            sys.exit(f"{self.agent.name} failed at {self.work}: {done.stdout[-500:]}")
        step = median(model.gaps) * 1_000 if self.calls else 0
        peak = int(done.stdout.split()[-1]) / 1_024
        self.runs.append({"s": seconds, "MiB": peak, "ms/step": step, "bytes": model.sizes[0]})

    def figure(self, name):
        """The first run fills caches and approves the server, and does not count."""
        return median(run[name] for run in self.runs[1:])


def tls_trials(agents, root):
    """Both agents load the system's certificates too, as they would for a hosted model."""
    file, context = runpy.run_path(SUPPORT / "tls.py")["private_ca"](Path(root))
    system = Path(ssl.get_default_verify_paths().cafile).read_text()
    bundle = write(Path(root) / "bundle.pem", system + Path(file).read_text())
    model, names = Model(context), [agent.name for agent in agents]
    trials = [Trial(it, "tls", 1, model, root) for it in OVER_TLS if it.name in names]
    for trial in trials:
        trial.env |= {"SSL_CERT_FILE": bundle, "NODE_EXTRA_CA_CERTS": file}
    return trials


def measure(agents, times, runs, works):
    model, trials = Model(), {}
    with tempfile.TemporaryDirectory() as root:
        for work in works:
            size, able = WORK[work], {"turn": "name", "steps": "read"}.get(work, work)
            if work == "tls":
                these = tls_trials(agents, root)
            else:
                able_agents = [agent for agent in agents if getattr(agent, able)]
                these = [Trial(it, work, size * times, model, root) for it in able_agents]
            # Taking turns spreads any noise of the machine over all of them.
            for trial in these * (runs + 1):
                trial.run()
            for trial in these:
                trials[trial.agent.name, work] = trial
                figures = "{:7.3f} s {:6.1f} MiB {:6.2f} ms/step {:9,.0f} bytes"
                row = figures.format(*map(trial.figure, ("s", "MiB", "ms/step", "bytes")))
                print(f"{work:7}{size * times:7,}  {trial.agent.name:13}{row}", flush=True)
    return trials


def main(args):
    if args.times:
        for times in (1, args.times):
            measure(AGENTS[:1], times, args.runs, args.only)
        return
    trials = measure([agent for agent in AGENTS if agent.program], 1, args.runs, args.only)
    print()
    for title, work, name, peer, target in TARGETS:
        if (peer, work) in trials:
            ratio = trials["Ferrule", work].figure(name) / trials[peer, work].figure(name)
            verdict = "met" if ratio <= target else "MISSED"
            print(f"{title:23}{ratio:5.2f} x {peer:13} target {target:.2f}  {verdict}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--times", type=int)
    parser.add_argument("--only", nargs="+", choices=WORK, default=WORK)
    isolate()
    main(parser.parse_args())
