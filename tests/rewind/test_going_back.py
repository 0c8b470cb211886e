import os
import signal
import subprocess
import sys

import pytest

from ferrule.contracts.events import Notice, Rewound
from ferrule.features.rewind import scan
from tests.rewind.projects import commit_all
from tests.support.model import call, say
from tests.support.user import command, turn
from tests.system.calls import git, sh

YOLO = {"perms": "yolo"}


def files(user):
    """All that the workspace holds, but for git's and Ferrule's own."""
    return {
        str(name): path.read_text() if path.is_file() else None
        for path in user.workspace.rglob("*")
        if not {".git", ".ferrule"} & set((name := path.relative_to(user.workspace)).parts)
    }


async def work(session, model, text, *calls):
    model.script(*calls, f"Did {text}.")
    assert (await turn(session, text)).end.stopped == "finished"


def test_undo_takes_back_the_last_turns_command_and_nothing_earlier(user, model):
    user.write("a.txt", "one\n")
    model.script(call("write_file", path="good.py", content="x = 1\n"), "ok")
    model.script(sh("sed -i s/one/two/ a.txt"), "ok")
    user.run("-p", "first")
    user.run("-c", "-p", "second", "--perms", "allow")
    assert user.run("-c", "-p", "/undo").stdout.startswith("Restored a.txt.\n/redo takes")
    assert files(user) == {"a.txt": "one\n", "good.py": "x = 1\n"}


async def test_a_whole_turn_is_undone_and_a_kept_file_can_be_tried_again(user, model):
    user.write("a.txt", "one\n")
    async with user.session(**YOLO) as session:
        await work(
            session,
            model,
            "change",
            call("edit_file", path="a.txt", old_string="one", new_string="two"),
            call("write_file", path="b.py", content="x=1\n"),
            call("write_file", path="new/deep/c.py", content=""),
            sh("sed -i 's/=/ = /' b.py"),
        )
        user.write("a.txt", "two\nmine\n")
        assert "Kept a.txt: it has changed since" in await command(session, "/undo")
        assert files(user) == {"a.txt": "two\nmine\n"}
        user.write("a.txt", "two\n")
        assert "Restored a.txt" in await command(session, "/undo")
        assert "nothing to undo" in await command(session, "/undo")
    assert files(user) == {"a.txt": "one\n"}


@pytest.mark.parametrize(
    ("words", "text", "remembered"),
    [("2", "1\n", 1), ("2 chat", "1\n2\n3\n", 1), ("files 2", "1\n", 3), ("", "1\n2\n", 2)],
)
def test_rewind_goes_back_in_the_chat_the_files_or_both(user, model, words, text, remembered):
    for number in (1, 2, 3):
        model.script(sh(f"echo {number} >> log"), "ok")
        user.run(*["-c"] * (number > 1), "-p", f"prompt {number}", "--perms", "allow")
    shown = user.run("-c", "-p", f"/rewind {words}").stdout
    assert ("files" in words) != shown.endswith(f"prompt {remembered + 1}\n")
    assert files(user) == {"log": text}
    model.script(say("ok").because("it was rewound"))
    user.run("-c", "-p", "next")
    assert model.requests[-1].text.count("prompt ") == remembered


async def test_commands_are_taken_back_in_submodules_and_git_is_left_alone(user, model, tmp_path):
    library = tmp_path / "library"
    library.mkdir()
    (library / "lib.py").write_text("old\n")
    commit_all(library)
    for name in ("gone.txt", "run.sh", "moved.txt", "odd \n name"):
        user.write(name, f"text of {name}\n")
    user.write(".gitignore", "build/\n")
    git(user.workspace, "init", "-q")
    git(user.workspace, "-c", "protocol.file.allow=always", "submodule", "add", library, "sub")
    commit_all(user.workspace)
    user.write("staged.txt", "staged\n")
    git(user.workspace, "add", "staged.txt")
    before = files(user)

    def git_state():
        found = filter(os.path.isfile, (user.workspace / ".git").rglob("*"))
        return {path: path.read_bytes() for path in found}

    async with user.session(**YOLO) as session:
        untouched = git_state()
        changes = "rm gone.txt odd*; chmod +x run.sh; mv moved.txt there; ln -s run.sh link"
        await work(session, model, "wreck", sh(f"{changes}; echo new > sub/lib.py"))
        await work(session, model, "build", sh("mkdir build; echo out > build/out"))
        assert "Restores sub/lib.py" in await command(session, "/rewind 2 preview")
        assert "+new" in await command(session, "/diff")
        await command(session, "/rewind 2")
        assert "changed no file" in await command(session, "/diff")
    assert files(user) == before
    assert not os.access(user.workspace / "run.sh", os.X_OK)
    assert git_state() == untouched


