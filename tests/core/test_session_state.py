"""All that a session is lies in its journal."""

import asyncio
import json
import random
import shutil
import threading

import pytest

from ferrule.contracts import events as ev
from ferrule.contracts.operations import Prompt, Withdraw
from tests.support.model import call, say
from tests.support.user import command, turn
from tests.system.calls import sh

WRITE = {"path": "a.txt", "content": "text"}


def only_session(user):
    (row,) = user.json("sessions", "list")
    return row["id"]


async def until(session, kind):
    async for event in session.events():
        if isinstance(event, kind):
            return event
    raise AssertionError("the session closed")


def test_what_a_session_was_told_beats_variables_and_a_flag_beats_that(user, model):
    user.run("-p", "/gate 0")
    model.script(call("write_file", **WRITE), "No.")
    done = user.run("-c", "-p", "write", env={"FERRULE_GATE": "3"}, code=None)
    assert "keeps its own settings: gate 0" in done.stderr
    assert not (user.workspace / "a.txt").exists()
    model.script(call("write_file", **WRITE), "Yes.")
    user.run("-c", "-p", "write", "--gate", "1")
    assert (user.workspace / "a.txt").exists()
    assert user.run("-c", "-p", "/gate").stdout.startswith("Gate 0")


def test_an_earlier_runs_flags_are_not_restored(user, model):
    model.script("ok")
    user.run("-p", "go", "--perms", "yolo")
    assert "are ask" in user.run("-c", "-p", "/perms").stdout


async def test_each_session_keeps_its_own_rights_and_model(user, model):
    async with user.session() as first:
        await command(first, "/gate 0")
        await command(first, "/model other")
    async with user.session() as second:
        await command(second, "/perms yolo")
    model.script("ok")
    async with user.session(resume=first.id) as again:
        assert (again.state().spec.gate, again.state().spec.perms) == (0, "ask")
        await turn(again, "go")
    assert model.requests[0]["model"] == "other"


async def test_a_message_sent_during_a_turn_waits_over_an_exit_unless_withdrawn(user, model):
    hold = threading.Event()
    model.script(say("Working", hold=hold), "ok")
    async with user.session() as session:
        session.send(Prompt("deploy"))
        await until(session, ev.TextDelta)
        for text in ("do not touch prod", "never mind this"):
            session.send(Prompt(text))
        session.send(Withdraw(session.state().waiting[1].prompt_id))
    hold.set()
    async with user.session(resume=session.id) as session:
        assert [it.prompt.text for it in session.state().waiting] == ["do not touch prod"]
        assert session.state().idle
        await turn(session, "go on")
    assert "do not touch prod" in model.requests[1].text
    assert "never mind" not in model.requests[1].text


async def test_a_note_for_the_model_survives_an_exit(user, model):
    async with user.session() as session:
        await command(session, "!echo 2 tests failed")
    model.script("ok")
    await asyncio.to_thread(user.run, "-c", "-p", "fix that")
    assert "2 tests failed" in model.requests[0].text


def test_changed_instructions_arrive_as_a_note(user, model):
    user.write("AGENTS.md", "Use tabs.")
    model.script("ok", "ok", "ok")
    user.run("-p", "one")
    user.write("AGENTS.md", "Use spaces.")
    user.run("-c", "-p", "two")
    user.run("-c", "-p", "three")
    assert "Use spaces." in model.requests[1].last
    assert model.requests[2].text.count("Use spaces.") == 1


def test_streamed_text_survives_a_kill(user, model):
    hold = threading.Event()
    model.script(say("The first half", hold=hold), "ok")
    with user.start("-p", "tell", "--output-format", "stream-json") as process:
        next(line for line in process.stdout if "first half" in line)
        process.kill()
    hold.set()
    user.run("-c", "-p", "go on")
    assert "The first half\n\n[broken off]" in model.requests[1].text


def test_streamed_text_survives_a_dead_connection(user, model):
    model.script(say("The first half", drop=True), say("", status=400, body="no"), "ok")
    user.run("-p", "tell", code=1)
    user.run("-c", "-p", "go on")
    assert "The first half\n\n[broken off]" in model.requests[-1].text


def test_a_fork_leaves_the_original_alone(user, model):
    model.script(call("write_file", **WRITE), "ok", "ok", say("ok").because("the original"))
    user.run("-p", "shared")
    original = only_session(user)
    (journal,) = user.state_dir.rglob("journal.jsonl")
    stored = journal.read_bytes()
    user.run("-c", "--fork", "-p", "in the copy")
    assert journal.read_bytes() == stored and "shared" in model.requests[-1].text
    user.run("--resume", original, "-p", "in the original")
    assert "in the copy" not in model.requests[-1].text
    (copy,) = (it["id"] for it in user.json("sessions", "search", "COPY shared"))
    user.run("sessions", "delete", original)
    assert user.run("--resume", copy, "-p", "/undo").stdout == "Removed a.txt.\n"


