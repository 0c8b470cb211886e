import asyncio
import json
import re
from pathlib import Path

from ferrule.contracts.events import ToolStarted, TurnEnded
from ferrule.contracts.operations import Interrupt, Prompt
from tests.support.model import call
from tests.support.needs import eventually, need
from tests.support.user import command, turn
from tests.system.calls import act, marked_sleep, processes, sh


def test_bash_with_closed_stdin_and_the_projects_venv(user):
    user.write(".venv/bin/python", "#!/bin/sh\necho ours\n", 0o755)
    results, _ = act(
        user,
        sh("[[ -n $BASH ]] && cat && python && pwd"),
        sh(r"printf 'a\xff\n'; echo b >&2; exit 4"),
        sh("echo begun; sleep 200", timeout_sec=1),
        sh("sleep 200 & echo ok"),
        sh(" "),
        sh("true", timeout_sec=-1),
    )
    assert results[0] == f"ours\n{user.workspace}"
    assert results[1] == "a\ufffd\nb\n[Exit status 4]"
    assert results[2].startswith("begun\n[Timed out after 1 s")
    assert results[3].startswith("ok\n") and "background" in results[3]
    assert "empty" in results[4] and "timeout_sec" in results[5]


def test_long_output_is_saved_whole(user):
    (result,), _ = act(user, sh("seq 300000"))
    assert len(result) < 50_000 and "300000" in result
    (saved,) = (it for it in user.state_dir.rglob("*") if it.is_file() and str(it) in result)
    assert saved.read_text().split() == [str(number) for number in range(1, 300_001)]


def test_unsandboxed_needs_gate_3_and_a_yes(user):
    touch = f"touch {user.home}/mark"
    for flags, fix in ((["--perms", "allow"], "--gate 3"), (["--gate", "3"], "--perms yolo")):
        assert fix in act(user, sh(touch, unsandboxed=True), flags=flags, code=None)[1]
    assert not (user.home / "mark").exists()
    act(user, sh(touch, unsandboxed=True), flags=("--perms", "yolo"))
    assert (user.home / "mark").exists()


async def test_an_interrupt_ends_the_command(user):
    sleep = marked_sleep()
    user.model.script(sh(f"touch ready; {sleep}"))
    async with user.session(perms="allow") as session:
        async for event in session.context.run(Prompt("Go.")):
            if isinstance(event, ToolStarted):
                await asyncio.to_thread(eventually, (user.workspace / "ready").exists)
                session.send(Interrupt())
        assert event.stopped == "interrupted"
        await asyncio.to_thread(eventually, lambda: not processes(sleep))


async def test_a_job_logs_and_reports_when_it_ends(user):
    job = "until [ -e go ]; do sleep 0.05; done; echo result $MY_TOKEN; exit 3"
    user.model.script(sh(job, background=True), "Started.", "Seen.")
    async with user.session(perms="allow", env={"MY_TOKEN": "value-of-the-token"}) as session:
        await turn(session, "Go.")
        assert "running" in await command(session, "/jobs")
        events = session.events(after=None)
        user.write("go", "")
        await anext(event async for event in events if isinstance(event, TurnEnded))
        assert "exited with status 3" in await command(session, "/jobs")
    report = user.model.requests[-1].last
    assert "exited with status 3" in report and "result [REDACTED]" in report
    assert Path(re.search(r"/\S+\.log", report)[0]).read_text() == "result [REDACTED]\n"


def test_jobs_are_stopped_by_the_tool_and_with_the_session(user):
    sleep = marked_sleep()
    jobs = [sh(f"{sleep}{digit}", background=True) for digit in "12"]
    results, stderr = act(user, *jobs, call("stop_job", id=1), call("stop_job", id=9))
    assert "Stopped job 1" in results[2] and "Running: 2" in results[3]
    assert "Job 2" in stderr and "stop_job" not in user.model.requests[0].system
    eventually(lambda: not processes(sleep))


async def test_the_users_own_command_is_shown_and_told(user):
    user.model.script("Noted.")
    async with user.session() as session:
        assert "42" in await command(session, "!echo $((6 * 7))")
        await turn(session, "Well?")
    assert "42" in user.model.requests[0].last


def test_the_brief_schema_is_small(user):
    act(user, env={"FERRULE_PROMPT": "tiny"})
    (tool,) = (
        it for it in user.model.requests[0]["tools"] if it["function"]["name"] == "run_shell"
    )
    assert len(json.dumps(tool, separators=(",", ":"))) <= 230


def test_a_flood_is_counted_truly_and_costs_little_memory(user):
    peaks = []

    def measure(request):
        peaks.append(int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) >> 10)
        return "Done."

    need(Path("/proc/self/status").exists(), "needs /proc")
    user.model.script(sh("yes a line of output | head -c 200000000"), measure)
    with user.start("-p", "Go.", "--perms", "allow") as process:
        status = Path(f"/proc/{process.pid}/status")
        process.communicate()
    result = user.model.requests[-1].last
    head, left_out, tail = re.split(r"\n\[… ([\d,]+) of 200,000,000 bytes are left .*…]\n", result)
    assert len(head) + int(left_out.replace(",", "")) + len(tail) == 200_000_000
    assert "The first 64 MiB are saved" in result and peaks[0] < 150
