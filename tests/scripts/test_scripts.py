import json
import shutil

from ferrule.contracts.events import Asked
from ferrule.features.scripts import run
from tests.support.model import call, say
from tests.support.needs import program
from tests.support.user import REPOSITORY, turn, write
from tests.system.calls import act, need_sandbox


def tool(user, name, text, **sidecars):
    path = write(user.config_dir / "tools" / name, text, 0o755)
    for suffix, content in sidecars.items():
        write(path.with_suffix(".schema.json" if suffix == "schema" else f".{suffix}"), content)
    return path


def test_the_extension_picks_the_interpreter(user):
    user.env["PATH"] = f"{program('node').rpartition('/')[0]}:{user.env['PATH']}"
    tool(user, "a.sh", "echo sh")
    tool(user, "b.bash", "[[ 1 ]] && echo bash")
    tool(user, "c.py", "\ufeffprint('py')\r\n")
    tool(user, "d.js", "console.log('js')")
    link = tool(user, "e", "")
    link.unlink()
    link.symlink_to(write(user.home / "dotfiles/e", "#!/bin/sh\necho direct", 0o755))
    assert act(user, *map(call, "abcde"))[0] == ["sh", "bash", "py", "js", "direct"]


def test_input_and_output(user):
    tool(user, "show.sh", 'wc -c; printf "%s\\n" "$FERRULE_TOOL_ARGS" "$NULLRAY_TOOL_ARGS"')
    tool(user, "fail.sh", "echo partly; echo why >&2; exit 3")
    tool(user, "dos.sh", "if true; then\r\ntrue\r\nfi\r\n")
    small = {"text": "é $(x) '"}
    results, _ = act(user, call("show", **small), call("fail"), call("dos"))
    assert list(map(json.loads, results[0].splitlines()[1:])) == [small, small]
    assert results[1] == "partly\n[Exit status 3]\nwhy" and "Windows line ends" in results[2]

    # A hook supplies input that is too long for a variable, and for the model's window.
    user.write("large.json", {"rewrite": {"text": "x" * 140_000}})
    write(user.config_dir / "hooks.json", {"PreToolUse": ["cat large.json"]})
    assert int(act(user, call("show"))[0][0]) > 140_000


def test_sidecars_describe_and_validate(user):
    schema = '\ufeff{"properties": {"n": {"type": "integer"},}, /* needed */ "required": ["n"]}'
    tool(user, "twice.sh", "touch mark", md="\ufeffDoubles n.\r\n", schema=schema)
    (result,), _ = act(user, call("twice"))
    (spec,) = (it["function"] for it in user.model.requests[0]["tools"] if "twice" in str(it))
    assert spec["description"] == "Doubles n." and spec["parameters"]["required"] == ["n"]
    assert "required" in result and not (user.workspace / "mark").exists()


def test_the_kind_sets_the_gate_the_question_and_the_sandbox(user):
    need_sandbox(user)
    tool(user, "r.sh", "touch r; echo ran", meta="read\n")
    tool(user, "w.sh", "touch w; echo ran", meta="kind=write")
    tool(user, "s.sh", "touch s; echo ran")
    runs = {"--gate 0": "r", "--gate 1 --perms yolo": "rw", "": "rw", "--allow tool:s": "rws"}
    for flags, expected in runs.items():
        results, _ = act(user, *map(call, "rws"), flags=flags.split())
        assert results.count("ran") == len(expected) == results[: len(expected)].count("ran")
    assert sorted(path.name for path in user.workspace.iterdir()) == ["s", "w"]


def test_clashes_and_bad_files_are_reported(user):
    tool(user, "read_file.sh", "echo script")
    tool(user, "both.sh", "echo user")
    tool(user, "idle.sh", "true").chmod(0o644)
    tool(user, "bad name.sh", "true")
    tool(user, "odd.sh", "true", schema="{\n[")
    user.write(".ferrule/tools/both.sh", "echo workspace", 0o755)
    user.write("a.txt", "file")
    env = {"FERRULE_SCRIPT_TOOLS": "1"}
    results, stderr = act(user, call("read_file", path="a.txt"), call("both"), env=env)
    assert "file" in results[0] and results[1] == "user"
    for cause in ("a built-in", "tools/both.sh is skipped", "chmod +x", "bad name", "json, line 2"):
        assert cause in stderr
    assert "no tool named" in act(user, call("both"), env={"FERRULE_SCRIPT_TOOLS": "0"})[0][0]


def test_workspace_tools_are_held_until_trusted_and_again_once_changed(user):
    user.write(".ferrule/tools/mark.sh", "echo >> marks", 0o755)
    user.write(".ferrule/tools/mark.md", "Untrusted words.")
    yolo = ("--perms", "yolo")
    assert "ferrule trust" in act(user, call("mark"), flags=yolo)[1]
    assert "Untrusted words" not in json.dumps(user.model.requests)
    user.run("trust", "--yes")
    change = call("write_file", path=".ferrule/tools/mark.meta", content="write")
    last = say("Done.").because("the tool is held again")
    results, _ = act(user, call("mark") + change + call("mark"), flags=yolo, last=last)
    assert "has changed" in results[2] and (user.workspace / "marks").read_text() == "\n"


async def test_a_tool_added_mid_session_asks_and_a_hung_one_is_ended(user, monkeypatch):
    monkeypatch.setattr(run, "SECONDS", 0.5)
    user.model.script("Hello.", call("hang").because("a new tool"), "Done.")
    async with user.session() as session:
        await turn(session, "Hello.")
        tool(user, "hang.sh", "sleep 200")
        events = await turn(session, "Go.", ["y"])
    assert "hang" in events.of(Asked)[0].question.title
    assert "Timed out" in user.model.requests[-1].results[0]


def test_the_example(user):
    shutil.copytree(REPOSITORY / "examples/script-tool", user.workspace, dirs_exist_ok=True)
    user.write("a.txt", "One fish, two fish.")
    user.run("trust", "--yes")
    results, _ = act(user, call("count_words", path="a.txt", top=1), flags=("--gate", "0"))
    assert results == ["4 words\nfish: 2"]


def test_a_script_that_was_saved_for_windows_is_named_even_if_it_exits_0(user):
    tool(user, "marked.sh", "\ufeffecho hi")
    tool(user, "dos.sh", "echo hi\r\n")
    results, stderr = act(user, call("marked"), call("dos"))
    assert "starts with a BOM" in results[0]
    assert "dos.sh has Windows line ends" in stderr


def test_an_invalid_schema_is_named_and_the_tool_does_not_run(user):
    odd = {"a": {"type": 5}, "b": {"enum": 1, "anyOf": 2}, "c": {}}
    tool(user, "show.sh", "cat", schema={"properties": odd, "required": True})
    (result,), stderr = act(user, call("show", a=1, b="x", c=None))
    assert "The tool does not run" in result
    for said in (stderr, user.run("doctor").stdout):
        assert "show.schema.json, line 1: " in said
