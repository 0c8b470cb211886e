"""Layers, switches for parts, and a sync that does what it can."""

import asyncio
import json
import shutil

import pytest

from ferrule.catalog import sync
from ferrule.catalog.actions.installer import Installer
from ferrule.catalog.storage import lockfile
from ferrule.catalog.types.decisions import CONSENTING, YES, Answers
from ferrule.catalog.types.descriptor import Assign, Descriptor, Local, McpConfig
from ferrule.contracts.errors import Conflict, FerruleError, NotFound
from ferrule.contracts.events import Notice
from tests.catalog.kits import hooks, kit
from tests.gateway.client import guest_of
from tests.mcp.test_remote import site
from tests.support.mcp import FakeServer, configure, simple_entry, tool
from tests.support.model import call, say
from tests.support.user import User, turn, write

__all__ = ["site"]

LOCK = ".ferrule/capabilities.lock"
AGREEING = Answers({"hooks": YES, "clash": YES})


async def install(project, source, answers=CONSENTING, **more):
    source = McpConfig({"mcpServers": source}) if isinstance(source, dict) else Local(str(source))
    wanted = Descriptor(source=source, activate=True, **more)
    return (await project.catalog.install(wanted, answers))[-1]


def lock(project):
    places = project.config.places
    return lockfile.write(places, lockfile.current(places).values())


def layers(project):
    return {it.id: it.layer for it in project.catalog.listings()}


def skill_at(user, name, text="Do it."):
    return user.write(f"src/{name}/SKILL.md", f"---\ndescription: {name}\n---\n{text}").parent


def clone(user, name="mate"):
    mate = User(user.home.parent / name, user.model)
    shutil.copytree(user.workspace, mate.workspace, dirs_exist_ok=True)
    return mate


@pytest.fixture
def notes(user):
    return FakeServer(user.home.parent, tools=["search", "drop"], instructions="Be careful.")


async def test_only_the_teams_layer_is_locked_and_synced(user, other, project_in):
    here, there = project_in(), project_in(other)
    empty = lock(here).read_text()
    for layer in ("personal", "user"):
        assert "lockfile" not in (await install(here, skill_at(user, layer), layer=layer)).message
    assert lock(here).read_text() == empty
    said = (await install(here, skill_at(user, "ours"))).message
    assert "lockfile is changed" in said and "assign ours --personal" in said
    assert layers(here) == {"ours": "team", "personal": "personal", "user": "user"}
    assert layers(there) == {"ours": None, "personal": None, "user": "user"}
    assert list(there.skills.snapshot().all.skills) == ["user"]
    said = (await here.catalog.assign(Assign(id="ours", layer="personal"))).message
    assert "lockfile is changed" in said and (user.workspace / LOCK).read_text() == empty
    assert await sync.sync(here.catalog, CONSENTING) == {} == await sync.check(here.catalog)
    skill_at(user, "personal", "Newer.")
    assert [it.id for it in await here.catalog.update_all() if it.changed] == ["personal"]
    here.catalog.remove("personal")
    await here.catalog.assign(Assign(id="personal"))
    assert layers(here)["personal"] == "personal" and (user.workspace / LOCK).read_text() == empty
    await here.catalog.assign(Assign(id="ours", layer="team"))
    assert list(lockfile.read(here.config.places)) == ["ours"]


@pytest.mark.parametrize("layer", ["personal", "user"])
async def test_no_layer_or_file_widens_a_locked_grant(user, project_in, notes, layer):
    here = project_in()
    await install(here, {"notes": notes.entry}, allow_tools={"search": "read"})
    locked = lock(here).read_text()
    outcome = await install(here, {"notes": notes.entry}, tool_permission="exec", layer=layer)
    assert "has no effect here" in outcome.message
    assert (user.workspace / LOCK).read_text() == locked
    assert here.catalog.listing("notes").overrides == (layer,)
    async with guest_of(user) as guest:
        assert [it for it in await guest.tools() if "notes" in it] == ["notes__search"]
    user.write(".mcp.json", {"mcpServers": {"notes": notes.entry}})
    assert await sync.check(here.catalog) == {}
    user.run("trust", "--yes")
    assert "shadowed by .mcp.json" in (await sync.check(project_in().catalog))["notes"]


