"""Installing skills, and the three states."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from ferrule.catalog.shortform import as_typed
from ferrule.catalog.types.descriptor import Git
from tests.support.model import call
from tests.support.user import turn, write


def states(user, *flags):
    return {r["id"]: (r["enabled"], r["assigned"]) for r in user.json("capability", "list", *flags)}


def stored(user):
    return list((user.home / ".local/share/ferrule/catalog/store").glob("*"))


def install(user, source, **fields):
    return user.run("capability", "install", "-", input=json.dumps({"source": source, **fields}))


def test_one_turn_installs_a_skill_and_reads_a_reference(user, model, skill):
    source = {"type": "local", "path": str(skill)}
    model.script(
        call("capability_install", kind="skill", source=source, activate=True),
        call("load_skill", id="release-notes", path="references/style.md"),
        "done",
    )
    user.run("-p", "Install my skill", "--perms", "yolo")
    assert "past tense" in model.requests[2].last
    other = user.home / "other"
    other.mkdir()
    assert user.json("skills", "list", "-w", other) == user.json("skills", "list", "--bare") == []
    assert states(user, "-w", other) == {"release-notes": (True, False)}


async def test_the_user_sees_the_files_first_and_nobody_means_no(user, model, skill):
    source = {"type": "local", "path": str(skill.rename(user.workspace / "notes"))}
    model.otherwise = lambda seen: (
        "ok" if seen.results else call("capability_install", source=source)
    )
    assert "--perms yolo" in user.run("-p", "go", "--perms", "allow").stderr
    async with user.session() as session:
        events = await turn(session, "go", answers="n")
    (asked,) = (event for event in events if hasattr(event, "question"))
    assert "scripts/tag" in asked.question.text and asked.question.user_only
    assert (states(user), stored(user)) == ({}, [])


def test_only_turns_that_a_user_starts_have_the_tools(user, model):
    job = user.json("schedule", "add", "in 1h", "go", "--perms", "yolo")["id"]
    model.script(call("capability_list"), "ok")
    user.run("schedule", "run", job)
    assert "no tool named" in model.requests[1].last


@pytest.mark.parametrize("tier", ["tiny", "lean"])
def test_small_tiers_name_the_tools_and_send_them_when_pointed_at(user, model, tier):
    model.script("ok", "ok")
    user.run("-p", "hello", env={"FERRULE_PROMPT": tier})
    user.run("-p", "Install the skill in ./notes", env={"FERRULE_PROMPT": tier})
    assert "capability_install" in model.requests[0].system
    assert ["capability_install" in seen.tools for seen in model.requests] == [False, True]


def test_inspect_shows_findings_and_changes_nothing(user, skill):
    write(skill / "references/style.md", "plain\nhid\u200bden")
    found = user.json("capability", "inspect", skill)
    assert found["files"] == ["SKILL.md", "references/style.md", "scripts/tag"]
    assert (found["scripts"], found["license"]) == (["scripts/tag"], "MIT")
    assert found["warnings"] == ["references/style.md, line 2, holds hidden Unicode (U+200B)."]
    assert not (user.home / ".local/share").exists()


def test_the_three_states_and_uninstalling(user, skill):
    other = user.home / "other"
    other.mkdir()
    install(user, {"type": "local", "path": str(skill / "SKILL.md")}, id="notes")
    assert states(user) == {"notes": (False, False)}
    assert "--activate" in user.run("capability", "assign", "notes", code=2).stderr
    user.run("capability", "assign", "notes", "--activate")
    (row,) = user.json("skills", "list")
    assert os.access(row["path"].replace("SKILL.md", "scripts/tag"), os.X_OK)
    user.run("capability", "assign", "notes", "-w", other)
    user.run("capability", "disable", "notes")
    assert (states(user), user.json("skills", "list")) == ({"notes": (False, True)}, [])
    assert str(other) in user.run("capability", "remove", "notes", "--uninstall", code=2).stderr
    assert states(user) == {"notes": (False, True)}
    user.run("capability", "remove", "notes", "-w", other)
    user.run("capability", "remove", "notes", "--uninstall")
    assert (states(user), stored(user)) == ({}, [])


def test_twice_is_a_no_op_and_other_content_points_to_update(user, skill):
    assert user.json("capability", "install", skill)["changed"]
    assert not user.json("capability", "install", skill)["changed"]
    write(skill / "references/style.md", "Use the present tense.")
    assert "capability update" in user.run("capability", "install", skill, code=2).stderr
    refused = user.run("capability", "update", "release-notes", code=2)
    assert "+Use the present tense." in refused.stdout and "--yes" in refused.stderr
    user.run("capability", "update", "release-notes", "--yes")
    assert "up to date" in user.run("capability", "update", "release-notes").stdout
    assert len(stored(user)) == 1


def sparse(path):
    with path.open("wb") as file:
        file.truncate((32 << 20) + 1)


def many(path):
    for number in range(10_000):
        path.with_name(f"odd{number}").touch()


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (lambda path: path.symlink_to("SKILL.md"), "odd is refused: a skill may hold no symlink"),
        (os.mkfifo, "odd is refused: a skill may hold no special file"),
        (sparse, "32 MiB"),
        (many, "10,000 entries"),
    ],
)
def test_copy_rules(user, skill, make, rule):
    make(skill / "odd")
    assert rule in user.run("capability", "install", skill, code=2).stderr
    assert (states(user), stored(user)) == ({}, [])


@pytest.mark.parametrize(
    ("descriptor", "field"),
    [
        ({"source": {"type": "ftp"}}, "source.type"),
        ({"source": {"type": "local", "path": "absent"}}, "source.path"),
        ({"source": {"type": "local", "path": "."}, "id": "../up"}, "id:"),
        ({"source": {"type": "local", "path": "."}, "kind": "mcp"}, "kind:"),
        ({"source": {"type": "local", "path": "."}, "activte": True}, "activte"),
        ({"source": {"type": "git", "repository": "ext::touch ran"}}, "source.repository"),
        ({"source": {"type": "git", "repository": "--upload-pack=x"}}, "source.repository"),
        ({"source": {"type": "git", "repository": "http://a:b@127.0.0.1/x"}}, "credentials"),
        ({"source": {"type": "git", "repository": ".", "ref": "--all"}}, "source.ref"),
        ({"source": {"type": "git", "repository": ".", "subdirectory": ".."}}, "subdirectory"),
        ({"source": {"type": "npm", "package": "--help"}}, "source.package"),
        ({"source": {"type": "pypi", "package": "./local"}}, "source.package"),
    ],
)
def test_a_refusal_names_the_field(user, descriptor, field):
    done = user.run("capability", "install", "-", input=json.dumps(descriptor), code=2)
    assert field in done.stderr


def test_git_records_the_commit_and_offers_a_choice(user, skill, commit):
    repository = skill.parent
    write(repository / "other/SKILL.md", "Other.")
    first = commit(repository)
    write(skill / "SKILL.md", "Newer.")
    commit(repository)
    url = f"file://{repository}"
    assert "release-notes  Newer." in user.run("capability", "install", url, code=2).stderr
    user.run("capability", "install", url, "--subdirectory", "release-notes", "--ref", first[:9])
    (row,) = user.json("capability", "list")
    assert (row["source"]["commit"], row["description"]) == (first, "Write release notes")
    write(skill / "SKILL.md", "---\ndescription: Write release notes\nlicense: MIT\n---\nBe brief.")
    assert row["hash"] == user.json("capability", "inspect", skill)["hash"]


KILLED = """
import asyncio, os, signal, sys
from ferrule.app import Project
from ferrule.catalog.storage import store
from ferrule.catalog.storage import tables
from ferrule.catalog.folders import tree
from ferrule.catalog.types.descriptor import Descriptor, Local
from ferrule.config import load_config

