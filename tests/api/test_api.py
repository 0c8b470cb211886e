import ast
import dataclasses
import subprocess
import sys
import threading
from pathlib import Path
from typing import Literal

import pytest

import ferrule
from tests.support.model import call, say
from tests.support.user import REPOSITORY

EXAMPLE = REPOSITORY / "examples/python-api/stock.py"


@pytest.fixture
async def session(user):
    async with ferrule.open_session(user.workspace, env=user.env) as opened:
        yield opened


def test_the_import_loads_nothing_else():
    code = "import sys; had = set(sys.modules); import ferrule; print(*set(sys.modules) - had)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["ferrule"]


def test_the_stub_and_the_docs_have_every_public_name():
    stub = ast.parse(Path(ferrule.__file__).with_suffix(".pyi").read_text())
    assert ast.literal_eval(stub.body[-1].value) == ferrule.__all__
    docs = (REPOSITORY / "docs/python.md").read_text()
    for name in ferrule.__all__:
        assert getattr(ferrule, name) and f"`{name}" in docs
    assert not hasattr(ferrule, "Host")


@pytest.mark.parametrize(("reply", "bolts"), [("y", 25), ("n", 0)])
def test_the_example(user, model, reply, bolts):
    model.script(call("stock_level", part="bolt"), call("order", part="bolt", quantity=25), "Done.")
    printed = subprocess.check_output(
        [sys.executable, EXAMPLE], input=reply, text=True, cwd=user.workspace, env=user.env
    )
    assert model.requests[1].results == ["0"]
    assert printed.index('"quantity":25') < printed.index("Allow?") < printed.index("Done.")
    assert f"'bolt': {bolts}" in printed


@dataclasses.dataclass
class Point:
    x: int
    y: int


async def test_a_function_gets_its_own_types_and_its_errors_reach_the_model(session, model):
    @session.add_tool
    async def shift(point: Point, axis: Literal["x", "y"] = "x") -> Point:
        """Moves a point by one."""
        if point.x < 0:
            raise ValueError("off the map")
        return dataclasses.replace(point, **{axis: getattr(point, axis) + 1})

    points = [{"x": 1, "y": 1}, {"x": -1, "y": 1}, {"x": 1}]
    model.script(*(call("shift", point=point) for point in points), "Moved.")
    assert (await session.run("move it")).text == "Moved."
    moved, failed, malformed = model.requests[-1].results
    assert (moved, failed) == ('{"x":2,"y":1}', "ValueError: off the map")
    assert "y" in malformed and "required" in malformed
    sent = {tool["function"]["name"]: tool["function"] for tool in model.requests[0]["tools"]}
    assert sent["shift"]["description"] == "Moves a point by one."
    assert sent["shift"]["parameters"]["required"] == ["point"]


async def test_what_cannot_be_a_tool_is_refused(session):
    def read_file(path: str): ...
    def spread(*names: str): ...
    def locked(lock: threading.Event): ...

    for function, cause in [
        (read_file, "already a tool"),
        (spread, "by name"),
        (locked, "Event"),
        (lambda: 1, "its name"),
    ]:
        with pytest.raises(ferrule.FerruleError, match=cause):
            session.add_tool(function)


async def test_run_declines_questions_and_takes_commands(session, user, model):
    model.script(call("run_shell", command="touch made"), "I may not.")
    end = await session.run("make a file")
    assert [denial.tool for denial in end.denied] == ["run_shell"]
    assert not (user.workspace / "made").exists()
    assert "Gate 2" in (await session.run("/gate")).text
    assert "no command" in (await session.run("/absent")).error


async def test_leaving_a_stream_interrupts_only_its_own_turn(session, model):
    model.script(say("Thinking it over", hold=threading.Event()), "Second.")
    async for event in session.stream("first"):
        if isinstance(event, ferrule.TextDelta):
            break
    assert (await session.run("second")).text == "Second."
    assert "[interrupted]" in model.requests[-1].text


async def test_settings_and_resuming(user, model):
    model.script("Noted.", "A heron.")
    async with ferrule.open_session(user.workspace, env=user.env, gate=0) as first:
        await first.run("remember the heron")
    assert "write_file" not in model.requests[0].tools
    async with ferrule.open_session(user.workspace, env=user.env, gate=0, resume=first.id) as again:
        events = [event async for event in again.stream("which bird?")]
    assert [it.text for it in events if isinstance(it, ferrule.TurnEnded)] == ["A heron."]
    assert "heron" in model.requests[1].text
    with pytest.raises(ferrule.FerruleError, match="no setting 'prems'"):
        async with ferrule.open_session(user.workspace, env=user.env, prems="ask"):
            pass
