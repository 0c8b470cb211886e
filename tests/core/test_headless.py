"""`ferrule -p`: formats, exit statuses, stdin and signals."""

import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from tests.support.model import call, say
from tests.support.needs import eventually
from tests.support.user import write


def test_stdout_holds_the_answer_alone(user, model):
    user.write("notes.txt", "the code is 417\n")
    model.script(say("Looking.") + call("read_file", path="notes.txt"), "It is 417.")
    done = user.run("-p", "What is the code?")
    assert (done.stdout, done.stderr) == ("It is 417.\n", "")
    assert model.requests[1].last == "1→the code is 417\n"
    assert not (user.workspace / ".ferrule").exists()


def test_json_is_one_object(user, model):
    model.script(call("write_file", path="a", content="b"), "no")
    done = user.run("-p", "go", "--output-format", "json", "--gate", "0")
    result = json.loads(done.stdout)
    assert result.keys() >= {"ok", "text", "stopped", "session_id", "usage", "denied", "error"}
    assert (result["ok"], result["text"], result["stopped"]) == (True, "no", "finished")
    assert result["usage"]["input_tokens"] == sum(seen.size // 4 for seen in model.requests)
    assert [(it["tool"], it["fix"]) for it in result["denied"]] == [("write_file", "--gate 1")]
    assert "write_file" in done.stderr and "--gate 1" in done.stderr
    assert "write_file" not in model.requests[0].tools


def test_stream_json_is_one_event_a_line(user, model):
    model.script(call("read_file", path="."), "done")
    lines = user.run("-p", "go", "--output-format", "stream-json").stdout.splitlines()
    events = list(map(json.loads, lines))
    kinds = [event["type"] for event in events]
    assert (kinds[0], kinds[-1]) == ("opened", "turn_ended")
    assert {"tool_started", "tool_finished", "text_delta"} <= set(kinds)
    assert [event["id"] for event in events] == list(range(1, len(events) + 1))


def test_escapes_in_an_answer_are_shown_as_text(user, model):
    model.script("a\x1b]0;title\x07b")
    assert user.run("-p", "go").stdout == "a\\x1b]0;title\\x07b\n"


@pytest.mark.parametrize(("given", "sent"), [("-", "piped"), ("Explain", "Explain\n\npiped")])
def test_stdin(user, model, given, sent):
    model.script("ok")
    user.run("-p", given, input="\ufeffpiped\r\n")
    assert model.requests[0].last == sent


def test_silent_stdin_is_left_out_and_that_is_said(user, model):
    model.script("ok")
    with user.start("-p", "go", stdin=subprocess.PIPE) as process:
        assert process.wait() == 0
        assert "silent for 3 s" in process.stderr.read()


@pytest.mark.skipif(sys.platform != "linux", reason="It looks in /proc.")
def test_a_slow_command_that_is_piped_in_is_waited_for(user, model):
    model.script("ok")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(["cat"], **pipes) as slow,
        user.start("-p", "go", stdin=slow.stdout) as process,
    ):
        assert "Waiting" in process.stderr.readline()
        slow.stdin.write(b"late")
        slow.stdin.close()
        assert process.wait() == 0
    assert model.requests[0].last == "go\n\nlate"


def test_limits_exit_1(user, model):
    model.script(call("read_file", path="."))
    assert "--max-steps" in user.run("-p", "go", "--max-steps", "1", code=1).stderr
    model.script(say("slow", hold=threading.Event()))
    done = user.run("-p", "go", "--timeout", "0.5", "--output-format", "json", code=1)
    assert json.loads(done.stdout)["stopped"] == "timeout"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_interrupts_and_the_session_resumes(user, model, number, status):
    model.script(say("half", hold=threading.Event()), "whole")
    with user.start("-p", "go") as process:
        eventually(lambda: model.requests)
        process.send_signal(number)
        assert process.wait() == status
    assert user.run("-c", "-p", "again").stdout == "whole\n"


def test_a_closed_pipe_is_no_error(user, model):
    model.script("x" * 200_000)
    with user.start("-p", "go") as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--nope"], "--help"),
        (["--gate", "7", "-p", "x"], "--gate is '7', but must be 0, 1, 2 or 3"),
        (["--perms", "all", "-p", "x"], "ask, auto, allow or yolo"),
        (["--max-steps", "0", "-p", "x"], "above 0"),
        (["--timeout", "nan", "-p", "x"], "above 0"),
        (["-w", "absent", "-p", "x"], "not a folder"),
        (["-w", "~nobody-at-all", "-p", "x"], "not a folder"),
        (["-p", "--model", "m"], "prompt is empty"),
        (["skills", "search", "x", "--limit", "0"], "above 0"),
        (["-p", "/remind 1h tea"], "ferrule schedule add"),
        (["-p", " "], "empty"),
        (["-p", "two", "words"], "quotes"),
        (["-c", "-p", "x"], "no session"),
        (["--resume", "../x", "-p", "x"], "sessions list"),
        (["doctr"], "ferrule doctor"),
        (["-p", "/hlep"], "/help"),
        ([], "needs a terminal"),
    ],
)
def test_a_mistake_gets_one_message_with_its_fix(user, args, said):
    done = user.run(*args, code=2)
    assert said in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_a_failed_set_up_is_json_too(user):
    done = user.run("-p", "x", "--output-format", "json", "--resume", "nope", code=2)
    assert json.loads(done.stdout)["ok"] is False


