"""The `task` tool."""

import asyncio
import threading

from ferrule.contracts import events as ev
from ferrule.contracts.operations import Interrupt
from tests.support.model import call, say
from tests.support.user import command, turn, write


def fresh(reply):
    return reply.because("another session")


async def test_a_child_has_a_fresh_context_and_its_usage_and_edits_count(user, model):
    model.script(
        call("task", prompt="CHILD WORK", model="small"),
        fresh(call("write_file", path="a", content="x") + call("task", prompt="deeper")),
        "CHILD ANSWER",
        fresh(say("ok")),
    )
    async with user.session() as session:
        end = (await turn(session, "PARENT WORDS")).end
        assert "Removed a" in await command(session, "/undo")
    child = model.requests[2]
    assert "PARENT WORDS" not in child.text and child["model"] == "small"
    assert "no tool named 'task'" in child.last
    assert model.requests[3].last == "CHILD ANSWER"
    assert end.usage.input_tokens == sum(seen.size // 4 for seen in model.requests)


async def test_a_read_only_child_cannot_write_even_under_yolo(user, model):
    model.script(call("task", prompt="look", read_only=True))
    model.script(fresh(call("write_file", path="a", content="")), "no", fresh(say("ok")))
    async with user.session(perms="yolo") as session:
        end = (await turn(session, "go")).end
    assert [denial.tool for denial in end.denied] == ["write_file"]
    assert not (user.workspace / "a").exists()


async def test_a_childs_question_goes_to_the_parents_user(user, model):
    outside = write(user.home / "note", "OUTSIDE")
    model.script(call("task", prompt="look"), fresh(call("read_file", path=str(outside))))
    model.script("seen", fresh(say("ok")))
    async with user.session() as session:
        await turn(session, "go", answers="y")
    assert model.requests[2].last == "1→OUTSIDE"


async def test_three_run_at_once_and_an_interrupt_reaches_them(user, model):
    hold = threading.Event()
    model.script(sum((call("task", prompt=f"job {n}") for n in range(5)), say("")))
    model.otherwise = say("working", hold=hold)
    async with user.session() as session:
        running = asyncio.create_task(turn(session, "go"))
        while len(model.requests) < 4:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        session.send(Interrupt())
        events = await running
    hold.set()
    assert sorted(seen.last for seen in model.requests[1:]) == ["job 0", "job 1", "job 2"]
    assert [event.state for event in events.of(ev.ToolFinished)] == ["interrupted"] * 5
    assert len(user.json("sessions", "list")) == 1
    assert len(list(user.state_dir.rglob("journal.jsonl"))) == 4


def test_hooks_surround_a_child(user, model):
    hooks = {"SubagentStart": ["grep -q forbidden && echo no way >&2 && exit 2; exit 0"]}
    write(user.config_dir / "hooks.json", hooks | {"SubagentStop": ["cat > stopped"]})
    model.script(call("task", prompt="forbidden"), call("task", prompt="fine"))
    model.script(fresh(say("CHILD ANSWER")), fresh(say("ok")))
    user.run("-p", "go")
    assert "no way" in model.requests[1].last
    assert "CHILD ANSWER" in (user.workspace / "stopped").read_text()
