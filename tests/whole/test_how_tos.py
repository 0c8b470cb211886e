"""Each task in the manual is followed from an empty home folder, by running its `sh` blocks."""

import os
import re
import subprocess

import pytest

from tests.catalog.registries import wheel
from tests.rewind.projects import commit_all
from tests.support.model import call, say
from tests.support.user import REPOSITORY, write


def follow(user, page):
    """Gives all that the page's commands printed. The first one that fails ends the test."""
    text = (REPOSITORY / "docs" / page).read_text()
    script = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    script = script.replace("pypi:mcp-server-fetch", "pypi:notes")
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=user.workspace,
        env=user.env,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(autouse=True)
def _sources_and_a_repository(user, tmp_path):
    """GitHub is a local folder."""
    skills = tmp_path / "github/anthropics/skills.git"
    write(skills / "skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Fills forms.\n---\nGo.")
    commit_all(skills)
    home = f'[url "file://{tmp_path}/github/"]\ninsteadOf = https://github.com/\n'
    write(user.home / ".gitconfig", home)
    user.write("a.txt", "")
    commit_all(user.workspace)


def test_the_first_ten_minutes(user, model):
    edit = call("edit_file", path="hours.txt", old_string="17", new_string="18")
    model.script(call("read_file", path="hours.txt"), "At 17:00.", edit, "Changed.")
    printed = follow(user, "first-steps.md")
    assert "+We close at 18:00." in printed and "Fills forms." in printed
    assert "17:00" in (user.workspace / "shop/hours.txt").read_text()


def test_adding_and_confining_a_server(user, tmp_path):
    wheel(tmp_path / "wheels", "lib", "1.0")
    user.env |= wheel(tmp_path / "wheels", "notes", "1.0")
    assert "*.python.org" in follow(user, "reach.md")
    shown = user.run("capability", "show", "web").stdout
    assert "docs.python.org:443" in shown and "example.org" not in shown


def test_connecting_another_agent_and_uninstalling(user):
    follow(user, "gateway.md")
    assert (user.workspace / ".claude/skills/pdf/SKILL.md").exists()
    follow(user, "upgrading.md")
    assert not os.path.lexists(user.workspace / ".claude/skills/pdf")
    assert not list(user.home.glob(".*/**/ferrule"))


def test_writing_a_skill(user, model):
    model.script(*[say("## Fixed").because("each run is a session")] * 60)
    assert "without" in follow(user, "writing-skills.md")


def test_getting_fewer_questions(user, model):
    model.script(call("run_shell", command="touch ran"), "Done.")
    model.script(call("write_file", path="new.txt", content="").because("a new session"), "Done.")
    printed = follow(user, "fewer-questions.md")
    assert "customers/**" in printed and "git merge ferrule/trial" in printed
    assert (user.workspace / "ran").exists() and not (user.workspace / "new.txt").exists()


def test_using_a_local_model_and_troubleshooting(user, model):
    user.env |= dict.fromkeys(
        ("LLAMACPP_HOST", "LMSTUDIO_HOST", "VLLM_HOST"), user.env["OLLAMA_HOST"]
    )
    assert "tier tiny" in follow(user, "local-models.md")
    model.script("Hello.")
    assert ".log" in follow(user, "troubleshooting.md")