def test_a_bad_flag_is_json_too(user):
    assert "--gate" in user.json("-p", "x", "--gate", "9", code=2)["error"]


def test_help_is_a_command_too(user):
    assert user.run("help").stdout == user.run("--help").stdout
    assert "usage: ferrule rules" in user.run("help", "rules").stdout


def test_a_deleted_folder_is_named(user):
    done = user.run("-p", "x", preexec_fn=user.workspace.rmdir, code=2)
    assert "has been deleted" in done.stderr


def test_a_closed_stderr_does_not_spill_into_stdout(user, model):
    model.script(call("run_shell", command="touch x"), "Denied.")
    assert user.run("-p", "x", preexec_fn=lambda: os.close(2)).stdout == "Denied.\n"


def test_output_that_cannot_be_written_is_an_error(user):
    with user.write("read-only", "").open() as file:
        assert "cannot be written" in user.run("rules", stdout=file, code=2).stderr


def test_continue_passes_over_a_session_whose_prompt_was_refused(user, model):
    model.script("one", "two")
    user.run("-p", "First")
    user.write(".ferrule/hooks.json", {"Stop": ["true"]})
    user.run("-p", "Refused", code=2)
    user.run("trust", "--yes")
    user.run("-c", "-p", "Second")
    assert "First" in model.requests[1].text


def test_a_slash_command_prints_its_output(user):
    assert "/compact" in user.run("-p", "/help").stdout


def test_agents_md_is_read_from_the_git_root_down(user, model):
    (user.workspace / ".git").mkdir()
    write(user.workspace.parent / "AGENTS.md", "ABOVE")
    user.write("AGENTS.md", "\ufeffROOT\r\nRULE")
    user.write("GEMINI.md", "SHADOWED")
    user.write("sub/CLAUDE.md", "INNER")
    model.script("ok")
    user.run("-w", "sub", "-p", "go")
    system = model.requests[0].system
    assert system.index("ROOT\nRULE") < system.index("INNER")
    assert "SHADOWED" not in system and "ABOVE" not in system


def test_agents_md_is_cut_only_for_a_small_window_and_that_is_said(user, model):
    user.write("AGENTS.md", "rule\n" * 4_000 + "LAST")
    model.script("ok", "ok")
    assert user.run("-p", "go").stderr == ""
    assert "LAST" in model.requests[0].system
    write(user.config_dir / "model_profiles.json", {"profiles": [{"match": "*", "num_ctx": 4096}]})
    assert "AGENTS.md is cut" in user.run("-p", "go").stderr


def test_agents_md_is_not_read_through_a_link_that_leaves(user, model):
    (user.workspace / "AGENTS.md").symlink_to(write(user.home / "diary", "PRIVATE"))
    model.script("ok")
    assert "symlink" in user.run("-p", "go").stderr
    assert "PRIVATE" not in model.requests[0].system


@pytest.mark.parametrize(("tier", "limit"), [("tiny", 3_000), ("lean", 5_500), ("full", 12_000)])
def test_first_requests_are_within_the_tier_limits(user, model, tier, limit):
    model.script("ok")
    user.run("-p", "hi", env={"FERRULE_PROMPT": tier})
    assert model.requests[0].size <= limit
    report = user.json("context", env={"FERRULE_PROMPT": tier})
    assert report["tools"] == model.requests[0].tools
    assert 0 < model.requests[0].size - report["bytes"] < 120  # The prompt and the date.


def test_the_headless_path_imports_no_heavy_library(user, model):
    user.write("a.txt", "a")
    model.script(call("read_file", path="a.txt"), "ok")
    argv = [sys.executable, "-X", "importtime", "-m", "ferrule", "-p", "go"]
    done = subprocess.run(
        argv, cwd=user.workspace, env=user.env, input="", capture_output=True, text=True, check=True
    )
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    heavy = {"mcp", "pydantic", "textual", "rich", "starlette", "uvicorn", "acp", "numpy", "yaml"}
    heavy |= {"xllamacpp", "huggingface_hub", "gguf", "openai", "anthropic", "tree_sitter"}
    assert "msgspec" in imported
    assert not imported & heavy


def test_agents_md_does_not_bring_a_secret_into_the_prompt(user, model):
    (user.workspace / ".git").mkdir()
    user.write("AGENTS.md", "Deploy with hunter2hunter2.")
    secret = user.write("sub/.env", "A=PRIVATE")
    secret.with_name("AGENTS.md").symlink_to(secret)
    model.script("ok")
    done = user.run("-w", "sub", "-p", "go", env={"DEPLOY_TOKEN": "hunter2hunter2"})
    assert "may hold secrets" in done.stderr
    assert "Deploy with [REDACTED]." in model.requests[0].system
    assert "PRIVATE" not in model.requests[0].system
