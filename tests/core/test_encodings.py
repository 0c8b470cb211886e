"""Names, arguments and files that are not UTF-8 work, or the message says why not."""

import json
import os
import sys

import pytest

from tests.support.model import call
from tests.system.calls import act

LATIN = os.fsdecode("café".encode("latin-1"))
STREAM = ("--perms", "allow", "--output-format", "stream-json")


@pytest.fixture
def odd_names():
    if sys.platform == "darwin":
        pytest.skip("macOS refuses names that are not UTF-8")


@pytest.mark.parametrize(
    ("args", "env"),
    [
        (["schedule", "add", "in 1h", "x", "--allow", LATIN], {}),
        (["schedule", "add", "in 1h", "x"], {"FERRULE_ALLOW": LATIN}),
        (["-p", "x", "-m", LATIN], {}),
    ],
)
def test_an_argument_or_a_setting_is_refused(user, args, env):
    assert "is not UTF-8" in user.run(*args, env=env, code=2).stderr


def test_a_prompt_is_mended_and_that_is_said(user, model):
    model.script("ok", "ok")
    assert "not all UTF-8" in user.run("-p", LATIN).stderr
    with user.write("piped", os.fsencode(LATIN)).open() as piped:
        assert "not all UTF-8" in user.run("-p", "-", stdin=piped).stderr
    assert [seen.last for seen in model.requests] == ["caf?", "caf?"]


def test_a_workspace_is_refused(user, odd_names):
    (user.workspace / LATIN).mkdir()
    assert "Rename the folder" in user.run("-p", "x", cwd=user.workspace / LATIN, code=2).stderr


def test_a_file_name_breaks_no_event_and_its_cause_is_named(user, odd_names):
    target = user.write(f"{LATIN}.txt", "old")
    (user.workspace / "link").symlink_to(target)
    edit = call("edit_file", path="link", old_string="old", new_string="new")
    results, _ = act(user, edit, call("read_file", path="caf?.txt"), flags=STREAM)
    assert target.read_text() == "new"
    assert "is not UTF-8" in results[1]


def test_a_file_name_spares_its_skill_and_its_neighbouring_tools(user, odd_names):
    user.write(".agents/skills/tea/SKILL.md", "Brew it.")
    user.write(f".agents/skills/tea/{LATIN}.md", "")
    user.write(f".ferrule/tools/{LATIN}.sh", "true", 0o755)
    user.write(".ferrule/tools/hello.sh", "echo hello", 0o755)
    user.run("trust", "--yes")
    results, _ = act(user, call("load_skill", id="tea"), call("hello"), flags=STREAM)
    assert "Brew it." in results[0] and results[1] == "hello"
    assert user.json("skills", "show", "tea")["resources"] == ["caf?.md"]
    assert "caf?.sh is skipped" in json.dumps(user.json("doctor"))


def test_a_latin_1_file_takes_ascii_edits_and_is_never_garbled(user):
    path = user.write("menu", "café\ntea\n".encode("latin-1"))
    results, _ = act(
        user,
        call("read_file", path="menu"),
        call("edit_file", path="menu", old_string="tea", new_string="thé"),
        call("write_file", path="menu", content="caf\ufffd\nmilk\n"),
        call("edit_file", path="menu", old_string="tea", new_string="milk"),
    )
    assert all("not UTF-8" in result for result in results[:3])
    assert path.read_bytes() == "café\nmilk\n".encode("latin-1")


def test_an_ascii_locale_changes_nothing(user, model):
    user.write("AGENTS.md", "Say café.")
    model.script("café")
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert user.run("-p", "go", env=env).stdout == "café\n"
    assert "Say café." in model.requests[0].system
