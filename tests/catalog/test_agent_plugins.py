"""Agent Plugins 1.0. Each line of the conformance checklist in its Appendix A is a test."""

import json
import sys
from pathlib import Path

import pytest

from ferrule.catalog.types.descriptor import Assign, Descriptor, Local
from ferrule.contracts.errors import FerruleError
from ferrule.mcpclient import ServerEntry
from ferrule.mcpclient.entry import expand
from tests.catalog.kits import files
from tests.catalog.test_versions import install
from tests.support.mcp import SERVER
from tests.support.model import call
from tests.support.user import turn, write

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/{}.schema.json"
MANIFEST = {"$schema": SCHEMA.format("plugin"), "name": "kit"}
STDIO = {"type": "stdio", "command": "./serve"}
HTTP = {"type": "streamable-http", "url": "https://example.com/mcp"}
SERVE = f"""#!{sys.executable}
import json, os, sys
seen = {{"cwd": os.getcwd(), "args": sys.argv[1:], "env": dict(os.environ)}}
json.dump(seen, open(os.environ["PLUGIN_DATA"] + "/seen.json", "w"))
os.execv(sys.executable, [sys.executable, "-IS", os.environ["PLUGIN_ROOT"] + "/fake.py", "search"])
"""


def skill(name):
    return f"---\nname: {name}\ndescription: Does {name}\n---\nThe {name} way."


def servers(**entries):
    return {"$schema": SCHEMA.format("mcp"), "mcpServers": entries}


@pytest.fixture
def folder(user):
    folder = user.home / "sources/kit"
    write(folder / "serve", SERVE, 0o755)
    contents = {"plugin.json": MANIFEST, "skills/review/SKILL.md": skill("review")}
    return files(folder, contents | {"fake.py": SERVER.read_text()})


@pytest.fixture
def parts(folder, project_in):
    """Writes more files, and gives the problem of each part."""
    catalog = project_in().catalog

    async def inspect(more=None):
        (found,) = await catalog.inspect(Descriptor(source=Local(str(files(folder, more or {})))))
        assert found.kind == "plugin"
        return {it.label: it.problem for it in found.parts}

    return inspect


@pytest.fixture
def usable(parts):
    """Which of these servers can be used. The skill beside them always can."""

    async def inspect(**entries):
        found = await parts({"mcp.json": servers(**entries)})
        assert found.pop("skill review") == "" and len(found) == len(entries)
        return [name for name in entries if not found[f"server {name}"]]

    return inspect


@pytest.fixture
def launch(user, folder, project_in):
    """Starts a server, and gives what it saw."""

    async def start(**entry):
        project = project_in(AMBIENT="outer", PLUGIN_ROOT="/wrong", PLUGIN_DATA="/wrong")
        write(folder / "mcp.json", servers(notes=STDIO | entry))
        await install(project, Local(str(folder)))
        await project.catalog.assign(Assign(id="kit", allow_tools=["search"]))
        (file,) = user.home.rglob("seen.json")
        return json.loads(file.read_text()) | {"data": str(file.parent)}

    return start


async def test_plugin_json_is_parsed_and_validated(parts):
    assert await parts() == {"skill review": ""}
    wrong = ({"version": 1}, {"author": "me"}, {"author": {"x": "y"}}, {"keywords": "a"})
    for manifest in ("{broken", "[]", *(MANIFEST | it for it in wrong)):
        with pytest.raises(FerruleError, match=r"plugin\.json"):
            await parts({"plugin.json": manifest})


async def test_schema_and_name_are_required(parts):
    newer = MANIFEST | {"$schema": MANIFEST["$schema"].replace("1.0.0", "2.0.0")}
    cases = {"missing": {"name": "kit"}, "2.0.0.* not supported": newer}
    for said, manifest in (cases | {"name": {"$schema": MANIFEST["$schema"]}}).items():
        with pytest.raises(FerruleError, match=said):
            await parts({"plugin.json": manifest})


