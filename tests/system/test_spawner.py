import asyncio
import os
import random
import re
import signal
import subprocess
import sys
import time

import pytest

from ferrule.system.sandbox import bubblewrap, landlock
from ferrule.system.spawner import SpawnError
from tests.support.needs import eventually
from tests.support.user import REPOSITORY, write
from tests.system.calls import marked_sleep, processes, sh, spawner_in


@pytest.fixture(
    params=[{"backend": "bubblewrap"}, {"backend": "landlock"}, {"mode": "off"}], ids=str
)
async def spawner(request, tmp_path):
    spawner = spawner_in(tmp_path, **request.param)
    yield spawner
    await spawner.aclose()


async def test_input_output_and_status(spawner):
    data = b"x" * 3_000_000
    done = await spawner.run(["sh", "-c", "wc -c; echo bad >&2; exit 3"], input=data, timeout=60)
    assert (done.code, done.stdout.strip(), done.stderr) == (3, "3000000", "bad\n")
    assert (await spawner.run(["true"], input=data, timeout=60)).code == 0
    assert (await spawner.run(["sh", "-c", "kill -9 $$"], timeout=60)).code == 137


async def test_a_flood_keeps_its_head_and_tail(spawner):
    done = await spawner.run(["seq", "1000000"], timeout=60, limit=1000)
    assert done.stdout.startswith("1\n2\n") and done.stdout.endswith("999999\n1000000\n")
    head, left_out, tail = re.split(r"\n\[… ([\d,]+) bytes left out …]\n", done.stdout)
    assert len(head) + int(left_out.replace(",", "")) + len(tail) == 6_888_896
    assert len(head) + len(tail) <= 1000


async def test_environments(spawner):
    full = await spawner.run(["env"], timeout=60, env={"odd-name": "1"})
    least = await spawner.run(["env"], timeout=60, minimal_env=True)
    assert "OTHER=o" in full.stdout and "odd-name=1" in full.stdout and "HOME=" in least.stdout
    assert "OPENAI_API_KEY" not in full.stdout and "OTHER" not in least.stdout


@pytest.mark.parametrize("ending", ["exit", "timeout", "cancel"])
async def test_the_whole_group_is_ended_even_if_it_ignores_term(spawner, ending):
    sleep, ready = marked_sleep(), spawner.spec.workspace / "ready"
    script = f"trap '' TERM; {sleep} & touch ready; {'true' if ending == 'exit' else 'wait'}"
    seconds = 0.5 if ending == "timeout" else 200
    task = asyncio.create_task(spawner.run(["sh", "-c", script], timeout=seconds))
    if ending == "cancel":
        await asyncio.to_thread(eventually, ready.exists)
        task.cancel()
    else:
        assert (await task).code == (0 if ending == "exit" else None)
    await asyncio.to_thread(eventually, lambda: not processes(sleep))


async def test_a_process_that_left_the_group_and_holds_the_pipe_delays_nothing(spawner):
    waits = "until [ -e over ]; do sleep 0.1; done"
    start = f"subprocess.Popen({waits!r}, shell=True, start_new_session=True)"
    try:
        done = await spawner.run(
            [sys.executable, "-c", f"import subprocess; {start}; print(1)"], timeout=60
        )
    finally:
        write(spawner.spec.workspace / "over", "")
    assert (done.code, done.stdout) == (0, "1\n")


async def test_term_comes_before_kill(spawner):
    script = "trap 'touch tidy; exit' TERM; echo up; sleep 200 & wait"
    child = await spawner.spawn(["sh", "-c", script])
    assert await child.stdout.read(9) == b"up\n"
    await child.end()
    assert (spawner.spec.workspace / "tidy").exists()


async def test_what_cannot_start_says_why(spawner):
    write(spawner.spec.workspace / "plain", "")
    for argv, cause in (
        (["absent-x"], "not found"),
        (["./plain"], "not exec"),
        (["ls", "\0"], "null"),
    ):
        with pytest.raises(SpawnError, match=cause):
            await spawner.run(argv, timeout=60)


async def test_with_no_sandbox_warn_says_so_once_and_strict_refuses(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(bubblewrap, "find", lambda path: (None, "bwrap is not installed"))
    monkeypatch.setattr(landlock, "abi", lambda: 0)
    lenient = spawner_in(tmp_path)
    assert [(await lenient.run(["true"], timeout=60)).code for _ in range(2)] == [0, 0]
    assert capsys.readouterr().out.count("No sandbox") == 1
    with pytest.raises(SpawnError, match="strict"):
        await spawner_in(tmp_path, mode="strict").run(["true"], timeout=60)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP, signal.SIGTERM])
def test_no_child_outlives_the_command(user, number):
    sleep = marked_sleep()
    user.model.script(sh(f"trap '' TERM HUP; {sleep} & touch ready; wait"))
    with user.start("-p", "Go.", "--perms", "allow") as process:
        eventually((user.workspace / "ready").exists)
        assert processes(sleep)
        process.send_signal(number)
    eventually(lambda: not processes(sleep))


# Forks a victim for each line, so that a hundred of them cost one set of imports.
_VICTIMS = """
import asyncio, os, pathlib, sys
from tests.system.calls import spawner_in
async def victim(spawner, script):
    for number in range(50):
        await spawner.spawn(["sh", "-c", script])
        if not number and os.environ["WAIT"] == "1":
            print(flush=True)
    await asyncio.sleep(60)
for backend in ("bubblewrap", "landlock"):
    spawner_in(pathlib.Path(sys.argv[1]), backend=backend).confines()
for line in sys.stdin:
    backend, os.environ["WAIT"], script = line.split(" ", 2)
    if not (pid := os.fork()):
        print(os.getpid(), flush=True)
        spec = {"mode": "off"} if backend == "off" else {"backend": backend}
        asyncio.run(victim(spawner_in(pathlib.Path(sys.argv[1]), **spec), script))
        os._exit(0)
    os.waitpid(pid, 0)
    print("gone", flush=True)
"""


def test_a_hundred_kills_at_random_moments_leave_no_process(tmp_path):
    sleep, chance = marked_sleep(), random.Random(1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        [sys.executable, "-c", _VICTIMS, tmp_path], cwd=REPOSITORY, **pipes
    ) as it:
        for number in range(100):
            backend, wait = chance.choice(["bubblewrap", "landlock", "off"]), number % 2
            it.stdin.write(f"{backend} {wait} trap '' TERM; echo >> ran; {sleep} & wait\n")
            victim = int(it.stdout.readline())
            if wait:
                it.stdout.readline()
            time.sleep(chance.uniform(0, 0.03))
            os.kill(victim, signal.SIGKILL)
            assert it.stdout.readline() == "gone\n"
    assert len((tmp_path / "project/ran").read_text()) >= 10
    eventually(lambda: not processes(sleep))
