"""Guards from other agents mean what they mean there, and what was switched off stays off."""

import json
import subprocess
import sys
import tomllib

import pytest

from ferrule.app import Project
from ferrule.catalog.types.descriptor import Descriptor, Local
from ferrule.features.hooks.quoting import with_folders_quoted
from ferrule.features.mcp.sources import configured
from tests.catalog.test_plugins import ACCEPTING
from tests.setups.test_claude_hooks import LOG, NO, copied, group, logged
from tests.setups.test_import import ours
from tests.support.mcp import FakeServer, configure
from tests.support.model import call
from tests.support.user import write
from tests.system.calls import act, play, sh

EDITS = [{"old_string": "one", "new_string": "1"}, {"old_string": "two", "new_string": "BANNED"}]
EDIT = call("edit_file", path="a.txt", edits=EDITS)
TOKEN = "ghp_" + "a1B2" * 9


def python(code):
    return f"{sys.executable} -IS -c 'import json, sys; given = json.load(sys.stdin); {code}'"


def imported(user):
    importer = Project(user.config(), print).importer
    importer.adopt([it.id for it in importer.find().items])
    return importer.find()


async def test_a_hook_on_edit_sees_each_edit_and_may_refuse_or_rewrite_it(user):
    file = user.write("a.txt", "one two")
    guard = python('sys.exit(2 * ("BANNED" in given["tool_input"]["new_string"]))')
    copied(user, PreToolUse=[group(guard, "Edit|Write")])
    (said,), _ = await play(user, EDIT)
    assert "hook" in said and file.read_text() == "one two"

    lower = 'it = given["tool_input"]; it["new_string"] = it["new_string"].lower()'
    answer = 'print(json.dumps({"hookSpecificOutput": {"updatedInput": it}}))'
    copied(user, PreToolUse=[group(python(f"{lower}; {answer}"), "Edit")])
    await play(user, EDIT)
    assert file.read_text() == "1 banned"


PATCH = "*** Begin Patch\n*** {}\n*** End Patch\n"
UPDATE = PATCH.format("Update File: a.txt\n@@\n-one\n+1\n@@\n-two\n+BANNED")
WRITE = call("write_file", path="b.txt", content="x\ny\n")
ONE_EDIT = call("edit_file", path="a.txt", **EDITS[0], replace_all=True)
HEARD = [
    ("", "MultiEdit", ONE_EDIT, "MultiEdit", {"edits": [EDITS[0] | {"replace_all": True}]}),
    ("", "NotebookEdit", ONE_EDIT, None, None),
    ("", "LS", call("read_file", path="."), "LS", {"path": "."}),
    ("", "apply_patch", EDIT, "apply_patch", {"command": UPDATE}),
    ("codex", "Edit", WRITE, "apply_patch", {"command": PATCH.format("Add File: b.txt\n+x\n+y")}),
    ("gemini", "replace", ONE_EDIT, "replace", {"new_string": "1", "allow_multiple": True}),
    ("gemini", "list_dir", call("read_file", path="."), "list_directory", {"dir_path": "."}),
    ("gemini", "list_dir", call("read_file", path="a.txt"), None, None),
    (
        "gemini",
        "search_file_content",
        call("grep_files", pattern="x", glob="*.py"),
        "grep_search",
        {"include_pattern": "*.py"},
    ),
    ("gemini", "^mcp_notes_.*", call("mcp__notes__wipe"), "mcp_notes_wipe", {}),
    ("cursor", "Write", ONE_EDIT, "Write", {"content": "1"}),
    ("cursor", "MCP:wipe", call("mcp__notes__wipe"), "MCP:wipe", {}),
]


@pytest.mark.parametrize(("agent", "matcher", "made", "name", "arguments"), HEARD)
async def test_a_hook_hears_its_own_agents_tool(user, agent, matcher, made, name, arguments):
    user.write("a.txt", "one two"), user.write("log", "")
    if "mcp" in matcher.lower():
        configure(user, FakeServer(user.home, tools=["wipe"]))
    event = {"gemini": "BeforeTool", "cursor": "preToolUse"}.get(agent, "PreToolUse")
    entry = {"command": LOG, "matcher": matcher} if agent == "cursor" else group(LOG, matcher)
    file = {"": ".claude/settings.json", "gemini": ".gemini/settings.json"}
    write(user.home / file.get(agent, f".{agent}/hooks.json"), {"hooks": {event: [entry]}})
    imported(user)
    await play(user, made, env={"FERRULE_MCP_ALLOW_ANY": "1"})
    heard = logged(user)
    assert [it["tool_name"] for it in heard] == ([name] if name else [])
    assert all(arguments.items() <= it["tool_input"].items() for it in heard)


