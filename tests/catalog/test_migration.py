"""The release's catalog opens whole, also if its migration is killed halfway."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ferrule.app import Project
from ferrule.catalog.folders.installed_files import is_intact
from ferrule.catalog.folders.tree import tree_hash
from ferrule.catalog.storage import lockfile
from ferrule.catalog.storage.grants import ServerGrant, catalog_scope
from ferrule.catalog.types.descriptor import Assign
from ferrule.config.document import read_document
from ferrule.mcpclient import parse_servers
from tests.support.user import write
from tests.whole import samples

KILLED = """
import os, pathlib, signal, sys
from ferrule.catalog.storage import grants
from ferrule.catalog.storage import migration
from ferrule.config import load_config
from ferrule.mcpclient import ServerEntry

owner, name, calls = {
    "tables filled": (migration, "move_grants", 1),
    "entries split": (migration, "split_by_project", 1),
    "server copied": (migration, "copy_whole", 1),
    "tables committed": (pathlib.Path, "unlink", 1),
    "approval copied": (grants.GrantTable, "put", 1),
    "approval committed": (pathlib.Path, "unlink", 2),
}[sys.argv[1]]
real, made = getattr(owner, name), []

def dying(*args, **options):
    made.append(args)
    if name != "unlink" or len(made) < calls:
        real(*args, **options)
    if len(made) == calls:
        os.kill(os.getpid(), signal.SIGKILL)

setattr(owner, name, dying)
grants.ServerGrant(load_config().places, "", "notes", ServerEntry(), None, print)
"""


def notes(user):
    entry = parse_servers(read_document(user.config_dir / "mcp.json"), pytest.fail)["notes"]
    return entry, ServerGrant(user.config().places, "", "notes", entry, None, pytest.fail)


@pytest.mark.parametrize(
    "point",
    ["tables filled", "entries split", "tables committed", "approval copied", "approval committed"],
)
def test_a_kill_loses_no_approval_and_revives_none(user, point):
    samples.returning(user, "1-more")
    killed = subprocess.run([sys.executable, "-c", KILLED, point], cwd=user.workspace, env=user.env)
    assert killed.returncode == -signal.SIGKILL

    entry, followed = notes(user)
    assert followed.current.approved.tools["drop"].description == "Drops a note."
    assert list(map(str, followed.current.held(entry).items)) == ["tool drop"]
    (wiki,) = Project(user.config(), pytest.fail).assigned.servers()
    assert (wiki.allow, wiki.explicit) == ({"search": "read", "drop": "exec"}, True)
    where = (user.config().places, catalog_scope(user.workspace), "wiki")
    granted = ServerGrant(*where, wiki.entry, wiki.allow, pytest.fail).current
    assert granted.in_force.tools["drop"].description == "Drops one page."
    assert followed.current.revision == "2025-11-25"

    followed.revoke()
    assert notes(user)[1].current.approved is None


def test_a_session_does_not_undo_a_grant_that_was_taken_back(user):
    project = Project(samples.returning(user, "1-more").config(), pytest.fail)
    (wiki,) = project.assigned.servers()
    where = (project.config.places, catalog_scope(user.workspace), "wiki")
    followed = ServerGrant(*where, wiki.entry, wiki.allow, pytest.fail)
    shown = followed.current.held(wiki.entry)
    project.catalog.remove("wiki")
    followed.approve(shown)
    assert followed.current.in_force is None


def released_server(user, projects):
    """Adds an npm server to the sample as the release stored one, and lets it write a file."""
    catalog = samples.returning(user, "1-more").config().places.data / "catalog"
    folder = catalog / "store/0123456789abcdef"
    pins = {"packages": {"node_modules/lib": {"version": "1.0.0", "resolved": "http://r/lib.tgz"}}}
    for name, text in (("node_modules/.bin/memory", "code"), ("package-lock.json", pins)):
        os.utime(write(folder / name, text), (1_000, 1_000))
    entry = {
        "id": "memory",
        "kind": "mcp",
        "source": {"type": "npm", "package": "memory", "version": "1.0.0"},
        "hash": "sha256:1",
        "description": "",
        "folder": folder.name,
        "files_hash": tree_hash(folder),
        "enabled": True,
        "server": {"command": str(folder / "node_modules/.bin/memory")},
        "definitions": {},
    }
    write(folder / "node_modules/memory.jsonl", "Ada")
    with closing(sqlite3.connect(catalog / "catalog.db")) as database, database:
        row = ("memory", folder.name, json.dumps(entry).encode())
        database.execute("INSERT INTO entries VALUES (?, ?, ?)", row)
        rows = [(bytes(project), b'{"active": true}') for project in projects]
        database.executemany("INSERT INTO assignments VALUES (?, 'memory', ?)", rows)


def memory_of(project):
    with project.catalog.store.open() as tables:
        entry = tables.own("memory")
    folder = project.catalog.store.folders / entry.folder
    assert entry.server.command.startswith(str(folder)) and is_intact(
        folder, "mcp", entry.files_hash
    )
    return folder / "node_modules/memory.jsonl"


@pytest.mark.parametrize("point", ["server copied", "entries split", "tables committed"])
async def test_each_project_gets_a_copy_of_a_servers_data(user, other, project_in, point):
    released_server(user, [user.workspace, other])
    killed = subprocess.run([sys.executable, "-c", KILLED, point], cwd=user.workspace, env=user.env)
    assert killed.returncode == -signal.SIGKILL
    a, b = project_in(), project_in(other)
    write(memory_of(a), memory_of(a).read_text() + " and Bob")
    assert (memory_of(a).read_text(), memory_of(b).read_text()) == ("Ada and Bob", "Ada")
    a.catalog.listings()
    assert len(list(user.home.rglob("memory.jsonl"))) == 2
    locked = lockfile.current(b.config.places)["memory"]
    assert locked.dependencies == {"node_modules/lib": {"version": "1.0.0"}}


async def test_data_that_no_project_had_goes_to_the_first_that_takes_the_server(
    user, other, project_in, npm
):
    released_server(user, [])
    a, b = project_in(), project_in(other)
    for project in (a, b):
        await project.catalog.assign(Assign(id="memory"))
    assert memory_of(a).read_text() == "Ada" and not memory_of(b).exists()
