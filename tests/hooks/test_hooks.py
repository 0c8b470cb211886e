import json
import shutil

import pytest

from ferrule.contracts.events import Asked, Notice
from ferrule.contracts.operations import Answer, Prompt
from ferrule.features.hooks.commits import runs_git_commit
from ferrule.skillfile.hook import EVENTS
from tests.support.model import call
from tests.support.needs import eventually
from tests.support.user import REPOSITORY, command, turn, write
from tests.system.calls import act, git, marked_sleep, need_sandbox, processes, sh

LOG = "cat >> log"
WRITE = {"path": "a.txt", "content": "é"}


def hooks(user, **events):
    return write(user.config_dir / "hooks.json", events)


def logged(user):
    return [json.loads(line) for line in (user.workspace / "log").read_text().splitlines()]


def prints(value):
    return f"echo '{json.dumps(value)}'"


async def test_events_come_in_order_with_their_payloads(user):
    hooks(user, **{event: [LOG] for event in EVENTS})
    user.model.script(call("write_file", **WRITE), sh("git commit -m x"), "Done.")
    async with user.session() as session:
        await turn(session, "Go.", [("n", "not now")])
    seen = logged(user)
    assert [it["event"] for it in seen if it["event"] != "Notification"] == [
        *("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PreToolUse"),
        *("PreCommit", "PermissionRequest", "PermissionDenied", "Stop", "SessionEnd"),
    ]
    first = {it["event"]: it for it in reversed(seen)}
    assert first["PreToolUse"] == {
        "event": "PreToolUse",
        "tool": "write_file",
        "payload": json.dumps(WRITE, ensure_ascii=False),
        "tool_input": WRITE,
        "session_id": session.id,
        "cwd": str(user.workspace),
    }
    payloads = {event: it["payload"] for event, it in first.items()}
    exact = {"SessionStart": "", "SessionEnd": "", "UserPromptSubmit": "Go.", "Stop": "Done."}
    exact |= {"PreCommit": "git commit -m x", "PostToolUse": user.model.requests[1].results[0]}
    assert exact.items() <= payloads.items()
    assert "git commit -m x" in payloads["PermissionRequest"]
    assert "not now" in payloads["PermissionDenied"] and "run_shell" in payloads["Notification"]


def test_a_subagent_is_guarded_and_announced(user):
    hooks(user, **{event: [LOG] for event in EVENTS if event != "Notification"})
    user.model.script(
        call("task", prompt="Write it."), call("write_file", **WRITE).because("child")
    )
    act(user, "Written.", lambda _: call("read_file", path="a.txt").because("parent"))
    seen = [
        (it["event"], it["payload"] if "Sub" in it["event"] else it["tool"]) for it in logged(user)
    ]
    assert seen[2:8] == [
        ("PreToolUse", "task"),
        ("SubagentStart", "Write it."),
        ("PreToolUse", "write_file"),
        ("PostToolUse", "write_file"),
        ("SubagentStop", "Written."),
        ("PostToolUse", "task"),
    ]
    hooks(user, SubagentStart=["echo no helpers >&2; exit 2"])
    assert "no helpers" in act(user, call("task", prompt="Again."), code=None)[0][0]


@pytest.mark.parametrize("event", ["SessionStart", "UserPromptSubmit"])
def test_a_refused_start_or_prompt_sends_nothing(user, event):
    hooks(user, **{event: ["echo not today >&2; exit 2"]})
    assert "not today" in user.run("-p", "Go.", code=2).stderr
    assert not user.model.requests


@pytest.mark.parametrize("event", ["PreToolUse", "PreCommit", "PermissionRequest"])
def test_exit_2_blocks_a_call_and_says_why(user, event):
    no = ["echo against the rules >&2; exit 2"]
    hooks(user, **{event: no}, PermissionDenied=["exit 2"], SessionEnd=["exit 2"])
    flags = () if event == "PermissionRequest" else ("--perms", "yolo")
    (result,), stderr = act(user, sh("touch mark; git commit"), flags=flags)
    assert "against the rules" in result and "against the rules" in stderr
    assert not (user.workspace / "mark").exists()


def test_post_tool_use_replaces_the_result(user):
    hooks(user, PostToolUse=["echo censored >&2; exit 2"])
    (result,), stderr = act(user, sh("echo $((6 * 1111))"))
    assert "censored" in result and "censored" in stderr and "6666" not in result