async def test_a_users_server_works_in_every_project_and_ask_asks(user, other, project_in, model):
    entry = simple_entry("search", "drop")
    wanted = {"allow_tools": {"search": "read", "drop": "ask"}, "unconfined": True}
    await install(project_in(other), {"notes": entry}, layer="user", **wanted)
    model.script(call("mcp__notes__search"), *[call("mcp__notes__drop")] * 2, "ok")
    async with user.session(perms="yolo") as session:
        await turn(session, "go", ["y", "n"])
    search, first, second = (it.results[-1] for it in model.requests[1:])
    assert (search, first) == ("search {}", "drop {}") and "declined" in second
    async with guest_of(user) as guest:
        assert (await guest.call("notes__drop"))["isError"] and len(guest.asked) == 1


async def test_each_part_has_a_switch_that_is_locked_and_outlives_an_update(
    user, project_in, model
):
    here, folder = project_in(), kit(user.workspace / "kit")
    await install(here, folder, AGREEING)
    lock(here)
    parts = ["kit:review", "kit:ship", "kit:critic", "kit:PreToolUse"]
    assert "lockfile is changed" in here.catalog.remove_all(parts)[-1].message
    write(folder / "why.txt", "The kit forbids it still.")
    await here.catalog.update("kit", AGREEING)
    mate = clone(user)
    there = project_in(who=mate)
    await sync.sync(there.catalog, AGREEING)

    async def live():
        mate.write("forbidden", "text")
        model.script(call("read_file", path="forbidden"), "ok")
        async with mate.session() as session:
            await turn(session, "go")
            names = {it.name for it in session.commands()}
            agents = str(await session.consult("agents"))
        guarded = "forbids" in model.requests[-1].results[-1]
        return ["kit:review" in names, "kit:ship" in names, "critic" in agents, guarded]

    assert await live() == [False] * 4
    for part in parts:
        await there.catalog.assign(Assign(id=part))
    assert await live() == [True] * 4
    locked = (mate.workspace / LOCK).read_text()
    there.catalog.remove("kit:skill:review", layer="personal")
    assert await live() == [False, True, True, True]
    assert (mate.workspace / LOCK).read_text() == locked and await sync.check(there.catalog) == {}
    shutil.copy(mate.workspace / LOCK, user.workspace / LOCK)
    assert "switched off" in (await sync.check(here.catalog))["kit"]
    with pytest.raises(NotFound, match="Its other parts: review, ship"):
        here.catalog.remove("kit:nothing")


async def test_a_connected_agents_links_follow_layers_and_switches(user, other, project_in):
    def linked():
        return sorted(it.name for it in user.workspace.glob(".claude/*/*"))

    here = project_in()
    await install(here, kit(user.home / "kit"), layer="personal")
    user.run("connect", "claude", "--yes")
    await install(project_in(other), skill_at(user, "tone"), layer="user")
    assert linked() == ["review", "ship.md", "tone"]
    here.catalog.remove("kit:ship")
    await here.catalog.assign(Assign(id="kit", explicit=True))
    assert linked() == ["tone"]
    async with guest_of(user) as guest:
        assert "review" not in json.dumps(await guest.request("tools/list", {}))


async def test_explicit_and_auto_match_leave_a_skill_to_its_name(user, project_in, model):
    here = project_in()
    text = "---\ndescription: Write release notes for a version\n---\nBe brief."
    await install(here, user.write("src/release-notes/SKILL.md", text).parent)
    lock(here)

    async def loads(prompt, **flags):
        model.script("ok")
        async with user.session(**flags) as session:
            await turn(session, prompt)
        return "Be brief." in model.requests[-1].last

    prompt = "Write release notes for this version"
    assert await loads(prompt) and not await loads(prompt, auto_match=False)
    await here.catalog.assign(Assign(id="release-notes", explicit=True))
    assert lockfile.read(here.config.places)["release-notes"].switches.explicit
    assert not await loads(prompt) and await loads("$release-notes")
    await here.catalog.assign(Assign(id="release-notes"))
    assert await loads(prompt)


