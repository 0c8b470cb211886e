import pytest

from ferrule.contracts.events import Asked
from tests.support.model import call, say
from tests.support.user import command, turn
from tests.system.calls import act, need_sandbox, sh

WRITE = {"path": "a.txt", "content": "new"}


def test_it_only_reads_even_under_yolo_and_the_plan_is_the_answer(user, model):
    need_sandbox(user)
    user.write("notes.txt", "words")
    results, _ = act(
        user,
        call("read_file", path="notes.txt"),
        sh("cat notes.txt"),
        call("write_file", **WRITE),
        sh("touch a.txt"),
        call("fetch_url", url=model.url),
        call("task", prompt="write it"),
        call("write_file", **WRITE).because("a child"),
        "I could not.",
        flags=("--plan", "--perms", "yolo"),
        last=say("1. Write a.txt").because("the parent"),
    )
    assert [it.startswith("Denied") for it in results] == [False] * 2 + [True] * 3 + [False]
    assert "Plan mode is on" in model.requests[0].text
    assert not (user.workspace / "a.txt").exists()


@pytest.mark.parametrize(
    ("answers", "accepted"),
    [(["y"], "Second plan"), (["e", ("y", "", {"plan": "My own plan"})], "My own plan")],
)
async def test_a_plan_is_sent_back_then_accepted_and_survives_compaction(
    user, model, answers, accepted
):
    model.script("First plan", "Second plan", call("write_file", **WRITE), "Done. " * 400)
    model.script(say("A summary.").because("a summary"), say("ok").because("after it"))
    async with user.session() as session:
        await command(session, "/plan")
        events = await turn(session, "Add a.txt", [("n", "use tabs"), *answers])
        assert events.of(Asked)[0].question.text == "First plan"
        assert (user.workspace / "a.txt").exists() and not session.state().spec.read_only
        await command(session, "/compact")
        await turn(session, "more")
    assert "use tabs" in model.requests[1].last
    assert f"accepted:]\n{accepted}" in model.requests[-1].text


async def test_plan_mode_outlasts_a_resume_and_a_rewind(user, model):
    model.script("Hello.")
    async with user.session() as session:
        await turn(session, "hi")
        await command(session, "/plan on")
        await command(session, "/rewind")
    async with user.session(resume=session.id) as session:
        assert session.state().spec.read_only
        await command(session, "/plan")
        assert not session.state().spec.read_only