async def test_the_name_keeps_its_rules(parts):
    for name in ("acme.tools", "lint3r", "a", "a" * 64):
        await parts({"plugin.json": MANIFEST | {"name": name}})
    for name in ("My-Plugin", "-start", "end.", "has--double", "a..b", "", "a" * 65, "a\n"):
        with pytest.raises(FerruleError, match="name"):
            await parts({"plugin.json": MANIFEST | {"name": name}})


async def test_unknown_fields_are_reported_and_ignored(parts):
    more = {"mcpServers": {"inline": {"command": "true"}}, "extensions": 7}
    found = await parts({"plugin.json": MANIFEST | more})
    assert found.pop("skill review") == "" and set(found) == {"mcpServers", "extensions"}
    assert all("ignored" in it for it in found.values())


async def test_other_clients_extensions_are_not_validated(parts):
    found = await parts({"plugin.json": MANIFEST | {"extensions": {"com.example": [None]}}})
    assert found["skill review"] == "" and "ignored" in found["extensions.com.example"]


async def test_paths_that_leave_the_root_are_rejected(user, folder, parts, usable):
    assert await usable(up=STDIO | {"command": "./../serve"}, own=STDIO) == ["own"]
    (folder / "skills/out").symlink_to(write(user.home / "out/SKILL.md", skill("out")).parent)
    assert "out of the source" in (await parts())["skills/out"]


async def test_a_namespace_folder_of_another_client_is_named(parts):
    found = await parts({"com.example.client/hooks/hooks.json": "{broken"})
    assert found == {"skill review": "", "com.example.client": "this folder is for another client"}


async def test_only_the_fixed_locations_are_scanned(parts):
    elsewhere = {"skills/deep/er/SKILL.md": skill("er"), "other/x/SKILL.md": skill("x")}
    found = await parts(elsewhere | {".mcp.json": servers(no=STDIO), "mcp.json": servers(a=STDIO)})
    assert [name for name, problem in found.items() if not problem] == ["skill review", "server a"]


async def test_a_missing_location_is_no_error(folder, parts):
    (folder / "skills").rename(folder / "unused")
    assert await parts({"mcp.json": servers(a=STDIO)}) == {"server a": ""}


async def test_mcp_json_and_each_variant_are_closed(parts, usable):
    good = servers(a=STDIO)
    for file in ({"mcpServers": {"a": STDIO}}, good | {"$schema": "x"}, good | {"more": 1}, "{"):
        found = await parts({"mcp.json": file})
        assert found.pop("server mcp.json") and found == {"skill review": ""}
    mixed = {"untyped": {"command": "./serve"}, "mixed": STDIO | {"url": HTTP["url"]}}
    assert await usable(**mixed, more=HTTP | {"sandbox": False}, good=HTTP) == ["good"]


async def test_stdio_and_streamable_http_are_supported(usable):
    assert await usable(a=STDIO, b=HTTP) == ["a", "b"]


async def stored_entry(project, folder, entry):
    write(folder / "mcp.json", servers(a=entry))
    async with project.catalog.plan(Descriptor(source=Local(str(folder)))) as plan:
        return ServerEntry(**plan.fetched[0][1].contents.servers["a"])


async def test_the_declared_transport_is_used(folder, project_in):
    for declared, ours in (("streamable-http", "http"), ("sse", "sse")):
        assert (await stored_entry(project_in(), folder, HTTP | {"type": declared})).type == ours


async def test_remote_addresses_and_headers_keep_their_rules(folder, usable, project_in):
    good = ("https://a.example/x", "http://localhost:1/x", "http://127.0.0.9/x", "http://[::1]/")
    bad = ("http://a.example", "https://u@a.example", "https://a.example/#f", "/x", "ftp://a")
    entries = {f"u{at}": HTTP | {"url": url} for at, url in enumerate((*good, *bad))}
    headers = ({"A": "1", "a": "2"}, {"a b": "1"}, {"A": "1\r\nB: 2"})
    entries |= {f"h{at}": HTTP | {"headers": it} for at, it in enumerate(headers)}
    assert await usable(**entries) == ["u0", "u1", "u2", "u3"]
    literal = HTTP | {"url": "https://a.example/${HOME}", "headers": {"X-Team": "${PLUGIN_ROOT}"}}
    sent = expand(await stored_entry(project_in(), folder, literal), {"HOME": "no"}, "")
    assert (sent.url, sent.headers) == (literal["url"], literal["headers"])


