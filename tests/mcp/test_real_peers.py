import socket
import subprocess
import sys

import pytest

from ferrule.contracts.events import Progress
from tests.mcp.steps import ANY, unattended, use
from tests.support.mcp import configure
from tests.support.model import call
from tests.support.needs import eventually, program
from tests.support.user import REPOSITORY

LOOPBACK = str(REPOSITORY / "tests/support/mcp_loopback.cjs")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(params=["stdio", "streamableHttp", "sse"])
def everything(request):
    command = [program("node"), "-r", LOOPBACK, program("mcp-server-everything"), request.param]
    if request.param == "stdio":
        yield {"command": command}
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(command, env={"PORT": str(port)}, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: is_listening(port), 60)
            # No type is given, so SSE is found by falling back.
            yield {"url": f"http://127.0.0.1:{port}/{'sse' if request.param == 'sse' else 'mcp'}"}
        finally:
            server.kill()


async def test_server_everything(user, everything):
    configure(user, notes=everything)
    calls = (
        use("get-sum", a=2, b=40)
        + use("get-structured-content", location="Chicago")
        + use("get-roots-list")
        + call("list_mcp_resources")
        + use("trigger-long-running-operation", duration=0.2, steps=2)
    )
    seen = await unattended(user, calls, env=ANY)
    expected = ("is 42", "temperature", user.workspace.as_uri(), "demo://", "completed")
    for words, result in zip(expected, seen.results, strict=True):
        assert words in result
    assert seen.events.of(Progress)
    assert "held" not in seen.told


async def test_server_filesystem(user):
    user.write("a.txt", "héllo")
    configure(user, notes={"command": [program("node"), program("mcp-server-filesystem"), "."]})
    await unattended(user, env=ANY)
    path = str(user.workspace / "a.txt")
    seen = await unattended(user, use("read_text_file", path=path))
    assert (seen.results, seen.told) == (["héllo"], "")


def test_a_few_conformance_scenarios():
    scenarios = ["elicitation-sep1034-client-defaults", "auth/scope-step-up"]
    script = [
        sys.executable,
        REPOSITORY / "bench/conformance.py",
        "--runner",
        program("conformance"),
    ]
    done = subprocess.run([*script, *scenarios], capture_output=True, text=True, check=False)
    assert done.stdout.endswith("2 of 2 passed\n"), done.stdout + done.stderr
