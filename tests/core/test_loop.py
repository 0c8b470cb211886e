"""The loop and the pipeline, through `Host`."""

import asyncio
import threading

import pytest

from ferrule.contracts import events as ev
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.extension import Extension
from ferrule.contracts.operations import Answer, Interrupt, Prompt
from ferrule.contracts.tools import Output, PreparedCall, Tool, parameters
from ferrule.core.repair import coerce
from tests.support.model import call, raw_call, say
from tests.support.user import command, turn, write


class Given(Extension):
    """One tool, `work`, that runs a coroutine function."""

    def __init__(self, work, *, parallel=False, schema=None):
        async def run(arguments):
            return Output(await work(**arguments))

        def prepare(arguments):
            return PreparedCall("work", lambda: run(arguments), parallel=parallel)

        self._tools = [Tool("work", "Works.", schema or parameters(n="integer"), prepare)]

    def tools(self):
        return self._tools


async def echo(**arguments):
    return repr(arguments)


async def until(session, kind):
    async for event in session.events():
        if isinstance(event, kind):
            return event
    raise AssertionError("the session closed")


async def test_read_only_neighbours_run_together_and_results_keep_order(user, model):
    second_done = asyncio.Event()

    async def work(n):
        await second_done.wait() if n == 1 else second_done.set()
        return f"result {n}"

    model.script(call("work", n=1) + call("work", n=2), "ok")
    async with user.session() as session:
        session.context.extensions.append(Given(work, parallel=True))
        await turn(session, "go")
    assert model.requests[1].results == ["result 1", "result 2"]


async def test_a_call_sees_what_the_one_before_it_changed(user, model):
    model.script(
        call("write_file", path="a", content="one")
        + call("edit_file", path="a", old_string="one", new_string="two")
        + call("read_file", path="a"),
        "ok",
    )
    async with user.session() as session:
        await turn(session, "go")
    assert model.requests[1].results[2] == "1→two"


async def test_a_message_typed_during_a_turn_arrives_at_the_next_step(user, model):
    hold = threading.Event()
    model.script(say("First.", hold=hold), "Second.")
    async with user.session() as session:
        session.send(Prompt("go"))
        await until(session, ev.TextDelta)
        session.send(Prompt("also this"))
        hold.set()
        end = await until(session, ev.TurnEnded)
    assert (end.text, model.requests[1].last) == ("Second.", "also this")


async def test_a_scheduled_prompt_waits_for_its_own_turn_and_is_labelled(user, model):
    hold = threading.Event()
    model.script(say("First.", hold=hold), "Second.")
    async with user.session() as session:
        session.send(Prompt("go"))
        await until(session, ev.TextDelta)
        hold.set()
        events = [event async for event in session.context.run(Prompt("nightly", "schedule"))]
    assert [event.text for event in events if isinstance(event, ev.TurnEnded)] == [
        "First.",
        "Second.",
    ]
    assert "not typed by the user" in model.requests[1].last


async def test_an_interrupt_keeps_finished_results_and_marks_the_others(user, model):
    async def work(n):
        if n == 2:
            session.send(Interrupt())
            await asyncio.Event().wait()
        return "finished"

    model.script(call("work", n=1) + call("work", n=2) + call("work", n=3), "ok")
    async with user.session() as session:
        session.context.extensions.append(Given(work))
        assert (await turn(session, "go")).end.stopped == "interrupted"
        await turn(session, "again")
    first, second, third = model.requests[1].results
    assert first == "finished" and "while it ran" in second and "before it ran" in third


async def test_three_identical_rounds_draw_a_nudge_and_a_fourth_ends_the_turn(user, model):
    model.script(*(call("read_file", path=".") for _ in range(4)))
    async with user.session() as session:
        assert (await turn(session, "go")).end.stopped == "loop"
    assert ["three times" in seen.last for seen in model.requests] == [False, False, False, True]


async def test_a_tool_that_crashes_costs_only_its_call(user, model):
    async def work():
        raise KeyError("oops")

    model.script(call("work"), "ok")
    async with user.session() as session:
        session.context.extensions.append(Given(work))
        assert (await turn(session, "go")).end.stopped == "finished"
    assert model.requests[1].last == "KeyError: 'oops'"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("ReadFile", '{"path": "a.txt", "limit": "1"}'),
        ("functions.read_file", "{'path': 'a.txt', 'limit': 1,}"),
        ("read_fiel", '"{\\"path\\": \\"a.txt\\", \\"limit\\": 1.0}"'),
        ("read", '{"arguments": {"file_path": ["a.txt"], "limit": 1, "offset": null}}'),
    ],
)
async def test_near_misses_are_mended(user, model, name, arguments):
    user.write("a.txt", "one\ntwo\n")
    model.script(raw_call(name, arguments), "ok")
    async with user.session() as session:
        await turn(session, "go")
    assert model.requests[1].last == "1→one\n[Lines 1-1. For more, use offset=2.]"


