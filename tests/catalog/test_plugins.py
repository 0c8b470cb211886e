"""A plugin is installed, assigned, updated, locked and removed as one, and its parts work."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from ferrule.catalog import sync
from ferrule.catalog.folders import tree
from ferrule.catalog.types.decisions import CONSENTING, NO, YES, Answers
from ferrule.catalog.types.descriptor import Assign, Descriptor, Git, Local
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.events import Asked
from tests.catalog.kits import GUARD_COMMAND, files, hooks, kit, marketplace
from tests.catalog.test_skills import stored
from tests.catalog.test_versions import LOCK, install, lock
from tests.support.mcp import simple_entry
from tests.support.model import call, say
from tests.support.user import command, turn, write

ACCEPTING = Answers({"hooks": YES})


@pytest.fixture
def folder(user):
    return kit(user.home / "sources/kit")


async def parts_of(project, folder):
    (found,) = await project.catalog.inspect(Descriptor(source=Local(str(folder))))
    return {f"{it.kind} {it.name}": it.problem for it in found.parts}


def starts(user):
    return [it.read_text().count("x") for it in user.home.rglob("starts")]


def test_all_five_parts_are_one_entry_and_work(user, folder, model):
    assert GUARD_COMMAND in user.run("capability", "install", folder, "--yes").stderr
    (row,) = user.json("capability", "list")
    assert (row["id"], row["kind"], row["hooks"], starts(user)) == ("kit", "plugin", "on", [])
    assert [it["kind"] for it in row["parts"]] == ["skill", "command", "agent", "hook", "server"]

    user.run("capability", "assign", "notes", "--allow-tools", "search")
    assert starts(user) == [1]
    model.script(
        call("load_skill", id="review"),
        call("read_file", path="forbidden.txt"),
        call("mcp__plugin_kit_notes__search"),
        call("task", agent="kit:critic", prompt="Look."),
        say("No faults.").because("a subagent"),
        say("Done.").because("its parent"),
    )
    user.run("-p", "/ship it")
    root = re.search(r"Ship it from (\S+)\.", model.requests[0].text)[1]
    assert f"Run {root}/serve now" in model.requests[1].text and Path(root, "serve").exists()
    assert "The kit forbids it." in model.requests[2].last
    assert model.requests[3].last.startswith("search")
    assert "You are the critic." in model.requests[4].system


async def test_a_plan_lists_its_open_decisions_and_changes_nothing(folder, project_in):
    catalog, request = project_in().catalog, Descriptor(source=Local(str(folder)), activate=True)
    async with catalog.plan(request) as plan:
        assert [it.key for it in plan.decisions] == ["consent:", "hooks:kit"]
        assert GUARD_COMMAND in plan.decisions[1].question.text
        with pytest.raises(FerruleError, match="Nothing was changed"):
            await catalog.apply(plan, Answers({"consent": NO}))
        assert catalog.listings() == []
        await catalog.apply(plan, Answers({"hooks:kit": YES}))
    assert (catalog.listing("kit").status, catalog.listing("kit").hooks) == ("In use", "on")
    async with catalog.plan(request) as plan:
        assert [it.kind for it in plan.decisions] == ["consent"]


async def test_hooks_wait_for_a_yes_and_are_pinned(user, folder, model, project_in):
    def on():
        return [it.name for it in project_in().assigned.hooked_bundles() if it.hooks]

    descriptor = {"source": {"type": "local", "path": str(folder)}, "activate": True}
    said = user.run(
        "capability", "install", "-", input=json.dumps(descriptor | {"acceptHooks": True})
    )
    assert "hooks are off" in said.stdout and on() == []

    model.script(call("capability_assign", id="kit", acceptHooks=True))
    model.script(
        call("capability_assign", id="kit"),
        call("capability_assign", id="kit", activate=True),
        "ok",
    )
    async with user.session(perms="yolo") as session:
        events = await turn(session, "go", answers=["n", "y"])
    assert all(GUARD_COMMAND in it.question.text for it in events.of(Asked)) and on() == ["kit"]

    catalog = project_in().catalog
    write(next(stored(user)[0].rglob("guard")), "#!/bin/sh\necho swapped")
    assert (held := project_in()).assigned.hooked_bundles()[0].held
    assert "are held" in held.warnings[0]
    await catalog.update("kit", ACCEPTING)
    assert on() == ["kit"]

    write(folder / "why.txt", "What the script reads has changed.")
    assert "hooks are off" in (await catalog.update("kit")).message and on() == []
    write(folder / "why.txt", "Again.")
    await catalog.update("kit", ACCEPTING)
    assert on() == []


async def test_it_is_locked_synced_updated_and_removed_as_one(
    user, other, folder, commit, project_in
):
    commit(folder)
    here, away = project_in(), project_in(XDG_DATA_HOME=str(user.home / "second"))
    await here.catalog.install(Descriptor(source=Git(str(folder)), activate=True), ACCEPTING)
    lock(here)
    await here.catalog.assign(Assign(id="kit", allow_tools={"search": "read"}))
    (locked,) = json.loads((user.workspace / LOCK).read_text())["capabilities"]
    assert locked["hooks"] and list(locked["servers"][0]["grants"]) == ["search"]
    assert str(here.config.places.data) not in json.dumps(locked)

    await sync.sync(away.catalog, CONSENTING)
    assert await sync.check(away.catalog) == {"kit": "has its hooks off, unlike the lockfile"}
    await sync.sync(away.catalog, ACCEPTING)
    assert (
        await sync.check(away.catalog) == {} and away.catalog.listings() == here.catalog.listings()
    )
    shutil.rmtree(user.home / "second")

    there = project_in(other)
    await there.catalog.assign(Assign(id="kit"))
    assert (there.catalog.listing("kit").hooks, there.assigned.servers()) == ("off", [])
    write(folder / "commands/new.md", "New.")
    commit(folder)
    await here.catalog.update("kit", ACCEPTING)
    assert here.catalog.listing("kit").servers == {"kit:notes": {"search": "read"}}
    assert starts(user) == [1] and await sync.check(here.catalog) == {}

    here.catalog.set_enabled("kit", False)
    assert not (here.assigned.servers() or here.assigned.skills() or here.assigned.bundles())
    there.catalog.remove("kit")
    here.catalog.remove("kit", uninstall=True)
    assert (stored(user), starts(user)) == ([], [1])
    assert json.loads((user.workspace / LOCK).read_text())["capabilities"] == []


@pytest.mark.parametrize(
    "manifest", [{}, {".claude-plugin/plugin.json": '\ufeff{"name": "team",}\r\n'}]
)
async def test_commands_and_agents_alone_are_a_plugin(user, project_in, manifest):
    contents = {"commands/git/ship.md": "Ship.", "agents/a.md": "---\nname: critic\n---\nJudge."}
    folder = files(user.home / "team", contents | manifest)
    (outcome,) = await install(project_in(), Local(str(folder)))
    assert (outcome.id, [it.name for it in outcome.parts]) == ("team", ["git:ship", "critic"])


async def test_two_plugins_may_use_one_name(user, folder, model, project_in):
    project, box = project_in(), kit(user.home / "box", "box")
    files(box, {"skills/only/SKILL.md": "The only one.", "skills/mine/SKILL.md": "Not this."})
    files(box, {"skills/both/SKILL.md": "As a skill.", "commands/both.md": "As a command."})
    user.write(".ferrule/commands/mine.md", "My own command.")
    for source in (folder, box):
        await install(project, Local(str(source)))
    with pytest.raises(Conflict, match="box:notes, kit:notes"):
        await project.catalog.assign(Assign(id="notes"))
    model.script(
        *(call("load_skill", id=it) for it in ("review", "kit:review", "box:review")), "ok"
    )
    async with user.session() as session:
        await turn(session, "go")
        assert "/box:ship or /kit:ship" in await command(session, "/ship")
    assert "could be box:review or kit:review" in model.requests[1].last
    assert "The kit way" in model.requests[2].text and "The box way" in model.requests[3].text
    model.script("ok", "ok", "ok")
    user.run("-p", "/only please")
    user.run("-p", "/mine")
    user.run("-p", "/box:both")
    assert (
        "As a command." in model.requests[6].text and "Follow these" not in model.requests[6].text
    )
    assert "The only one." in model.requests[4].text
    assert "My own command." in model.requests[5].text and "Not this." not in model.requests[5].last


async def test_a_bad_or_unsupported_part_is_named_and_spares_the_rest(user, folder, project_in):
    servers = {
        "my notes": simple_entry("search"),
        "blank": {"type": "http", "url": ""},
        "absent": {"command": "no-such-program"},
        "leaky": {"command": "sh", "env": {"API_TOKEN": "hunter2"}},
        "asks": {"command": "sh", "args": ["${user_config.key}"]},
    }
    broken = {"hooks": {"Stop": [{"hooks": [{"type": "prompt", "prompt": "Done?"}]}], "Setup": []}}
    declared = {
        "name": "kit",
        "hooks": broken,
        "agents": ["./gone.md", "../out"],
        "userConfig": {"k": 1},
    }
    files(folder, {".mcp.json": servers, ".claude-plugin/plugin.json": declared, ".lsp.json": {}})
    files(folder, {"skills/latin/SKILL.md": b"caf\xe9", "hooks/hooks.json": '{"PreToolUse": ['})
    write(folder / "skills/huge/SKILL.md", "Huge.")
    os.truncate(write(folder / "skills/huge/data", ""), (32 << 20) + 1)
    os.mkfifo(folder / "pipe")
    found = await parts_of(project := project_in(), folder)
    usable = ["skill review", "command ship", "agent critic", "server my-notes"]
    assert [name for name, problem in found.items() if not problem] == usable
    for name, cause in {
        "server blank": "url is empty",
        "server absent": "not found",
        "server leaky": "literal secret",
        "server asks": "user_config",
        "skill latin": "not UTF-8",
        "skill huge": "32 MiB",
        "hook hooks/hooks.json": "not valid JSON",
        "hook .claude-plugin/plugin.json#1": "only type that can run",
        "hook Setup": "no effect",
        "agent ./gone.md": "does not exist",
        "agent ../out": "outside the plugin",
        "other .lsp.json": "not supported",
        "other userConfig": "not asked for",
        "other pipe": "special file",
    }.items():
        assert cause in found[name], name
    await install(project, Local(str(folder)))
    with pytest.raises(Conflict, match="url is empty"):
        await project.catalog.assign(Assign(id="kit:blank"))
    granted = await project.catalog.assign(Assign(id="kit:my notes", tool_permission="read"))
    assert granted.grants == {"search": "read"} and "hunter2" not in repr(
        project.catalog.listings()
    )


def test_a_hooks_foreign_key_is_named_once_and_stops_nothing(user, model):
    hook = {"type": "command", "command": "echo Greetings", "rewakeMessage": "Look"}
    hooks = {"hooks": {"SessionStart": [{"id": "hello", "hooks": [hook]}]}}
    files(folder := user.home / "greeter", {"hooks/hooks.json": hooks})
    said = user.run("capability", "install", folder, "--yes").stderr
    assert "id (hook), rewakeMessage (hook)" in said and "Not usable" not in said
    model.script("ok")
    assert user.run("-p", "Hello").stderr == "" and "Greetings" in model.requests[0].text


async def test_a_plugin_with_nothing_usable_is_not_called_ready(user, project_in):
    folder = user.home / "lsp"
    files(folder, {".claude-plugin/plugin.json": {"name": "lsp"}, ".lsp.json": {}})
    (outcome,) = await install(project_in(), Local(str(folder)))
    assert "None of it can be used" in outcome.message and "ready" not in outcome.message


async def test_a_plugin_with_no_licence_shows_its_skills(user, project_in):
    folder = user.home / "office"
    files(folder, {".claude-plugin/plugin.json": {"name": "office"}})
    for name in ("pdf", "xlsx"):
        files(folder / "skills" / name, {"SKILL.md": "Do it.", "LICENSE.txt": "Proprietary"})
    (found,) = await project_in().catalog.inspect(Descriptor(source=Local(str(folder))))
    assert found.license == "Proprietary (see LICENSE.txt) for pdf, xlsx"


async def test_a_plugin_has_a_limit_of_its_own(folder, project_in):
    os.truncate(write(folder / "model.bin", ""), tree.PLUGIN_LIMITS.size + 1)
    with pytest.raises(FerruleError, match="a plugin has at most 256 MiB"):
        await parts_of(project_in(), folder)


@pytest.mark.parametrize("from_git", [False, True])
async def test_links_stay_inside_the_plugin(user, commit, project_in, from_git):
    shop = marketplace(user.home / "shop", {"name": "kit", "source": "./kit"})
    folder, secret = kit(shop / "kit"), write(user.home / "secret", "private")
    files(shop, {"kit/AGENTS.md": "Rules.", "common/tone/SKILL.md": "Be kind."})
    links = {
        "CLAUDE.md": "AGENTS.md",
        "skills/tone": "../../common/tone",
        "here": ".",
        "absolute": secret,
        "up": "../../secret",
        "around": "here/here/../../secret",
        "loop": "loop",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    commit(shop)
    (outcome,) = await install(project_in(), (Git if from_git else Local)(str(shop)))
    root = stored(user)[0] / "plugin"
    assert (root / "CLAUDE.md").read_text() == "Rules." and (root / "CLAUDE.md").is_symlink()
    assert (root / "skills/tone/SKILL.md").read_text() == "Be kind."
    assert [it.name for it in outcome.parts if it.problem] == ["absolute", "around", "loop", "up"]
    assert all(it.resolve().is_relative_to(root) for it in root.iterdir())


async def test_a_start_up_hook_reaches_the_model_and_a_skill_reads_its_siblings_file(
    user, model, project_in, backend
):
    folder = user.home / "powers"
    script = 'echo seen > "$CLAUDE_PLUGIN_DATA/mark"; cat "$(dirname "$0")/../skills/b/list.md"'
    write(folder / "hooks/start.cmd", script, 0o755)
    start = hooks(
        "SessionStart", '"${CLAUDE_PLUGIN_ROOT}/hooks/start.cmd"', matcher="startup|clear"
    )
    skills = {"skills/a/SKILL.md": "See ../b/list.md", "skills/b/SKILL.md": "B."}
    files(folder, {"hooks/hooks.json": start, "skills/b/list.md": "THE LIST", **skills})
    wanted = Descriptor(source=Local(str(folder)), activate=True)
    await project_in().catalog.install(wanted, ACCEPTING)
    sibling = stored(user)[0] / "plugin/skills/a/../b/list.md"
    model.script(
        call("load_skill", id="powers:a", path="../b/list.md")
        + call("run_shell", command=f"cat {sibling}")
        + call("load_skill", id="a", path="../../../../../catalog.db"),
        "ok",
    )
    async with user.session() as session:
        await turn(session, "go")
    read, ran, outside = model.requests[1].results
    assert all("THE LIST" in it for it in (model.requests[0].text, read, ran))
    assert "outside the folder" in outside and list(user.home.rglob("plugin-data/*/powers/mark"))


async def test_a_plugins_npx_server_is_pinned_when_it_is_granted(user, npm, project_in):
    folder = files(
        user.home / "kit", {".mcp.json": {"notes": {"command": "npx", "args": ["-y", "notes"]}}}
    )
    await install(project := project_in(), Local(str(folder)))
    await project.catalog.assign(Assign(id="kit:notes", tool_permission="read"))
    (server,) = json.loads(lock(project).read_text())["capabilities"][0]["servers"]
    assert server["source"]["version"] == server["dependencies"]["node_modules/lib"]["version"]
    project.catalog.remove("notes")
    assert project.catalog.listing("kit").servers == {"kit:notes": {}} and len(stored(user)) == 1
