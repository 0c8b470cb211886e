"""Subagents from Markdown files."""

import pytest

from tests.support.model import call, say
from tests.support.user import command, write


def define(user, head, name="checker"):
    user.write(
        f".claude/agents/{name}.md", f"---\ndescription: Checks things.\n{head}\n---\nBe strict."
    )


def delegate(user, *replies, flags=(), **arguments):
    """The child's requests."""
    first, *rest = [*replies, say("Checked.")]
    user.model.requests.clear()
    script = [first.because("a subagent"), *rest, say("Done.").because("the parent")]
    user.model.script(call("task", prompt="Check.", **{"agent": "checker"} | arguments), *script)
    user.run("-p", "Go.", *flags, code=None)
    return user.model.requests[1:-1]


def test_it_has_its_instructions_and_only_its_tools(user):
    define(user, "tools: Read")
    first, second = delegate(user, call("write_file", path="a", content="a"))
    assert first.system.endswith("Be strict.") and first.tools == ["read_file"]
    assert second.last.startswith("Denied") and not (user.workspace / "a").exists()


@pytest.mark.parametrize(
    ("head", "has", "lacks"),
    [
        ("tools: []", set(), {"read_file"}),
        ("tools:\n  - WebFetch\n  - Bash(git diff:*)\n  - WebSearch", {"fetch_url"}, {"read_file"}),
        ("disallowedTools: Write, Edit", {"read_file", "run_shell"}, {"write_file", "edit_file"}),
        ("tools: {write: false}", {"read_file"}, {"write_file"}),
    ],
)
def test_the_ways_to_name_tools(user, head, has, lacks):
    define(user, head)
    offered = set(delegate(user)[0].tools)
    assert has <= offered and not lacks & offered


def test_it_has_no_more_rights_than_its_parent(user):
    define(user, "tools: Write, Bash\npermissionMode: bypassPermissions")
    _, second = delegate(user, call("run_shell", command="touch a"))
    assert "nobody can be asked" in second.last
    assert delegate(user, flags=["--gate", "0"])[0].tools == []
    assert "permissionMode: bypassPermissions" in user.run("doctor", code=None).stdout


def test_an_unknown_or_denied_agent_is_an_error(user, model):
    define(user, "")
    model.script(
        call("task", prompt="Go.", agent="cheker") + call("task", prompt="Go.", agent="checker"),
        "Done.",
    )
    user.run("-p", "Go.", "--deny", "Agent(checker)", code=None)
    unknown, denied = model.requests[1].results
    assert "no agent 'cheker'. The nearest: checker" in unknown and denied.startswith("Denied")


def test_an_alias_means_the_sessions_model_unless_the_provider_has_it(user, model):
    define(user, "model: opus")
    assert delegate(user)[0]["model"] == "scripted"
    model.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "opus"}]}
    assert delegate(user)[0]["model"] == "opus"


def test_a_repository_cannot_choose_another_provider(user):
    define(user, "model: ollama/other")
    assert delegate(user)[0]["model"] == "scripted"


@pytest.mark.anyio
async def test_they_are_listed_and_searched(user):
    define(user, "name: other-name\ntools: Read")
    write(user.home / ".claude/agents/deep/mine.md", "Translates poems.")
    async with user.session() as session:
        listed = await command(session, "/agents")
        assert '["other-name","Read","Checks things."]' in listed and "mine" in listed
        assert "other-name" not in await command(session, "/agents poem")
