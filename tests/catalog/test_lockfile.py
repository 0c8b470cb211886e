"""Sharing a project's capabilities by lockfile."""

import json
import shutil

import pytest

from ferrule.catalog.storage import lockfile
from ferrule.catalog.storage.synced import unsynced
from ferrule.contracts.errors import FerruleError
from tests.catalog.test_servers import paste
from tests.catalog.test_skills import states, stored
from tests.support.mcp import FakeServer, tool
from tests.support.user import User, write

LOCK = ".ferrule/capabilities.lock"


@pytest.fixture
def server(user):
    return FakeServer(user.home.parent, tools=["search", "delete"])


@pytest.fixture
def colleague(user, skill, server, commit, tmp_path):
    """Another home folder, with a copy of the locked project."""
    commit(skill)
    user.write("skills/local/SKILL.md", "A local skill.")
    user.run("capability", "install", f"file://{skill}")
    user.run("capability", "lock")
    user.run("capability", "install", "skills/local")
    user.env["NOTES_TOKEN"] = "secret-value-1"
    entry = server.entry | {"env": {"TOKEN": "${NOTES_TOKEN}"}}
    paste(user, {"notes": entry}, "--allow-tools", "search:read")
    other = User(tmp_path / "other", user.model)
    shutil.copytree(user.workspace, other.workspace, dirs_exist_ok=True)
    other.env["NOTES_TOKEN"] = "secret-value-2"
    return other


def test_another_home_syncs_to_the_same_hashes(user, colleague, skill, commit, model):
    text = (colleague.workspace / LOCK).read_text()
    assert [it["id"] for it in json.loads(text)["capabilities"]] == [
        "local",
        "notes",
        "release-notes",
    ]
    assert "secret-value" not in text
    write(skill / "SKILL.md", "The branch has moved on.")
    commit(skill)
    model.script("ok")
    assert "ferrule sync" in colleague.run("-p", "go").stderr
    checked = colleague.run("sync", "--check", code=1, env={"NOTES_TOKEN": None})
    assert "NOTES_TOKEN" in checked.stderr
    assert "search (read)" in colleague.run("sync", code=2).stdout
    colleague.run("sync", "--yes")
    colleague.run("sync", "--check")
    places = colleague.config().places
    assert unsynced(places) == unsynced(places) == []
    colleague.write(LOCK, text.replace('"read"', '"exec"'))
    assert unsynced(places) == ["notes"]
    colleague.write(LOCK, text)
    ours, theirs = (
        [(row["id"], row["hash"], row["grants"]) for row in who.json("capability", "list")]
        for who in (user, colleague)
    )
    assert ours == theirs
    write(next(colleague.home.rglob("style.md")), "tampered")
    assert "tampered" in colleague.run("sync", "--check", code=1).stdout
    assert "tampered" in colleague.run("sync", "--yes", code=2).stderr


def test_a_changed_source_or_tool_is_refused(colleague, server):
    colleague.write("skills/local/SKILL.md", "Changed.")
    assert "local is refused" in colleague.run("sync", "--yes", code=2).stderr
    colleague.write("skills/local/SKILL.md", "A local skill.")
    server.change(tools=[tool("search", "Changed.")])
    assert "tool search differs" in colleague.run("sync", "--yes", code=2).stderr
    assert (states(colleague), stored(colleague)) == ({}, [])


def test_a_change_keeps_unsynced_entries_and_an_outside_source_is_flagged(user, skill):
    user.run("capability", "install", skill)
    assert "not portable" in user.run("capability", "lock").stderr
    elsewhere = {"XDG_DATA_HOME": str(user.home / "fresh")}
    user.run("capability", "install", user.write("flat.md", "Flat."), env=elsewhere)
    locked = json.loads((user.workspace / LOCK).read_text())["capabilities"]
    assert [(it["id"], it.get("portable")) for it in locked] == [
        ("flat", None),
        ("release-notes", False),
    ]


def test_an_approved_change_reaches_the_lockfile_and_a_colleague(user, colleague, server):
    colleague.run("sync", "--yes")
    server.change(tools=[tool("search", "Changed."), "delete"])
    user.run("mcp", "list", env={"FERRULE_MCP_APPROVE_DRIFT": "1"})
    assert (user.workspace / LOCK).read_text() == (colleague.workspace / LOCK).read_text()
    server.change(tools=[tool("search", "Changed again."), "delete"])
    user.run("mcp", "approve", "notes", "--yes")
    user.run("sync", "--check")
    shutil.copy(user.workspace / LOCK, colleague.workspace / LOCK)
    assert "notes has other grants" in colleague.run("sync", "--check", code=1).stdout
    colleague.run("sync", "--yes")
    colleague.run("mcp", "call", "notes", "search")


ENTRY = {"id": "a", "kind": "skill", "source": {"type": "local", "path": "a"}, "hash": "sha256:1"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "version is missing"),
        ("{\n<<<<<<< HEAD\n=======\n>>>>>>> main\n}", "merge conflict"),
        ({"version": 4, "entries": []}, "newer Ferrule"),
        ({"version": 1, "capabilities": [ENTRY | {"grant": {}}]}, "no key 'grant'"),
        ({"version": 1, "capabilities": [ENTRY, ENTRY | {"hash": "2"}]}, "two different entries"),
    ],
)
def test_a_broken_lockfile_names_the_cause(user, content, cause):
    user.write(LOCK, content)
    with pytest.raises(FerruleError, match=cause):
        lockfile.read(user.config().places)


def test_locking_anew_names_what_it_drops(user):
    user.write(LOCK, {"version": 1, "capabilities": [ENTRY]})
    assert "not assigned here: a." in user.run("capability", "lock").stderr
