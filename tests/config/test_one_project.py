"""A project is one thing from its root, a subfolder and a linked worktree."""

import pytest

from ferrule.app import Host, Project
from ferrule.config.trust import Trust
from ferrule.server.daemon import Daemon
from tests.catalog.kits import hooks, kit
from tests.support.checkouts import PLACES, checkouts
from tests.support.mcp import simple_entry
from tests.support.model import call
from tests.support.user import turn, write

GUARDS = {
    ".ferrule/hooks.json": {"hooks": {"PreToolUse": [{"command": "sh guard.sh"}]}},
    ".claude/settings.json": hooks("PreToolUse", 'sh "$CLAUDE_PROJECT_DIR/guard.sh"'),
    ".claude/settings.local.json": hooks("PreToolUse", "sh guard.sh"),
}


async def results(user, folder, calls, **flags):
    user.workspace = folder
    user.model.script(calls, "ok")
    async with user.session(interactive=False, **flags) as session:
        end = (await turn(session, "go")).end
    assert end.stopped == "finished", end
    return user.model.requests[-1].results


@pytest.mark.parametrize("committed", [True, False])
@pytest.mark.parametrize("name", GUARDS)
async def test_the_roots_guard_holds_everywhere(user, name, committed):
    places = None if committed else checkouts(user)
    user.write(name, GUARDS[name])
    user.write("guard.sh", "echo The guard says no. >&2; exit 2")
    places = places or checkouts(user)
    user.run("trust", "--yes")
    for folder in places.values():
        (result,) = await results(user, folder, call("run_shell", command="touch x"), perms="allow")
        assert "The guard says no." in result and not (folder / "x").exists()


async def test_a_packages_files_add_to_the_roots(user):
    for folder, name in (("", "top"), ("api/", "own")):
        user.write(f"{folder}.mcp.json", {"mcpServers": {name: simple_entry("a")}})
        user.write(f"{folder}.ferrule/tools/{name}.sh", f"echo {name} ran", 0o755)
    places = checkouts(user)
    user.run("trust", "--yes", cwd=places["subfolder"])
    calls = call("mcp__top__a") + call("mcp__own__a") + call("top") + call("own")
    for folder in (places["subfolder"], places["worktree"] / "api"):
        found = await results(user, folder, calls, mcp_allow_any=True, perms="allow")
        assert found == ["a {}", "a {}", "top ran", "own ran"]


def test_trust_follows_content_and_each_checkout_keeps_its_version(user):
    user.write(".ferrule/hooks.json", GUARDS[".ferrule/hooks.json"])
    user.write("guard.sh", "exit 2")
    places = checkouts(user)
    root, api, tree = (Trust(user.config().moved_to(places[it]).places, print) for it in PLACES)

    def states():
        return [trust.state(item) for trust in (root, api, tree) for item in trust.items()]

    api.approve(api.items())
    write(places["worktree"] / "guard.sh", "exit 0")
    assert states() == ["trusted", "trusted", "changed"]
    tree.approve(tree.items())
    assert states() == ["trusted"] * 3
    user.write("guard.sh", "exit 3")
    root.approve(root.items())
    user.write("guard.sh", "exit 2")
    assert states() == ["changed", "changed", "trusted"]


def test_a_folder_that_only_claims_to_be_a_worktree_gains_nothing(user):
    checkouts(user)
    forged = write(
        user.home / "forged/.git", f"gitdir: {user.workspace}/.git/worktrees/tree"
    ).parent
    assert user.config().moved_to(forged).places.identity == forged


async def test_a_plugin_and_its_data_are_shared_wherever_it_was_installed(user):
    places = checkouts(user)
    user.run(
        "capability", "install", kit(user.home / "kit"), "--yes", cwd=places["worktree"] / "api"
    )
    data = set()
    for folder in places.values():
        (result,) = await results(user, folder, call("load_skill", id="review"))
        assert "The kit way." in result
        data |= {it.data for it in Project(user.config(), print).assigned.bundles()}
    assert len(data) == 1


async def test_a_running_daemon_reads_rules_and_settings_afresh(user, model):
    model.otherwise = lambda seen: (
        "ok" if seen.last != "go" else call("run_shell", command="touch x")
    )
    async with Host() as host:
        daemon = Daemon(host, Project(user.config(perms="allow"), print))
        project = daemon.registry.register(user.workspace).id
        before = await daemon.open(daemon.config_of(project))
        write(user.config_dir / "config.toml", 'deny = ["touch"]\nmax_steps = 7')
        config = daemon.config_of(project)
        assert (config.settings.max_steps, config.settings.perms) == (7, "allow")
        for session in (before, await daemon.open(config)):
            assert "config.toml forbids it" in (await turn(session, "go")).end.denied[0].reason


def test_rules_list_names_every_rule_with_its_file(user):
    write(user.config_dir / "config.toml", 'deny = ["rm"]')
    user.write(".claude/settings.json", {"permissions": {"ask": ["Bash(git push *)"]}})
    rows = user.json("rules", "list", "--deny", "curl", cwd=checkouts(user)["subfolder"])
    assert {(it["verdict"], it["rule"], it["file"]) for it in rows} == {
        ("deny", "curl", "(flag or variable)"),
        ("deny", "rm", "~/.config/ferrule/config.toml"),
        ("ask", "Bash(git push *)", "../.claude/settings.json"),
    }