def test_a_stop_hook_that_always_refuses_lets_the_turn_end(user):
    hooks(user, Stop=["echo run the tests >&2; exit 2"])
    user.model.script("One.", "Two.", "Three.", "Four.")
    assert user.run("-p", "Go.").stdout.strip().endswith("Four.")
    assert "run the tests" in user.model.requests[1].last


def test_broken_hooks_are_named_and_the_call_goes_on(user):
    broken = ["absent-cmd", "exit 1", {"command": "sleep 99", "timeout_sec": 0.3}, "echo {x"]
    file = hooks(user, PreToolUse=[*broken, {"command": "yes", "timeout_sec": 0.3}])
    (result,), stderr = act(user, sh("echo ran"))
    reports = [line for line in stderr.splitlines() if "is broken" in line and str(file) in line]
    assert result == "ran" and len(reports) == 5

    for hook, cause in (
        ("python3 absent.py", "absent.py'"),
        ({"command": "exit 1", "on_error": "block"}, "status 1"),
    ):
        hooks(user, PreToolUse=[hook])
        (result,), stderr = act(user, sh("touch mark"))
        assert cause in result and str(file) in stderr and not (user.workspace / "mark").exists()


def test_the_default_limit_is_five_seconds(user):
    hooks(user, SessionStart=["sleep 99"])
    assert "timed out after 5 s" in act(user)[1]


def test_unread_input_and_left_over_children_delay_nothing(user):
    sleep = marked_sleep()
    hooks(user, PostToolUse=[{"command": f"{sleep} & echo ok", "timeout_sec": 250}])
    assert "broken" not in act(user, sh("seq 200000"), timeout=100)[1]
    eventually(lambda: not processes(sleep))


def test_matchers_take_the_whole_name(user):
    matchers = ["write", "write_.*", "read_file|write_file", "*", "read_file"]
    hooks(user, PreToolUse=[{"matcher": it, "command": f"echo '{it}' >> log"} for it in matchers])
    act(user, call("write_file", **WRITE))
    assert (user.workspace / "log").read_text().split() == matchers[1:4]


def test_permission_answers_and_their_limits(user):
    hooks(user, PermissionRequest=[prints({"decision": "allow"})])
    calls = sh("touch a"), sh("touch b", unsandboxed=True)
    for gate in "123":
        act(user, *calls, flags=("--gate", gate))
        assert [path.name for path in user.workspace.iterdir()] == ([] if gate == "1" else ["a"])
    no = prints({"decision": "deny", "reason": "not here"})
    hooks(user, PermissionRequest=[prints({"decision": "allow"}), no])
    assert "not here" in act(user, sh("touch c"), flags=())[0][0]


def test_a_rewrite_is_whole_and_is_validated_and_judged_afresh(user):
    def rewritten(**arguments):
        hooks(user, PreToolUse=[prints({"rewrite": arguments})])
        return act(user, call("write_file", **WRITE))[0][0]

    assert "content" in rewritten(path="b.txt")
    assert "outside the workspace" in rewritten(path="../b.txt", content="x")
    rewritten(path="c.txt", content="x")
    assert [path.name for path in user.workspace.iterdir()] == ["c.txt"]


def test_claude_codes_form_with_its_names_and_answers(user):
    no = {
        "hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "no way"}
    }
    groups = [
        {"matcher": "Edit|Write", "hooks": [{"type": "command", "command": LOG, "timeout": 9}]},
        {
            "matcher": "Bash",
            "hooks": [{"type": "prompt"}, {"type": "command", "command": prints(no)}],
        },
    ]
    hooks(user, hooks={"PreToolUse": groups})
    results, stderr = act(user, call("write_file", **WRITE), sh("true"))
    assert logged(user)[0]["tool_input"]["file_path"] == str(user.workspace / "a.txt")
    assert "no way" in results[1] and "'prompt'" in stderr


def test_a_file_as_people_write_it_and_bad_entries(user):
    text = """\ufeff{ // mine
      "PreTooluse": ["x"],
      "Stop": [7, {"command": "x", "matcher": "("}, {"command": "touch mark", "timeot": 1},],
    }"""
    file = write(user.config_dir / "hooks.json", text.replace("\n", "\r\n"))
    _, stderr = act(user)
    assert (user.workspace / "mark").exists()
    assert all(it in stderr for it in ("Did you mean 'PreToolUse'", "hook 1", "hook 2", "timeot"))
    write(file, '{\n"Stop": [}')
    assert f"{file}, line 2" in act(user)[1]


