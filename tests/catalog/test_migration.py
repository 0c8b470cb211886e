"""The release's approvals and grants move into one table, also if that is killed halfway."""

import signal
import subprocess
import sys

import pytest

from ferrule.app import Project
from ferrule.catalog.grants import ServerGrant, catalog_scope
from ferrule.config.document import read_document
from ferrule.mcpclient import parse_servers
from tests.whole import samples

KILLED = """
import os, pathlib, signal, sys
from ferrule.catalog import database, grants
from ferrule.config import load_config
from ferrule.mcpclient import ServerEntry

owner, name, calls = {
    "tables filled": (database, "move_grants", 1),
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
    "point", ["tables filled", "tables committed", "approval copied", "approval committed"]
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
