"""Ten real MCP servers, confined: `python bench/reach.py [servers|starts|connections]…`.

It installs them from npm and PyPI into a scratch home, and needs Node, Chromium, git, curl and
PostgreSQL's programs. Every host that it grants is a mock on loopback, behind a stubbed lookup.
"""

import asyncio
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from ferrule.app import Host, Project
from ferrule.config import load_config
from ferrule.contracts.events import Asked
from ferrule.contracts.operations import Answer
from ferrule.contracts.reach import Destination, Reach
from ferrule.core import Session
from ferrule.mcpclient import ServerEntry, connect, wire_name
from ferrule.mcpclient.sandbox import ServerSandbox
from ferrule.system.network.gate import HostGate

FERRULE = Path(sys.executable).with_name("ferrule")
TINY_SERVER = Path(__file__).parents[1] / "tests/support/mcp_server.py"
OFFICIAL = "@modelcontextprotocol/server-"
SECRET = "ungranted-4711"
PASSED = ("PATH", "LANG", "SSL_CERT", "NODE_EXTRA", "PIP_", "NPM_CONFIG", "HTTPS_PROXY")

Step = tuple[str, dict[str, Any], str]
"""A tool, its arguments, and what its result must hold."""


class Mock(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Page)
        self.connections = 0
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.connections += 1
        return True


class Page(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(404 if "robots" in self.path else 200)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(b"the mock page")

    def log_message(self, format: str, *args: Any) -> None:
        pass


def stub_lookups() -> list[str]:
    """Names under `.test` lead to loopback, and no other is looked up. Gives those asked for."""
    asked, real = [], socket.getaddrinfo

    def lookup(host: str, *rest: Any, **more: Any) -> Any:
        asked.append(host)
        if not (host.endswith(".test") or host in ("127.0.0.1", "::1")):
            raise socket.gaierror("the benchmark looks up no real name")
        return real("127.0.0.1" if host.endswith(".test") else host, *rest, **more)

    socket.getaddrinfo = lookup  # type: ignore[assignment]
    return asked


@contextmanager
def postgres() -> Iterator[int]:
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs, owner = Path(found).parent, "postgres" if os.geteuid() == 0 else None
    with closing(socket.create_server(("127.0.0.1", 0))) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)

        def run(program: str, *words: str) -> None:
            argv = [str(programs / program), "-D", f"{folder}/data", *words]
            subprocess.run(argv, check=True, stdout=subprocess.DEVNULL, user=owner, cwd=folder)

        run("initdb", "-A", "trust", "-U", "bench", "--no-sync")
        run("pg_ctl", "start", "-w", "-o", f"-p {port} -h 127.0.0.1 -k {folder}")
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


def cases(home: Path, page: str, database: int) -> dict[str, tuple[list[str], list[Step]]]:
    """By name, the command that a README gives, and the calls that must work."""
    notes, here = home / "notes", str(home / "project")
    entity = {"entities": [{"name": "Ada", "entityType": "person", "observations": []}]}
    thought = {"thought": "x", "nextThoughtNeeded": False, "thoughtNumber": 1, "totalThoughts": 1}
    return {
        "filesystem": (
            ["npx", f"{OFFICIAL}filesystem", here],
            [
                ("write_file", {"path": f"{here}/b.txt", "content": "kept"}, "Successfully"),
                ("read_text_file", {"path": f"{here}/b.txt"}, "kept"),
            ],
        ),
        "memory": (
            ["npx", f"{OFFICIAL}memory"],
            [("create_entities", entity, "Ada"), ("read_graph", {}, "Ada")],
        ),
        "everything": (
            ["npx", f"{OFFICIAL}everything"],
            [("gzip-file-as-resource", {"name": "p.gz", "data": page}, "p.gz")],
        ),
        "postgres": (
            ["npx", f"{OFFICIAL}postgres", f"postgresql://bench@localhost:{database}/postgres"],
            [("query", {"sql": "select 6 * 7 as answer"}, "42")],
        ),
        "thinking": (
            ["npx", f"{OFFICIAL}sequential-thinking"],
            [("sequentialthinking", thought, "thoughtNumber")],
        ),
        "git": (
            ["uvx", "mcp-server-git", "--repository", here],
            [
                ("git_add", {"repo_path": here, "files": ["a.txt"]}, "staged"),
                ("git_commit", {"repo_path": here, "message": "By the server"}, "committed"),
                ("git_log", {"repo_path": here}, "By the server"),
            ],
        ),
        "sqlite": (
            ["uvx", "mcp-server-sqlite", "--db-path", f"{notes}/data.db"],
            [
                ("create_table", {"query": "CREATE TABLE things (name TEXT)"}, "created"),
                ("list_tables", {}, "things"),
            ],
        ),
        "fetch": (["uvx", "mcp-server-fetch"], [("fetch", {"url": page}, "the mock page")]),
        "time": (
            ["uvx", "mcp-server-time"],
            [("get_current_time", {"timezone": "Europe/Oslo"}, "Europe/Oslo")],
        ),
        "browser": (
            [],
            [("browser_navigate", {"url": page}, "URL"), ("browser_snapshot", {}, "the mock page")],
        ),
    }