async def test_a_server_waits_for_its_key_and_then_for_its_locked_hashes(
    user, project_in, notes, model, monkeypatch
):
    here = project_in(TRACKER_KEY="a-value-1")
    entry = notes.entry | {"env": {"KEY": "${TRACKER_KEY}"}}
    await install(here, {"notes": entry}, allow_tools={"search": "read"})
    for number in range(8):
        await install(here, skill_at(user, f"skill{number}"))
    locked, mate = lock(here).read_text(), clone(user)

    def unavailable(**env):
        model.script("ok")
        result = json.loads(mate.run("-p", "go", "--output-format", "json", env=env).stdout)
        return {it["name"]: it["reason"] for it in result["unavailable"]}

    assert len(unavailable()) == 9
    fetch, together = Installer.fetch, asyncio.Barrier(9)

    async def fetch_together(*args):
        await asyncio.wait_for(together.wait(), 30)
        return await fetch(*args)

    monkeypatch.setattr(Installer, "fetch", fetch_together)
    there = project_in(who=mate)
    assert len(await sync.sync(there.catalog, CONSENTING)) == 9
    assert sync.waiting(there.catalog) == {"notes": "TRACKER_KEY"}
    assert there.catalog.listing("notes").status == "Waiting"
    assert await sync.check(there.catalog) == {} and lock(there).read_text().count("sha256") > 9
    assert "waits for TRACKER_KEY" in unavailable().pop("notes")
    notes.change(tools=[tool("search", "Changed."), "drop"])
    assert "differs from the locked hash" in unavailable(TRACKER_KEY="a-value-2")["notes"]
    with pytest.raises(FerruleError, match="differs from the locked hash"):
        await sync.sync(project_in(who=mate, TRACKER_KEY="a-value-2").catalog, CONSENTING)
    notes.change(tools=["search", "drop"])
    model.script(call("mcp__notes__search"), "ok")
    async with mate.session(interactive=False, env={"TRACKER_KEY": "a-value-2"}) as session:
        await turn(session, "go")
    assert model.requests[-1].results == ["search {}"]
    assert json.loads(lock(there).read_text()) == json.loads(locked)


async def test_a_server_waits_for_its_login(user, project_in, site):
    here = project_in()
    await install(here, {"notes": site.entry}, allow_tools=["a"])
    lock(here)
    site.token, there = "token-of-the-login", project_in(who=clone(user))
    await sync.sync(there.catalog, CONSENTING)
    assert sync.waiting(there.catalog) == {"notes": "a login"}
    site.token = None
    await sync.sync(there.catalog, CONSENTING)
    assert sync.waiting(there.catalog) == {} and "a" in there.catalog.listing("notes").tools


def test_what_is_configured_and_cannot_be_used_is_named_once(user, model):
    configure(user, bad={"command": 7}, **{f"s{n}": simple_entry("a") for n in range(7)})
    user.write(".ferrule/tools/lint", "#!/bin/sh\n", 0o755)
    user.write(".claude/settings.json", hooks("Stop", "true"))
    model.script("ok")
    done = user.run("-p", "go", "--output-format", "json")
    names = {it["name"] for it in json.loads(done.stdout)["unavailable"]}
    assert names == {"bad", "lint", ".claude/settings.json (hooks)", *(f"s{n}" for n in range(7))}
    assert done.stderr.count("MCP server") == 1 and "7 MCP servers are held" in done.stderr


async def test_agents_that_lack_the_same_tool_get_one_line(user, model):
    for n in range(14):
        text = f"---\nname: a{n}\ndescription: Agent {n}\ntools: Read, WebSearch\n---\nWork."
        user.write(f".claude/agents/a{n}.md", text)
    for name in ("a1", "a2"):
        task, seen = call("task", prompt="Look.", agent=name), say("seen")
        model.script(task.because("the parent goes on"), seen.because("a subagent"))
    model.script(say("ok").because("the parent goes on"))
    async with user.session() as session:
        notices = [it.text for it in (await turn(session, "Use a subagent.")).of(Notice)]
        findings = [it.text for each in session.context.extensions for it in each.findings()]
    assert [sum("WebSearch" in it for it in lines) for lines in (notices, findings)] == [1, 1]


async def test_a_clash_with_a_file_is_shown_first(user, project_in, notes):
    configure(user, notes)
    write(user.home / ".claude/skills/style/SKILL.md", "Mine.")
    here = project_in()
    for source, effect in (
        ({"notes": notes.entry}, "not this"),
        (skill_at(user, "style"), "place"),
    ):
        with pytest.raises(Conflict, match=f"{effect}. Nothing was changed"):
            await install(here, source)
    assert here.catalog.listings() == [] and notes.heard() == []
    assert "will be used" in (await install(here, {"notes": notes.entry}, AGREEING)).message