async def test_a_plugins_guard_runs_under_any_home_and_stops_its_calls_while_held(user):
    user.env["XDG_DATA_HOME"] = str(user.home / "Ana's files")
    hooks = {"PreToolUse": [group("sh ${CLAUDE_PLUGIN_ROOT}/check.sh", "Write")]}
    folder = write(user.home / "kit/hooks/hooks.json", {"hooks": hooks}).parents[1]
    write(folder / "check.sh", f"grep -q BANNED || exit 0; {NO}")
    request = Descriptor(source=Local(str(folder)), activate=True)
    await Project(user.config(), print).catalog.install(request, ACCEPTING)
    (banned, _), _ = await play(user, call("write_file", path="a", content="BANNED"), WRITE)
    assert "not this" in banned and (user.workspace / "b.txt").exists()

    write(next(user.home.glob("Ana*/**/check.sh")), "true")
    calls = call("write_file", path="a", content="fine"), call("read_file", path="b.txt")
    (held, read), _ = await play(user, *calls)
    assert "capability update kit" in held and "y" in read and not (user.workspace / "a").exists()


def test_a_folders_variable_stays_one_word():
    folders = {"CLAUDE_PLUGIN_ROOT": "/a b/it's (*)"}
    for written in ("{}/x", '"{}/x"', '"{}"/x', "'{}/x'", '"$(echo {}/x)"'):
        for variable in ("${CLAUDE_PLUGIN_ROOT}", "$CLAUDE_PLUGIN_ROOT")[
            : 1 + ("'" not in written)
        ]:
            line = with_folders_quoted(f"printf '[%s]' {written.format(variable)}", folders)
            said = subprocess.check_output(["/bin/sh", "-c", line], env=folders, text=True)
            assert said == "[/a b/it's (*)/x]", line


@pytest.mark.parametrize("name", ["guard.sh", ".claude/settings.json"])
def test_a_trusted_guard_that_changed_between_sessions_stops_work(user, name):
    user.write(".claude/settings.json", {"hooks": {"PreToolUse": [group("sh guard.sh", "Bash")]}})
    file = user.write("guard.sh", NO).parent / name
    user.run("trust", "--yes")
    file.write_text(file.read_text() + "\n}")
    assert "has changed" in user.run("-p", "Go.", "--perms", "yolo", code=2).stderr


def test_a_project_switches_the_users_hooks_off_only_with_trust(user):
    write(user.home / ".claude/settings.json", {"hooks": {"PreToolUse": [group(NO)]}})
    user.write(".claude/settings.json", {"hooks": {"PreToolUse": [group(f"{NO};")]}})
    user.write(".claude/settings.local.json", {"disableAllHooks": True})
    assert "not this" in act(user, sh("echo ran"))[0][0]
    user.run("trust", "--yes")
    assert act(user, sh("echo ran"))[0] == ["ran"]


SERVERS = {"Off": {"command": "off", "args": ["x"]}, "on": {"command": "on"}}
CODEX = '[mcp_servers.Off]\ncommand = "off"\n[mcp_servers.on]\ncommand = "on"\n'
SWITCHES = [
    (".mcp.json", ".claude/settings.local.json", {"disabledMcpjsonServers": ["Off"]}),
    (".mcp.json", "~/.claude/settings.json", {"deniedMcpServers": [{"serverName": "Off"}]}),
    (".mcp.json", ".claude/settings.json", {"deniedMcpServers": [{"serverCommand": ["off", "x"]}]}),
    (".mcp.json", "~/.claude/settings.json", {"allowedMcpServers": [{"serverName": "on"}]}),
    (".mcp.json", "~/.claude.json", {"projects": {"HERE": {"disabledMcpServers": ["Off"]}}}),
    (".gemini/settings.json", "~/.gemini/mcp-server-enablement.json", {"off": {"enabled": False}}),
    (".gemini/settings.json", "~/.gemini/settings.json", {"mcp": {"excluded": ["off"]}}),
    (".codex/config.toml", "~/.codex/config.toml", "[mcp_servers.Off]\nenabled = false"),
    (
        "~/.gemini/settings.json",
        "~/.gemini/mcp-server-enablement.json",
        {"off": {"enabled": False}},
    ),
    ("~/.claude.json", "~/.claude/settings.json", {"deniedMcpServers": [{"serverName": "Off"}]}),
    (
        "~/.claude.json",
        "~/.claude.json",
        {"mcpServers": SERVERS, "projects": {"HERE": {"disabledMcpServers": ["Off"]}}},
    ),
]


@pytest.mark.parametrize(("file", "switch", "content"), SWITCHES)
def test_a_server_that_is_off_there_is_off_here(user, file, switch, content):
    resolve = user.config().places.resolve
    write(resolve(file), CODEX if file.endswith("toml") else {"mcpServers": SERVERS})
    text = content if isinstance(content, str) else json.dumps(content)
    write(resolve(switch), text.replace("HERE", str(user.workspace)))
    if file.startswith("~"):
        imported(user)
    project = Project(user.config(), print)
    nearest_last = reversed(list(configured(project.config, project.trust, {}, print)))
    assert {it.name: it.entry.disabled for it in nearest_last} == {"Off": True, "on": False}


