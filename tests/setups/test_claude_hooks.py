"""Hooks in Claude Code's form behave as they do there."""

import json

import pytest

from ferrule.catalog.storage.assigned import Assigned
from ferrule.contracts.setup import Bundle
from tests.support.mcp import FakeServer, configure
from tests.support.model import call, say
from tests.support.user import command, turn, write
from tests.system.calls import act, sh

NO = "echo not this >&2; exit 2"
LOG = "cat >> log"


def group(command, matcher="", **more):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}


def copied(user, **events):
    write(user.config_dir / "hooks.json", {"hooks": events})


def prints(specific=None, **answer):
    answer |= {"hookSpecificOutput": specific} if specific else {}
    return f"echo '{json.dumps(answer)}'"


def logged(user):
    return [json.loads(line) for line in (user.workspace / "log").read_text().splitlines()]


def made(user):
    return sorted(it.name for it in user.workspace.glob("made*"))


def test_a_projects_guard_is_held_then_blocks(user):
    settings = {"hooks": {"PreToolUse": [group("sh guard.sh", "Bash")]}}
    user.write(".claude/settings.json", settings)
    user.write("guard.sh", NO)
    assert ".claude/settings.json are held" in act(user, sh("touch made1"))[1]
    assert [it["state"] for it in user.json("trust", "--list")] == ["new"]
    assert NO in user.run("trust", "--yes").stdout
    user.write(".claude/settings.json", settings | {"model": "opus"})
    assert "not this" in act(user, sh("touch made2"))[0][0]
    assert made(user) == ["made1"]


@pytest.mark.parametrize(
    "change", [("guard.sh", "true", "false"), (".claude/settings.json", "hooks", "x")]
)
def test_the_agent_cannot_switch_a_guard_off(user, model, change):
    user.write(".claude/settings.json", '{"hooks": {"PreToolUse": ["sh guard.sh"]}}')
    user.write("guard.sh", "true")
    user.run("trust", "--yes")
    path, old, new = change
    model.script(call("edit_file", path=path, old_string=old, new_string=new), sh("touch made"))
    assert "has changed" in user.run("-p", "Go.", "--perms", "yolo", code=2).stderr
    assert not made(user)


def test_one_that_was_also_copied_runs_once(user):
    events = {"PreToolUse": [group(LOG)]}
    write(user.home / ".claude/settings.json", {"hooks": events, "model": "opus"})
    copied(user, **events)
    act(user, sh("true"))
    assert len(logged(user)) == 1


def test_its_answers(user, model, backend):
    safe = {"permissionDecision": "allow", "updatedInput": {"command": "touch made-safe"}}
    copied(user, PreToolUse=[group(prints(safe))])
    act(user, sh("touch made"), flags=())
    moved = {"updatedInput": {"file_path": "made-moved", "content": "x"}}
    copied(user, PreToolUse=[group(prints(moved))])
    act(user, call("write_file", path="made", content="x"))
    copied(user, PreToolUse=[group(prints({"permissionDecision": "ask"}))])
    assert "Nobody can be asked" in act(user, sh("touch made"))[0][0]
    for event in ("PreToolUse", "PostToolUse"):
        copied(user, **{event: [group(prints(**{"continue": False, "stopReason": "enough"}))]})
        model.script(sh(f"touch made-{event}"))
        assert "enough" in user.run("-p", "Go.", "--perms", "yolo", code=2).stderr
    copied(user, UserPromptSubmit=[group(prints(decision="block", reason="not today"))])
    assert "not today" in user.run("-p", "Go.", code=2).stderr
    assert made(user) == ["made-PostToolUse", "made-moved", "made-safe"]


def test_matchers_and_tool_names(user):
    configure(user, server := FakeServer(user.home, tools=["wipe"]))
    user.env["FERRULE_MCP_ALLOW_ANY"] = "1"
    by_name = 'grep -q \'"tool_name": "mcp__notes__wipe"\' && exit 2; true'
    calls = (
        sh("true"),
        call("mcp__notes__wipe"),
        call("task", prompt="Go."),
        call("glob_files", pattern="*"),
    )
    groups = [group(NO, it) for it in ("Edit, Bash", "^mcp__", "Agent", "Glo")]
    copied(user, PreToolUse=groups)
    assert ["not this" in it for it in act(user, *calls)[0]] == [True, True, True, False]
    copied(user, PreToolUse=[group(by_name), group(NO, "lo.")])
    assert [it[:6] for it in act(user, *calls[1::2])[0]] == ["Denied"] * 2 and not server.calls


def test_it_sees_its_folder_and_writes_its_log(user, backend):
    write(user.home / ".claude/hooks/list.txt", "forbidden\n")
    guard = f'#!/bin/sh\nif grep -qf "$(dirname "$0")/list.txt"; then {NO}; fi'
    write(user.home / ".claude/hooks/g.sh", guard, 0o755)
    copied(user, PreToolUse=[group("~/.claude/hooks/g.sh"), group("cat >> ~/.claude/audit.log")])
    (first, second), said = act(user, sh("echo forbidden"), sh("echo fine"))
    assert "not this" in first and second == "fine" and "may fail" not in said
    assert len((user.home / ".claude/audit.log").read_text().splitlines()) == 2
    write(user.home / "bin/log.py", "import os; open(os.path.expanduser('~/x'), 'a')")
    copied(user, PreToolUse=[group("python3 ~/bin/log.py")])
    assert "may fail to write its files" in act(user)[1]


