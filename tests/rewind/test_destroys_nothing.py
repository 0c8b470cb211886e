"""Going back destroys nothing, and its reports are true."""

import asyncio
import errno
import os
import re
import signal
from pathlib import Path

import pytest

from ferrule.contracts.extension import prompts_by_id
from ferrule.features.rewind import activity, copies
from tests.rewind.projects import commit_all, files_of, large, work
from tests.support.model import ScriptedModel, call
from tests.support.needs import eventually, eventually_async
from tests.support.user import User, command, write
from tests.system.calls import git, sh

ALLOW = {"perms": "allow"}
WAIT = "touch waiting; until [ -e go ]; do sleep .02; done; rm waiting go"


@pytest.fixture
def other(user, tmp_path):
    """The same user, with a model of its own for a second session."""
    second = User(tmp_path / "unused", model := ScriptedModel())
    second.workspace, second.env["HOME"] = user.workspace, str(user.home)
    yield second
    model.close()


async def meanwhile(user, session, line, happening):
    """Runs a command, and waits for something else while that runs."""
    running = asyncio.create_task(work(session, user.model, sh(f"{line}; {WAIT}")))
    await eventually_async((user.workspace / "waiting").exists)
    await happening()
    user.write("go", "")
    await running


async def test_a_file_that_is_too_large_to_copy_is_moved_back_or_kept(user, model):
    large(user.workspace / "exp/weights.bin")
    user.write("exp/a.txt", "text")
    before = files_of(user.workspace)

    async def save():
        large(user.workspace / "mine.bin")

    async with user.session(**ALLOW) as session:
        await meanwhile(user, session, "mv exp experiments", save)
        assert "Kept mine.bin: it is too large" in await command(session, "/undo")
        await command(session, "/undo force")
        (user.workspace / "mine.bin").unlink()
        assert files_of(user.workspace) == before
        await command(session, "/redo")
    assert (user.workspace / "experiments/weights.bin").exists()


async def test_links_folders_and_modes_come_back_and_no_link_is_written_through(user, model):
    outside = write(user.home / "outside/f", "not the project's")
    for name in ("x", "y", "z", "pair", "d/f", "closed/g"):
        user.write(name, name, 0o640)
    os.link(user.workspace / "pair", user.workspace / "d/twin")
    (user.workspace / "closed").chmod(0o500)
    before = files_of(user.workspace)
    line = f"ln -f x y; ln -sf {outside} z; rm -r d; ln -s {outside.parent} d; chmod 700 closed"
    async with user.session(**ALLOW) as session:
        await work(session, model, sh(f"{line}; rm -r closed; echo more >> pair"))
        await command(session, "/undo")
    assert files_of(user.workspace) == before
    assert [*outside.parent.iterdir()] == [outside] and outside.read_text() == "not the project's"


@pytest.mark.parametrize(
    "theirs",
    [call("write_file", path="b.txt", content="B"), sh("echo B > b.txt"), sh("sh make-b")],
    ids=["tool", "named", "script"],
)
async def test_another_sessions_work_is_left_alone(user, other, theirs):
    user.write("make-b", "echo B > b.txt")
    async with user.session(**ALLOW) as session, other.session(**ALLOW) as second:
        await meanwhile(user, session, "cp make-b a", lambda: work(second, other.model, theirs))
        await command(session, "/undo")
        assert sorted(files_of(user.workspace)) == ["b.txt", "make-b"]
        if "force" in await command(second, "/undo"):
            assert "make-b" in str(theirs)
            await command(second, "/undo force")
        assert sorted(files_of(user.workspace)) == ["make-b"]


async def test_a_session_in_a_subfolder_is_left_alone_too(user, other):
    other.workspace = user.write("api/a.txt", "one").parent
    async with user.session(**ALLOW) as session, other.session(**ALLOW) as second:
        await meanwhile(user, session, "touch a", lambda: work(second, other.model, sh("touch b")))
        await command(session, "/undo")
    assert sorted(files_of(user.workspace)) == ["api", "api/a.txt", "api/b"]


async def test_redo_brings_back_the_users_own_edit_and_the_conversation(user, model):
    file = user.write("mine.txt", "old")

    async def edit():
        file.write_text("the user's edit")

    async with user.session(**ALLOW) as session:
        await meanwhile(user, session, "true", edit)
        assert "/redo" in await command(session, "/undo") and file.read_text() == "old"
        await command(session, "/redo")
        assert file.read_text() == "the user's edit"
        await command(session, "/rewind")
        assert not session.state().prompts and file.read_text() == "old"
    async with user.session(resume=session.id) as session:
        assert "conversation is back" in await command(session, "/redo")
        assert len(session.state().prompts) == 1 and file.read_text() == "the user's edit"
        assert "nothing to redo" in await command(session, "/redo")
        await work(session, model)
    assert model.requests[-1].results == ["(no output)"]


