"""A guard that cannot run, or whose verdict is unclear, lets nothing through."""

import pytest

from ferrule.contracts.events import Notice
from ferrule.features.hooks.verdict import read_verdict
from tests.hooks.test_hooks import hooks, prints
from tests.support.model import call
from tests.support.user import turn, write
from tests.system.calls import act, sh

GUARD = '"command": "true", "on_error": "block"'
WRITE = call("write_file", path="mark", content="x")


async def attempt(user, *, answers=(), interactive=False, reply=WRITE):
    """Whether the call went through, and all that the user was told."""
    user.model.script(reply, "Done.")
    async with user.session(interactive=interactive) as session:
        events = await turn(session, "Go.", answers)
        past = session.events(0)
        told = [events.end.error or "", *(it.explain() for it in events.end.denied)]
        async for event in past:
            told += [event.text] if isinstance(event, Notice) else []
            if event.id == events.end.id:
                break
    return (user.workspace / "mark").exists(), "\n".join(told)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f'{{"PreToolUse": [{{{GUARD},\n"timeout_sec": "10s"}}]}}', "timeout_sec is '10s', but"),
        (f'{{"PreToolUse": [{{{GUARD},\n"matcher": "*_shell"}}]}}', "a regular expression"),
        (f'{{"PreToolUse": [{{{GUARD}\n"matcher": "x"}}]}}', "a comma"),
        (f'{{"PreToolUse": [{{{GUARD},\n"on_error": "warn"}}]}}', "given twice"),
        ('{"PreToolUse": [{"command": "exit 2",\n"command": "true"}]}', "given twice"),
        ('{"PreToolUse": [{"command": "true",\n"on_error": "deny"}]}', "allow or block"),
        ('{"PreToolUse": [{"command": "true",\n"on_eror": "block"}]}', "write on_error"),
        (f'{{\n"PreToolUs": [{{{GUARD}}}]}}', "Did you mean 'PreToolUse'"),
        ('{"PostToolUse":\n[{"on_error": "block"}]}', "command is missing"),
        (f'{{"PreToolUse": [{{"hooks": [{{{GUARD},\n"type": "prompt"}}]}}]}}', "must be command"),
        (b'{"Stop": [],\n"caf\xe9": []}', "not UTF-8"),
    ],
)
async def test_a_guard_that_cannot_be_read_stops_the_call(user, text, said):
    write(user.config_dir / "hooks.json", text)
    ran, told = await attempt(user)
    assert not ran and said in told and "hooks.json, line 2" in told


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "exit 1", "on_error": "BLOCK "},
        {"command": "exit 1", "onError": "block", "timeout_sec": None, "matcher": None},
        {"command": "exit 2", "matcher": "run_shell | write_file", "timeout_sec": "9"},
        {"command": "exit 2", "matcher": " Bash, Write "},
    ],
)
async def test_harmless_variants_load(user, entry):
    hooks(user, PreToolUse=[entry])
    ran, told = await attempt(user)
    assert not ran and "hook `exit" in told and "line" not in told.replace(str(user.home), "")


async def test_both_lists_of_a_repeated_event_run_and_need_trust(user):
    user.write("first.sh", "true")
    user.write(".ferrule/hooks.json", '{"PreToolUse": ["sh first.sh"], "PreToolUse": ["true"]}')
    user.run("trust", "--yes")
    user.write("first.sh", "exit 2")
    assert user.json("trust", "--list")[0]["state"] == "changed"
    user.run("trust", "--yes")
    ran, told = await attempt(user)
    assert not ran and "given twice" in told


@pytest.mark.parametrize(
    "printed",
    [
        '{"decision": "DENY"}',
        'checking...\n{"decision": "deny"}\ndone',
        '\ufeff{\n  "Decision": " Block "\n}',
        '{"decision": "deny", "decision": "allow"}',
        '{"decision": "deny"}\n{"decision": "allow"}',
        '{"decision": "allow", "hookSpecificOutput": {"permissionDecision": "deny"}}',
        '{"decision": "reject"}',
        '{"decision": false}',
        '{"continue": false}',
        "{'decision': 'deny'}",
        "{decision: deny}",
        '{"decision": "deny", "reason": "a "quoted" word"}',
        '{"rewrite": "ls"}',
        "DENY",
    ],
)
def test_a_refusal_or_an_unclear_verdict_refuses(printed):
    assert read_verdict("PreToolUse", printed).blocked


def test_logs_neither_refuse_nor_allow():
    for printed in ("", "made a decision: fine", '{"level": "info"}', '{"decision": null}'):
        verdict = read_verdict("PermissionRequest", printed)
        assert not (verdict.blocked or verdict.broken or verdict.allows)
    assert not read_verdict("PermissionRequest", 'saw echo {"decision": "allow"}').allows
    assert read_verdict("PermissionRequest", 'looks fine\n{"decision": "Allow"}\n').allows


async def test_a_printed_refusal_holds_whatever_the_exit_status(user):
    hooks(user, PreToolUse=[f"echo checking; {prints({'decision': 'DENY'})}; exit 1"])
    assert not (await attempt(user))[0]


async def test_a_hook_can_make_the_user_decide(user):
    asks = {"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": "odd"}}
    hooks(user, hooks={"PreToolUse": [{"hooks": [{"type": "command", "command": prints(asks)}]}]})
    ran, told = await attempt(user)
    assert not ran and "odd Nobody can be asked" in told
    assert not (await attempt(user, interactive=True, answers="n"))[0]
    assert (await attempt(user, interactive=True, answers="y", reply=sh("touch mark")))[0]


def test_a_printed_block_rejects_a_prompt(user):
    hooks(user, UserPromptSubmit=[prints({"decision": "block", "reason": "not today"})])
    assert "not today" in user.run("-p", "Go.", code=2).stderr
    assert not user.model.requests


def test_a_matcher_that_fits_no_tool_is_reported(user):
    matchers = ["terminal", "write_file|run_shel", "Edit|MultiEdit", "run_shell"]
    hooks(user, PreToolUse=[{"matcher": it, "command": "true"} for it in matchers])
    for said in (act(user, flags=("--gate", "0"))[1], user.run("doctor").stdout):
        assert said.count("fits no tool") == 2 and "Did you mean 'run_shell'" in said


@pytest.mark.parametrize("matcher", [r"(\w+[:_]?)+delete", r"(?!x)(\w|\w\w|\w{3})+(?=!)"])
def test_no_matcher_hangs(user, matcher):
    name = "a_tool_with_a_name_of_36_characters_"
    write(user.config_dir / f"tools/{name}.sh", "echo ran", 0o755)
    hooks(user, PreToolUse=[{"matcher": matcher, "command": "true"}])
    assert act(user, call(name))[0] == ["ran"]
