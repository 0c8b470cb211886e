"""`ferrule connect` and `disconnect`."""

import json
import shutil
import subprocess
import tomllib

import pyjson5
import pytest

from ferrule.app import Project
from ferrule.app.checks import diagnose
from ferrule.app.connections import plan_of
from ferrule.catalog.connect.agent_files import AgentFile
from ferrule.config.other_agents import AGENTS
from ferrule.contracts.errors import FerruleError
from ferrule.features.mcp.sources import configured
from tests.catalog.kits import kit
from tests.support.user import User, write

KEY = "ghp_Zq81Lm4Xv92Pd7Rt5Kw3Ab"
JSON_FILES = (
    None,
    "",
    "// Nothing yet.\n",
    "{}",
    '{"KEY":{"old":{"command":"old"}},"z":[{"KEY":1}]}',
    '\ufeff{\r\n\t// Mine\r\n\t"a": "é}", /* too */\r\n\t"KEY": {\r\n'
    '\t\t"old": {"command": "old"}, // x\r\n'
    '\t\t"two": {"command": "two"} // y\r\n\t},\r\n}',
    '{\n  "KEY": { // none\n  }\n}\n',
)
TOML_FILES = (
    None,
    'model = "m"',
    '# Mine\r\n[KEY.old]\r\ncommand = "old"\r\n'
    '[KEY.old.env]\r\nA = "b"\r\n\r\n# y\r\n[tui]\r\na = 1\r\n',
)


def change(user, *agents, connect=True, for_all=False, take_over=False):
    project = Project(user.config(), print)
    plan = plan_of(project, agents, user=for_all, connect=connect, take_over=take_over)
    shown = plan.blocks(project.redactor)
    plan.apply()
    return shown, plan.notes


def tree(user):
    """Every file of the project and of other agents."""
    paths = [*user.workspace.rglob("*"), *user.home.rglob("*")]
    theirs = (it for it in paths if "/.local" not in str(it) and "/.cache" not in str(it))
    return {it: it.read_bytes() if it.is_file() else it.is_symlink() for it in theirs}


def servers(user):
    project = Project(user.config(), print)
    return {it.name: it.origin for it in configured(project.config, project.trust, {}, print)}


def is_within(part, whole):
    rest = iter(whole)
    return all(it in rest for it in part)


@pytest.mark.parametrize("for_all", [False, True])
@pytest.mark.parametrize("agent", AGENTS)
def test_every_other_byte_stays_and_disconnect_takes_it_all_back(tmp_path, model, agent, for_all):
    key, parse = AGENTS[agent].servers_key, tomllib.loads if agent == "codex" else pyjson5.decode
    for number, text in enumerate(TOML_FILES if agent == "codex" else JSON_FILES):
        if (agent, for_all) == ("claude", True) and "//" in (text or ""):
            continue  # Claude Code writes this file itself.
        user = User(tmp_path.resolve() / str(number), model)
        path = AgentFile.of(user.config().places, agent, user=for_all).path
        if text is not None:
            write(path, text.replace("KEY", key))
        before = tree(user)
        for take_over in (False, True):
            assert change(user, agent, for_all=for_all, take_over=take_over)[0]
            written = path.read_bytes()
            assert take_over or is_within(before.get(path, b""), written)
            assert "ferrule" in (named := parse(written.decode("utf-8-sig"))[key])
            assert for_all or str(tmp_path).encode() not in written
            assert "ferrule" not in servers(user)
            if take_over and "old" in (text or ""):
                assert list(named) == ["ferrule"] and "old" in servers(user)
                assert (b" y\r\n" in written) == (" y\r\n" in text)
            assert not change(user, agent, for_all=for_all)[0]
            change(user, agent, for_all=for_all, connect=False)
            assert tree(user) == before


@pytest.mark.parametrize(("agent", "text"), [("vscode", JSON_FILES[5]), ("codex", TOML_FILES[2])])
def test_what_the_user_wrote_meanwhile_outlives_a_disconnect(user, agent, text):
    path = user.write(AGENTS[agent].servers[0], text.replace("KEY", AGENTS[agent].servers_key))
    file = AgentFile(agent, path, False)
    before = file.settings()
    change(user, agent, take_over=True)
    path.write_bytes(path.read_bytes().replace(b"Mine", b"Ours"))
    change(user, agent, connect=False)
    assert file.settings() == before and b"Ours" in path.read_bytes()
    assert not (user.workspace / ".ferrule").exists()


def test_it_replaces_nothing_and_moves_no_key_into_a_shared_file(user):
    for name, agent, text in (
        (".mcp.json", "claude", '{"mcpServers": {"ferrule": {"command": "theirs"}}}'),
        (".cursor/mcp.json", "cursor", '{"mcpServers": '),
        (".vscode/mcp.json", "vscode", '{"servers": []}'),
        (".codex/config.toml", "codex", 'mcp_servers = { a = { command = "a" } }'),
    ):
        user.write(name, text)
        before = tree(user)
        with pytest.raises(FerruleError, match=name):
            change(user, "opencode", agent)
        assert tree(user) == before
    user.write(".mcp.json", {"mcpServers": {"gh": {"command": "gh", "env": {"GH_TOKEN": KEY}}}})
    shown, notes = change(user, "claude", take_over=True)
    assert "holds a key" in notes[0] and KEY not in str(shown)
    assert not (user.workspace / ".ferrule").exists()