def test_a_stray_type_is_dropped_only_where_the_schema_has_no_place_for_it():
    given, schema = {"type": "object", "a": 1}, {"properties": {"a": {}}}
    assert coerce(given, schema) == {"a": 1}
    assert coerce(given, schema | {"additionalProperties": {}}) == given
    assert coerce(given, {"properties": {"a": {}, "type": {}}}) == given
    assert coerce({"b": given}, {"properties": {"b": schema}}) == {"b": given}


@pytest.mark.parametrize(
    ("arguments", "finish"),
    [
        ('{"path": "a", "content": "cut he', None),
        ('{"path": "a", "content": "cut {x}', None),
        ('{"path": "a", "content": "whole?"}', "length"),
    ],
)
async def test_a_cut_off_call_is_never_completed_or_run(user, model, arguments, finish):
    model.script(raw_call("write_file", arguments, finish=finish), "ok")
    async with user.session() as session:
        assert (await turn(session, "go")).of(ev.ToolFinished)[0].state == "error"
    assert not (user.workspace / "a").exists()


async def test_malformed_calls_get_two_corrections_then_end_the_turn(user, model):
    model.script(call("teleport"), raw_call("read_file", "[1]"), call("teleport"))
    async with user.session() as session:
        end = (await turn(session, "go")).end
    assert "no tool named 'teleport'" in model.requests[1].last
    assert "JSON object" in model.requests[2].last
    assert end.stopped == "error" and "FERRULE_TOOL_RETRY" in end.error


async def test_a_schema_fault_is_an_ordinary_error(user, model):
    model.script(*(call("work", n=f"x{index}") for index in range(4)), "ok")
    async with user.session() as session:
        session.context.extensions.append(Given(echo))
        assert (await turn(session, "go")).end.stopped == "finished"
    assert "n: " in model.requests[1].last and "integer" in model.requests[1].last


async def test_a_rewrite_is_validated_and_judged_afresh(user, model):
    class Rewrites(Extension):
        async def before_tool(self, call):
            return {"path": 5} if call.arguments["path"] == "bad" else {"path": str(secret)}

    secret = write(user.home / "private", "PRIVATE")
    model.script(call("read_file", path="bad") + call("read_file", path="."), "ok")
    async with user.session(interactive=False) as session:
        session.context.extensions.append(Rewrites())
        events = await turn(session, "go")
    assert [event.state for event in events.of(ev.ToolFinished)] == ["error", "denied"]


async def test_answers_are_checked_and_a_refusal_carries_its_reason(user, model):
    model.script(call("write_file", path="../out", content="x"), "ok")
    async with user.session() as session:
        session.send(Prompt("go"))
        asked = await until(session, ev.Asked)
        assert "+x" in asked.question.blocks[0].diff
        with pytest.raises(NotFound):
            session.send(Answer("other", "y"))
        with pytest.raises(FerruleError, match="choice"):
            session.send(Answer(asked.question_id, "maybe"))
        session.send(Answer(asked.question_id, "n", "keep it inside"))
        await until(session, ev.TurnEnded)
    assert "keep it inside" in model.requests[1].last
    assert not (user.workspace.parent / "out").exists()


async def test_requests_extend_each_other_when_permissions_change(user, model):
    model.script("one", "two", "three")
    async with user.session(gate=0) as session:
        await turn(session, "a")
        await command(session, "/perms allow")
        await turn(session, "b")
        await command(session, "/gate 2")
        await turn(session, "c")
    assert "write_file" not in model.requests[1].tools
    assert "write_file" in model.requests[2].tools


async def test_switching_the_model_keeps_the_conversation(user, model):
    model.script("one", "two")
    async with user.session() as session:
        await turn(session, "first")
        assert "openai-compat/other" in await command(session, "/model other")
        await turn(session, "second")
    assert model.requests[1]["model"] == "other"
    assert "first" in model.requests[1].text


async def test_one_tool_per_turn_runs_only_the_first_call(user, model):
    profile = {"match": "*", "one_tool_per_turn": True}
    write(user.config_dir / "model_profiles.json", {"profiles": [profile]})
    model.script(call("read_file", path=".") + call("write_file", path="a", content=""), "ok")
    async with user.session() as session:
        await turn(session, "go")
    assert "only the first call" in model.requests[1].results[1]
    assert not (user.workspace / "a").exists()


@pytest.mark.parametrize(
    "stray",
    [
        call("run_shell", command="rm kept.txt", workdir="src"),
        call("write_file", path="new.txt", content="x", append=True),
        call("edit_file", path="kept.txt", old_string="a", new_string="b", dry_run=True),
    ],
)
async def test_a_call_that_changes_things_is_not_run_with_an_unknown_argument(user, model, stray):
    user.write("kept.txt", "a")
    model.script(stray, call("read_file", path="kept.txt", encoding="latin-1"), "ok")
    async with user.session(perms="yolo") as session:
        await turn(session, "go")
    refused, read = model.requests[-1].results
    assert "Not run" in refused and "encoding" in read
    assert [(it.name, it.read_text()) for it in user.workspace.iterdir()] == [("kept.txt", "a")]
