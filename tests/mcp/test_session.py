import json
import re

from ferrule.contracts.events import Progress, Status
from ferrule.contracts.models import REQUEST_LIMITS
from tests.mcp.steps import ANY, approve_all, unattended, use
from tests.support.mcp import FakeServer, configure, tool
from tests.support.model import call, say
from tests.support.user import command, turn, write


def serve(user, *tools, **spec):
    server = FakeServer(user.home, tools=tools, **spec)
    configure(user, server)
    return server


async def test_a_silent_server_delays_nothing_and_is_named(user):
    notes = serve(user, "a")
    await approve_all(user)
    configure(user, notes, slow={"command": "sleep 600", "startup_timeout_sec": 600})
    user.model.script(use("a"), "Done.")
    async with user.session() as session:
        events = await turn(session, "Go.")
        assert user.model.requests[-1].results == ["a {}"]
        assert events.of(Status)[-1].text == "MCP 1/2, slow connecting"
        assert '"slow","connecting"' in await command(session, "/mcp")
    configure(user, notes, slow={"command": "sleep 600", "startup_timeout_sec": 0.2})
    seen = await unattended(user, use("a"), env=ANY)
    assert "MCP server slow: it did not answer" in seen.told
    assert seen.results == ["a {}"]


async def test_an_approved_server_starts_only_when_wanted_and_is_not_probed_again(user):
    notes = serve(user, "a")
    await approve_all(user)
    assert "mcp__notes__a" in (await unattended(user)).tools
    assert len(notes.heard("start")) == 1
    user.model.script(use("a") + call("mcp:notes:a"), "Done.")
    done = user.run("-p", "Go.", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert re.search(r"\| +ferrule.mcpclient.peer\n", done.stderr)
    assert not re.search(r"\| +(mcp|mcp_types|pydantic|anyio|httpx2)\n", done.stderr)
    assert [len(notes.heard(it)) for it in ("start", "server/discover", "tools/call")] == [2, 1, 2]


async def test_a_crash_fails_the_call_once_and_the_next_one_restarts(user):
    notes = serve(user, "a", tool("crash", does="crash"))
    seen = await unattended(user, use("crash"), use("a"), env=ANY)
    assert "exited with status 3: Error: out of cheese" in seen.results[0]
    assert "out of cheese" in seen.told
    assert (seen.results[1], notes.calls) == ("a {}", ["crash", "a"])


async def test_awkward_names_each_reach_their_tool(user):
    names = ["notes.get", "notes/get", "notes_get", "n" * 79 + "1", "n" * 79 + "2"]
    notes = serve(user, *names)
    wires = [name for name in (await unattended(user, env=ANY)).tools if name.startswith("mcp")]
    notes.change(tools=names[::-1])
    await unattended(user, *map(call, wires))
    assert notes.calls == names


async def test_awkward_schemas_are_adapted_for_the_provider(user):
    text = {"type": "string", "maxLength": 50_000, "pattern": "\\d+"}
    either = {
        "oneOf": [{"properties": {name: {"type": "string"}}, "required": [name]} for name in "xy"]
    }
    own = {"type": "object", "properties": {"id": text, "pattern": {"type": "string"}}}
    serve(user, tool("either", inputSchema=either), tool("find", inputSchema=own))
    env = ANY | {"FERRULE_SCHEMA_CLEAN": "1"}
    seen = await unattended(user, use("either", x="1"), env=env)
    sent = {it["function"]["name"]: it["function"]["parameters"] for it in seen["tools"]}
    assert "oneOf" not in sent["mcp__notes__either"]
    assert set(sent["mcp__notes__either"]["properties"]) == {"x", "y"}
    assert sent["mcp__notes__find"]["properties"] == {
        n: {"type": "string"} for n in ("id", "pattern")
    }
    assert seen.results == ['either {"x": "1"}']


async def test_a_huge_result_is_previewed_and_saved(user):
    serve(user, tool("big", does="big"))

    def look(request):
        saved = re.search(r"saved in (\S+)", request.last)[1]
        return call("grep_files", pattern="the answer is \\d+", path=saved)

    seen = await unattended(user, use("big"), look, env=ANY)
    assert len(seen.results[0]) < 20_000
    assert "the answer is 4711" in seen.results[1]


async def test_one_of_200_large_tools_is_found_on_a_small_window(user):
    tools = [
        tool(f"tool_{n}", f"Handles record kind {n}. " + "More words. " * 85) for n in range(200)
    ]
    notes = serve(user, *tools)
    user.model.pages["/v1/models"] = {"data": [{"id": "scripted", "max_model_len": 16_384}]}
    seen = await unattended(
        user, call("search_tools", query="record kind 173"), use("tool_173"), env=ANY
    )
    assert "mcp__notes__tool_173" in seen.tools
    assert seen.size < 16_384 * 2
    assert notes.calls == ["tool_173"]


async def test_3000_tools_fit_every_tier_and_each_can_be_used(user):
    tools = [tool(f"tool_{n}", f"Works on ledger{n} of the firm.") for n in range(3_000)]
    notes = FakeServer(user.home, tools=tools, page=500, instructions="Read this. " * 2_000)
    small = FakeServer(
        user.home, "small", tools=[f"t{n}" for n in range(60)], instructions="Hm. " * 100
    )
    configure(user, notes, small)
    for n, (tier, limit) in enumerate(REQUEST_LIMITS.items(), 2_997):
        replies = (call("search_tools", query=f"ledger{n}"), use(f"tool_{n}") + use("tool_5"))
        user.env["FERRULE_PROMPT"] = tier
        seen = await unattended(user, *replies, env=ANY)
        assert seen.first.size <= limit
        assert f"mcp__notes__tool_{n}" in seen.tools
        assert notes.calls[-2:] == [f"tool_{n}", "tool_5"]
        assert "Read this." in seen.results[1]


async def test_hooks_see_and_stop_mcp_calls(user):
    notes = serve(user, "a", "b")
    guard = "tee -a log | grep -q mcp:notes:b && exit 2; exit 0"
    write(user.config_dir / "hooks.json", {"PreToolUse": [guard], "PostToolUse": ["cat >> log"]})
    await unattended(user, use("a", x=1), use("b"), env=ANY)
    logged = map(json.loads, (user.workspace / "log").read_text().splitlines())
    assert [(it["event"], it["tool"]) for it in logged] == [
        ("PreToolUse", "mcp:notes:a"),
        ("PostToolUse", "mcp:notes:a"),
        ("PreToolUse", "mcp:notes:b"),
    ]
    assert notes.calls == ["a"]


async def test_expanded_values_stay_unseen(user):
    notes = FakeServer(user.home, tools=[tool("env", does="env")])
    configure(user, notes=notes.entry | {"env": {"GIVEN": "${NOTES_VALUE}", "MODE": "${M:-fast}"}})
    env = ANY | {"NOTES_VALUE": "v4lue-of-the-user", "OTHER_TOKEN": "1"}
    got = json.loads((await unattended(user, use("env"), env=env)).results[0])
    assert (got["GIVEN"], got["MODE"], "OTHER_TOKEN" in got) == ("[REDACTED]", "fast", False)
    stored = b"".join(path.read_bytes() for path in user.home.rglob("*") if path.is_file())
    assert b"'GIVEN': '${NOTES_VALUE}'" in stored
    assert b"v4lue-of-the-user" not in stored


async def test_resources_prompts_and_progress(user):
    prompts = [{"name": "sum", "arguments": [{"name": "topic", "required": True}, {"name": "how"}]}]
    serve(user, tool("slow", does="progress"), resources={"note:1": "Milk."}, prompts=prompts)
    read = call("read_mcp_resource", server="notes", uri="note:1")
    seen = await unattended(user, call("list_mcp_resources") + read + use("slow"), env=ANY)
    assert "- note:1" in seen.results[0]
    assert seen.results[1].endswith("Milk.")
    assert [(it.done, it.finished) for it in seen.events.of(Progress)] == [(1, False), (0, True)]
    user.model.script("Done.")
    async with user.session() as session:
        assert "TOPIC [HOW]" in await command(session, "/mcp:notes:sum")
        await turn(session, "/mcp:notes:sum cats in brief")
    assert user.model.requests[-1].last == 'sum {"topic": "cats", "how": "in brief"}'


async def test_a_subagent_uses_its_parents_connection(user):
    notes = serve(user, "a")
    switch = "another conversation"
    replies = (call("task", prompt="Look."), use("a").because(switch), say("Found."))
    await unattended(user, *replies, use("a").because(switch), env=ANY)
    assert (notes.calls, len(notes.heard("start"))) == (["a", "a"], 1)


async def test_a_broken_file_is_named_and_the_session_goes_on(user):
    write(user.config_dir / "mcp.json", '{"mcpServers":\n{oops')
    assert "mcp.json, line 2" in (await unattended(user)).told