async def test_assigning_again_restores_the_version_and_the_grants(user, other, project_in):
    here, there, folder = project_in(), project_in(other), kit(user.home / "kit")
    await install(here, folder)
    await here.catalog.assign(Assign(id="kit:notes", allow_tools={"search": "read"}))
    await install(here, {"wiki": simple_entry("look")}, allow_tools=["look"], unconfined=True)
    before = here.catalog.listings()
    here.catalog.remove_all(["kit", "wiki"])
    assert here.assigned.servers() == []
    write(folder / "why.txt", "Newer.")
    await install(there, folder)
    await install(there, {"wiki": simple_entry("look", "edit")}, unconfined=True)
    for name in ("kit", "wiki"):
        await here.catalog.assign(Assign(id=name))
    for old, new in zip(before, here.catalog.listings(), strict=True):
        assert (old.hash, old.grants, old.servers) == (new.hash, new.grants, new.servers)
        assert old.reach == new.reach


async def test_uninstall_has_a_way_on_and_replace_leaves_it_disabled(user, other, project_in):
    here, there = project_in(), project_in(other)
    for project in (here, there):
        await install(project, skill_at(user, "style"))
    with pytest.raises(Conflict, match="add --everywhere"):
        here.catalog.remove("style", uninstall=True)
    here.catalog.set_enabled("style", False)
    assert not (await install(here, skill_at(user, "style", "Newer."), replace=True)).enabled
    assert "catalog still lists it" in here.catalog.remove("style", uninstall=True).message
    lock(there)
    here.catalog.remove("style", uninstall=True, everywhere=True)
    assert here.catalog.listings() == [] and lockfile.read(there.config.places) == {}


async def test_updating_all_writes_the_lockfile_once(user, project_in, monkeypatch):
    here, names, writes = project_in(), ("a", "b", "c"), []
    for name in names:
        await install(here, skill_at(user, name))
        skill_at(user, name, "Newer.")
    lock(here)
    monkeypatch.setattr(lockfile, "write", lambda _, entries: writes.append(len(entries)))
    assert all(it.changed for it in await here.catalog.update_all()) and writes == [3]


async def test_imports_displace_nothing_and_can_be_removed(user, project_in, notes):
    here = project_in()
    await install(here, {"notes": notes.entry})
    db = {"command": "db", "env": {"STAGE": "test"}}
    write(user.home / ".cursor/mcp.json", {"mcpServers": {"db": db | {"env": {"STAGE": "live"}}}})
    write(user.home / ".claude.json", {"mcpServers": {"notes": simple_entry("a"), "db": db}})
    guard = {"Stop": [{"hooks": [{"type": "command", "command": "echo imported"}]}]}
    rules = {"deny": ["Bash(rm:*)", "Bash(dd:*)"]}
    write(user.home / ".claude/settings.json", {"hooks": guard, "permissions": rules})
    own = {
        "config.toml": '# Mine.\ndeny = ["Bash(rm:*)"]\n',
        "hooks.json": '// Mine.\n{"hooks": {"Stop": [{"hooks": [{"command": "echo mine"}]}]}}',
        "mcp.json": '// Mine.\n{"mcpServers": {"own": {"command": "own"}}}',
    }
    for name, text in own.items():
        write(user.config_dir / name, text)
    here.importer.adopt(["claude:db"])
    new = {it.id: it for it in here.importer.find().items if it.state == "new"}
    assert "An installed server is called notes" in new["claude:notes-claude"].note
    assert "cursor:db-cursor" in new
    here.importer.adopt(list(new))
    listed = {it.import_id: it for it in await here.in_files()}
    assert listed.keys() == {"", "claude:db", *new} and listed[""].id == "own"
    assert listed["cursor:db-cursor"].imported_from == "~/.cursor/mcp.json"
    user.run("import", "--remove", ",".join(filter(None, listed)))
    for name, text in own.items():
        assert "".join((user.config_dir / name).read_text().split()) == "".join(text.split())
    assert {it.state for it in here.importer.find().items} == {"new"}
    with pytest.raises(NotFound, match="Nothing was imported as 'own'"):
        here.importer.remove(["own"])
