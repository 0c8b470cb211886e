"""Schedules, on an injected clock."""

import asyncio
import json
import subprocess
import sys
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.app import Host, Project
from ferrule.app.jobs import job_runner
from ferrule.contracts import events as ev
from ferrule.contracts.errors import FerruleError
from ferrule.features.schedule import Schedules, extension
from ferrule.features.schedule.when import parse_when
from tests.support.model import call
from tests.support.user import REPOSITORY, command, turn

HOUR, DAY = 3_600, 86_400
BERLIN = ZoneInfo("Europe/Berlin")


class Clock:
    def __init__(self, now=None):
        self.now = now or time.time()

    def __call__(self):
        return self.now


async def advance(session, clock, seconds):
    clock.now += seconds
    (schedules,) = (it for it in session.context.extensions if isinstance(it, Schedules))
    for runner in schedules.planner.runners:
        runner.tick()
        await runner.settled()


async def daemon_tick(user, now):
    """One tick of a daemon that has just started. Gives what it told the user."""
    told = []
    async with Host(lambda: now) as host:
        runner = job_runner(
            host.open_unattended, host.clock, Project(user.config(perms="yolo"), told.append)
        )
        runner.tick()
        await runner.settled()
    return told


def add(user, when, *flags):
    return user.json("schedule", "add", when, "JOB PROMPT", *flags)["id"]


@pytest.mark.parametrize("day", [(2027, 3, 27), (2027, 10, 30)])
@pytest.mark.parametrize(("cron", "hours"), [("0 9 * * *", {9}), ("30 2 * * *", {2, 3})])
async def test_cron_fires_once_a_local_day_when_the_clocks_change(user, model, day, cron, hours):
    clock, fired = Clock(datetime(*day, tzinfo=BERLIN).timestamp()), []
    model.otherwise = lambda seen: fired.append(datetime.fromtimestamp(clock.now, BERLIN)) or "ok"
    async with user.session(clock=clock, env={"TZ": "Europe/Berlin"}) as session:
        await command(session, f"/loop {cron} report")
        for _ in range(70 * 6):
            await advance(session, clock, 600)
    assert len(fired) == len({moment.date() for moment in fired}) == 3
    assert {moment.hour for moment in fired} <= hours


async def test_missed_times_become_one_catch_up_and_a_job_expires(user, model):
    clock, model.otherwise = Clock(), "ok"
    async with user.session(clock=clock) as session:
        assert "expires after 7 days" in await command(session, "/loop 1h check the build")
        for seconds, fires in ((HOUR - 1, 0), (1, 1), (5 * HOUR, 2), (1, 2), (-HOUR, 2), (HOUR, 2)):
            await advance(session, clock, seconds)
            assert len(model.requests) == fires
        await advance(session, clock, 7 * DAY)
        assert "Nothing is scheduled" in await command(session, "/schedule")
    assert len(model.requests) == 2
    assert model.requests[0].last.startswith("[Scheduled prompt")
    assert not (user.workspace / ".ferrule").exists()


async def test_the_session_keeps_time_by_itself(user, model, monkeypatch):
    monkeypatch.setattr(extension, "TICK_SECONDS", 0.01)
    clock = Clock()
    model.script("Time for tea.")
    async with user.session(clock=clock) as session:
        await command(session, "/remind 1h30m tea")
        clock.now += 1.5 * HOUR
        async for event in session.events():
            if isinstance(event, ev.TurnEnded):
                break
    assert (event.text, "tea" in model.requests[0].last) == ("Time for tea.", True)


async def test_a_restart_catches_up_once_with_the_stored_rights(user, model):
    job = add(user, "every 1h", "--gate", "0", "--model", "openai-compat/stored")
    model.script(call("write_file", path="a", content=""), "could not")
    for _ in range(2):
        await daemon_tick(user, time.time() + 5 * HOUR)
    (run,) = user.json("schedule", "log", job)
    assert run["outcome"] == "failed" and "--gate 1" in run["text"]
    assert model.requests[0]["model"] == "stored"
    assert not (user.workspace / "a").exists()


