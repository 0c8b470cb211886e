import asyncio
import json

from ferrule.contracts.events import Notice
from tests.gateway.client import guest_of, installed
from tests.rewind.projects import commit_all, work
from tests.support.model import call, say
from tests.support.user import command, turn, write
from tests.system.calls import git, sh

KEY = "ghp_" + "a1B2" * 9


async def test_usage_counts_each_use_once_and_forgets_a_deleted_session(user, model, tmp_path):
    await installed(user, allow={"add": "write", "idle": "read"}, tools=["add", "idle", "wipe"])
    for name in ("used", "unused"):
        write(
            tmp_path / name / "SKILL.md", f"---\nname: {name}\ndescription: Of {name}.\n---\nBody."
        )
        user.run("capability", "install", tmp_path / name, "--yes")
    async with user.session() as session:
        calls = [call("mcp__notes__add", text=KEY), call("mcp__notes__wipe")]
        await work(session, model, *calls, call("load_skill", id="used"))
        context = await command(session, "/context")
        await command(session, "/fork")
    assert "skill used" in context and "server notes" in context
    async with guest_of(user) as guest:
        await guest.call("notes__add")

    def uses(*words):
        return {it["name"]: (it["uses"], it["denials"]) for it in user.json("usage", *words)}

    assert uses("--by", "skill") == {"used": (1, 0), "unused": (0, 0)}
    assert uses("--by", "server", "--since", "7d") == {"notes": (3, 1)}
    assert uses()["mcp:notes:idle"] == (0, 0)
    assert uses("--by", "model") == {"openai-compat/scripted": (4, 0)}
    assert uses("--by", "project", "--since", "2999-01-01") == {}
    listed = user.json("usage", "--calls", "notes")
    assert [(it["caller"], it["outcome"]) for it in listed] == [
        *(("model", "ok"), ("model", "denied"), ("gateway", "ok"))
    ]
    assert (
        KEY not in json.dumps(listed)
        and "such as 7d" in user.run("usage", "--since", "x", code=2).stderr
    )
    for stored in user.json("sessions", "list"):
        user.run("sessions", "delete", stored["id"])
    assert uses("--by", "skill")["used"] == (0, 0)


def test_a_worktree_is_kept_while_it_holds_work_and_says_how_to_merge(user, model):
    user.write("a.txt", "one")
    assert "at least one commit" in user.run("--worktree", "w", "-p", "Hi", code=2).stderr
    commit_all(user.workspace)
    model.script("Nothing to do.")
    assert "was removed" in user.run("--worktree", "w", "-p", "Hi").stderr
    assert git(user.workspace, "branch") == "* main\n"
    identity = "-c user.name=T -c user.email=t@example.org"
    model.script(sh(f"echo two > a.txt; git {identity} commit -qam Two"), "Done.")
    told = user.run("--worktree", "w", "-p", "Go.", "--perms", "allow").stderr
    assert "1 commit" in told and "`git merge ferrule/w`" in told
    assert (user.workspace / "a.txt").read_text() == "one"
    git(user.workspace, "merge", "-q", "ferrule/w")
    model.script(call("write_file", path="new.txt", content="x"), "Done.")
    assert "1 uncommitted file" in user.run("--worktree", "w", "-c", "-p", "More.").stderr
    assert user.json("usage")[0]["uses"] == 1
    user.write(".git/info/exclude", "*.db")
    model.script(call("write_file", path="only.db", content="x"), "Done.")
    told = user.run("--worktree", "data", "-p", "Go.").stderr
    assert "nothing to merge" in told and "1 ignored file (only.db)" in told
    model.script(call("glob_files", pattern="*"), "Done.")
    assert "was removed" in user.run("--worktree", "gone", "-p", "Look.").stderr
    projects = user.json("usage", "--by", "project", cwd=user.home)
    assert [it["name"] for it in projects] == [str(user.workspace)]
    assert "cannot name" in user.run("--worktree", "../x", "-p", "Hi", code=2).stderr


async def test_a_subagent_works_in_a_worktree_that_undo_covers(user, model):
    user.write("a.txt", "one")
    commit_all(user.workspace)
    model.script(call("task", prompt="Go.", worktree=True), sh("rm a.txt").because("a child"), "ok")
    model.script(say("Done.").because("the parent"))
    async with user.session(perms="allow") as session:
        await turn(session, "Delegate.")
        assert "git merge ferrule/task-" in model.requests[-1].last
        assert (user.workspace / "a.txt").exists()
        assert "/a.txt" in await command(session, "/undo")
        await work(session, model, sh("echo 2 > a.txt; git add a.txt; git reset -q; git add a.txt"))
        assert "Restored .git/" in await command(session, "/undo")


async def test_an_undo_leaves_what_was_committed_meanwhile_in_another_checkout(user, model):
    user.write("a.txt", "one")
    commit_all(main := user.workspace)
    user.workspace = tree = main.with_name("tree")
    git(main, "worktree", "add", "-qb", "side", str(tree))
    who = ("-c", "user.name=T", "-c", "user.email=t@example.org")
    wait = "touch began; until [ -e go ]; do sleep .05; done"
    async with user.session(perms="allow") as session:
        line = f"{wait}; git add -A; git {' '.join(who)} commit -qm Theirs"
        running = asyncio.create_task(work(session, model, sh(line)))
        while not (tree / "began").exists() and not running.done():
            await asyncio.sleep(0.02)
        for text, words in (("two", ("commit", "-qam", "Mine")), ("three", ("stash", "-q"))):
            write(main / "a.txt", text)
            git(main, *who, *words)
        git(main, "worktree", "add", "-qb", "third", str(third := main.with_name("third")))
        write(tree / "go", "")
        await running
        await command(session, "/undo")
        assert "Mine" in git(main, "log") and git(main, "stash", "list")
        assert not git(main, "status", "-s") and "Theirs" not in git(tree, "log")
        assert "Mine" in git(third, "log") and not git(third, "status", "-s")
        await work(session, model, sh("git update-ref refs/heads/main HEAD"))
        await command(session, "/undo")
        assert "Mine" in git(main, "log")


async def test_a_deny_rule_holds_in_a_subagents_worktree_for_it_and_its_parent(user, model):
    user.write("private/pay.txt", "SALARIES")
    user.write(".ferrule/config.toml", "")
    commit_all(user.workspace)
    user.write(".ferrule/config.toml", 'deny = ["read:private/**"]')  # Not committed.

    def read_the_copy(_):
        (copy,) = user.home.glob(".local/share/ferrule/worktrees/*/task-*/private/pay.txt")
        reads = call("read_file", path=str(copy)) + sh(f"cd {copy.parents[1]}; grep -r SAL .")
        return reads.because("the parent")

    model.script(sh("true"), call("task", prompt="Go.", worktree=True))
    model.script(sh("touch new; grep -r SAL .").because("a child"), "ok", read_the_copy, "Done.")
    async with user.session(perms="allow") as session:
        await turn(session, "Delegate.")
    assert "forbids it" in model.requests[-1].results[-2]
    assert not any("SALARIES" in it.text for it in model.requests)


async def test_a_session_that_starts_beside_one_that_changes_files_says_so(user, model):
    async def notices():
        async with user.session() as second:
            await command(second, "/status")
            return str([it.text for it in second.past() if isinstance(it, Notice)])

    async with user.session() as first:
        await work(first, model, call("glob_files", pattern="*"))
        assert "Another session" not in await notices()
        await work(first, model, call("write_file", path="a", content=""))
        assert "Another session" in await notices()
    assert "Another session" not in await notices()
