import asyncio
import json
import socket
import subprocess
from pathlib import Path

from ferrule.contracts.events import Asked, Called, SubagentCall
from ferrule.contracts.operations import Interrupt
from ferrule.features.code import calls, program
from tests.support.mcp import FakeServer, configure, tool
from tests.support.model import call
from tests.support.needs import eventually_async
from tests.support.user import command, turn
from tests.system.calls import play, spawner_in


def code(text):
    return call("run_code", code=text)


async def test_fifty_calls_take_two_requests_are_recorded_and_can_be_undone(user, model, backend):
    text = "for n in range(50):\n    await write_file(path=f'out/{n}', content='x')\nprint('ok')\nn"
    model.script(code(text), "Done.")
    async with user.session() as session:
        events = await turn(session, "Go.")
        assert len(list((user.workspace / "out").iterdir())) == 50
        await command(session, "/undo")
    first, second = model.requests
    assert second.last == "ok\n49\n[50 calls.]" and second.size - first.size < 1_000
    assert sum(it.caller == "code" for it in events.of(Called)) == 50
    assert len({it.call_id for it in events.of(SubagentCall)}) == 1
    assert not (user.workspace / "out").exists()


async def test_an_inner_call_asks_and_a_failure_can_be_caught(user, model):
    user.write("a.txt", "one")
    text = """
import asyncio
try:
    await run_shell(command="touch made")
except Exception as error:
    print(error)
pages = await asyncio.gather(read_file(path="a.txt"), glob_files(pattern="*.txt"))
print(pages)
await read_file(path="absent")
"""
    model.script(code(text), "Done.")
    async with user.session() as session:
        events = await turn(session, "Go.", ["n"])
    result = model.requests[-1].last
    assert "touch made" in events.of(Asked)[0].question.text and "the user said no" in result
    assert "['one', 'a.txt']" in result and '4. read_file {"path":"absent"}: error' in result


async def test_a_structured_result_arrives_whole_and_as_data(user, model):
    rows = {"rows": [{"id": n, "text": "x" * 100} for n in range(3_000)]}
    listing = tool("list-rows") | {"result": {"content": [], "structuredContent": rows}}
    configure(user, **{"my-db": FakeServer(user.home, tools=[listing]).entry})
    user.env["FERRULE_MCP_ALLOW_ANY"] = "1"
    (result,), _ = await play(
        user, code("sum(r['id'] for r in (await mcp__my_db__list_rows())['rows'])")
    )
    assert result.startswith(f"{sum(range(3_000))}\n")
    (schema,) = [it for it in model.requests[0]["tools"] if "run_code" in str(it)]
    assert len(json.dumps(schema)) < 1_000


async def test_the_code_has_no_access_of_its_own_and_meets_its_limits(user, monkeypatch):
    monkeypatch.setattr(program, "MOST_SECONDS", 0.2)
    monkeypatch.setattr(calls, "MOST_CALLS", 45)
    user.write("a.txt", "plain words")
    programs = {
        "open('a.txt').read()": "Error",
        "import socket": "Error",
        "import datetime; datetime.datetime.now()": "Error",
        "import time; time.time()": "Error",
        "while True: pass": "TimeoutError",
        "x = 'a' * 10**9": "MemoryError",
        "await write_file(path='b', content=b'hi')": "text, not bytes",
        "await glob_files(pattern='*'); 10**5000": "to show.]\n[1 call.]",
        "for n in range(40): write_file(path=f'o/{n}', content='')": "not awaited",
        "def f(:": "SyntaxError",
        "await run_code(code='1')": "NameError",
        "await read_file('a.txt')": "keyword arguments only",
        "while True: await glob_files(pattern='*')": "45 calls were made (45 glob_files ok)",
    }
    results, _ = await play(user, *map(code, programs))
    for wanted, result in zip(programs.values(), results, strict=True):
        assert wanted in result and "plain words" not in result


async def test_after_an_interrupt_the_model_is_told_which_calls_ran(user, model):
    text = "await write_file(path='a', content='')\nawait run_shell(command='touch b; sleep 60')"
    model.script(code(text), "Done.")
    async with user.session(perms="allow") as session:
        running = asyncio.create_task(turn(session, "Go."))
        await eventually_async((user.workspace / "b").exists)
        session.send(Interrupt())
        await running
        await turn(session, "Go on.")
    (result,) = model.requests[-1].results
    assert '"content":""}: ok' in result and 'sleep 60"}: interrupted' in result


def test_the_worker_is_sealed_off(backend, tmp_path):
    spawner = spawner_in(tmp_path, backend=backend)
    (file := spawner.spec.workspace / "a.txt").write_text("plain words")
    shell = Path("/bin/bash").resolve()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        script = (
            f"echo ran; read -r x < {file}; echo $x; echo > {file}; : > /dev/tcp/127.0.0.1/{port}"
        )
        words = [*spawner.sandbox.sealed_off(shell), shell, "-c", f"{script} && echo reached"]
        done = subprocess.run(words, capture_output=True, text=True)
    assert done.stdout.split() == ["ran"] and file.read_text() == "plain words"


async def test_a_tiny_model_does_not_get_it_and_a_plain_lean_request_does_not_carry_it(user, model):
    (result,), _ = await play(user, code("1 + 1"), prompt="tiny")
    assert "no tool" in result and "run_code" not in str(model.requests[0]["tools"])
    (result,), _ = await play(user, code("1 + 1"))
    assert result.startswith("2") and "run_code" not in json.dumps(model.requests[-2])