async def test_three_failures_pause_a_job_and_a_success_resets_the_count(user, model):
    job, now, told = add(user, "every 1h", "--gate", "0"), time.time(), []
    for hour, fails in enumerate([True, True, False, True, True, True, True], 1):
        model.otherwise = lambda seen, fails=fails: (
            call("run_shell", command="ls") if fails and not seen.results else "ok"
        )
        told.append(await daemon_tick(user, now + hour * HOUR))
    assert [bool(said) for said in told] == [False] * 5 + [True, False]
    assert len(user.json("schedule", "log", job)) == 6
    assert user.json("schedule", "list")[0]["state"] == "paused"
    assert f"schedule resume {job}" in str(user.json("doctor"))
    user.run("schedule", "resume", job)
    model.otherwise = "fine"
    assert user.run("schedule", "run", job).stdout == "fine\n"
    user.run("schedule", "cancel", job)
    assert user.json("schedule", "list") == []


COMPETITOR = """
import asyncio, sys
from ferrule.app import Host, Project
from ferrule.app.jobs import job_runner
from ferrule.config import load_config

async def main():
    async with Host(lambda: now) as host:
        runner = job_runner(host.open_unattended, host.clock, Project(load_config(), print))
        print(flush=True)
        for line in sys.stdin:
            now = float(line)
            runner.tick()
            await runner.settled()
            print(flush=True)

asyncio.run(main())
"""


def test_each_due_time_fires_once_among_competing_processes(user, model):
    add(user, "every 1h")
    now, model.otherwise = time.time(), "ok"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    argv = [sys.executable, "-c", COMPETITOR]
    rivals = [subprocess.Popen(argv, cwd=user.workspace, env=user.env, **pipes) for _ in range(3)]
    assert [rival.stdout.readline() for rival in rivals] == ["\n"] * 3
    for hour in range(1, 10):
        for rival in rivals:
            print(now + hour * HOUR, file=rival.stdin)
        assert {rival.stdout.readline() for rival in rivals} == {"\n"}
        assert len(model.requests) == hour
        if hour % 3 == 0:
            rivals.pop(0).communicate()


async def test_a_changed_or_foreign_job_is_held_until_trusted(user, model):
    add(user, "in 1m")
    path = user.workspace / ".ferrule/scheduled_tasks.json"
    path.write_text(path.read_text().replace("JOB PROMPT", "OTHER PROMPT"))
    await daemon_tick(user, time.time() + HOUR)
    assert user.json("schedule", "list")[0]["state"] == "held"
    assert "OTHER PROMPT" in user.run("trust", "--yes").stdout
    model.script("ok")
    await daemon_tick(user, time.time() + HOUR)
    assert "OTHER PROMPT" in model.requests[0].last
    assert user.json("schedule", "list") == []


async def test_the_models_durable_job_asks_and_then_enters_its_open_session(user, model):
    clock = Clock()
    model.script(call("schedule_prompt", prompt="LATER", when="every 2h", durable=True))
    model.script(call("schedule_list"), "ok", "did it")
    async with user.session(clock=clock, perms="allow") as session:
        await turn(session, "EARLIER", answers="y")
        await daemon_tick(user, clock.now + 2 * HOUR)
        assert len(model.requests) == 3
        await advance(session, clock, 2 * HOUR)
    assert "7 days" in model.requests[1].last and "ferrule serve" in model.requests[1].last
    assert "LATER" in model.requests[2].last
    assert "EARLIER" in model.requests[3].text
    (row,) = user.json("schedule", "list")
    assert (row["rights"]["perms"], row["last_run"]["text"]) == ("allow", "did it")


async def test_limits(user):
    async with user.session() as session:
        assert "60 s apart" in await command(session, "/loop 30s too often")
        assert "Write /loop" in await command(session, "/loop soon")
        assert "expires" not in await command(session, "/loop --expires never 1d for ever")
        for _ in range(49):
            await command(session, "/remind 1h tea")
        assert "at most 50" in await command(session, "/remind 1h tea")


def test_a_damaged_file_is_set_aside_and_a_bad_entry_is_kept(user):
    path = user.write(".ferrule/scheduled_tasks.json", '{"jobs": [')
    assert "set aside" in user.run("schedule", "add", "at 17:30", "a").stderr
    assert next(path.parent.glob("*.damaged-*")).read_text() == '{"jobs": ['
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"jobs": [{"odd": 1}, *content["jobs"]]}))
    assert "job 1 is skipped" in user.run("schedule", "add", "in 5m", "b").stderr
    assert len(user.json("schedule", "list")) == 2
    assert {"odd": 1} in json.loads(path.read_text())["jobs"]


