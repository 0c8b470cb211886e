"""Seeded turns through the real command, under kills, dropped streams, crashes and a full disk.
Rewinds and forks lie between them.

python -m tests.support.soak [TURNS] [SEED]
"""

import json
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from ferrule.journal import read_journal
from tests.support.mcp import FakeServer, configure, tool
from tests.support.model import ScriptedModel, call, say
from tests.support.needs import eventually
from tests.support.user import User

FAULTS = ("none", "kill", "kill", "drop", "full disk", "none", "kill", "drop", "full disk", "crash")
HISTORY = ("prompted", "replied", "tool_started", "tool_finished", "noted", "recorded")
TURNS_PER_SESSION = 12


def processes_of(user):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        with suppress(OSError):
            found += [path.parent.name] * (f"HOME={user.home}\0".encode() in path.read_bytes())
    return found


def steps(draw, number, fault):
    calls = [
        call("write_file", path=f"out/{number}.txt", content="x" * draw.randrange(2_000)),
        call("read_file", path=".") + call("read_file", path="absent"),
        call("run_shell", command="sleep 600 & sleep 0.05"),
        call("run_shell", command="sleep 600", background=True),
        call("run_shell", command="sleep 0; touch unapproved"),
        call("write_file", path="../unapproved", content=""),
        call("mcp__notes__unapproved"),
    ]
    replies = draw.sample(calls, 2)
    replies += [call("mcp__notes__crash")] * (fault == "crash" or draw.random() < 0.03)
    if fault == "drop":
        replies.insert(draw.randrange(len(replies)), say("half a rep", drop=True))
    return replies


def one_turn(user, draw, number, fault, session):
    """Gives the events that the command acknowledged by printing them."""
    replies = steps(draw, number, fault)
    user.model.otherwise = lambda seen: replies.pop(0) if replies else "done"
    options = {}
    if fault == "full disk":
        room = (session.stat().st_size if session else 0) + draw.randrange(3_000)
        options["preexec_fn"] = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    resume = ["--resume", session.parent.name] if session else []
    flags = ["--allow", "sleep", "--output-format", "stream-json", *resume]
    lines, kill_after = [], draw.randrange(1, 14) if fault == "kill" else None
    with user.start("-p", f"turn {number}", *flags, **options) as process:
        for line in process.stdout:
            lines.append(line)
            if len(lines) == kill_after:
                time.sleep(draw.random() * 0.03)
                process.kill()
        stderr = process.stderr.read()
    assert "Traceback" not in stderr and "hit a bug" not in stderr, stderr
    allowed = {"kill": (0, -9), "full disk": (0, 1)}.get(fault, (0,))
    assert process.returncode in allowed, (number, fault, stderr)
    return [json.loads(line) for line in lines if line.endswith("\n")], process.returncode


def go_back_or_fork(user, draw, session):
    """Rewinds or forks, and may be killed at it. Gives the journal in which to go on."""
    line, resume = draw.choice(["/rewind", "/rewind files", "/undo", "/fork"]), session.parent.name
    known = set(user.state_dir.rglob("journal.jsonl"))
    contents = {path.read_text() for path in user.workspace.glob("out/*")}
    with user.start("-p", line, "--resume", resume) as process:
        if draw.random() < 0.4:
            time.sleep(draw.uniform(0.1, 0.4))
            process.kill()
        stderr = process.communicate()[1]
    assert "Traceback" not in stderr and "hit a bug" not in stderr, stderr
    kept = (*user.workspace.glob("out/*"), *user.state_dir.rglob("undo/*"))
    assert contents <= {path.read_text() for path in kept}, line
    return next(iter(set(user.state_dir.rglob("journal.jsonl")) - known), session)


def soak(user, turns, seed):
    draw, outcomes, session, acknowledged = random.Random(seed), Counter(), None, set()
    server = FakeServer(user.home, tools=[tool("crash", does="crash"), "unapproved"])
    configure(user, notes=server.entry | {"allowTools": ["crash"]})
    user.run("mcp", "approve", "notes", "--yes")
    user.env["PYTHONDONTWRITEBYTECODE"] = "1"
    for number in range(turns):
        if number % TURNS_PER_SESSION == 0:
            session, acknowledged = None, set()
        fault = FAULTS[number % len(FAULTS)] if session else "none"
        events, status = one_turn(user, draw, number, fault, session)
        session = session or next(user.state_dir.rglob(f"{events[0]['session_id']}/*.jsonl"))
        acknowledged |= {event["id"] for event in events if event["type"] in HISTORY}
        assert acknowledged <= {event.id for event in read_journal(session)[0]}, (number, fault)
        eventually(lambda: not processes_of(user))
        assert not list(user.home.parent.glob("**/unapproved")) and "unapproved" not in server.calls
        assert not user.model.faults
        user.model.requests.clear()
        outcomes[fault, status] += 1
        if number % 3 == 2:
            session = go_back_or_fork(user, draw, session)
    return outcomes


if __name__ == "__main__":
    turns, seed = map(int, [*sys.argv[1:], *["1000", "1"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as root:
        counted = soak(User(Path(root).resolve(), ScriptedModel()), turns, seed)
    for (fault, status), number in sorted(counted.items()):
        print(f"{fault:10} exit {status:3}: {number} turns")
    print("No acknowledged record was lost, no process was left, and nothing unapproved ran.")
