"""What an installed server writes is the user's: no tampering, and it outlives the install."""

import os
import shutil

import pytest

from ferrule.catalog import sync
from ferrule.catalog.folders.installed_files import seal, survey
from ferrule.catalog.folders.server_data import Handover, Install
from ferrule.catalog.folders.tree import tree_hash
from ferrule.catalog.types.descriptor import Assign, Npm
from ferrule.mcpclient import connect
from tests.catalog.test_versions import install, lock
from tests.support.user import write

MEMORY = "@modelcontextprotocol/server-memory"
CODE = {
    "package.json": "{}",
    "package-lock.json": "{}",
    "lib/main.js": "run()",
    "lib/seed.json": "[]",
}


async def test_each_projects_memory_is_its_own_and_outlives_the_install(
    user, other, registries, project_in
):
    a, b = (project_in(it, npm_config_prefer_offline="true") for it in (user.workspace, other))

    async def use(project, tool, **arguments):
        (server,) = project.assigned.servers()
        async with connect("memory", server.entry, project.config, project.spawner) as connection:
            return (await connection.call(tool, arguments)).text

    await install(a, Npm(MEMORY, version="2026.7.4"), id="memory", tool_permission="write")
    ada = {"name": "Ada", "entityType": "person", "observations": []}
    await use(a, "create_entities", entities=[ada])
    await b.catalog.assign(Assign(id="memory"))
    assert "Ada" not in await use(b, "search_nodes", query="Ada")
    lock(a)
    assert await sync.check(a.catalog) == {}
    assert (await a.catalog.update("memory", everywhere=True)).changed
    assert "Ada" in await use(a, "read_graph")
    a.catalog.remove("memory")
    (kept,) = a.config.places.data.rglob("memory.jsonl")
    assert "Ada" in kept.read_text()
    await a.catalog.assign(Assign(id="memory"))
    assert "Ada" in await use(a, "read_graph") and "Ada" not in await use(b, "read_graph")


def installed(user, folder, files=CODE, package="notes", sealed=True):
    path = user.config().places.data / "catalog/store" / folder
    for name, text in files.items():
        os.utime(write(path / name, text), (1_000, 1_000))
    return path, Install("notes", Npm(package), folder, seal(path) if sealed else tree_hash(path))


@pytest.mark.parametrize("sealed", [True, False])
@pytest.mark.parametrize(
    ("name", "intact"),
    [
        ("lib/a/notes.txt", True),
        ("lib/main.js", False),
        ("package.json", False),
        ("site-packages/a.pth", False),
    ],
)
def test_a_new_file_is_data_and_changed_code_is_tampering(user, name, intact, sealed):
    folder, mine = installed(user, "old", sealed=sealed)
    write(folder / name, "changed")
    assert survey(folder, mine.files_hash).intact == intact


@pytest.mark.parametrize("sealed", [True, False])
def test_an_update_takes_the_data_along_and_destroys_no_changed_file(user, sealed):
    old_folder, old = installed(user, "old", sealed=sealed)
    for name in ("lib/seed.json", "notes.db", "lib/main.js", "now-code.js"):
        write(old_folder / name, f"my {name}")
    folder, new = installed(user, "new", CODE | {"now-code.js": "new()"})
    write(folder / "notes.db-wal", "of the trial start")
    handover = Handover(user.config().places)
    handover.replace(old, new)
    shutil.rmtree(old_folder)

    assert survey(folder, new.files_hash).intact and not (folder / "notes.db-wal").exists()
    for name in ("lib/seed.json", "notes.db"):
        assert (folder / name).read_text() == f"my {name}"
    (spare,) = (user.config().places.data / "kept/notes").iterdir()
    assert {it.read_text() for it in spare.rglob("*.js")} == {"my lib/main.js", "my now-code.js"}
    assert str(spare) in handover.take_notes()[0]


def test_kept_data_returns_to_its_own_package_only(user):
    old_folder, old = installed(user, "old")
    write(old_folder / "diary", "private")
    folder, other = installed(user, "new", package="other")
    handover = Handover(user.config().places)
    handover.replace(old, other)
    assert not (folder / "diary").exists()
    assert (user.config().places.data / "kept/notes/notes/diary").read_text() == "private"
    folder, again = installed(user, "again", package="notes@2")
    handover.replace(other, again)
    handover.finish()
    assert list(user.home.glob("**/kept/**/diary")) == []
    assert (folder / "diary").read_text() == "private"