async def test_a_server_gets_its_root_and_a_data_folder_that_it_can_write(launch):
    seen = await launch()
    assert Path(seen["env"]["PLUGIN_ROOT"], "plugin.json").is_file()
    assert seen["env"]["PLUGIN_DATA"] == seen["data"]


async def test_a_command_is_one_bare_or_relative_token(usable):
    commands = ("sh", "./serve", "sh -c true", "/bin/sh", "bin/x", "${PLUGIN_ROOT}/serve", "")
    entries = {f"c{at}": STDIO | {"command": it} for at, it in enumerate(commands)}
    assert await usable(**entries) == ["c0", "c1"]


async def test_it_starts_in_the_plugin_by_default(launch):
    seen = await launch()
    assert seen["cwd"] == seen["env"]["PLUGIN_ROOT"]


async def test_cwd_has_three_forms_and_stays_inside(usable, launch):
    good = ("./skills", "${PLUGIN_ROOT}", "${PLUGIN_DATA}/x")
    bad = ("skills", "/tmp", "./..", "${PLUGIN_ROOT}/../x", "${PLUGIN_DATA}/..", "${HOME}")
    entries = {f"c{at}": STDIO | {"cwd": it} for at, it in enumerate((*good, *bad))}
    assert await usable(**entries) == ["c0", "c1", "c2"]
    seen = await launch(cwd="${PLUGIN_DATA}/work")
    assert seen["cwd"] == f"{seen['data']}/work"


async def test_env_overlays_the_base_environment(launch):
    env = (await launch(env={"LANG": "C", "MODE": "fast"}))["env"]
    assert (env["LANG"], env["MODE"]) == ("C", "fast") and env["PATH"]


async def test_the_two_folders_cannot_be_set_by_the_plugin(usable):
    entries = {name: STDIO | {"env": {name: "/x"}} for name in ("PLUGIN_ROOT", "PLUGIN_DATA")}
    assert await usable(**entries) == []


async def test_a_bare_command_is_found_on_the_users_path(launch):
    seen = await launch(command=Path(sys.executable).name, args=["${PLUGIN_ROOT}/serve", "x"])
    assert seen["args"] == ["x"]


async def test_only_the_two_folders_are_expanded(launch):
    literal = ["${AMBIENT}", "${UNSET:-x}", "$PLUGIN_ROOT", "${CLAUDE_PLUGIN_ROOT}", "${$}"]
    seen = await launch(args=["${PLUGIN_DATA}/a", *literal], env={"AT": "${PLUGIN_DATA}${HOME}"})
    assert seen["args"] == [f"{seen['data']}/a", *literal]
    assert seen["env"]["AT"] == seen["data"] + "${HOME}"


async def test_other_component_types_are_named_and_not_used(parts):
    found = await parts({"commands/x.md": "X.", "hooks/hooks.json": "{}"})
    assert found.pop("skill review") == "" and set(found) == {"commands", "hooks"}
    assert all(found.values())


async def test_an_unknown_transport_spares_the_rest(usable):
    assert await usable(a={"type": "websocket", "url": "wss://a.example"}, b=STDIO) == ["b"]


async def test_a_failing_component_spares_the_rest(parts):
    found = await parts({"skills/bad/SKILL.md": skill("other"), "mcp.json/x": ""})
    assert found["skill review"] == "" and found["skill bad"] and found["server mcp.json"]


async def test_both_component_types_work_in_a_turn(user, model, launch):
    await launch()
    model.script(call("load_skill", id="review"), call("mcp__plugin_kit_notes__search"), "Done.")
    async with user.session(perms="yolo") as session:
        await turn(session, "Go.")
    assert "The review way." in model.requests[1].text
    assert model.requests[2].last.startswith("search")