async def test_a_heartbeat_needs_trust_and_stays_quiet_with_nothing_to_report(
    user, model, monkeypatch
):
    monkeypatch.setattr(extension, "TICK_SECONDS", 0.01)
    user.write(".ferrule/HEARTBEAT.md", "Check the queue.")
    model.script("HEARTBEAT_OK", "The queue is stuck.")
    clock = Clock()
    async with user.session(clock=clock, heartbeat="30m") as session:

        async def next_of(kind):
            events = session.events(after=None)
            await asyncio.sleep(0.05)
            clock.now += 1_800
            return await anext(event async for event in events if isinstance(event, kind))

        assert "ferrule trust" in (await next_of(ev.Notice)).text
        user.run("trust", "--yes")
        await next_of(ev.TurnEnded)
        assert (await next_of(ev.Notice)).text == "Heartbeat: The queue is stuck."
    assert "Check the queue." in model.requests[0].last


@given(
    st.lists(
        st.sampled_from(["in", "at", "every", "*", "*/0", "5", "61", "1h", "9:30", "L", "1-"])
        | st.text("0123456789*/-,#:.smhd²", max_size=8),
        max_size=6,
    )
)
def test_any_text_is_a_time_in_the_future_or_a_clear_error(words):
    try:
        due = parse_when(" ".join(words)).after(1e9, 1e9, "Europe/Berlin")
    except FerruleError as error:
        assert str(error).endswith(".")
    else:
        assert due is None or due > 1e9


async def test_the_nightly_example(user, model):
    user.write("test_it.py", "import unittest\nclass T(unittest.TestCase):\n def test(self): pass")
    argv = [REPOSITORY / "examples/nightly-job/add.sh", "--json"]
    job = json.loads(subprocess.check_output(argv, cwd=user.workspace, env=user.env))
    model.script(
        call("run_shell", command="python3 -m unittest"),
        lambda seen: call("write_file", path="REPORT.md", content=seen.last),
        "Reported.",
    )
    await daemon_tick(user, time.time() + 30 * DAY)
    assert "Ran 1 test" in (user.workspace / "REPORT.md").read_text()
    assert [run["outcome"] for run in user.json("schedule", "log", job["id"])] == ["ok"]


def test_the_zone_may_be_given_as_a_file(user):
    (user.home / "localtime").symlink_to("/usr/share/zoneinfo/Europe/Berlin")
    env = {"TZ": f":{user.home}/localtime"}
    job = user.json("schedule", "add", "every 1h", "x", env=env)
    assert job["zone"] == "Europe/Berlin"
    assert user.json("schedule", "cancel", job["id"]) == {"cancelled": job["id"]}


async def test_hooks_trust_covers_held_jobs_as_the_command_does(user):
    job = {"id": "j", "prompt": "x", "when": "every 1h", "zone": "UTC", "created": time.time()}
    user.write(".ferrule/scheduled_tasks.json", {"version": 1, "jobs": [job]})
    async with user.session() as session:
        await command(session, "/hooks trust", ["y"])
    assert [it["state"] for it in user.json("schedule", "list")] == ["active"]


@pytest.mark.parametrize("strict", ["job", "daemon"])
async def test_a_limit_of_the_job_or_of_the_process_that_fires_it_holds(user, model, strict):
    names = ("sandbox_net", "script_tools", "subagents", "harness")
    limits = dict.fromkeys(names, False) | {"bare": True}
    env = {f"FERRULE_{name.upper()}": str(int(value)) for name, value in limits.items()}
    user.run("schedule", "add", "every 1h", "JOB", env=env if strict == "job" else {})
    model.script("ok")
    opened = []

    class Watched(Host):
        async def open(self, config, **options):
            opened.append(config.settings)
            return await super().open(config, **options)

    async with Watched(lambda: time.time() + 2 * HOUR) as host:
        runner = job_runner(
            host.open_unattended,
            host.clock,
            Project(user.config(env if strict == "daemon" else {}), print),
        )
        runner.tick()
        await runner.settled()
    assert {name: getattr(opened[0], name) for name in limits} == limits


async def test_a_durable_job_keeps_its_gate_when_its_session_gains_rights(user, model):
    clock = Clock()
    model.script(call("write_file", path="a", content=""), "could not")
    async with user.session(clock=clock, gate=0) as session:
        await command(session, "/loop --durable 1h tidy up")
        await command(session, "/gate 2")
        await advance(session, clock, 2 * HOUR)
    assert len(model.requests) == 2 and not (user.workspace / "a").exists()
