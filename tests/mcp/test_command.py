import shlex
import signal
import subprocess
import threading

import pytest

from tests.mcp.steps import use
from tests.support.mcp import FakeServer, configure, tool
from tests.support.model import say
from tests.support.needs import eventually
from tests.support.user import write


def test_from_first_run_through_drift_to_revoke(user):
    assert "No MCP servers" in user.run("mcp").stdout
    notes = FakeServer(user.home, tools=["a", "b"], banner="\x1b[2Jwarming\n")
    configure(user, notes, gone={"command": "absent-mcp"}, off={"command": "x", "disabled": True})
    user.model.script("Done.")
    assert "ferrule mcp approve notes" in user.run("-p", "Go.").stderr
    assert "ferrule mcp approve notes" in user.run("tools").stderr
    assert "ferrule mcp approve notes" in user.run("mcp", "call", "notes", "a", code=2).stderr
    assert "The a tool." in user.run("mcp", "approve", "notes", "--yes").stdout
    assert user.run("mcp", "call", "notes", "a", '{"x": 1}').stdout == 'a {"x": 1}\n'
    notes.change(tools=[tool("a", "Changed."), "b"])
    refused = user.run("mcp", "approve", "notes", code=2)
    assert "-The a tool.\n+Changed." in refused.stdout
    assert "--yes" in refused.stderr
    assert [(it["state"], it["tools"], it["held"]) for it in user.json("mcp", "list")] == [
        ("connected", ["b"], ["tool a"]),
        ("failed", [], []),
        ("disabled", [], []),
    ]
    assert "\\x1b[2Jwarming" in user.run("mcp", "logs", "notes").stdout
    user.run("mcp", "revoke", "notes")
    doctor = user.run("doctor", code=None).stdout
    assert "notes is held" in doctor
    assert "absent-mcp was not found" in doctor


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")


@pytest.mark.parametrize("ending", [None, signal.SIGHUP, signal.SIGKILL])
async def test_a_stubborn_server_behind_a_wrapper_ends_with_us(user, ending):
    notes = FakeServer(user.home, tools=["a"], stubborn=True)
    line = shlex.join([notes.entry["command"], *notes.entry["args"]])
    wrapper = write(user.home / "wrapper", f"#!/bin/sh\n{line}\necho bye\n", 0o755)
    configure(user, notes={"command": str(wrapper)})
    hold = threading.Event()
    user.model.script(use("a"), say("Done.", hold=hold))
    with user.start("-p", "Go.", env={"FERRULE_MCP_ALLOW_ANY": "1"}) as process:
        eventually(lambda: len(user.model.requests) == 2, 90)
        pids = [start["pid"] for start in notes.heard("start")]
        assert is_running(pids[-1])
        if ending:
            process.send_signal(ending)
            process.wait()
        hold.set()
    eventually(lambda: not any(map(is_running, pids)))
