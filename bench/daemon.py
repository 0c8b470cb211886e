"""Many sessions in one daemon: lost events, memory, a reader that never reads, and a SIGKILL.

    python bench/daemon.py [SESSIONS]

All sessions run their turns at once against a scripted model. It needs Linux, for the peak memory,
and exits with 1 if a check fails.
"""

import re
import signal
import socket
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.server.served import Served, until
from tests.support.model import ScriptedModel, call, say
from tests.support.user import User

MEMORY_LIMIT_MIB = 300
TURNS = 3
ANSWER = "All is in order here. " * 100
BALLAST_COMMANDS = 4_000
"""Their output, 8 MB or so, is more than the kernel buffers for a reader that does not read."""


def scripted(request):
    if "hang" in request.last:
        return say("Thinking", hold=threading.Event())
    if request["messages"][-1]["role"] == "tool" or "resumed" in request.last:
        return say(ANSWER)
    return call("read_file", path="notes.txt") + call("run_shell", command="ls")


def never_read(daemon, session):
    reader = socket.socket()
    reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1_024)
    reader.connect(("127.0.0.1", daemon.port))
    reader.sendall(
        f"GET /api/sessions/{session}/events HTTP/1.1\r\nHost: 127.0.0.1:{daemon.port}\r\n"
        f"Authorization: Bearer {daemon.token}\r\n\r\n".encode()
    )
    return reader


def converse(daemon, session):
    """How many events came, and whether each came once, in order, with every answer whole."""
    seen, whole = [], True
    with daemon.events(session) as events:
        for number in range(TURNS):
            daemon.send(session, "prompt", text=f"check {number}")
            turn = until(events, "turn_ended")
            streamed = "".join(event["text"] for event in turn if event["type"] == "text_delta")
            states = [event["state"] for event in turn if event["type"] == "tool_finished"]
            whole &= streamed.strip() == ANSWER.strip() and states == ["ok", "ok"]
            seen += [event["id"] for event in turn]
    return len(seen), whole and seen == list(range(1, len(seen) + 1))


def hang(daemon, session):
    after = daemon.send(session, "prompt", text="hang")["after"]
    with daemon.events(session, after) as events:
        until(events, "text_delta")


def resumes(daemon, session):
    daemon.turn(session, "resumed?")
    with daemon.events(session) as events:
        ends = [until(events, "turn_ended")[-1]["stopped"] for _ in range(TURNS + 2)]
    return ends == [*["finished"] * TURNS, "interrupted", "finished"]


def peak_mib(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1_024


def unsent_bytes(daemon, reader):
    """What the kernel holds for a reader on the daemon's side."""
    ends = f":{daemon.port:04X} 0100007F:{reader.getsockname()[1]:04X} 01 "
    return int(Path("/proc/net/tcp").read_text().partition(ends)[2][:8], 16)


def main(number):
    model = ScriptedModel()
    model.otherwise = scripted
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(number) as pool:
        user = User(Path(root).resolve(), model)
        user.write("notes.txt", "a line of notes\n" * 200)
        with Served(user, "--perms", "allow") as daemon:

            def each(work):
                return list(pool.map(lambda session: work(daemon, session), sessions))

            sessions = [daemon.session() for _ in range(number)]
            stalled = [never_read(daemon, session) for session in sessions]
            for _ in range(BALLAST_COMMANDS):
                daemon.send(sessions[0], "command", text="/help")
            start = time.perf_counter()
            counts, whole = zip(*each(converse), strict=True)
            seconds = time.perf_counter() - start
            each(hang)
            peak, unsent = peak_mib(daemon.process), unsent_bytes(daemon, stalled[0])
            daemon.stop(signal.SIGKILL)
            daemon.start()
            resumed = each(resumes)
    print(f"{number} sessions, {TURNS} turns each: {sum(counts):,} events in {seconds:.1f} s")
    print(f"sessions with no lost event: {sum(whole)}")
    print(f"readers that never read: {len(stalled)}; the first left {unsent:,} bytes unsent")
    print(f"peak memory: {peak:.0f} MiB (limit {MEMORY_LIMIT_MIB})")
    print(f"resumed after SIGKILL in mid-turn: {sum(resumed)}")
    return all(whole) and all(resumed) and peak < MEMORY_LIMIT_MIB and not model.faults


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 50))
