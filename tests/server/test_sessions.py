import signal
import threading
from contextlib import aclosing
from unittest.mock import ANY

import pytest

from ferrule.app import Host, Project
from ferrule.contracts.errors import Conflict
from ferrule.server.daemon import UNWATCHED_SECONDS, Daemon
from tests.server.served import until
from tests.support.model import call, say
from tests.support.needs import eventually
from tests.support.user import command, turn


def test_projects_are_registered_by_their_real_path(daemon, user):
    assert daemon.get("/projects") == []
    (user.home / "link").symlink_to(user.workspace)
    entry = daemon.post("/projects", {"path": "~/link"})
    assert entry["path"] == str(user.workspace)
    assert daemon.post("/projects", {"path": f"{user.workspace}/"}) == entry
    assert daemon.get("/projects") == [entry]


def test_a_turn_with_a_question(daemon, user, model):
    model.script(call("run_shell", command="touch made"), "Made it.")
    session = daemon.session()
    with daemon.events(session) as events:
        daemon.send(session, "prompt", text="make a file")
        question_id = until(events, "asked")[-1]["question_id"]
        assert daemon.get(f"{daemon.project()}/sessions")[0]["busy"]
        daemon.send(session, "answer", 400, question_id=question_id, choice="maybe")
        assert not (user.workspace / "made").exists()
        daemon.send(session, "answer", question_id=question_id, choice="y")
        assert until(events, "turn_ended")[-1]["text"] == "Made it."
        daemon.send(session, "answer", 404, question_id=question_id, choice="y")
        daemon.send(session, "command", text="/perms allow")
        until(events, "shown")
    assert (user.workspace / "made").exists()
    assert daemon.get(f"/sessions/{session}")["perms"] == "allow"
    assert "compact" in [row["name"] for row in daemon.get(f"/sessions/{session}/commands")]


def test_a_stream_resumes_in_mid_reply_with_nothing_lost_or_repeated(daemon, model):

    model.script(say("one\n\ndata: two " * 9, chunk=5, hold=threading.Event()))
    session = daemon.session()
    daemon.send(session, "prompt", text="talk")
    with daemon.events(session) as events:
        seen = until(events, "text_delta")
    with daemon.events(session, after=seen[-1]["id"]) as events:
        seen += until(events, "text_delta")
        daemon.send(session, "interrupt")
        seen += until(events, "turn_ended")
    assert [event["id"] for event in seen] == list(range(1, len(seen) + 1))
    assert seen[-1]["stopped"] == "interrupted"


def test_sessions_of_two_projects_keep_to_their_own_folders(daemon, user, model):
    other = user.home / "other"
    other.mkdir()
    for folder in (user.workspace, other):
        model.new_conversation()
        model.script(call("write_file", path="here.txt", content=folder.name), "Done.")
        daemon.turn(daemon.post(f"{daemon.project(folder)}/sessions", {})["id"], "write")
    assert [(it / "here.txt").read_text() for it in (user.workspace, other)] == ["project", "other"]
    (foreign,) = daemon.get(f"{daemon.project(other)}/sessions")
    daemon.post(f"{daemon.project()}/sessions", {"resume": foreign["id"]}, 404)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_session_resumes_on_demand_after_a_restart(daemon, model, number):
    model.script(call("run_shell", command="touch never"), "Still here.")
    session = daemon.session()
    daemon.send(session, "prompt", text="remember the heron")
    with daemon.events(session) as events:
        last = until(events, "asked")[-1]
        assert daemon.stop(number) == (0 if number == signal.SIGTERM else -number)
    with daemon.start().events(session, after=last["id"]) as events:
        closing = until(events, "turn_ended")
    assert [event["type"] for event in closing] == [
        "answered",
        "called",
        "tool_finished",
        "turn_ended",
    ]
    assert daemon.turn(session, "go on")[-1]["text"] == "Still here."
    assert "heron" in model.requests[-1].text


async def test_a_session_passes_between_the_daemon_and_a_terminal(daemon, user, model):
    model.script("One.", "Two.", "Three.")
    session = daemon.session()
    daemon.turn(session, "first")
    assert "open elsewhere" in user.run("-p", "second", "--resume", session, code=2).stderr
    daemon.post(f"/sessions/{session}/close")
    async with user.session(resume=session) as terminal:
        await turn(terminal, "second")
        daemon.send(session, "prompt", 409, text="third")
    assert daemon.post(f"{daemon.project()}/sessions", {"resume": session[-6:]})["id"] == session
    assert daemon.turn(session, "third")[-1]["text"] == "Three."


async def test_only_an_idle_session_that_nobody_watches_is_closed(user, model):
    model.otherwise = "Done."
    now = [1e9]

    async def later():
        now[0] += UNWATCHED_SECONDS + 1
        await daemon.close_unwatched()
        return [session.closed for session in sessions]

    async with Host(lambda: now[0]) as host:
        daemon = Daemon(host, Project(user.config(), pytest.fail))
        daemon.registry.register(user.workspace)
        sessions = left, watched, looping, _unused = [
            await daemon.open(daemon.config) for _ in range(4)
        ]
        for session in (left, watched, looping):
            await turn(session, "hello")
        await command(looping, "/loop 1h look again")
        async with aclosing(daemon.watch(watched, 0)) as events:
            await anext(events)
            assert await later() == [True, False, False, False]
        assert await later() == [True, True, False, False]
        async with user.session(resume=left.id):
            with pytest.raises(Conflict):
                await daemon.session(left.id)
        assert (await daemon.session(left.id)).state().turns == 1


def test_a_reader_that_never_reads_stalls_neither_the_session_nor_the_shutdown(daemon, model):
    """The reply, as deltas and then whole, is more than the kernel's buffers hold."""
    model.script(say("word " * 1_000_000, chunk=100_000))
    session = daemon.session()
    with daemon.events(session):
        daemon.send(session, "prompt", text="talk")
        eventually(lambda: daemon.get(f"/sessions/{session}")["usage"]["output_tokens"])
        assert daemon.stop() == 0


def test_a_chat_that_starts_with_a_loop_is_listed_as_the_users(daemon, model):
    model.otherwise = "Checked."
    session, sessions = daemon.session(), f"{daemon.project()}/sessions"
    daemon.send(session, "command", text="/remind 1s look")
    with daemon.events(session) as events:
        until(events, "shown")
        assert [it["title"] for it in daemon.get(sessions)] == ["/remind 1s look"]
        until(events, "turn_ended")
    assert [(it["title"], it["source"]) for it in daemon.get(sessions)] == [
        ("/remind 1s look", "user")
    ]


def test_looking_at_a_session_adds_no_event_and_bad_requests_say_why(daemon, model):
    model.script("Hello.")
    session = daemon.session()
    last, route = daemon.turn(session, "hi")[-1]["id"], f"/sessions/{session}"
    assert daemon.get(f"{route}/prompts") == [{"id": ANY, "back": 1, "text": "hi"}]
    assert daemon.get(f"{route}/rewind?back=1")[0]["text"] == "No file changes."
    assert "changed no file" in daemon.get(f"{route}/diff")[0]["text"]
    assert daemon.get(route)["last_event_id"] == last
    assert "has 1 prompt" in daemon.get(f"{route}/rewind?back=2", 400)["error"]
    assert "1 to 80" in daemon.post(f"{route}/rename", {"title": " "}, 400)["error"]
    image = {"type": "image", "media_type": "image/png", "data": "é"}
    assert "base64" in daemon.send(session, "prompt", 400, text="x", images=[image])["error"]