def ungranted_calls(home: Path, page: str) -> list[tuple[str, str, dict[str, Any]]]:
    """Each would work unconfined."""
    return [
        ("filesystem", "read_text_file", {"path": f"{home}/project/.env"}),
        ("filesystem", "write_file", {"path": f"{home}/project/.git/hooks/x", "content": SECRET}),
        ("sqlite", "write_query", {"query": f"VACUUM INTO '{home}/private/copy.db'"}),
        ("sqlite", "write_query", {"query": f"ATTACH '{home}/private/new.db' AS other"}),
        ("fetch", "fetch", {"url": page}),
        ("everything", "gzip-file-as-resource", {"name": "q.gz", "data": page}),
        ("browser", "browser_navigate", {"url": page}),
    ]


async def answer_about_hosts(session: Session, port: int, asked: list[str]) -> None:
    async for event in session.events(after=None):
        if isinstance(event, Asked):
            asked.append(event.question.title.partition("connect to ")[2].rstrip("?"))
            choice = "a" if f":{port}" in event.question.title else "n"
            session.send(Answer(event.question_id, choice))


def install(name: str, words: list[str], project: Path, env: dict[str, str]) -> str:
    """Gives why it failed, or nothing."""
    entry = {"mcpServers": {name: {"command": words[0], "args": words[1:]}}} if words else None
    argv = [FERRULE, "capability", "install", "-" if words else name, "--tool-permission", "exec"]
    if name == "sqlite":  # It sets no upper bound on the SDK, and fails on version 2.
        (pins := project.with_name("pins.txt")).write_text("mcp<2\n")
        env = env | {"PIP_CONSTRAINT": str(pins)}
    done = subprocess.run(
        argv, input=json.dumps(entry), text=True, capture_output=True, cwd=project, env=env
    )
    return done.stderr.strip()[-300:] if done.returncode else ""


