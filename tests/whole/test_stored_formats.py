"""Each folder in `stored/` is what a release wrote. All of it must open in every later one.

`1` and `1-more` are both from release 3e34dae. `2` is from 2990df6, used in a project's root, in
its subfolder `api` and in a linked worktree.
"""

import json
from pathlib import Path

import pytest

from ferrule.app import Project
from ferrule.config.projects import Registry
from ferrule.contracts.operations import Prompt
from ferrule.tui.history import PromptHistory
from tests.support.checkouts import checkouts
from tests.support.mcp import configure
from tests.support.model import call
from tests.support.user import command, turn
from tests.whole import samples

PARENT, CHILD, SCHEDULED = (
    "20261229-064025-4ce337",
    "20261229-064026-402103",
    "20261229-064025-acdecb",
)


@pytest.fixture
def returning(user):
    return samples.returning(user, "1")


@pytest.fixture
def busy(user):
    return samples.returning(user, "1-more")


def test_the_journal_tasks_rules_grants_and_undo(returning, model):
    model.script(call("run_shell", command="touch b.txt") + call("mcp__notes__search"), "ok")
    assert returning.run("-c", "-p", "Third prompt").stderr == ""
    for kept in ("First prompt", "A summary.", "Second prompt", "1. [todo] Ship it"):
        assert kept in model.requests[0].text
    assert model.requests[1].results[-1].startswith("search")
    assert "Removed a.txt" in returning.run("-c", "-p", "/undo").stdout


def test_the_catalog_and_the_lockfile(returning):
    rows = returning.json("capability", "list")
    assert [(it["id"], it["assigned"], it["grants"]) for it in rows] == [
        ("style", True, {}),
        ("wiki", True, {"search": "read"}),
    ]
    returning.run("sync", "--check")
    returning.run("sync", "--yes", env={"XDG_DATA_HOME": str(returning.home / "fresh")})


def test_trust_schedules_and_projects(returning):
    assert [it["state"] for it in returning.json("trust", "--list")] == ["trusted"]
    (job,) = returning.json("schedule", "list")
    assert (job["state"], job["zone"]) == ("active", "Europe/Berlin")
    assert job["rights"]["allow"] == ["pytest"]
    (project,) = Registry(returning.state_dir, pytest.fail).projects()
    assert project.path == str(returning.workspace)


def test_a_killed_session_with_its_skill_and_saved_output(busy, model):
    def read_saved(request):
        return call("read_file", path=request.text.partition("saved in ")[2].split()[0], limit=2)

    model.script(read_saved, "ok")
    assert "damaged" not in busy.run("--resume", PARENT, "-p", "Go on").stderr
    for kept in ("Be brief and kind.", "The child wrote it.", "Wait a while", "outcome unknown"):
        assert kept in model.requests[0].text
    assert model.requests[1].results[-1].startswith("1→1\n2→2\n")


def test_undo_copies_and_a_subagents_changes(busy):
    busy.run("--resume", PARENT, "-p", "/undo")
    assert not (busy.workspace / "child.txt").exists()
    busy.run("--resume", PARENT, "-p", "/undo")
    assert (busy.workspace / "plan.md").read_text() == "The first plan.\n"


def test_a_subagents_journal(busy):
    assert "The child wrote it." in busy.run("sessions", "show", CHILD).stdout


def test_the_runs_of_a_job(busy):
    (run,) = busy.json("schedule", "log", "11fc3f")
    assert (run["outcome"], run["text"], run["session_id"]) == ("ok", "The report.", SCHEDULED)
    assert "The report." in busy.run("sessions", "show", SCHEDULED).stdout


def test_held_and_approved_changes_of_servers_and_a_disabled_entry(busy):
    servers = {it["name"]: (it["tools"], it["held"]) for it in busy.json("mcp", "list", code=None)}
    assert servers == {"notes": (["search"], ["tool drop"]), "wiki": (["search", "drop"], [])}
    assert [(it["id"], it["enabled"], it["grants"]) for it in busy.json("capability", "list")] == [
        ("old", False, {}),
        ("wiki", True, {"search": "read", "drop": "exec"}),
    ]


