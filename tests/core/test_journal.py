"""Stored sessions: resuming after any crash, and the `sessions` commands."""

import asyncio
import json
import resource

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.contracts import events as ev
from ferrule.contracts.errors import Conflict, StorageError
from ferrule.contracts.operations import Interrupt
from ferrule.core.history import History
from ferrule.journal import Journal, SessionStore, read_journal
from tests.support.model import call, say
from tests.support.needs import eventually
from tests.support.user import turn


def journal_of(user):
    (path,) = user.state_dir.rglob("*.jsonl")
    return path


def busy_turn():
    reads = call("read_file", path=".") + call("read_file", path="é.txt")
    return [say("Lóoking.") + call("write_file", path="é.txt", content="ü") + reads, "Done."]


def assert_valid(messages):
    waiting = []
    for message in messages:
        if message.role == "tool":
            assert message.parts[0].call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [part.id for part in message.calls]
    assert not waiting


def test_a_torn_last_record_is_set_aside_and_every_whole_one_is_kept(user, model):
    model.script("one", "two", "three")
    user.run("-p", "first")
    with journal_of(user).open("ab") as file:
        file.write(b'{"n":2,"te')
    assert "set aside" in user.run("-c", "-p", "second").stderr
    assert user.run("-c", "-p", "third").stderr == ""
    texts = [it["content"].partition("\n")[0] for it in model.requests[2]["messages"][1:]]
    assert texts == ["first", "one", "second", "two", "third"]
    assert next(journal_of(user).parent.glob("damaged-*")).read_bytes() == b'{"n":2,"te'


def test_a_call_with_no_result_is_closed_and_not_run_again(user, model):
    writes = call("write_file", path="p", content="") + call("write_file", path="q", content="")
    model.script(writes, "ok", say("ok").because("the journal was cut"))
    user.run("-p", "go")
    lines = journal_of(user).read_bytes().splitlines(keepends=True)
    cut = next(index for index, line in enumerate(lines) if b"tool_finished" in line) + 1
    journal_of(user).write_bytes(b"".join(lines[:cut]))
    (user.workspace / "q").unlink()
    user.run("-c", "-p", "again")
    first, second = model.requests[2].results
    assert "Created p" in first and "interrupted, outcome unknown" in second
    assert not (user.workspace / "q").exists()


async def test_a_journal_cut_at_any_byte_resumes_with_a_valid_history(user, model):
    model.script(*busy_turn())
    model.otherwise = "resumed"
    async with user.session() as session:
        await turn(session, "go")
    path, whole = journal_of(user), journal_of(user).read_bytes()
    ends = [index for index, byte in enumerate(whole) if byte == 10]
    for cut in range(len(whole) + 1):
        path.write_bytes(whole[:cut])
        if cut % 97 == 0 or cut in ends or cut - 1 in ends:
            async with user.session(resume=session.id) as resumed:
                assert (await turn(resumed, "more")).end.text == "resumed"
                assert_valid(resumed.context.messages)
            kept = whole[: max((end + 1 for end in ends if end <= cut), default=0)]
            assert path.read_bytes().startswith(kept)
        else:
            assert len(read_journal(path)[0]) == sum(end <= cut for end in ends)


async def test_any_records_may_be_lost_from_the_middle(user, model):
    model.script(*busy_turn(), *busy_turn())
    async with user.session() as session:
        await turn(session, "go")
        await turn(session, "again")
    events = read_journal(journal_of(user))[0]

    @given(st.sets(st.sampled_from(range(len(events)))))
    @settings(max_examples=300)
    def check(lost):
        history = History()
        for index, event in enumerate(events):
            if index not in lost:
                history.apply(event)
        history.apply(next(event for event in events if isinstance(event, ev.Prompted)))
        assert_valid(history.messages)

    check()


async def test_a_turn_interrupted_at_any_event_resumes_with_a_valid_history(user, model):
    for stop_at in range(1, 100):
        replies = busy_turn()
        model.otherwise = lambda seen, rest=replies: "ok" if "more" in seen.last else rest.pop(0)
        async with user.session() as session:
            emit = session.context.log.emit

            def interrupting(event, emit=emit, session=session, stop_at=stop_at):
                emit(event)
                if session.context.log.last_id == stop_at + 1:
                    session.send(Interrupt())

            session.context.log.emit = interrupting
            ended = await turn(session, "go")
        async with user.session(resume=session.id) as resumed:
            assert (await turn(resumed, "more")).end.text == "ok"
            assert_valid(resumed.context.messages)
        if ended.end.id <= stop_at:
            break
    assert stop_at > 12


async def test_a_session_has_one_writer(user, model):
    model.script("ok")
    async with user.session() as session:
        await turn(session, "go")
        done = await asyncio.to_thread(user.run, "-c", "-p", "x", code=2)
        assert "open elsewhere" in done.stderr
        with pytest.raises(Conflict):
            session_store(user).delete(session.id)


def session_store(user):
    places = user.config().places
    return SessionStore(places.state, places.project_key, places.workspace)


def test_a_full_disk_is_a_clear_error_and_the_journal_stays_readable(user, model):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6_000, 6_000))

    user.write("big.txt", "x" * 8_000)
    model.script(call("read_file", path="big.txt"), say("ok").because("a result was lost"))
    done = user.run("-p", "go", code=1, preexec_fn=limit, env={"PYTHONDONTWRITEBYTECODE": "1"})
    assert "Cannot write" in done.stderr
    assert user.run("-c", "-p", "again").stderr == ""


def test_a_newer_format_is_refused_and_left_alone(user, model):
    model.script("ok")
    user.run("-p", "go")
    newer = journal_of(user).read_bytes().replace(b'"version":3', b'"version":4') + b"{}\n"
    journal_of(user).write_bytes(newer)
    assert "newer Ferrule" in user.run("-c", "-p", "x", code=2).stderr
    assert journal_of(user).read_bytes() == newer


def test_list_show_export_and_delete(user, model):
    user.write("a.txt", "inside")
    model.script(call("read_file", path="a.txt"), "The answer.")
    result = json.loads(user.run("-p", "A question", "--output-format", "json").stdout)
    (row,) = user.json("sessions", "list")
    assert (row["id"], row["title"]) == (result["session_id"], "A question")
    assert "The answer." in user.run("sessions", "show", row["id"][-6:]).stdout
    assert "inside" in user.run("sessions", "export", row["id"]).stdout
    exported = user.run("sessions", "export", row["id"], "--format", "jsonl").stdout
    assert exported == journal_of(user).read_text()
    assert "--workspace" in user.run("-w", user.home, "sessions", "show", row["id"], code=2).stderr
    user.run("sessions", "delete", row["id"])
    assert user.json("sessions", "list") == []


async def test_a_full_disk_while_a_session_closes_is_no_second_failure(user, model, monkeypatch):
    def full(*_):
        raise StorageError("The disk is full.")

    model.script(call("run_shell", command="touch a; sleep 600", background=True), "Done.")
    async with user.session(perms="allow") as session:
        await turn(session, "Go.")
        await asyncio.to_thread(eventually, (user.workspace / "a").exists)
        monkeypatch.setattr(Journal, "append", full)
    monkeypatch.undo()
    assert session.closed and "Removed a" in user.run("-c", "-p", "/undo").stdout
