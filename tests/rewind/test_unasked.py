"""Whatever runs unasked can be taken back, or is stopped."""

import os
import shutil

import pytest

from ferrule.contracts.events import Asked, ToolFinished
from ferrule.features.rewind import ignored
from tests.rewind.projects import commit_all, furnish, git_of, large, picture, work
from tests.support.needs import eventually_async
from tests.support.user import command, turn, write
from tests.system.calls import git, sh

pytestmark = pytest.mark.usefixtures("bubblewrap")

ONE_LINERS = [
    *(
        "cd sub && rm data.db && cd ..",
        "rm sub/{data,x}.db",
        "rm $PWD/sub/data.db",
        "> sub/data.db",
    ),
    *(
        "for f in sub/*.db; do rm $f; done",
        "echo sub/data.db | xargs rm",
        "cp notes.md sub/data.db",
    ),
    *("mv -f notes.md sub/data.db", "sed -i s/t/x/ sub/data.db", "echo x | tee sub/data.db"),
    *("dd if=/dev/zero of=sub/data.db count=1", "mv sub/data.db /tmp", "rm -r data/target"),
    *("rm .gitignore && git clean -fd", 'python -c \'open("sub/data.db", "w")\''),
    "ln sub/data.db x; echo more >> x; rm x",
    "python -m venv --without-pip data && rm data/target/rows.csv",
]
ON_GIT = [
    *("rm -rf vendor", "git clean -ffdx", "find . -type f -size -9 -exec sed -i s/e/x/ {} +"),
    *("git checkout -B feature", "git branch -D feature", "git stash clear", "git stash pop"),
    *("rm -rf .git/*", "git add -f sub/data.db && git commit -qm x", "git switch feature"),
    "git branch -D feature; git reflog expire --expire=now --all; git gc -q --prune=now",
]


@pytest.mark.parametrize("with_git", [True, False])
async def test_no_command_loses_anything(user, model, with_git):
    furnish(user.workspace, with_git=with_git, with_large=False)
    write(user.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.org\n")
    before = picture(user.workspace)
    async with user.session(perms="auto") as session:
        for line in ONE_LINERS + ON_GIT * with_git:
            await work(session, model, sh(line))
            assert picture(user.workspace) != before, line
            report = await command(session, "/undo")
            assert picture(user.workspace) == before, (line, report)


async def test_what_has_no_copy_is_read_only_until_the_user_is_asked(user, model, monkeypatch):
    monkeypatch.setattr(ignored, "MOST_FILES", 2)
    furnish(user.workspace)
    user.write("data/second.csv", "more")
    user.write("package.json", {})
    user.write("node_modules/a/index.js", "")
    before = picture(user.workspace)
    lines = ["rm media/film.mp4", "echo >> media/film.mp4", "mv media node_modules/", "rm -r data"]
    async with user.session(perms="auto") as session:
        for result in await work(session, model, *map(sh, lines)):
            assert "run the same command again, and the user is asked" in result
        shutil.rmtree(user.workspace / "node_modules/media", ignore_errors=True)
        assert picture(user.workspace) == before
        model.script(sh("rm media/film.mp4"), "Done.")
        events = await turn(session, "Go on.", ["y"])
        assert "cannot be undone" in events.of(Asked)[0].question.title
        assert "Kept media/film.mp4: there is no copy" in await command(session, "/undo")
    assert not (user.workspace / "media/film.mp4").exists()


async def test_only_a_folder_that_a_tool_has_marked_goes_unrecorded(user, model):
    made_again = ["web/node_modules/a/i.js", "env/lib/a.py", "src/__pycache__/a.pyc", "target/out"]
    kept = [
        "node_modules/mine.js",
        "data/target/a",
        "venv/notes.db",
        "__pycache__/a.txt",
        "build/a",
    ]
    for name in (*made_again, *kept, "web/package.json", "env/pyvenv.cfg", "venv/pyvenv.cfg"):
        user.write(name, "text")
    user.write("target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n")
    async with user.session(perms="auto") as session:
        await work(session, model, sh(f"rm {' '.join(made_again + kept)}"))
        await command(session, "/undo")
        shown = await command(session, "/diff")
    assert [it for it in made_again + kept if (user.workspace / it).exists()] == kept
    assert "changed no file" not in shown and "web/node_modules/" in shown


async def test_a_background_job_and_other_writable_folders_are_covered(user, model, tmp_path):
    notes, film = user.write("notes.md", "notes"), large(user.workspace / "film.mp4")
    others = [write(tmp_path / name / "data.db", name) for name in ("added", "extra")]
    env = {"FERRULE_SANDBOX_EXTRA_RW": str(others[1].parent)}
    line = f"until [ -e go ]; do sleep .02; done; rm notes.md film.mp4 {others[0]} {others[1]}"
    async with user.session(perms="auto", env=env) as session:
        await command(session, f"/add-dir {others[0].parent}")
        await work(session, model, sh(f"{line}; sleep 60", background=True))
        user.write("go", "")
        await eventually_async(lambda: not others[1].exists())
        report = await command(session, "/undo")
        assert "Restored notes.md" in report and "is still running" in report
        assert "Stopped job 1" in await command(session, "/rewind")
        assert "stopped" in await command(session, "/jobs")
    assert notes.exists() and film.exists() and all(map(os.path.exists, others))


async def test_a_worktrees_shared_git_folder_is_covered(user, model, tmp_path):
    furnish(main := tmp_path / "main", with_large=False)
    git(main, "worktree", "add", "-q", "-b", "side", user.workspace)
    before = git_of(main)
    async with user.session(perms="auto") as session:
        await work(session, model, sh("git branch -D feature; git stash clear"))
        assert git_of(main) != before
        assert "branch feature" in await command(session, "/undo")
    assert git_of(main) == before


async def test_git_goes_back_as_a_whole_or_not_at_all(user, model):
    user.write("a.txt", "one")
    commit_all(user.workspace)
    identity = "-c user.name=T -c user.email=t@example.org"
    async with user.session(perms="auto") as session:
        await work(session, model, sh(f"touch b; git add b; git {identity} commit -qm Second"))
        user.write("c", "")
        commit_all(user.workspace, "The user's own")
        mine = git_of(user.workspace)
        assert "Kept .git/" in await command(session, "/undo")
        assert git_of(user.workspace) == mine
        await work(session, model, sh("git status; touch c"))
        assert "nothing more that can be undone" in await command(session, "/undo")


async def test_a_command_without_a_network_fails_and_names_the_sandbox(user, model):
    line = "python -m pip install --index-url http://127.0.0.1:9/simple x 2>&1 | tail -2"
    model.script(sh(line), "Done.")
    async with user.session(perms="auto", interactive=False) as session:
        events = await turn(session, "Go.")
    assert "sandbox" in model.requests[-1].last and "Retrying" not in model.requests[-1].last
    assert [it.state for it in events.of(ToolFinished)] == ["error"]
