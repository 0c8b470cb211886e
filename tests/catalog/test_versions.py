"""Versions belong to projects, and a project's assignments hold in its subfolders."""

import shutil
import subprocess

import pytest

from ferrule.catalog import sync
from ferrule.catalog.storage import lockfile
from ferrule.catalog.types.decisions import CONSENTING
from ferrule.catalog.types.descriptor import Assign, Descriptor, Git, Local, McpConfig
from ferrule.contracts.errors import Conflict, NotFound
from tests.catalog.test_skills import stored
from tests.support.mcp import simple_entry
from tests.support.user import write

LOCK = ".ferrule/capabilities.lock"


@pytest.fixture
def review(user, commit):
    """A repository whose tags `v1` and `v2` say so."""
    folder = user.home / "review"
    for tag in ("v2", "v1"):
        write(folder / "SKILL.md", tag)
        commit(folder)
        subprocess.run(["git", "-C", folder, "tag", tag], check=True)
    return folder


def texts(project):
    return {it.id: it.description for it in project.skills.snapshot().all.ordered}


async def install(project, source, **fields):
    return await project.catalog.install(Descriptor(source=source, activate=True, **fields))


def lock(project):
    places = lockfile.project_places(project.config.places)
    return lockfile.write(places, lockfile.current(places).values())


async def test_an_update_changes_one_project_unless_it_is_everywhere(
    user, other, review, commit, project_in
):
    a, b = project_in(), project_in(other)
    for project in (a, b):
        await install(project, Git(str(review)))
        lock(project)
    assert len(stored(user)) == 1
    before = (other / LOCK).read_text()
    write(review / "SKILL.md", "v3")
    commit(review)
    assert str(other) in user.run("capability", "update", "review", "--yes").stdout
    assert (texts(a), texts(b)) == ({"review": "v3"}, {"review": "v1"})
    assert (other / LOCK).read_text() == before != (user.workspace / LOCK).read_text()

    user.run("capability", "update", "review", "--yes", "--everywhere")
    assert texts(b) == {"review": "v3"} and len(stored(user)) == 1
    assert await sync.check(b.catalog) == {} and (other / LOCK).read_text() != before

    write(other / LOCK, before)
    user.run("sync", "--yes", "-w", other)
    assert (texts(a), texts(b)) == ({"review": "v3"}, {"review": "v1"})


async def test_each_project_has_the_ref_that_it_asked_for(user, other, review, project_in):
    a, b = project_in(), project_in(other)
    await install(a, Git(str(review), "v1"))
    await install(b, Git(str(review), "v2"))
    assert not (await a.catalog.update("review", everywhere=True)).changed
    assert (texts(a), texts(b)) == ({"review": "v1"}, {"review": "v2"})
    assert "stays installed" in b.catalog.remove("review").message
    assert len(stored(user)) == 2
    with pytest.raises(Conflict, match="--everywhere"):
        await b.catalog.update("review")
    await install(a, Git(str(review), "v2"))
    assert texts(a) == {"review": "v2"} and len(stored(user)) == 1


async def test_another_projects_damage_or_namesake_stops_nothing(user, other, review, project_in):
    a, b = project_in(), project_in(other)
    await install(b, Git(str(review)))
    lock(b)
    locked = (other / LOCK).read_text()
    await install(a, Git(str(review)))
    b.catalog.remove("review")
    write(next(stored(user)[0].rglob("SKILL.md")), "tampered")
    write(other / LOCK, locked)
    await sync.sync(b.catalog, CONSENTING)
    assert texts(b) == {"review": "v1"}

    a.catalog.remove("review", uninstall=False)
    await install(a, McpConfig({"review": simple_entry("t")}))
    assert "Another version stays" in a.catalog.remove("review", uninstall=True).message
    assert texts(b) == {"review": "v1"} and len(stored(user)) == 1


async def test_the_version_of_a_project_that_is_gone_is_collected(user, other, review, project_in):
    await install(project_in(other), Git(str(review), "v1"))
    shutil.rmtree(other)
    await install(project_in(), Git(str(review), "v2"))
    assert len(stored(user)) == 1


async def test_assignments_hold_in_subfolders(user, review, commit, project_in):
    deep = user.write("src/deep/a.txt", "").parent
    commit(user.workspace)
    top, below = project_in(), project_in(deep)
    await install(top, Local(str(user.write("skills/style/SKILL.md", "Plain.").parent)))
    await install(top, McpConfig({"notes": simple_entry("search")}), tool_permission="read")
    lock(below)
    assert [it["id"] for it in user.json("skills", "list", cwd=deep)] == ["style"]
    assert user.run("mcp", "call", "notes", "search", cwd=deep).stdout.startswith("search")

    assert str(user.workspace) in (await install(below, Git(str(review))))[0].message
    below.catalog.remove("notes")
    assert list(lockfile.read(top.config.places)) == ["review", "style"]
    fresh = project_in(deep, XDG_DATA_HOME=str(user.home / "fresh"))
    await sync.sync(fresh.catalog, CONSENTING)
    assert texts(fresh) == texts(top) and not (deep / ".ferrule").exists()

    commit(user.write("vendor/lib/a.txt", "").parent)
    assert texts(project_in(user.workspace / "vendor/lib")) == {}


async def test_outside_git_a_subfolder_inherits_but_gives_nothing(user, other, review, project_in):
    await install(project_in(user.home), Git(str(review)), id="at-home")
    await install(project_in(other), Git(str(review)))
    (other / "client").mkdir()
    client = project_in(other / "client")
    assert texts(client) == {"review": "v1"}
    await install(client, Git(str(review), "v2"))
    assert (texts(client), texts(project_in(other))) == ({"review": "v2"}, {"review": "v1"})
    await client.catalog.assign(Assign(id="at-home"))
    assert "at-home" not in texts(project_in(other))


async def test_outdated_update_all_and_removing_several(user, project_in):
    project = project_in()
    for name in "abc":
        await install(project, Local(str(user.write(f"{name}/SKILL.md", "Old.").parent)))
    assert await project.catalog.outdated() == []
    user.write("b/SKILL.md", "New.")
    shutil.rmtree(user.workspace / "a")
    rows = user.json("capability", "outdated")
    assert [(it["id"], it["available"], bool(it["problem"])) for it in rows] == [
        ("a", "", True),
        ("b", "changed files", False),
    ]
    assert "a is not updated" in user.run("capability", "update", "--all", "--yes", code=1).stdout
    assert texts(project) == {"a": "Old.", "b": "New.", "c": "Old."}
    with pytest.raises(NotFound):
        project.catalog.remove_all(["a", "absent"])
    user.run("capability", "remove", "a", "b")
    assert texts(project) == {"c": "Old."}