owner, name = {"copy": (tree.Tree, "write"), "check": (tree, "tree_hash"),
    "publish": (tables.ProjectTransaction, "assign"),
    "sweep": (store.CatalogStore, "sweep")}[sys.argv[2]]
real = getattr(owner, name)
setattr(owner, name, lambda *args: (real(*args), os.kill(os.getpid(), signal.SIGKILL)))
catalog = Project(load_config(), print).catalog
asyncio.run(catalog.install(Descriptor(source=Local(sys.argv[1]), activate=True)))
"""


@pytest.mark.parametrize("stage", ["copy", "check", "publish", "sweep"])
def test_a_kill_at_each_stage_leaves_all_or_nothing(user, skill, stage):
    argv = [sys.executable, "-c", KILLED, skill, stage]
    assert subprocess.run(argv, cwd=user.workspace, env=user.env).returncode == -signal.SIGKILL
    assert len(stored(user)) == 1
    whole = stage == "sweep"
    assert states(user) == ({"release-notes": (True, True)} if whole else {})
    assert len(stored(user)) == whole


def test_eight_processes_install_at_once(user, skill):
    user.run("capability", "lock")
    running = [user.start("capability", "install", skill, "--id", f"s{n % 4}") for n in range(8)]
    said = [process.communicate() for process in running]
    assert [process.returncode for process in running] == [0] * 8, said
    assert len(stored(user)) == 4
    assert states(user) == {f"s{n}": (True, True) for n in range(4)}
    user.run("sync", "--check")


async def test_a_running_session_sees_a_change_at_its_next_step(user, model, skill):
    def install_meanwhile(seen):
        user.run("capability", "install", skill)
        return call("read_file", path=".")

    model.script(install_meanwhile, call("load_skill", id="release-notes"), "ok")
    async with user.session() as session:
        await turn(session, "go")
    assert "Be brief." in model.requests[2].last


def test_a_zip_installs_as_its_folder_does(user, skill):
    archive = shutil.make_archive(user.home / "Release notes", "zip", skill.parent, skill.name)
    outcome = user.json("capability", "install", archive)
    assert outcome["id"] == "Release-notes"
    listed = user.json("capability", "list")[0]
    assert listed["hash"] == user.json("capability", "inspect", skill)["hash"]


def test_a_misspelt_folder_is_not_taken_for_a_repository(user):
    user.write("skills/notes/SKILL.md", "Notes.")
    # With no git to be found, a fault here cannot reach GitHub.
    done = user.run("capability", "install", "skills/ntoes", code=2, env={"PATH": str(user.home)})
    assert "skills/ntoes does not exist" in done.stderr


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (Git("owner/repo", "v1"), Git("https://github.com/owner/repo", "v1")),
        (Git("https://github.com/o/r/tree/main/a"), Git("https://github.com/o/r", "main", "a")),
        (Git("git@host:owner/repo"), Git("git@host:owner/repo")),
    ],
)
def test_a_typed_repository_is_read_as_a_short_form_is(user, typed, meant):
    assert as_typed(typed, user.workspace) == meant
