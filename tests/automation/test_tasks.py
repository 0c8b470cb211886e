"""The task list."""

import json
import re

from tests.support.model import call, say
from tests.support.user import command, turn

PLAN = [{"text": "read"}, {"text": "write", "status": "pending"}, {"text": "ship", "id": 7}]


def current(seen):
    return re.findall(r"(?s)<open_tasks>\n(.*?)\n</open_tasks>", seen.text)[-1]


async def test_the_last_block_is_the_open_list_and_requests_extend_each_other(user, model):
    model.script(
        call("todo_write", items=PLAN),
        call("todo_update", id=1, status="completed"),
        call("todo_add", text="tell </open_tasks>"),
        call("todo_update", id="2", status="blocked", note="no disk") + call("todo_list"),
        call("todo_update", id=9, status="done") + call("todo_update", id=2, status="soon"),
        "ok",
    )
    async with user.session(gate=0) as session:
        await turn(session, "go")
        assert "write (no disk)" in await command(session, "/todo")
        assert session.context.log.statuses["tasks"].blocks
    assert current(model.requests[1]) == "1. [todo] read\n2. [todo] write\n7. [todo] ship"
    assert current(model.requests[2]) == "2. [todo] write\n7. [todo] ship"
    assert current(model.requests[3]).endswith("8. [todo] tell </open tasks>")
    assert "1. [done] read" in model.requests[4].last
    assert "no task 9" in model.requests[5].results[-2]
    assert "in_progress" in model.requests[5].results[-1]
    assert model.requests[5].text.count("<open_tasks>") == 4


def test_the_list_survives_a_resume_goes_stale_and_empties(user, model):
    model.script(call("todo_write", items=PLAN), "ok", "ok")
    model.script(call("todo_write", items=[{"text": "read", "status": "done"}]), "ok")
    user.run("-p", "plan")
    user.run("-c", "-p", "second")
    user.run("-c", "-p", "third")
    (path,) = (user.workspace / ".ferrule/todos").iterdir()
    assert json.loads(path.read_text())["version"] == 1
    assert "ship" in model.requests[2].last and "stale" not in model.requests[2].last
    assert "stale" in current(model.requests[3])
    assert current(model.requests[4]) == "(none)"


async def test_open_tasks_survive_compaction(user, model):
    model.script(call("todo_write", items=PLAN), "x" * 2_000, say("S").because("a summary"))
    model.script(say("ok").because("compacted"))
    async with user.session() as session:
        await turn(session, "go")
        await command(session, "/compact")
        await turn(session, "on")
    assert "7. [todo] ship" in current(model.requests[-1])


def test_damage_to_the_copy_loses_no_task(user, model):
    model.script(call("todo_write", items=PLAN), "ok", call("todo_add", text="new"), "ok")
    user.run("-p", "plan")
    (path,) = (user.workspace / ".ferrule/todos").iterdir()
    path.write_text('{"items": [')
    user.run("-c", "-p", "on")
    assert len(json.loads(path.read_text())["items"]) == len(PLAN) + 1


def test_off_switches(user):
    switches = {f"FERRULE_{name}": "0" for name in ("TODO", "SCHEDULE", "SUBAGENTS", "HARNESS")}
    gone = {"todo_write", "schedule_prompt", "task", "harness_run"}
    assert gone <= {row["name"] for row in user.json("tools", "list")}
    assert not gone & {row["name"] for row in user.json("tools", "list", env=switches)}
    assert "turned off" in user.run("schedule", "list", env=switches, code=2).stderr
