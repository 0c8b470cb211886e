"""Two users follow docs/team.md, and each release's catalog takes up layers and switches."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from ferrule.catalog import sync
from ferrule.catalog.storage import lockfile
from ferrule.catalog.types.decisions import CONSENTING
from ferrule.catalog.types.descriptor import Assign
from tests.catalog.registries import FAKE
from tests.support.user import User, write
from tests.whole import samples

PAGE = Path(__file__).parents[2] / "docs/team.md"


def test_two_users_follow_the_page(user, tmp_path):
    mate = User(tmp_path / "mate", user.model)
    entry = {"command": FAKE[0], "args": [*FAKE[1:], "get_current_time", "convert_time"]}
    server = write(tmp_path / "time.json", {"mcpServers": {"time": entry}})

    def shell(who, script):
        done = subprocess.run(
            [
                "bash",
                "-ec",
                script.replace(" && ", "; ").replace("pypi:mcp-server-time", str(server)),
            ],
            cwd=who.workspace,
            env=who.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    shell(user, f"git init -q --bare {tmp_path}/origin")
    for who in (user, mate):
        write(who.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.org\n")
        shell(who, f"git clone -q {tmp_path}/origin .")
    for block in re.findall(r"(?s)```sh\n(.*?)```", PAGE.read_text()):
        audit = shell({"# The owner": user, "# The teammate": mate}[block.split("\n")[0]], block)
    rows = {it["id"]: it for it in mate.json("capability", "list")}
    assert [it["layer"] for it in rows.values()] == ["team", "personal", "team", "user"]
    assert rows["house"]["switches"] == {
        "off": ["skill review"],
        "explicit": ["house:release-notes"],
    }
    assert rows["house"]["hash"] == user.json("capability", "show", "house")["hash"]
    assert rows["time"]["grants"] == {"get_current_time": "read", "convert_time": "ask"}
    assert re.search(r"(?m)^time +1 ", audit) and re.search(r"(?m)^standup +0 ", audit)


@pytest.mark.parametrize("release", ["1", "2"])
async def test_a_releases_catalog_and_lockfile_become_the_teams_layer(user, project_in, release):
    here = project_in(who=samples.returning(user, release))
    places, catalog = here.config.places, here.catalog
    path = places.project_file("capabilities.lock")
    assert json.loads(path.read_text())["version"] == int(release)
    locked, before = lockfile.read(places), catalog.listings()
    assert {it.id: it.layer for it in before if it.id in locked} == dict.fromkeys(locked, "team")
    assert await sync.sync(catalog, CONSENTING) == {}
    for layer in ("personal", "team"):
        for name in locked:
            await catalog.assign(Assign(id=name, layer=layer))
    assert (lockfile.read(places), catalog.listings()) == (locked, before)
    await catalog.assign(Assign(id="style", explicit=True))
    assert json.loads(path.read_text())["version"] == 3 and await sync.check(catalog) == {}
