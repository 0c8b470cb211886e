"""Litter is no change, hand edits are kept, and secrets stay out of diffs and lockfiles."""

import json
import re
from pathlib import Path

import pytest

from ferrule.app import Project
from ferrule.catalog import sync
from ferrule.catalog.folders.tree import tree_hash
from ferrule.catalog.sources import fetch
from ferrule.catalog.types.descriptor import Descriptor, Local, McpConfig
from ferrule.contracts.errors import FerruleError
from tests.catalog.kits import kit
from tests.catalog.test_plugins import ACCEPTING
from tests.catalog.test_skills import stored
from tests.catalog.test_versions import install, lock
from tests.support.mcp import simple_entry
from tests.support.model import call
from tests.support.user import write
from tests.system.calls import play

LITTER = (".DS_Store", "a/._b.md", "Thumbs.db", "a/__pycache__/b.pyc", ".SKILL.md.swp", "SKILL.md~")


async def test_litter_changes_neither_a_source_nor_what_is_installed(user, project_in):
    here, away = project_in(), project_in(XDG_DATA_HOME=str(user.home / "second"))
    sources = [user.write("notes/SKILL.md", "Be brief.").parent, kit(user.workspace / "kit")]
    write(sources[0] / "desktop.ini", "only on this machine")
    for source in sources:
        await here.catalog.install(Descriptor(source=Local(str(source)), activate=True), ACCEPTING)
    lock(here)
    (sources[0] / "desktop.ini").unlink()
    for folder in (*sources, *(next(it.iterdir()) for it in stored(user))):
        for name in LITTER:
            write(folder / name, "litter")
    assert await sync.check(here.catalog) == {} and await here.catalog.outdated() == []
    assert not here.assigned.hooked_bundles()[0].held and not here.warnings
    await sync.sync(away.catalog, ACCEPTING)
    assert await sync.check(away.catalog) == {} and not list(user.home.glob("second/**/.DS_Store"))


async def test_a_locked_hash_that_covers_litter_still_installs(user, project_in):
    folder = user.write("notes/SKILL.md", "Be brief.").parent
    write(folder / ".DS_Store", "committed long ago")
    await install(project := project_in(), Local(str(folder)), content_hash=tree_hash(folder))
    lock(project)
    assert await sync.check(project.catalog) == {}


@pytest.mark.parametrize("way", ["update", "uninstall", "replace"])
async def test_a_hand_edit_is_set_aside(user, skill, project_in, way):
    await install(project := project_in(), Local(str(skill)))
    write(stored(user)[0] / "skill/references/style.md", "My own words.")
    if way == "update":
        outcome = await project.catalog.update("release-notes")
    elif way == "uninstall":
        outcome = project.catalog.remove("release-notes", uninstall=True)
    else:
        other = write(user.home / "other/release-notes/SKILL.md", "Another.").parent
        (outcome,) = await install(project, Local(str(other)), replace=True)
    kept = Path(re.search(r"set aside in (\S+)\.", outcome.message)[1])
    assert (kept / "references/style.md").read_text() == "My own words."
    await install(project, Local(str(skill)), id="untouched")
    assert "set aside" not in project.catalog.remove("untouched", uninstall=True).message


async def test_inspect_only_names_secret_and_denied_files(user, project_in):
    names = ("SKILL.md", ".env", "keys/deploy.pem", "private/plan.md", "payroll.csv")
    for name in names:
        user.write(f"notes/{name}", f"old text of {name}")
    await install(project_in(), Local(str(user.workspace / "notes")))
    for name in names[:-1]:
        user.write(f"notes/{name}", f"new text of {name}")
    (user.workspace / "notes/payroll.csv").unlink()
    inspect = call("capability_inspect", source={"type": "local", "path": "notes"})
    (said,), _ = await play(user, inspect, deny=["Read(notes/private/**)", "Read(payroll.csv)"])
    assert "new text of SKILL.md" in said
    assert all(f"{name} is " in said and f"text of {name}" not in said for name in names[1:])


KEY = "q7Zk29xLw0Pb"
HOLDING_A_KEY = [
    {"env": {"HEADERS": json.dumps({"Authorization": f"Bearer {KEY}", "Version": "2022"})}},
    {"env": {"CONFIG": json.dumps({"db": {"apiKey": KEY}})}},
    {"args": ["--config", json.dumps(json.dumps({"token": KEY}))]},
    {"env": {"DB_PWD": "correcthorse"}},
    {"env": {"NOTION_AUTH": KEY}},
    {"env": {"SENTRY_DSN": f"https://{KEY}@o1.sentry.invalid/2"}},
    {"env": {"SLACK_WEBHOOK_URL": f"https://hooks.invalid/services/T0/B0/{KEY}{KEY}"}},
    {"env": {"CONNECTION": f"Server=db;User=me;Password={KEY};"}},
    {"env": {"REDIS": f"host=db;pwd={KEY}"}},
    {"env": {"AIRTABLE": KEY * 3}},
    {"args": [f"--auth={KEY}"]},
]
HARMLESS = {
    "env": {
        "AUTH_MODE": "oauth2-device",
        "USE_AUTH": "true",
        "DB_PWD": "${DB_PWD}",
        "PWD": "/srv/app",
        "PG_DSN": "postgres://db.invalid/app",
        "SPACE_ID": KEY * 3,
        "HEADERS": '{"Authorization": "Bearer ${TOKEN}", "Notion-Version": "2022-06-28"}',
    },
    "args": ["--auth", "interactive", "--session", "my-project"],
}


def test_a_pasted_server_with_a_key_is_refused(user):
    def check(entry):
        source = McpConfig({"mcpServers": {"a": {"command": "a", **entry}}})
        return Project(user.config(), print).catalog.split_descriptor(Descriptor(source=source))

    for entry in HOLDING_A_KEY:
        with pytest.raises(FerruleError, match="literal secret") as raised:
            check(entry)
        assert KEY not in str(raised.value) and "${PWD}" not in str(raised.value)
    assert check(HARMLESS)


def test_litter_neither_holds_script_tools_nor_becomes_one(user):
    user.write(".ferrule/tools/greet.sh", "#!/bin/sh\necho hi", 0o755)
    user.run("trust", "--yes")
    for name in (".DS_Store", "other.sh~"):
        user.write(f".ferrule/tools/{name}", "#!/bin/sh\necho untrusted", 0o755)
    assert {"greet", "other"} & {it["name"] for it in user.json("tools", "list")} == {"greet"}


async def test_a_key_that_an_earlier_release_installed_is_not_locked(user, project_in, monkeypatch):
    entry = simple_entry("ping") | {"env": {"DB_PWD": KEY}}
    with monkeypatch.context() as earlier:
        earlier.setattr(fetch, "refuse_literal_secrets", lambda *_: None)
        await install(project_in(), McpConfig({"mcpServers": {"db": entry}}))
    assert "literal secret" in user.run("capability", "lock", code=2).stderr
    assert not (user.workspace / ".ferrule").exists()
