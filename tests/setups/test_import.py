"""`ferrule import`, and other agents' files in a project."""

import json
import tomllib

import pytest

from ferrule.config.document import parse_json
from tests.support.mcp import FakeServer, configure, simple_entry
from tests.support.model import call
from tests.support.user import write
from tests.system.calls import act, sh
from tests.tui.pilot import launch

KEY = "literal-key-0123456789"


def files_of(folder):
    return {
        it: it.read_bytes() for it in folder.rglob("*") if it.is_file() and "ferrule" not in str(it)
    }


def ours(user, name="mcp.json"):
    return parse_json((user.config_dir / name).read_text("utf-8-sig"), name)


@pytest.fixture
def agents(user):
    home, server = user.home, simple_entry("ping")
    local = {"local": server | {"env": {"API_KEY": KEY}}}
    projects = {
        str(user.workspace): {"mcpServers": local},
        "/gone": {"mcpServers": {"old": server}},
    }
    write(home / ".claude.json", {"mcpServers": {"notes": server}, "projects": projects})
    write(
        home / ".codex/config.toml",
        '[mcp_servers.notes]\ncommand = "other"\ndisabled_tools = ["wipe"]\nenv_vars = ["A"]\n'
        '[mcp_servers.web]\nurl = "http://127.0.0.1:1/mcp"\n'
        'bearer_token_env_var = "T"\nrequired = true',
    )
    write(home / ".cursor/mcp.json", {"mcpServers": {"notes": server}})
    gemini = {"command": "g", "env": {"K": "$G_KEY"}, "includeTools": ["a"], "timeout": 5000}
    write(home / ".gemini/settings.json", {"mcpServers": {"g": gemini}, "mcp": {"excluded": ["g"]}})
    opencode = {"type": "local", "command": ["o", "x"], "environment": {"K": "{env:O_KEY}"}}
    write(
        home / ".config/opencode/opencode.json",
        {"mcp": {"o": opencode}, "tools": {"o_wipe": False}},
    )
    editor = {"type": "stdio", "command": "v", "env": {"K": "${input:api-key}"}}
    write(home / ".config/Code/User/mcp.json", {"servers": {"v": editor}, "inputs": []})


def test_it_finds_shows_and_adopts_each_agents_servers_once(user, agents):
    before = files_of(user.home)
    shown = user.run("import").stdout + json.dumps(user.json("import"))
    assert "codex:notes-codex" in shown and "web.required" in shown and KEY not in shown
    assert not user.config_dir.exists()
    assert "~/.codex/config.toml: not imported" in user.run("doctor", code=None).stdout
    user.run("import", "--yes")
    servers = ours(user)["mcpServers"]
    assert list(servers) == ["notes", "notes-codex", "web", "g", "o", "v"]
    assert servers["notes-codex"] == {
        "command": "other",
        "env": {"A": "${A:-}"},
        "excludeTools": ["wipe"],
    }
    assert servers["web"]["headers"] == {"Authorization": "Bearer ${T}"}
    assert [servers[it]["env"]["K"] for it in "gov"] == ["${G_KEY:-}", "${O_KEY}", "${API_KEY}"]
    assert (
        servers["g"]["includeTools"],
        servers["g"]["timeout_sec"],
        servers["g"]["disabled"],
    ) == (["a"], 5, True)
    assert servers["o"]["excludeTools"] == ["wipe"]
    written = (user.config_dir / "mcp.json").read_bytes()
    assert user.json("import", "--yes")["imported"] == []
    assert (user.config_dir / "mcp.json").read_bytes() == written and files_of(user.home) == before
    assert not list(user.workspace.iterdir())
    assert (user.config_dir / "mcp.json").stat().st_mode & 0o077 == 0


def test_a_projects_server_stays_its_own_and_needs_approval(user, agents):
    user.run("import", "--only", "claude:local")
    assert "ferrule mcp approve local" in act(user)[1]
    user.run("mcp", "approve", "local", "--yes")
    assert act(user, call("mcp__local__ping"))[0] == ["ping {}"]
    assert "No MCP servers" in user.run("mcp", "list", "-w", user.home).stdout


def test_no_secret_goes_into_a_config_folder_under_git(user, agents):
    (user.home / ".config/.git").mkdir()
    assert "claude:local" not in user.json("import", "--yes")["imported"]
    assert KEY not in (user.config_dir / "mcp.json").read_text()


@pytest.mark.parametrize(
    "old",
    [
        "// mine\n",
        '\ufeff{ // mine\r\n "mcpServers": {"a": {"command": "a", "args": ["mcpServers"]},},\r\n}',
        '{/* mine */ "servers": {"a": {"command": "a"}}}',
        '{"a": {"command": "a"} // mine\n}',
    ],
)
def test_the_users_own_file_keeps_all_that_it_has(user, agents, old):
    file = write(user.config_dir / "mcp.json", old)
    user.run("import", "--only", "cursor:notes")
    assert "mine" in file.read_text() and file.read_text().count('"a"') == old.count('"a"')
    assert {it["state"] for it in user.json("import")["items"] if it["name"] == "notes"} == {
        "imported"
    }


