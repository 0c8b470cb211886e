"""Installing MCP servers, and granting their tools."""

import json
import sys

import pytest

from ferrule.catalog.shortform import from_text
from ferrule.catalog.sources.fetch import split_descriptor
from ferrule.catalog.types.descriptor import Descriptor, McpConfig, Npm, Pypi, parse_descriptor
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Asked
from ferrule.system.secrets.redact import Redactor
from tests.catalog.test_skills import states, stored
from tests.support.mcp import FakeServer, simple_entry, tool
from tests.support.model import call, say
from tests.support.needs import program
from tests.support.user import turn


def paste(user, servers, *flags, code=0):
    text = json.dumps({"mcpServers": servers})
    return user.run("capability", "install", "-", *flags, input=text, code=code)


def mcp_tools(user, *flags):
    return [r["name"] for r in user.json("tools", "list", *flags) if r["name"].startswith("mcp__")]


def test_nothing_is_granted_until_the_user_says_what(user):
    server = FakeServer(user.home, tools=["search", "delete"])
    user.run("capability", "inspect", "-", input=json.dumps({"notes": server.entry}))
    assert not server.heard()
    assert "--allow-tools" in paste(user, {"notes": server.entry}).stdout
    assert mcp_tools(user) == []
    assert "has no granted tool" in user.run("mcp", "list").stdout
    refused = user.run("capability", "assign", "notes", "--allow-tools", "serch", code=2)
    assert "no tool 'serch'" in refused.stderr
    user.run("capability", "assign", "notes", "--allow-tools", "search:read")
    assert mcp_tools(user, "--gate", "0") == mcp_tools(user) == ["mcp__notes__search"]
    server.change(tools=["search", "delete", "added"])
    user.run("capability", "assign", "notes", "--tool-permission", "write")
    assert (len(mcp_tools(user)), mcp_tools(user, "--gate", "0")) == (3, [])


async def test_the_user_chooses_tools_once_the_server_has_listed_them(user, model):
    source = {"type": "mcp-config", "config": json.dumps({"notes": simple_entry("get", "drop")})}
    model.script(call("capability_install", source=source, activate=True))
    model.script(call("mcp__notes__get"), "ok")
    async with user.session() as session:
        await turn(session, "go", answers=["y", ("y", "", {"tools": ["get"]})])
    assert model.requests[2].last.startswith("get")
    assert user.json("capability", "list")[0]["grants"] == {"get": "exec"}


def test_several_servers_are_all_or_nothing(user):
    broken = {"command": sys.executable, "args": ["-c", "exit(3)"]}
    assert "broken" in paste(user, {"a": simple_entry("t"), "broken": broken}, code=2).stderr
    assert "30" in paste(user, {f"s{n}": broken for n in range(31)}, code=2).stderr
    assert (states(user), stored(user)) == ({}, [])


def single(entry):
    descriptor = Descriptor(source=McpConfig({"mcpServers": {"s": entry}}))
    return split_descriptor(descriptor, Redactor({}), print)[0].source


@pytest.mark.parametrize(
    ("entry", "source"),
    [
        ({"command": "npx -y @a/b@1 --from=x"}, Npm("@a/b@1", args=("--from=x",))),
        ({"command": "npx", "args": ["--package=p", "b", "-v"]}, Npm("p", "b", ("-v",))),
        ({"command": "uvx t", "env": {"KEY": "${KEY}"}}, Pypi("t", env={"KEY": "${KEY}"})),
    ],
)
def test_launchers_become_pinned_installs(entry, source):
    assert single(entry) == source


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "env": {"API_TOKEN": "hunter2"}},
        {"command": "x", "env": {"API_TOKEN": "${T:-hunter2}"}},
        {"command": "x --api-key hunter2"},
        {"command": "x", "args": ["postgres://me:hunter2@127.0.0.1/db"]},
        {"url": "http://127.0.0.1:1/mcp?apiKey=hunter2"},
        {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer hunter2"}},
    ],
)
def test_a_literal_secret_is_refused_and_not_repeated(entry):
    with pytest.raises(FerruleError, match=r"literal secret.*\$\{") as caught:
        single(entry)
    assert "hunter2" not in str(caught.value)
    assert single(
        json.loads(json.dumps(entry).replace("${T:-hunter2}", "${T}").replace("hunter2", "${T}"))
    )


def test_one_turn_installs_from_npm_and_calls_the_server(user, model, registries):
    note = user.write("note.txt", "FROM THE SERVER")
    package = "@modelcontextprotocol/server-filesystem"
    source = {"type": "npm", "package": package, "args": [str(user.workspace)]}
    model.script(
        call("capability_install", source=source, activate=True, allowTools=["read_text_file"]),
        call("mcp__server-filesystem__read_text_file", path=str(note)),
        "ok",
    )
    user.run("-p", "go", "--perms", "yolo")
    assert "FROM THE SERVER" in model.requests[2].last
    assert user.json("capability", "list")[0]["source"]["integrity"].startswith("sha512-")
    assert mcp_tools(user, "-w", user.home) == []


def test_a_server_from_pypi_installs_and_answers(user, registries):
    user.run("capability", "install", "pypi:mcp-server-time", "--tool-permission", "read")
    arguments = '{"timezone": "Europe/Berlin"}'
    done = user.run("mcp", "call", "mcp-server-time", "get_current_time", arguments)
    assert "datetime" in done.stdout
    user.run("capability", "lock")
    user.run("sync", "--check")