@pytest.mark.parametrize(
    "hook",
    [
        {"command": "python3", "args": ["-c", "raise SystemExit(2)", "${CLAUDE_PROJECT_DIR}"]},
        {"command": "[[ a == a ]] && exit 2", "shell": "bash", "statusMessage": "Checking"},
        {"command": "sleep 5.2; exit 2"},
    ],
)
def test_args_shell_and_the_default_timeout(user, hook):
    copied(user, PreToolUse=[group(**hook)])
    (result,), said = act(user, sh("true"))
    assert result.startswith("Denied") and "unknown key" not in said


def test_if_narrows_a_hook(user):
    conditions = ["Bash(git push *)", "Edit(*.lock)"]
    copied(user, PreToolUse=[group(NO, **{"if": it}) for it in conditions])
    lines = ["true && A=1 git push origin", "git $X", "git status", "echo a.lock"]
    writes = [call("write_file", path=it, content="") for it in ("a.lock", "a.txt")]
    denied = [it.startswith("Denied") for it in act(user, *map(sh, lines), *writes)[0]]
    assert denied == [True, True, False, False, True, False]


def test_context_reaches_the_model(user, model):
    copied(
        user,
        SessionStart=[
            group(prints({"additionalContext": "from the start"}), "startup"),
            group("echo resumed", "resume"),
        ],
        UserPromptSubmit=[group("echo with the prompt"), {"command": prints(context="our own")}],
        PostToolUse=[group(prints(decision="block", reason="lint it", systemMessage="for you"))],
    )
    (result,), said = act(user, sh("echo ran"))
    assert all(
        it in model.requests[0].last for it in ("from the start", "with the prompt", "our own")
    )
    assert "resumed" not in model.requests[0].text
    assert result.startswith("ran") and "lint it" in result and "for you" in said
    model.script("Again.")
    user.run("-c", "-p", "More.")
    assert "resumed" in model.requests[-1].last


def test_exit_2_after_a_call_or_at_the_start_loses_nothing(user):
    copied(
        user,
        SessionStart=[group("echo at start >&2; exit 2")],
        PostToolUse=[group(NO)],
        PostToolUseFailure=[group(LOG)],
    )
    (good, bad), said = act(user, sh("echo $((6 * 1111))"), sh("false"))
    assert "6666" in good and "not this" in good and "not this" not in bad and "at start" in said
    assert [it["tool_input"]["command"] for it in logged(user)] == ["false"]


def test_a_result_can_be_replaced(user):
    copied(user, PostToolUse=[group(prints({"updatedToolOutput": {"stdout": "masked"}}))])
    assert act(user, sh("echo plain"))[0] == ["masked"]


def test_stop_hooks_know_that_they_have_spoken_and_subagents_are_told(user, model):
    once = f"grep -q '\"stop_hook_active\": true' || {{ {NO}; }}"
    start = group(prints({"additionalContext": "for the child"}), "general-purpose")
    copied(user, Stop=[group(once)], SubagentStart=[start], SubagentStop=[group(once)])
    model.script(call("task", prompt="Go."), say("A.").because("child"), "B.")
    model.script(say("C.").because("parent"), "D.")
    assert user.run("-p", "Go.").stdout.strip().endswith("D.")
    assert "for the child" in model.requests[1].last and model.requests[3].last == "B."


@pytest.mark.anyio
async def test_pre_compact_can_refuse(user, model):
    copied(user, PreCompact=[group(f"{LOG}; {NO}", "manual")])
    model.script("Done.")
    async with user.session() as session:
        await turn(session, "Go.")
        assert "not this" in await command(session, "/compact the plan")
    assert (
        logged(user)[0].items() >= {"trigger": "manual", "custom_instructions": "the plan"}.items()
    )


@pytest.mark.anyio
async def test_a_bundles_hooks_have_its_folders(user, model, backend, monkeypatch):
    root, data = user.home / "kit", user.home / "kit-data"
    write(root / "hello.txt", "from the kit")
    line = 'cat "${CLAUDE_PLUGIN_ROOT}/hello.txt" | tee "$CLAUDE_PLUGIN_DATA/seen"'
    text = json.dumps({"hooks": {"SessionStart": [group(line, **{"async": False})]}})
    bundle = Bundle(name="kit", root=root, data=data, hooks=((root / "hooks.json", text),))
    monkeypatch.setattr(Assigned, "hooked_bundles", lambda _: [bundle])
    model.script("Done.")
    async with user.session() as session:
        await turn(session, "Go.")
    assert "from the kit" in model.requests[0].last and (data / "seen").exists()


def test_a_background_hook_blocks_nothing_and_doctor_names_the_rest(user):
    events = {
        "PreToolUse": [group(f"{LOG}; exit 2", **{"async": True})],
        "FileChanged": [group(LOG)],
    }
    write(user.home / ".claude/settings.json", {"hooks": events})
    assert act(user, sh("echo ran"))[0] == ["ran"] and len(logged(user)) == 1
    assert "No effect: FileChanged" in user.run("doctor", code=None).stdout
