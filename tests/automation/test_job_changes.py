"""Jobs that are edited, stopped and ended, and runs that wait for an answer."""

import threading

from ferrule.contracts import events as ev
from ferrule.features.schedule import Schedules
from tests.automation.test_schedule import HOUR, Clock, add, advance, daemon_tick
from tests.support.model import call, say
from tests.support.needs import eventually
from tests.support.user import command, turn


async def test_an_ended_job_keeps_its_runs_and_can_be_scheduled_again(user, model):
    job = add(user, "in 1m", "--allow", "pytest")
    model.script("Done once.")
    await daemon_tick(user, Clock().now + HOUR)
    assert "--all" in user.run("schedule", "list").stdout
    (row,) = user.json("schedule", "list", "--all")
    assert (row["ended"], row["prompt"]) == ("done", "JOB PROMPT")
    assert row["last_run"]["text"] == "Done once."

    row = user.json("schedule", "edit", job, "--when", "every 2h", "--allow", "make")
    assert (row["state"], row["runs"], row["rights"]["allow"]) == ("active", 1, ["pytest", "make"])
    assert user.json("schedule", "edit", job, "--prompt", "NEW")["next"] == row["next"]
    assert "Cancel it first" in user.run("schedule", "forget", job, code=2).stderr
    user.run("schedule", "cancel", job)
    user.run("schedule", "forget", job)
    assert user.json("schedule", "list", "--all") == []


def test_a_run_is_stopped_from_another_process(user, model):
    job = add(user, "every 1h")
    model.script(say("Working", hold=threading.Event()))
    running = user.start("schedule", "run", job)
    eventually(lambda: model.requests)
    user.run("schedule", "stop", job)
    running.communicate(timeout=30)
    (row,) = user.json("schedule", "list")
    assert (row["state"], row["last_run"]["outcome"]) == ("active", "interrupted")


async def test_an_unanswered_run_makes_way_for_the_next(user, model):
    clock = Clock()
    model.script(call("run_shell", command="touch made"), "Second run.")
    async with user.session(clock=clock) as session:
        (schedules,) = (it for it in session.context.extensions if isinstance(it, Schedules))
        durable = schedules.planner.runners[1]
        await command(session, "/loop --durable 1m make it")
        events = session.events(after=None)
        clock.now += 60
        durable.tick()
        await anext(event async for event in events if isinstance(event, ev.Asked))
        assert "waiting" in await command(session, "/schedule")
        for seconds, waits in ((60, True), (60, False)):
            assert durable.is_busy
            clock.now += seconds
            durable.tick()
            await (command(session, "/schedule") if waits else durable.settled())
        await advance(session, clock, 0)
    (row,) = user.json("schedule", "list")
    runs = user.json("schedule", "log", row["id"])
    assert [run["outcome"] for run in runs] == ["unanswered", "ok"]
    assert "touch made" in runs[0]["text"] and not (user.workspace / "made").exists()


async def test_the_model_edits_only_a_job_that_may_do_no_more_than_it_can(user, model):
    mighty, plain = add(user, "every 1h", "--perms", "yolo"), add(user, "every 1h")
    edits = [call("schedule_edit", id=name, prompt="MINE") for name in (mighty, plain)]
    model.script(*edits, "ok")
    async with user.session() as session:
        await turn(session, "change them", answers="y")
    assert "may do more than this session" in model.requests[1].last
    prompts = {row["id"]: row["prompt"] for row in user.json("schedule", "list")}
    assert prompts == {mighty: "JOB PROMPT", plain: "MINE"}
