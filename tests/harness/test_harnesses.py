import json
import sys

import pytest

from tests.support.model import call
from tests.support.user import write
from tests.system.calls import act, need_sandbox

PROMPT = "--help {cwd} $(touch x) 'two words'"
ECHO = f"""#!{sys.executable}
import json, os, sys
print(json.dumps({{"argv": sys.argv[1:], "stdin": sys.stdin.read(), "env": sorted(os.environ)}}))
"""


@pytest.fixture
def install(user):
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    return lambda name, text=ECHO: write(user.home / "bin" / name, text, 0o755)


def engines(user, **entries):
    write(user.config_dir / "harnesses.json", entries)


NO_COMMITS = ["--no-auto-commits", "--no-dirty-commits", "--no-gitignore"]


def shell(script, **fields):
    return {"bin": "sh", "argv": ["-c", script], **fields}


def run(engine, prompt=PROMPT, **arguments):
    return call("harness_run", engine=engine, prompt=prompt, **arguments)


def test_presets_pass_the_prompt_safely_and_ask_for_edits(user, install):
    expected = {
        "claude": ["-p", "--permission-mode", "acceptEdits", "--", PROMPT],
        "codex": ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "--", PROMPT],
        "gemini": ["--approval-mode", "auto_edit", f"--prompt={PROMPT}"],
        "opencode": ["run"],
        "aider": ["--no-git", "--yes-always", *NO_COMMITS, f"--message={PROMPT}"],
        "crush": ["run", "--quiet", "--", PROMPT],
        "pi": ["-p"],
        "goose": ["run", "-t", PROMPT],
    }
    for name in expected:
        install(name)
    results, _ = act(user, *map(run, expected), env={"ANTHROPIC_API_KEY": "k"})
    seen = dict(zip(expected, map(json.loads, results), strict=True))
    assert {name: it["argv"] for name, it in seen.items()} == expected
    assert [name for name, it in seen.items() if it["stdin"] == PROMPT] == ["opencode", "pi"]
    assert "GEMINI_CLI_TRUST_WORKSPACE" in seen["gemini"]["env"]
    assert "ANTHROPIC_API_KEY" not in seen["claude"]["env"]


def test_aider_keeps_git_in_a_repository_and_gemini_is_told_to_get_a_key(user, install):
    (user.workspace / ".git").mkdir()
    install("aider")
    gemini = user.write("gemini", "#!/bin/sh\necho IneligibleTierError >&2; exit 1", 0o755)
    engines(user, gemini={"bin": str(gemini)})
    (aider, failed), _ = act(user, run("aider"), run("gemini"))
    assert json.loads(aider)["argv"][:4] == ["--yes-always", *NO_COMMITS]
    assert '{"env": ["GEMINI_API_KEY"]}' in failed


def test_listing_overrides_and_bad_entries(user, install):
    install("mine")
    engines(
        user,
        pi={"bin": "mine", "env": ["OPENAI_API_KEY"]},
        here={"bin": "mine", "argv": ["{cwd}", "<{prompt}>"]},
        gone={"bin": "absent-program"},
        bad={"argv": "x"},
    )
    calls = call("harness_list"), run("pi"), run("here"), run("gone"), run("bad")
    results, stderr = act(user, *calls, env={"OPENAI_API_KEY": "k", "OTHER": "o"})
    assert {"pi: installed", "here: installed", "gone: not installed"} < {*results[0].splitlines()}
    pi = json.loads(results[1])
    assert pi["argv"] == ["-p"] and "OPENAI_API_KEY" in pi["env"] and "OTHER" not in pi["env"]
    assert json.loads(results[2])["argv"] == [str(user.workspace), f"<{PROMPT}>"]
    assert "not installed" in results[3] and "no engine 'bad'" in results[4] and "'bad'" in stderr


def test_output_is_picked_bounded_or_withheld(user):
    engines(
        user,
        picked=shell("""echo '{"text": "second", "output": "first"}'""", output="json"),
        flood=shell("seq 2000000"),
        leak=shell(f"seq 30000; echo ghp_{'a1' * 18}; seq 30000"),
        slow=shell("echo begun; sleep 200"),
        crash=shell("echo why >&2; kill -SEGV $$"),
    )
    calls = run("picked"), run("flood"), run("leak"), run("slow", timeout_sec=1), run("crash")
    results, _ = act(user, *calls)
    assert results[0] == "first"
    (saved,) = (it for it in user.state_dir.rglob("*") if it.is_file() and str(it) in results[1])
    text = saved.read_text()
    assert text.startswith("1\n2\n") and text.endswith("2000000") and 60_000 < len(text) < 60_100
    assert "withheld" in results[2] and "29999" not in results[2]
    assert results[3] == "begun\n[Timed out after 1 s]"
    assert "why" in results[4] and "Exit status 139" in results[4]


def test_it_is_confined_to_what_it_declares(user):
    need_sandbox(user)
    hidden = write(user.home / "private/agent", "#!/bin/sh\necho ran", 0o755)
    script = "touch edited ~/.mine/state ~/other"
    engines(user, mine=shell(script, writable=["~/.mine"]), hidden={"bin": str(hidden)})
    results, _ = act(user, run("mine"), run("hidden"))
    assert (user.workspace / "edited").exists() and (user.home / ".mine/state").exists()
    assert not (user.home / "other").exists()
    assert f"FERRULE_SANDBOX_EXTRA_RO={hidden.parent}" in results[1]
    env = {"FERRULE_SANDBOX_EXTRA_RO": str(hidden.parent)}
    assert act(user, run("hidden"), env=env)[0] == ["ran"]


def test_workspace_engines_need_trust_and_permission(user):
    user.write(".ferrule/harnesses.json", {"ours": {"bin": "sh", "argv": ["agent.sh"]}})
    user.write("agent.sh", "echo >> marks")
    yolo = ("--perms", "yolo")
    assert "ferrule trust" in act(user, run("ours"), flags=yolo)[1]
    user.run("trust", "--yes")
    assert "--allow harness:ours" in act(user, run("ours"), flags=())[1]
    change = call("edit_file", path="agent.sh", old_string="echo", new_string="echo changed")
    act(user, run("ours"), change, run("ours"), flags=yolo)
    assert (user.workspace / "marks").read_text() == "\n"


def test_the_off_switch_removes_both_tools(user):
    results, _ = act(user, call("harness_list"), run("pi"), env={"FERRULE_HARNESS": "0"})
    assert all("no tool named" in result for result in results)