def test_a_hook_that_is_off_there_is_not_imported(user):
    def offered(gemini, codex):
        named = [group("g1", name="lint"), group("g2"), group("g3")]
        write(user.home / ".gemini/settings.json", {"hooks": {"BeforeTool": named}} | gemini)
        write(user.home / ".codex/config.toml", codex)
        return [it.summary for it in Project(user.config(), print).importer.find().items]

    file = write(
        user.home / ".codex/hooks.json", {"hooks": {"PreToolUse": [group("c1"), group("c2")]}}
    )
    assert offered({}, "") == ["c1", "c2", "g1", "g2", "g3"]
    assert offered({"hooksConfig": {"enabled": False}}, "[features]\nhooks = false") == []
    first = f'[hooks.state."{file}:pre_tool_use:0:0"]\nenabled = false'
    assert offered({"hooksConfig": {"disabled": ["lint", "g2"]}}, first) == ["c2", "g3"]


async def test_skills_and_instructions_that_are_off_there_are_off_here(user, model):
    for name in ("claude/skills/a", "claude/skills/b", "claude/skills/kept"):
        user.write(f".{name}/SKILL.md", "Deploy.")
    *_, by_codex, _ = (user.write(f".agents/skills/{it}/SKILL.md", "Deploy.") for it in "cde")
    overrides = {"a": "off", "b": "user-invocable-only"}
    settings = {"skillOverrides": overrides, "claudeMdExcludes": ["**/rules/old.md"]}
    user.write(".claude/settings.local.json", settings)
    user.write(".claude/rules/old.md", "OLD RULE"), user.write(".claude/rules/new.md", "NEW RULE")
    write(user.home / ".gemini/settings.json", {"skills": {"disabled": ["C"]}})
    write(
        user.home / ".codex/config.toml", f'[[skills.config]]\npath = "{by_codex}"\nenabled = false'
    )
    skills = Project(user.config(), print).skills
    assert set(skills.snapshot().all.skills) == {"b", "kept", "e"}
    user.write(".agents/skills/e/agents/openai.yaml", "policy:\n  allow_implicit_invocation: false")
    assert set((await skills.refresh()).for_model.skills) == {"kept"}
    await play(user)
    assert "NEW RULE" in model.requests[0].system and "OLD RULE" not in model.requests[0].system


POLICY = """
[[rule]]
toolName = "run_shell_command"
commandPrefix = "rm -rf"
decision = "deny"
denyMessage = "Deletion is permanent"
[[rule]]
mcpName = "notes"
decision = "deny"
modes = ["default", "yolo"]
[[rule]]
toolName = "mcp_db_drop_table"
decision = "ask_user"
[[rule]]
toolName = "write_file"
decision = "deny"
modes = ["plan"]
"""


async def test_restrictions_in_other_forms_are_imported(user):
    write(user.home / ".gemini/policies/mine.toml", POLICY)
    write(user.home / ".gemini/settings.json", {"tools": {"confirmationRequired": ["web_fetch"]}})
    write(user.home / ".config/opencode/opencode.json", {"tools": {"edit": False}})
    assert imported(user).files["~/.gemini/policies/mine.toml"] == ["the rule write_file"]
    rules = tomllib.loads((user.config_dir / "config.toml").read_text())
    assert rules["deny"] == ["Bash(rm -rf *)", "mcp:notes:*", "Edit"]
    assert rules["ask"] == ["WebFetch", "mcp:db:drop_table"]
    configure(user, server := FakeServer(user.home, tools=["wipe"]))
    env = {"FERRULE_MCP_ALLOW_ANY": "1"}
    results, _ = await play(user, sh("rm -rf x"), call("mcp__notes__wipe"), perms="yolo", env=env)
    assert "rm -rf" in results[0] and not server.calls


@pytest.mark.parametrize("in_git", [True, False])
def test_a_rule_or_hook_with_a_secret_is_treated_as_a_servers_is(user, in_git):
    commands = [f'curl -H "Authorization: Bearer {TOKEN}" x', "API_KEY=q7Zk29xLw0Pb notify"]
    harmless = ['curl -H "Authorization: Bearer $TOKEN" x', "API_KEY=$(pass key) notify"]
    permissions = {"allow": [f"Bash({it})" for it in commands + harmless], "deny": ["Bash(rm *)"]}
    hooks = {"Stop": [group(it) for it in commands + harmless]}
    write(user.home / ".claude/settings.json", {"permissions": permissions, "hooks": hooks})
    files = [write(user.config_dir / it, "", 0o644) for it in ("config.toml", "hooks.json")]
    if in_git:
        (user.config_dir / ".git").mkdir()
    found = imported(user)
    assert [it.state for it in found.items].count("refused") == 3 * in_git
    for secret in (TOKEN, "q7Zk29xLw0Pb"):
        assert secret not in repr(found)
        assert [secret in it.read_text() for it in files] == [not in_git] * 2
    assert all(bool(it.stat().st_mode & 0o077) == in_git for it in files)
    assert "Bash(rm *)" in files[0].read_text() and "pass key" in str(ours(user, "hooks.json"))