def test_rules_come_with_the_restrictions_beside_them(user):
    home = user.home
    write(user.config_dir / "config.toml", '# mine\nallow = ["make"]\n[table]\na = 1\n')
    write(
        home / ".claude/settings.json",
        {"permissions": {"allow": ["Bash(a:*)"], "deny": ["Read(/x)"]}},
    )
    write(
        home / ".codex/rules/default.rules",
        'prefix_rule(pattern=["b", ["c", "d"]])\nprefix_rule(pattern=["e"], decision="forbidden")',
    )
    write(
        home / ".cursor/cli-config.json",
        {"permissions": {"allow": ["Shell(f)"], "deny": ["Write(*.key)"]}},
    )
    write(home / ".gemini/settings.json", {"tools": {"allowed": ["run_shell_command(g h)", "odd"]}})
    write(
        home / ".config/opencode/opencode.jsonc",
        {"permission": {"bash": {"*": "ask", "i *": "allow", "j *": "deny"}}},
    )
    write(
        home / ".config/Code/User/settings.json",
        {"chat.tools.terminal.autoApprove": {"k": True, "/l/": True}},
    )
    assert "Not supported: the rule odd" in user.run("import", "--yes").stdout
    text = (user.config_dir / "config.toml").read_text()
    assert "# mine" in text and tomllib.loads(text) == {
        "allow": [
            "make",
            "Bash(a:*)",
            "b c",
            "b d",
            "Bash(f *)",
            "Bash(g h *)",
            "Bash(i *)",
            "Bash(k *)",
        ],
        "deny": [f"Read(/{home}/.claude/x)", "e", "write:*.key", "Bash(j *)"],
        "table": {"a": 1},
    }
    assert user.json("import", "--yes")["imported"] == []


def test_hooks_keep_guarding_in_their_own_words(user, backend):
    def group(command, **more):
        return [{"hooks": [{"type": "command", "command": command}], **more}]

    write(user.config_dir / "hooks.json", {"PreToolUse": ["true"]})
    write(user.home / ".claude/settings.json", {"hooks": {"PreToolUse": group("echo >> log")}})
    write(
        user.home / ".codex/hooks.json",
        {"hooks": {"PreToolUse": group("grep -q one && exit 2; true")}},
    )
    gemini = group("grep run_shell_command | grep -q two && exit 2; true", matcher="run_shell.*")
    write(
        user.home / ".gemini/settings.json", {"hooks": {"BeforeTool": gemini, "AfterModel": gemini}}
    )
    script = """import json, sys
command = json.load(sys.stdin)["command"]
print(json.dumps({"permission": "deny" if "three" in command else "allow"}))"""
    write(user.home / ".cursor/hooks/g.py", script)
    cursor = {"beforeShellExecution": [{"command": "python3 ./hooks/g.py"}]}
    write(user.home / ".cursor/hooks.json", {"version": 1, "hooks": cursor})
    assert "the hook for AfterModel" in user.run("import", "--yes").stdout
    assert user.json("import", "--yes")["imported"] == []
    lines = ["echo one", "echo two", "echo three", "echo four", "touch five"]
    results, _ = act(user, *map(sh, lines), flags=())
    assert all("hook" in it for it in results[:3]) and results[3] == "four"
    assert "needs approval" in results[4] and (user.workspace / "log").read_text() == "\n" * 5


@pytest.mark.parametrize("name", [".cursor/mcp.json", ".codex/config.toml"])
def test_a_projects_file_is_read_after_trust(user, name):
    entry = simple_entry("ping")
    toml = "[mcp_servers.notes]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in entry.items())
    user.write(name, toml if name.endswith("toml") else {"mcpServers": {"notes": entry}})
    user.env["FERRULE_MCP_ALLOW_ANY"] = "1"
    assert name in act(user)[1] and f"{name}: held" in user.run("doctor", code=None).stdout
    user.run("trust", "--yes")
    assert act(user, call("mcp__notes__ping"))[0] == ["ping {}"]


def test_pasted_variables_are_filled_in(user):
    env = {"A": "$ONE", "B": "{env:TWO}", "C": "pa$SWORD"}
    line = 'echo "$A $B $C" > "$0"; exec "$@"'
    server = FakeServer(user.home).entry
    args = ["-c", line, str(user.home / "seen"), server["command"], *server["args"]]
    configure(user, notes={"command": "sh", "args": args, "env": env})
    user.run("mcp", "list", env={"ONE": "1", "TWO": "2"}, code=None)
    assert (user.home / "seen").read_text() == "1 2 pa$SWORD\n"


def test_doctor_names_what_has_no_effect(user):
    user.write(".claude/settings.json", {"env": {}, "permissions": {"defaultMode": "plan"}})
    user.write("opencode.json", {"permission": {"bash": "deny"}})
    user.write(".cursorignore", "x")
    write(user.home / ".gemini/settings.json", "{,")
    said = user.run("doctor", code=None).stdout
    assert "No effect: env, permissions.defaultMode" in said and "No effect: permission." in said
    assert ".cursorignore: not read" in said and "settings.json, line 1: not valid JSON" in said


@pytest.mark.anyio
async def test_the_first_start_offers_it_once(user):
    write(
        user.home / ".cursor/mcp.json",
        {"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}},
    )
    async with launch(user) as ui:
        for title, key in (
            ("Import 2 items", "c"),
            ("Import cursor:a?", "n"),
            ("Import cursor:b?", "y"),
        ):
            await ui.asked(title)
            await ui.press(key)
        await ui.sees("Imported 1 item")
        assert not ui.app.project.importer.is_first_offer()
    assert list(ours(user)["mcpServers"]) == ["b"]