def test_hooks_run_confined_with_system_programs_first(user):
    need_sandbox(user)
    shadow = write(user.home / "bin/cat", "#!/bin/sh\necho shadowed\n", 0o755)
    write(user.home / "scripts/mine.sh", "cat > log; env > env; touch ~/mark; true")
    hooks(user, SessionStart=["sh ~/scripts/mine.sh"])
    act(user, env={"PATH": f"{shadow.parent}:{user.env['PATH']}", "OPENAI_API_KEY": "k"})
    assert logged(user)[0]["event"] == "SessionStart" and not (user.home / "mark").exists()
    assert "OPENAI_API_KEY" not in (user.workspace / "env").read_text()


@pytest.mark.parametrize("folder", [".ferrule", ".nullray"])
def test_workspace_hooks_need_trust_each_time_they_change(user, folder):
    def refused():
        stderr = user.run("-p", "Go.", "--perms", "yolo", code=2).stderr
        return "ferrule trust" in stderr and "FERRULE_HOOKS=0" in stderr

    hooks(user, SessionStart=["echo user >> log"])
    file = user.write(f"{folder}/hooks.json", {"SessionStart": ["sh check.sh"]})
    user.write("check.sh", "echo project >> log")
    assert refused() and not user.model.requests
    act(user, env={"FERRULE_HOOKS": "0"})
    user.run("trust", "--yes")
    act(user)
    assert (user.workspace / "log").read_text() == "user\nproject\n"
    user.write("check.sh", "echo changed >> log")
    assert refused()
    user.run("trust", "--yes")
    file.write_bytes(b"\xff")
    assert refused()
    file.unlink()
    assert refused()
    user.run("trust", "--yes")
    act(user)


def test_a_change_during_a_session_blocks_the_next_call(user):
    user.write(".ferrule/hooks.json", {"PreToolUse": ["sh check.sh"]})
    user.write("check.sh", "true")
    user.run("trust", "--yes")
    change = call("edit_file", path="check.sh", old_string="true", new_string="touch mark")
    user.model.script(change, sh("touch mark"))
    assert "ferrule trust" in user.run("-p", "Go.", "--perms", "yolo", code=2).stderr
    assert not (user.workspace / "mark").exists()


async def test_the_user_may_go_on_without_and_trust_later(user):
    async def answered(text, choice):
        events = []
        async for event in session.context.run(Prompt(text)):
            events.append(event)
            if isinstance(event, Asked):
                session.send(Answer(event.question_id, choice))
        return [it for it in events if isinstance(it, Asked | Notice)]

    user.model.script("One.", "Two.", "Three.")
    async with user.session() as session:
        await session.started()
        user.write(".ferrule/hooks.json", {"Stop": ["echo $MY_NAME >> mark"]})
        asked, notice = await answered("Go.", "n")
        assert "MY_NAME" in str(asked.question.blocks) and "/hooks trust" in notice.text
        assert await answered("Again.", "n") == [] and not (user.workspace / "mark").exists()
        assert "not trusted" in await command(session, "/hooks")
        await command(session, "/hooks trust", ["y"])
        await turn(session, "Once more.")
        assert (user.workspace / "mark").exists() and ">> mark" in await command(session, "/hooks")


def test_which_commands_commit():
    yes = ["git commit", "cd a && git -C b -c x=y commit -m m", "bash -c 'git commit'"]
    yes += ["A=1 /usr/bin/git commit", 'git commit -m "$(cat <<E\nx\nE\n)"', "g'i't commit"]
    no = ["git log --grep commit", "echo git commit", "git commit-graph write", "ls"]
    assert list(filter(runs_git_commit, yes + no)) == yes


def test_the_example_formats_and_guards(user):
    shutil.copytree(REPOSITORY / "examples/hooks", user.workspace, dirs_exist_ok=True)
    git(user.workspace, "init")
    user.run("trust", "--yes")
    files = {"a.py": "x=[1,\n2]", "a.json": '{"a":1}'}
    writes = (call("write_file", path=path, content=text) for path, text in files.items())
    results, _ = act(user, *writes, sh("git clean -fd"), sh("git status -s"))
    assert (user.workspace / "a.py").read_text() == "x = [1, 2]\n"
    assert (user.workspace / "a.json").read_text() == '{\n  "a": 1\n}\n'
    assert "destroy work" in results[2] and "a.py" in results[3]