async def test_skills_and_commands_follow_the_catalog_and_reach_a_teammate(user, tmp_path, model):
    def git(*words):
        done = subprocess.run(["git", *words], cwd=user.workspace, capture_output=True, text=True)
        return done.stdout

    git("init")
    user.write(".cursor/skills/review/SKILL.md", "Mine.")
    source = kit(user.workspace / "kit")
    user.run("capability", "install", source, "--yes")
    assert "--yes" in user.run("connect", "claude", code=2).stderr
    done = user.run("connect", *AGENTS, "--yes")
    assert "Link .claude/skills/review" in done.stdout and "is there already" in done.stderr
    assert (user.workspace / ".cursor/skills/review/SKILL.md").read_text() == "Mine."
    skill, ship = user.workspace / ".claude/skills/review/SKILL.md", ".gemini/commands/ship.toml"
    assert "PLUGIN_ROOT" not in skill.read_text()
    assert "Ship {{args}} from /" in tomllib.loads((user.workspace / ship).read_text())["prompt"]
    untracked = git("status", "--short", "--untracked-files")
    assert ".mcp.json" in untracked and ".claude/" not in untracked and ship not in untracked

    async with user.session() as session:
        names = [it.name for it in session.commands() if "ship" in it.name or "kit" in it.name]
    assert sorted(names) == ["kit:review", "kit:ship", "ship"]
    findings = await diagnose(user.config())
    assert sum(it.topic == "connect" and it.level == "info" for it in findings) == len(AGENTS)
    assert not [it for it in findings if "held" in it.text or "out of date" in it.text]

    write(source / "skills/review/SKILL.md", "The new way.")
    user.run("capability", "update", "kit", "--yes")
    assert skill.read_text() == "The new way."

    user.run("capability", "lock")
    mate = User(tmp_path.resolve() / "mate", model)
    for name in git("ls-files", "--others", "--exclude-standard").splitlines():
        (mate.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(user.workspace / name, mate.workspace / name)
    mate.run("sync", "--yes")
    assert (mate.workspace / ".claude/skills/review/SKILL.md").read_text() == "The new way."
    assert (
        json.loads((mate.workspace / ".mcp.json").read_text())["mcpServers"]["ferrule"]["command"]
        == "ferrule"
    )

    user.write(".ferrule/config.toml", 'deny = ["Skill(kit:review)"]')
    change(user, "claude")
    assert not skill.exists() and (user.workspace / ship).exists()
    user.run("capability", "remove", "kit")
    assert not [it for it in user.workspace.rglob("*") if it.is_symlink()]


def test_the_users_entry_reaches_each_project_also_through_a_shared_folder(user, tmp_path):
    (user.workspace / ".agents/skills").mkdir(parents=True)
    (user.workspace / ".claude").mkdir()
    (user.workspace / ".claude/skills").symlink_to("../.agents/skills")
    user.run("capability", "install", kit(user.home / "kit"), "--yes")
    first, before = user.workspace, tree(user)
    user.workspace = tmp_path.resolve() / "second"
    user.workspace.mkdir()
    change(user, "claude", for_all=True)
    assert (first / ".claude/skills/review/SKILL.md").exists()
    assert not change(user, "claude", for_all=True)[0] and not any(user.workspace.iterdir())
    change(user, "claude", for_all=True, connect=False)
    user.workspace = first
    assert tree(user) == before


def test_a_skill_for_the_user_alone_is_linked_only_where_that_holds(user):
    head = "---\ndescription: Deploys\n{}\n---\nGo."
    write(user.home / "one/SKILL.md", head.format("disable-model-invocation: true"))
    write(user.home / "two/SKILL.md", head.format(""))
    write(user.home / "two/agents/openai.yaml", "policy:\n  allow_implicit_invocation: false")
    for name in ("one", "two"):
        user.run("capability", "install", user.home / name, "--yes")
    change(user, *AGENTS)
    linked = {(it.parts[-3], it.name) for it in user.workspace.glob(".*/skills/*")}
    assert linked == {
        (".claude", "one"),
        (".cursor", "one"),
        (".github", "one"),
        (".agents", "two"),
    }


def test_no_server_moves_behind_a_gateway_that_the_agent_would_not_start(user):
    settings = {"mcpServers": {"old": {"command": "old"}}, "mcp": {"allowed": ["old"]}}
    path = user.write(".gemini/settings.json", settings)
    _, (note,) = change(user, "gemini", take_over=True)
    assert "will not start the gateway" in note
    assert "old" in json.loads(path.read_text())["mcpServers"]