async def test_a_rewind_keeps_rights_and_usage_and_takes_back_tasks(user, model):
    async with user.session(**YOLO) as session:
        await work(session, model, "plan", call("todo_add", text="Ship it"))
        await command(session, "/gate 0")
        spent = session.state().usage
        await command(session, "/rewind")
        assert [it.text for it in session.past() if isinstance(it, Rewound)] == ["plan"]
        assert (session.state().spec.gate, session.state().usage) == (0, spent)
        assert "no tasks" in await command(session, "/todo")


async def test_a_subagents_changes_are_its_parents(user, model):
    async with user.session(**YOLO) as session:
        model.script(call("task", prompt="job"), sh("echo x > child.txt").because("a child"), "ok")
        model.script(say("Done.").because("the parent"))
        await turn(session, "delegate")
        assert "Removed child.txt" in await command(session, "/undo")


@pytest.mark.parametrize("line", ["/undo 0", "/undo 9", "/undo all", "/rewind 2", "/diff a"])
async def test_words_that_do_not_fit_are_refused(user, model, line):
    async with user.session() as session:
        await work(session, model, "write", call("write_file", path="a", content=""))
        await command(session, line)
        assert session.past()[-1].failed
        assert "/undo [N]" in await command(session, "/undo --help")
    assert files(user) == {"a": ""}


async def test_a_turn_that_only_reads_takes_no_snapshot(user, model):
    async with user.session(**YOLO) as session:
        await work(session, model, "look", call("read_file", path="."), sh("ls"))
        assert not (user.state_dir / "snapshots").exists()
        await work(session, model, "change", sh("touch a"))
        assert (user.state_dir / "snapshots").stat().st_mode & 0o077 == 0


def test_commands_cannot_see_snapshots_or_copies(user, model, backend):
    user.write("a.txt", "earlier words\n")
    look = sh(f"grep -rla 'earlier words' {user.state_dir}; echo end")
    model.script(sh("echo later > a.txt"), look, "ok")
    user.run("-p", "go", "--perms", "allow")
    assert "/undo/" not in (seen := model.requests[-1].results[1]) and "snapshots/" not in seen
    assert any(it.read_text() == "earlier words\n" for it in user.state_dir.rglob("undo/*"))


async def test_a_workspace_past_the_limit_is_told_once(user, model, monkeypatch):
    monkeypatch.setattr(scan, "MOST_FILES", 3)
    for name in "abcde":
        user.write(name, "")
    async with user.session(**YOLO) as session:
        await work(session, model, "one", sh("touch f"), sh("touch g"))
    async with user.session(resume=session.id, **YOLO) as session:
        await work(session, model, "two", sh("touch h"), call("write_file", path="i", content=""))
        notices = [it.text for it in session.past() if isinstance(it, Notice)]
        assert sum("not those of commands" in text for text in notices) == 1
        assert "Removed i." in await command(session, "/undo")


KILLED = """
import os, signal, sys
from ferrule.cli import main
left = int(sys.argv.pop(1))
def die(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.link"):
        if "/project/" in str(arguments) and (left := left - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die)
sys.exit(main())
"""


def test_a_kill_at_any_point_of_a_rewind_loses_no_content(user, model):
    user.write("a.txt", "first a\n")
    user.write("b/c.txt", "first c\n")
    before = files(user)
    model.script(sh("echo second a > a.txt; rm -r b; echo a file > b; echo new > d"), "ok")
    user.run("-p", "change", "--perms", "yolo")
    contents = set(before.values()) | set(files(user).values())
    for kills in range(40):
        rewind = [sys.executable, "-c", KILLED, str(kills), "-c", "-p", "/rewind"]
        done = subprocess.run(rewind, cwd=user.workspace, env=user.env, stdin=subprocess.DEVNULL)
        copies = {path.read_text() for path in user.state_dir.rglob("undo/*")}
        assert contents - {None} <= copies | set(files(user).values())
        assert set(files(user).values()) <= contents
        if done.returncode != -signal.SIGKILL:
            break
    # A kill between naming a draft and renaming it leaves the draft.
    after = {name: text for name, text in files(user).items() if not name.endswith(".tmp")}
    assert (done.returncode, after) == (0, before) and kills > 2