def test_a_killed_command_is_listed_and_restored(user, model, monkeypatch):
    notes = user.write("notes.md", "the only copy")
    model.script(sh("rm notes.md; sleep 60"))
    with user.start("-p", "Go.", "--perms", "allow") as run:
        eventually(lambda: not notes.exists())
        run.send_signal(signal.SIGKILL)
    killed = user.json("sessions", "list")[0]["id"]
    # Days later, the user has worked on, and another session has come and gone.
    for file in (user.state_dir / "snapshots/running").iterdir():
        os.utime(file, (1e9, 1e9))
    user.write("later.txt", "the user's")
    model.script(sh("touch other"), "Done.")
    user.run("-p", "Go.", "--perms", "allow")
    user.run("sessions", "delete", user.json("sessions", "list")[0]["id"])
    assert "-the only copy" in user.run("--resume", killed, "-p", "/diff").stdout
    assert "Kept later.txt" in user.run("--resume", killed, "-p", "/undo").stdout
    assert sorted(files_of(user.workspace)) == ["later.txt", "notes.md", "other"]


async def test_deleting_another_session_costs_a_running_command_nothing(user, model):
    user.write("a.txt", "one")
    async with user.session(**ALLOW) as old:
        await work(old, model, sh("touch b"))
    async with user.session(**ALLOW) as session:
        delete = asyncio.to_thread(user.run, "sessions", "delete", old.id)
        await meanwhile(user, session, "rm a.txt", lambda: delete)
        assert "Restored a.txt" in await command(session, "/undo")


async def test_a_full_disk_refuses_an_edit_and_delays_a_commands_record(user, model, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    file = user.write("a.txt", "one")
    async with user.session(**ALLOW) as session:
        with monkeypatch.context() as full:
            full.setattr(copies.os, "replace", no_room)
            edit = call("edit_file", path="a.txt", old_string="one", new_string="two")
            (result,) = await work(session, model, edit)
            assert "No space" in result and file.read_text() == "one"
            await work(session, model, sh("echo two > a.txt"))
            assert "No space" in await command(session, "/diff")
        assert not list(user.state_dir.rglob("draft-*"))
        assert "Restored a.txt" in await command(session, "/undo")
    assert file.read_text() == "one"


async def test_pruning_spares_each_sessions_newest_turn(user, model, monkeypatch):
    monkeypatch.setattr(copies, "MOST_KEPT", 10)
    for name in ("older", "small", "big", "other"):
        user.write(name, name * 1_000)
    async with user.session(**ALLOW) as session:
        await work(session, model, sh("rm older"))
        await work(session, model, sh("rm small; echo more >> big"))
    async with user.session(**ALLOW) as second:
        await work(second, model, sh("rm other"))
    async with user.session(resume=session.id) as session:
        assert "Restored small" in await command(session, "/undo")
        assert "Kept older: there is no copy" in await command(session, "/undo")


async def test_reports_are_true_and_leave_a_way_on(user, model):
    user.write("a.txt", "one")
    commit_all(user.workspace)
    git(user.workspace, "branch", "side")
    async with user.session(**ALLOW) as session:
        await work(session, model, sh("touch first"))
        await work(session, model, sh("echo two > a.txt"))
        git(user.workspace, "commit", "-qam", "Two")
        git(user.workspace, "switch", "-q", "side")
        report = await command(session, "/undo")
        assert "Nothing was restored" in report and "switch back" in report
        git(user.workspace, "switch", "-q", "main")
        assert "Restored a.txt" in await command(session, "/undo")
        await command(session, "/redo")
        user.write("a.txt", "mine")
        assert "Kept a.txt" in await command(session, "/undo")
        assert "Removed first" in await command(session, "/undo")
        assert "Restored a.txt" in await command(session, "/undo force")
        await command(session, "/redo")
    assert (user.workspace / "a.txt").read_text() == "mine"


async def test_a_rewind_by_id_does_what_its_preview_showed_or_refuses(user, model):
    async with user.session(**ALLOW) as session:
        await work(session, model, sh("touch one"))
        (chosen,) = prompts_by_id(session.state().prompts)
        assert "Removes one" in await command(session, f"/rewind {chosen} preview")
        await work(session, model, sh("touch two"))
        assert "Nothing was rewound" in await command(session, f"/rewind {chosen}")
        await command(session, f"/rewind {next(iter(prompts_by_id(session.state().prompts)))}")
    assert list(files_of(user.workspace)) == ["one"]


async def test_a_long_job_does_not_take_the_users_edits_for_its_own(user, model, monkeypatch):
    monkeypatch.setattr(activity, "_JOB_SECONDS", -1)
    async with user.session(**ALLOW) as session:
        await work(session, model, sh("sleep 60", background=True))
        user.write("mine.txt", "the user's")
        assert "Kept mine.txt" in await command(session, "/undo")
        assert "sleep 60" in session.context.pinned_notes()["running jobs"].text


def test_a_file_in_the_temporary_folder_outlives_the_session(user, model, tmp_path):
    name = f"/tmp/report-{os.urandom(4).hex()}.md"
    model.script(call("write_file", path=name, content="Findings"), "Done.")
    told = user.run("-p", "Go.", env={"TMPDIR": str(tmp_path)}).stderr
    kept = re.search(r"is kept as (\S+)\.", told)[1]
    assert Path(kept).read_text() == "Findings" and kept in model.requests[-1].last
