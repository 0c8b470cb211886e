"""Each folder in `stored/` is what one release wrote. All of it must open in every later one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ferrule.config.projects import Registry
from tests.support.mcp import SERVER
from tests.support.model import call
from tests.support.user import write


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda it: it.name)
def returning(request, user):
    """A user who has the sample's files. Only the paths in them are filled in."""
    root, key = user.home.parent, user.config().places.project_key
    for sample in filter(Path.is_file, request.param.rglob("*")):
        text = sample.read_text().replace("@ROOT@", str(root))
        path = write(root / str(sample.relative_to(request.param)).replace("@KEY@", key), text)
        if path.suffix == ".sql":
            with closing(sqlite3.connect(path.with_suffix(""))) as database:
                database.executescript(text)
    user.env["SAMPLE_SERVER"] = str(SERVER)
    return user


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