def test_a_login_is_found_by_its_servers_name(busy, model):
    def logins():
        files = filter(Path.is_file, busy.state_dir.rglob("*"))
        return [it for it in files if b"sample-login" in it.read_bytes()]

    configure(busy, site={"url": model.url})
    assert logins()
    busy.run("mcp", "revoke", "site")
    assert not logins()


def test_trust_in_hooks_with_their_scripts(busy):
    assert [it["state"] for it in busy.json("trust", "--list")] == ["trusted"]
    busy.write("end.sh", "false\n")
    assert [it["state"] for it in busy.json("trust", "--list")] == ["changed"]


def test_the_prompt_history(busy):
    history = PromptHistory(Project(busy.config(), pytest.fail))
    recalled = [history.step(1, Prompt("")).text for _ in range(3)]
    assert recalled == ["Delegate it", "!ls", "Change the plan"]


def test_a_resumed_journal_keeps_its_records_and_says_that_it_is_newer_now(returning, model):
    """The release refuses a journal in which any record names a version above its own."""
    (journal,) = returning.state_dir.rglob("journal.jsonl")
    old = journal.read_bytes()
    returning.run("-c", "-p", "/rewind")
    kept, added = journal.read_bytes()[: len(old)], journal.read_bytes()[len(old) :]
    assert kept == old and json.loads(added.splitlines()[0])["version"] == 3


@pytest.fixture
def places(user):
    return checkouts(samples.returning(user, "2"))


def trusted_in(user, folder):
    user.workspace = folder
    return {it["name"] for it in user.json("trust", "--list") if it["state"] == "trusted"}


def test_trust_from_a_subfolder_and_a_worktree_moves_and_does_not_grow(user, places):
    claudes = ".claude/settings.json (hooks)"
    # The root's hooks.json has the very text of the package's, and only that one was approved.
    assert trusted_in(user, places["subfolder"]) == {".ferrule/hooks.json", f"../{claudes}"}
    assert trusted_in(user, places["root"]) == {claudes}
    everything = {claudes, ".ferrule/hooks.json", ".mcp.json"}
    assert trusted_in(user, places["worktree"]) == everything == trusted_in(user, places["root"])


async def test_a_worktrees_installs_grants_and_data_become_the_projects(user, model, places):
    trusted_in(user, places["worktree"])
    for user.workspace in (places["root"], places["worktree"]):
        calls = call("mcp__notes__search") + call("mcp__notes__drop") + call("mcp__wiki__look")
        model.script(calls + call("load_skill", id="both") + call("load_skill", id="style"), "ok")
        async with user.session(interactive=False) as session:
            await turn(session, "/ship")
        search, drop, look, *skills = model.requests[-1].results
        assert (search, look) == ("search {}", "look {}") and "not granted" in drop
        assert "The both way." in skills[0] and "The style way." in skills[1]
        data = model.requests[-2].last.partition("Ship from ")[2].partition("/kit.")[0]
        assert Path(data, "kit/count").read_text() == "7\n"


async def test_release_2s_journals_rules_tasks_undo_and_jobs(user, model, places):
    (job,) = user.json("schedule", "list")
    assert job["prompt"] == "Check the build" and "held" not in job.values()
    model.script("ok")
    async with user.session(resume="latest", interactive=False, hooks=False) as session:
        assert "Removed a.txt" in await command(session, "/undo")
        await turn(session, "Second prompt")
    assert "First prompt" in model.requests[0].text and "Ship it" in model.requests[0].text
    user.workspace = places["subfolder"]
    assert [it["rule"] for it in user.json("rules", "list")] == ["touch"]
    assert [it["title"] for it in user.json("sessions", "list")] == ["Make it"]
