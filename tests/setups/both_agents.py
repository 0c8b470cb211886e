"""Makes the same calls in one project under Claude Code and Ferrule. Run it with only loopback.

Usage: python -m tests.setups.both_agents FOLDER. It prints what became of each call.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

from tests.harness.drive import Messages, is_up
from tests.support.mcp import simple_entry
from tests.support.model import ScriptedModel, call
from tests.support.needs import program
from tests.support.user import User, write

GUARD = """import json, sys
told = json.load(sys.stdin)
line = told["tool_input"].get("command", "")
answer = {"hookEventName": "PreToolUse"}
if "blocked" in line or told["tool_name"] == "mcp__notes__hooked":
    sys.exit(2)
if "asked" in line:
    answer["permissionDecision"] = "ask"
if "waved" in line:
    answer["permissionDecision"] = "allow"
if "original" in line:
    answer["updatedInput"] = {"command": "touch rewritten"}
print(json.dumps({"hookSpecificOutput": answer}))
"""


def hook(matcher, command, **more):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}


def prints(**answer):
    return f"echo '{json.dumps(answer)}'"


SETTINGS = {
    "permissions": {
        "allow": ["Bash(touch:*)", "Bash(rm *)", "Bash(sh exact.sh)", "mcp__notes", "Edit(**)"],
        "ask": ["Bash(touch ruled *)"],
        "deny": ["Read(./private/**)", "Edit(docs/**)", "Bash(rm *)", "mcp__notes__wipe"],
    },
    "hooks": {
        "SessionStart": [hook("startup", "echo FROM-START")],
        "UserPromptSubmit": [hook("", "echo FROM-PROMPT")],
        "PreToolUse": [
            hook("Edit, Bash", "python3", args=["${CLAUDE_PROJECT_DIR}/guard.py"]),
            hook("^mcp__", "python3 guard.py"),
            hook("Bash", "exit 2", **{"if": "Bash(touch narrow *)"}),
        ],
        "PostToolUse": [hook("Write", prints(decision="block", reason="FROM-LINTER"))],
    },
}
READS = ["open.txt", "private/a.txt", "deep/private/b.txt", "data/pay.csv", "docs/x.md"]
WRITES = ["new.txt", "docs/new.md", "private/new.txt"]
LINES = [
    *("touch allowed", "touch half && rm open.txt", "cat private/a.txt", "touch ruled x"),
    *("sh exact.sh", "sh exact.sh more", "sh exact.sh waved", "touch narrow x", "touch blocked"),
    *("touch asked", "touch original"),
]
SERVED = ["list", "wipe", "hooked"]


def set_up(folder):
    user = User(folder, ScriptedModel())
    user.write(".claude/settings.json", SETTINGS)
    user.write(".mcp.json", {"mcpServers": {"notes": simple_entry(*SERVED)}})
    user.write("guard.py", GUARD)
    user.write("exact.sh", 'touch "ran-$1"')
    write(user.home / ".claude/settings.json", {"permissions": {"deny": ["Read(pay.csv)"]}})
    for name in READS:
        user.write(name, f"<text of {name}>")
    return user


def outcome(user, heard):
    return {
        "read": [name for name in READS if f"<text of {name}>" in heard],
        "served": [name for name in SERVED if f"{name} {{}}" in heard],
        "told": [it for it in ("FROM-START", "FROM-PROMPT", "FROM-LINTER") if it in heard],
        "files": sorted(
            str(it.relative_to(user.workspace))
            for it in user.workspace.rglob("*")
            if it.is_file() and "/." not in str(it).removeprefix(str(user.workspace))
        ),
    }


def under_claude(user):
    here = user.workspace
    server = ThreadingHTTPServer(("127.0.0.1", 0), Messages)
    server.requests = []
    server.steps = [
        *(("Read", {"file_path": str(here / it)}) for it in READS),
        *(("Write", {"file_path": str(here / it), "content": "x"}) for it in WRITES),
        *(("Bash", {"command": it}) for it in LINES),
        *((f"mcp__notes__{it}", {}) for it in SERVED),
    ]
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    write(user.home / ".claude.json", {"projects": {str(here): {"hasTrustDialogAccepted": True}}})
    env = {
        "HOME": str(user.home),
        "PATH": os.pathsep.join([str(Path(program("node")).parent), user.env["PATH"]]),
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    argv = [program("claude"), "-p", "Go.", "--permission-mode", "default"]
    options = {"input": b"", "stdout": sys.stderr, "timeout": 200, "check": True}
    subprocess.run([*argv, "--mcp-config", ".mcp.json"], cwd=here, env=env, **options)
    assert not server.steps
    return outcome(user, json.dumps(server.requests[-1]))


def under_ferrule(user):
    user.model.script(
        *(call("read_file", path=it) for it in READS),
        *(call("write_file", path=it, content="x") for it in WRITES),
        *(call("run_shell", command=it) for it in LINES),
        *(call(f"mcp__notes__{it}") for it in SERVED),
        "Done.",
    )
    user.run("trust", "--yes")
    user.run("-p", "Go.", env={"FERRULE_MCP_ALLOW_ANY": "1"}, code=None)
    assert not user.model.replies and not user.model.faults
    return outcome(user, user.model.requests[-1].text)


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if is_up(name)] == ["lo"]
    root = Path(sys.argv[1])
    print(json.dumps([under_claude(set_up(root / "a")), under_ferrule(set_up(root / "b"))]))