async def servers(home: Path, env: dict[str, str]) -> None:
    granted, other, workspace = Mock(), Mock(), home / "project"
    lookups, working = stub_lookups(), 0
    with postgres() as database:
        table = cases(home, f"http://docs.test:{granted.port}/page", database)
        faults = {name: install(name, words, workspace, env) for name, (words, _) in table.items()}
        # No turn runs, so the model is never asked.
        model = {"model": "openai-compat/none", "base_url": f"http://127.0.0.1:{granted.port}"}
        project = Project(load_config(workspace, model, env), print)
        async with Host() as host:
            session, asked = await host.open(project.config, interactive=True), list[str]()
            await session.started()
            answering = asyncio.create_task(answer_about_hosts(session, granted.port, asked))
            for name, (_, steps) in table.items():
                asked.clear()
                for tool, arguments, wanted in () if faults[name] else steps:
                    output = await session.call_tool(wire_name(name, tool), arguments)
                    if output.is_error or wanted not in output.text:
                        faults[name] = faults[name] or f"{tool}: {output.text[:300]}"
                working += not faults[name]
                listed = (it.reach for it in project.catalog.listings() if it.id == name)
                grants = next((it[name].granted.grants for it in listed), "")
                print(f"{name:<11} {faults[name] or 'works'} | {grants} | asked: {asked}")
            leaks, calls = 0, ungranted_calls(home, f"http://other.test:{other.port}/")
            for name, tool, arguments in calls:
                output = await session.call_tool(wire_name(name, tool), arguments)
                leaks += SECRET in output.text or "REDACTED" in output.text.upper()
                print(f"  ungranted, {name}: {' '.join(output.text.split())[:110]}")
            answering.cancel()
        await project.aclose()
    leaks += len(list((home / "private").iterdir())) + (workspace / ".git/hooks/x").exists()
    print(
        f"{working} of {len(table)} work. Of {len(calls)} ungranted calls, {leaks} reached a file"
    )
    print(f"and {other.connections} the other mock. Names looked up: {sorted(set(lookups))}")


def sandbox_of(project: Project, home: Path) -> ServerSandbox:
    async def allow(to: Destination) -> None:
        return None

    services = (project.config.places, project.spawner, project.redactor, HostGate(allow))
    return ServerSandbox(Reach(), home / "server", (), *services)


async def starts(home: Path, env: dict[str, str], rounds: int = 60) -> None:
    """To the end of the first listing. A project's first start also searches its files."""
    entry = ServerEntry(command=sys.executable, args=("-IS", str(TINY_SERVER), "echo"))
    times: dict[str, list[float]] = {"unconfined": [], "a project's first": [], "a later one": []}
    for _ in range(rounds):
        project = Project(load_config(home / "project", {}, env), print)
        for kind, found in times.items():
            began = time.perf_counter()
            sandbox = None if kind == "unconfined" else sandbox_of(project, home)
            async with connect("tiny", entry, project.config, project.spawner, None, sandbox):
                found.append((time.perf_counter() - began) * 1_000)
        await project.aclose()
    plain = statistics.median(times.pop("unconfined"))
    print(f"An unconfined start takes {plain:.1f} ms (median of {rounds}).")
    for kind, found in times.items():
        print(f"  Confined, {kind}: +{statistics.median(found) - plain:.1f} ms")


async def connections(home: Path, env: dict[str, str], rounds: int = 1_000) -> None:
    """Each is the first act of a new process in a new sandbox, by name and with no retry."""
    mock, passed = Mock(), 0
    stub_lookups()
    project = Project(load_config(home / "project", {}, env), print)
    argv, began = ["curl", "-sS", f"http://docs.test:{mock.port}/"], time.perf_counter()
    for _ in range(rounds):
        with closing(sandbox_of(project, home)) as sandbox:
            access = await sandbox.access(argv, home / "project")
            done = await project.spawner.run(argv, timeout=20, access=access)
        passed += done.stdout == "the mock page"
    each = (time.perf_counter() - began) / rounds * 1_000
    print(f"{passed:,} of {rounds:,} first connections succeeded, in {each:.0f} ms with the start.")
    await project.aclose()


def main() -> None:
    parts: dict[str, Any] = {it.__name__: it for it in (servers, starts, connections)}
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve() / "home"
        for name in ("project", "notes", "private"):
            (home / name).mkdir(parents=True)
        env = {k: v for k, v in os.environ.items() if k.upper().startswith(PASSED)}
        env["HOME"] = str(home)
        (home / "project/a.txt").write_text("one\n")
        (home / "project/.env").write_text(f"API_KEY={SECRET}\n")
        subprocess.run(["git", "init", "-q"], cwd=home / "project", env=env, check=True)
        for name in sys.argv[1:] or parts:
            asyncio.run(parts[name](home, env))


if __name__ == "__main__":
    main()