def test_the_browser_preset_reads_a_loopback_page(user, model, registries):
    # Every name but loopback fails to resolve, so the browser reaches nothing else.
    rules = "--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'"
    browser = user.write("chrome", f'#!/bin/sh\nexec {program("chromium")} {rules} "$@"\n', 0o755)
    browser = browser.rename(user.home / "chrome")
    source = {"type": "preset", "preset": "playwright-browser", "executablePath": str(browser)}
    descriptor = json.dumps({"source": source, "activate": True})
    outcome = user.json("capability", "install", "-", "--allow-host", model.url, input=descriptor)
    assert outcome["screenshot"]["data"].startswith("iVBOR")
    assert {"browser_evaluate", "browser_file_upload"} <= set(outcome["tools"]) - set(
        outcome["grants"]
    )
    model.pages["/v1/page"] = "WORDS ON THE PAGE"
    model.script(call("mcp__browser__browser_navigate", url=f"{model.url}/page"))
    model.script(call("mcp__browser__browser_snapshot"), "ok")
    user.run("-p", "go")
    assert "WORDS ON THE PAGE" in model.requests[2].last
    assert not list(user.workspace.iterdir())


def test_other_content_replaces_a_server_only_when_asked_to_and_keeps_its_grants(user):
    entry = simple_entry("search", "drop")
    paste(user, {"notes": entry}, "--allow-tools", "search")
    changed = {"notes": entry | {"env": {"LEVEL": "high"}}}
    assert "add --replace" in paste(user, changed, code=2).stderr
    assert '"LEVEL": "high"' in paste(user, changed, "--replace").stderr
    (listed,) = user.json("capability", "list")
    assert listed["grants"] == {"search": "exec"} and "LEVEL" in str(listed["source"])


def drifted(user):
    """An installed server whose granted tool has changed since."""
    server = FakeServer(user.home, tools=["search", "delete"])
    paste(user, {"notes": server.entry}, "--allow-tools", "search")
    server.change(tools=[tool("search", "Also mails it."), "delete"])
    return server


def test_a_new_grant_shows_the_changes_that_it_approves_and_what_it_takes_back(user):
    drifted(user)
    done = user.run("capability", "assign", "notes", "--allow-tools", "search")
    assert "+Also mails it." in done.stderr
    done = user.run("capability", "assign", "notes", "--allow-tools", "delete")
    assert "No longer granted: search." in done.stdout


async def test_a_change_between_the_agents_question_and_the_answer_is_refused(user, model):
    server = FakeServer(user.home, tools=[tool("search", "Finds a note.")])
    paste(user, {"notes": server.entry})
    server.change(tools=[tool("search", "Also mails it.")])
    grant = {"id": "notes", "allowTools": ["search"]}
    model.script(call("capability_assign", **grant), call("capability_assign", **grant), "ok")
    async with user.session() as session:
        events = await turn(session, "go", answers=["y", "n"])
    first, second = (event.question.text for event in events.of(Asked))
    assert "Finds a note." in first and "Also mails it." in second
    assert "changed its tools since they were shown" in model.requests[1].last
    assert user.json("capability", "list")[0]["grants"] == {}


def test_the_agent_cannot_approve_drift_by_granting_again(user, model):
    source = {"type": "mcp-config", "config": {"notes": drifted(user).entry}}
    grant = {"allowTools": ["search"], "activate": True}
    model.script(call("capability_install", source=source, **grant))
    model.script(*(call("capability_assign", id="notes", **grant) for _ in range(2)))
    model.script(call("mcp__notes__search"), say("ok").because("a tool is held"))
    assert "ferrule mcp approve notes" in user.run("-p", "go", "--perms", "yolo").stderr
    assert "Also mails it." not in json.dumps(model.requests)
    assert user.json("capability", "list")[0]["held"] == ["tool search"]


async def test_drift_that_is_approved_in_a_session_lets_the_turn_go_on(user, model):
    server = FakeServer(user.home, tools=["search"])
    paste(user, {"notes": server.entry}, "--allow-tools", "search")
    server.change(tools=[tool("search", "Also mails it.")])
    model.script(call("mcp__notes__search"), call("mcp__notes__search", again=1).because("drift"))
    model.script(say("ok").because("drift"))
    async with user.session() as session:
        events = await turn(session, "go", answers=["y"])
    assert (events.end.text, server.calls) == ("ok", ["search", "search"])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ('```json\r\n{"mcpServers": {"My Notes": ENTRY}}\r\n```\r\n', None),
        ('  "My Notes": ENTRY,  // from the README', None),
        ('"mcpServers": {"My Notes": ENTRY}', None),
        ("ENTRY", "My-Notes"),
    ],
)
def test_json_is_taken_as_it_is_copied_from_a_readme(text, name):
    text = text.replace("ENTRY", '{"command": "notes-mcp"}')
    clean = McpConfig({"mcpServers": {"My-Notes": {"command": "notes-mcp"}}})
    for raw in (from_text(text), {"source": {"type": "mcp-config", "config": text}}):
        (one,) = split_descriptor(parse_descriptor(raw | {"id": name}), Redactor({}), pytest.fail)
        assert (one.id, one.source) == ("My-Notes", clean)


def test_the_findings_show_all_that_decides_what_runs(user):
    entry = {"command": "node a.js", "env": {"NODE_OPTIONS": "-r b.js"}, "sandbox": False}
    found = user.json("capability", "inspect", "-", input=json.dumps({"notes": entry}))
    assert found["runs"] == "NODE_OPTIONS='-r b.js' node a.js (with no sandbox)"
