"""What every interactive front end gets from the session itself."""

import threading

from ferrule.contracts import events as ev
from ferrule.contracts.operations import Command, Interrupt
from tests.support.model import Reply, call, say
from tests.support.user import command, turn


async def test_a_name_outlasts_a_rewind_and_shows_in_listings_and_search(user, model):
    model.script("One.", "Two.")
    async with user.session() as session:
        await turn(session, "first")
        await turn(session, "second")
        assert "1 to 80 characters" in await command(session, "/rename")
        await command(session, "/rename  Läuft \n schön")
        await command(session, "/rewind")
        assert session.state().title == "Läuft schön"
        assert "/rename there" in user.run("sessions", "rename", session.id, "x", code=2).stderr
    assert [it["title"] for it in user.json("sessions", "search", "SCHÖN")] == ["Läuft schön"]
    assert user.run("sessions", "show", session.id).stdout.startswith("# Läuft schön")


async def test_renaming_a_stored_session_keeps_its_place(user, model):
    ids = []
    for text in ("older", "newer"):
        model.script("Ok.")
        async with user.session() as session:
            await turn(session, text)
            ids.append(session.id)
    user.run("sessions", "rename", ids[0], "The", "parser")
    assert [it["title"] for it in user.json("sessions", "list")] == ["newer", "The parser"]
    async with user.session(resume=ids[0]) as session:
        assert "The parser" in await command(session, "/status")


async def test_export_is_redacted_and_replaces_nothing(user, model):
    secret = "hunter2-hunter2-hunter2"
    user.write("notes.md", "mine")
    model.script("Noted.")
    async with user.session(env={"SERVICE_TOKEN": secret}) as session:
        assert "nothing to export" in await command(session, "/export")
        await turn(session, f"The token is {secret}")
        assert "notes.md exists" in await command(session, "/export notes")
        assert "Saved" in await command(session, "/export")
    text = next(user.workspace.glob("ferrule-*.md")).read_text()
    assert "## Assistant\n\nNoted." in text and secret not in text
    assert (user.workspace / "notes.md").read_text() == "mine"


async def test_review_gives_way_to_the_users_own(user, model):
    model.script("Fine.", "Fine.")
    async with user.session() as session:
        await turn(session, "/review main")
        user.write(".ferrule/commands/review.md", "My own review.")
        await turn(session, "/review")
    assert "Change no file" in model.requests[0].last and "review: main" in model.requests[0].last
    assert model.requests[1].last.startswith("My own review.")


async def test_a_subagent_is_named_and_its_calls_are_stored(user, model):
    task = call("task", prompt="Make it.", description="the maker")
    made = call("run_shell", command="touch made").because("a subagent")
    model.script(task, made, "Made.", say("Done.").because("the parent"))
    async with user.session() as session:
        seen = await turn(session, "go", ["y"])
    assert "the maker" in seen.of(ev.Asked)[0].question.title
    async with user.session(resume=session.id) as session:
        calls = [it for it in session.past() if isinstance(it, ev.SubagentCall)]
    assert [it.state for it in calls] == ["running", "ok"] and calls[0].title == "touch made"
    assert calls[0].call_id == seen.of(ev.ToolStarted)[0].call_id


async def test_compacting_shows_progress_and_can_be_stopped(user, model):
    hold = threading.Event()
    model.script("word " * 500, "Two.", say("A summary. " * 30, hold=hold).because("a summary"))
    async with user.session() as session:
        await turn(session, "first")
        await turn(session, "second")
        events = session.events(after=None)
        session.send(Command("/compact"))
        async for event in events:
            if isinstance(event, ev.Progress) and "characters" in event.label:
                session.send(Interrupt())
            if isinstance(event, ev.Shown):
                break
        hold.set()
        assert event.failed and len(session.context.messages) == 4


async def test_advice_names_no_flag(user, model):
    model.script(call("write_file", path="a", content="b"))
    async with user.session(gate=0, max_steps=1) as session:
        end = (await turn(session, "go")).end
    assert end.denied[0].fix == "/gate 1"
    assert end.error.endswith("Raise `max_steps` in config.toml, or send a message to go on.")


async def test_other_peoples_text_stays_as_it_is(user, model):
    text = "Start it with --model PATH, `pytest --timeout 5` or `ferrule trust`, not a--gate"
    model.script(Reply(status=400, body={"error": {"message": text}}))
    async with user.session() as session:
        assert text in (await turn(session, "go")).end.error
