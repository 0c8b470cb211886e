import json
import subprocess

import pytest

import ferrule
from tests.support.mcp import FakeServer
from tests.support.model import call
from tests.support.needs import program
from tests.support.user import FERRULE, write

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
AS_JSON = ("--output-format", "json")


def test_the_prompt_may_come_from_stdin_or_after_the_flags(user, model):
    model.script("ok", "ok", "ok")
    user.run("-p", input="piped\n")
    assert json.loads(user.run("-p", *AS_JSON, "two words", "--gate", "0").stdout)["ok"]
    user.run("--resume", "-p", "on")
    assert [it.last for it in model.requests] == ["piped", "two words", "on"]
    assert "write_file" not in model.requests[1].tools and "two words" in model.requests[2].text
    assert "needs a terminal" in user.run("fix the bug", code=2).stderr
    assert "in quotes" in user.run("-p", "--json", "two", "words", code=2).stderr


def test_an_answer_is_corrected_until_it_fits_the_schema(user, model):
    model.script("Seven.", '{"n": "7"}', 'Here it is:\n```json\n{"n": 7}\n```')
    user.write("schema.json", "\ufeff" + json.dumps(SCHEMA))
    result = json.loads(user.run("-p", "count", "--json-schema", "schema.json", *AS_JSON).stdout)
    assert result["output"] == {"n": 7} and '"required":["n"]' in model.requests[0].text
    assert "is not JSON" in model.requests[1].last and "n: " in model.requests[2].last


def test_with_no_fitting_answer_the_run_fails(user, model):
    model.script("One.", "Two.", "Three.")
    done = user.run("-p", "count", "--json-schema", json.dumps(SCHEMA), *AS_JSON, code=1)
    result = json.loads(done.stdout)
    assert (result["ok"], result["output"]) == (False, None)


@pytest.mark.parametrize(
    "flags",
    [
        ("--json-schema", '{"type": "objekt"}'),
        ("--json-schema", '{"type": '),
        ("--json-schema", "absent.json"),
        ("--mcp-config", "absent.json"),
    ],
)
def test_a_bad_schema_or_file_stops_the_run_before_any_request(user, model, flags):
    assert "error: " in user.run("-p", "go", *flags, code=2).stderr and not model.requests


def test_appended_text_reaches_the_model_also_on_a_resume(user, model):
    model.script("ok", "ok")
    user.run("-p", "go", "--append-system-prompt", "Be terse.")
    user.run("-c", "-p", "on", "--append-system-prompt", "Be kind.")
    assert model.requests[0].system.endswith("Be terse.") and "Be kind." in model.requests[1].last


async def test_the_python_api_has_the_same_three(user, model):
    server = FakeServer(user.home, tools=["search"])
    servers = write(user.home / "servers.json", {"mcpServers": {"notes": server.entry}})
    model.script(call("mcp__notes__search"), '{"n": 1}')
    options = {"json_schema": SCHEMA, "append_system_prompt": "Be terse.", "mcp_config": servers}
    async with ferrule.open_session(user.workspace, env=user.env, **options) as session:
        assert (await session.run("go")).output == {"n": 1}
    assert model.requests[1].last.startswith("search")
    assert "Be terse." in model.requests[0].system


def test_input_that_may_have_been_missed_is_named_and_late_input_fails_the_run(user, model):
    def late(request):
        process.stdin.write("too late")
        process.stdin.flush()
        return "ok"

    model.script(late)
    with user.start("-p", "go", *AS_JSON, stdin=subprocess.PIPE) as process:
        result = json.loads(process.stdout.read())
    assert (result["ok"], result["stdin_left_out"]) == (False, True)


def test_a_parent_that_only_waits_is_not_waited_for(user, model):
    model.script("ok")
    parent = "import subprocess as s, sys; s.Popen(sys.argv[1:], stdin=s.PIPE).wait()"
    words = ["python", "-c", parent, FERRULE, "-p", "go"]
    done = subprocess.run(words, env=user.env, cwd=user.workspace, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("ok\n", "")


@pytest.mark.parametrize(
    ("shell", "probe"),
    [
        ("bash", "COMP_WORDS=(ferrule ses); COMP_CWORD=1; _shtab_ferrule; echo $COMPREPLY"),
        ("fish", "complete -C 'ferrule ses'"),
        ("zsh", "functions -m '_shtab_ferrule_commands'"),
    ],
)
def test_each_shell_takes_its_completion_script(user, shell, probe):
    script = user.write("script", user.run("completion", shell).stdout)
    start = "autoload -U compinit; compinit -u -D; " if shell == "zsh" else ""
    words = [program(shell), "-c", f"{start}source {script}; {probe}"]
    assert "sessions" in subprocess.run(words, env=user.env, capture_output=True, text=True).stdout