def test_delete_removes_all_that_a_session_owns(user, model):
    user.write("private.txt", "words to forget\n")
    read = call("read_file", path="private.txt").because("a child")
    model.script(call("task", prompt="look"), read, "It says: words to forget")
    model.script(sh("rm private.txt").because("the parent"), call("todo_add", text="forget"), "ok")
    user.run("-p", "go", "--perms", "yolo")
    user.run("sessions", "delete", only_session(user))
    left = [it for root in (user.home, user.workspace) for it in root.rglob("*") if it.is_file()]
    assert [it for it in left if b"forget" in it.read_bytes()] == []


@pytest.mark.parametrize("resumed", [True, False])
def test_a_renamed_projects_session_can_be_resumed_and_deleted(user, model, resumed):
    model.script("ok", *["ok"] * resumed)
    user.run("-p", "first words")
    session = only_session(user)
    user.workspace = user.workspace.rename(user.workspace.with_name("renamed"))
    if resumed:
        user.run("--resume", session, "-p", "on")
        assert "first words" in model.requests[1].text and only_session(user) == session
    user.run("sessions", "delete", session)
    assert not list(user.state_dir.rglob("journal.jsonl"))


def test_a_deleted_workspace_and_a_read_only_home_are_named(user, model):
    def delete(request):
        shutil.rmtree(user.workspace)
        return call("read_file", path="a.txt")

    user.write("state", "a file, so that no folder can be made in it")
    blocked = {"XDG_STATE_HOME": str(user.workspace / "state")}
    assert "XDG_STATE_HOME" in user.run("-p", "go", env=blocked, code=None).stderr
    model.script(delete)
    model.otherwise = "ok"
    done = user.run("-p", "go", code=None)
    assert "has been deleted or moved" in done.stderr


def test_the_debug_log_has_requests_timings_and_children_and_no_secret(user, model):
    key = "sk-" + "a1B2" * 10
    model.script(sh("echo marked"), "ok")
    done = user.run("-p", f"use {key}", "--perms", "allow", env={"FERRULE_DEBUG": "1"})
    (log,) = (user.state_dir / "logs").iterdir()
    text = log.read_text()
    assert str(log) in done.stderr and log.stat().st_mode & 0o077 == 0
    assert "chat/completions" in text and "ended after" in text and "echo marked" in text
    assert key not in text


def scripted_work(draw):
    calls = [
        call("write_file", path=f"{draw.randrange(3)}.txt", content=str(draw.random())),
        call("todo_add", text=f"task {draw.randrange(99)}"),
        call("load_skill", name="style"),
        call("search_tools", query="schedule a job"),
        call("read_file", path="long.txt"),
    ]
    return draw.sample(calls, draw.randrange(3))


def comparable(session):
    state = session.state()
    statuses = {it.key: (it.text, it.blocks) for it in state.statuses if it.text or it.blocks}
    return state.spec, state.usage, state.turns, state.prompts, state.waiting, statuses


@pytest.mark.parametrize("seed", range(8))
async def test_a_live_session_and_its_resumed_copy_are_the_same(user, model, seed):
    draw, replies = random.Random(seed), []
    user.write(".agents/skills/style/SKILL.md", "---\ndescription: Style.\n---\nBe brief.")
    user.write("long.txt", "a line of text\n" * 300)
    model.otherwise = lambda request: replies.pop(0) if replies else "A short answer."
    lines = ["/gate 0", "/gate 2", "/perms allow", "/model other", "/compact", "/undo", "!echo hi"]
    lines += ["/rewind", "/rewind 2 chat", "/rewind files", "edit", *[""] * 9]
    async with user.session(interactive=False) as live:
        for number, line in enumerate(["", *draw.choices(lines, k=12)]):
            if line == "edit":
                user.write("AGENTS.md", f"Rule {number}.")
            elif line:
                await command(live, line)
            else:
                replies += scripted_work(draw)
                await turn(live, f"prompt {number}")
        await command(live, "/fork")
        copy_id = next(it.session_id for it in live.past() if isinstance(it, ev.Leave))
        async with user.session(resume=copy_id, interactive=False) as copy:
            await copy.started()
            assert comparable(copy) == comparable(live)
            for session in (live, copy):
                await turn(session, "the same words")
    ours, theirs = (json.dumps(it) for it in model.requests[-2:])
    assert theirs.replace(copy_id, live.id) == ours
