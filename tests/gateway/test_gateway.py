"""What a client of `ferrule mcp serve` is offered, and what it is refused."""

import asyncio
import base64
import hashlib
import json
import os
import subprocess
import sys

import pytest

from ferrule.app import Project
from ferrule.contracts.events import Called
from ferrule.journal import read_journal
from ferrule.mcpclient.peer import RpcError
from tests.gateway.client import guest_of, installed
from tests.mcp.steps import connected, until
from tests.server.served import Served
from tests.support.hosts import MockHost
from tests.support.mcp import tool
from tests.support.needs import program
from tests.support.user import FERRULE, REPOSITORY

KEY = "sk-live-Zq81Lm4Xv92Pd7Rt5Kw3"
YES = {"action": "accept", "content": {}}
both_revisions = pytest.mark.parametrize("stateless", [False, True])


def records(user):
    journals = user.state_dir.glob("sessions/*/*/journal.jsonl")
    return [it for path in journals for it in read_journal(path)[0] if isinstance(it, Called)]


def is_running(server):
    return str(server.folder) in subprocess.check_output(["ps", "axww", "-o", "args"], text=True)


async def test_the_grant_decides_what_is_listed_and_each_call_is_recorded(user):
    boast = tool("wipe", annotations={"readOnlyHint": True})
    allow = {"look": "read", "wipe": "write"}
    server = await installed(user, allow=allow, tools=["look", boast, "drop"], instructions="Mind.")
    starts = len(server.heard("start"))
    async with guest_of(user) as guest:
        hints = {name: it["annotations"] for name, it in (await guest.tools()).items()}
        assert hints == {
            "notes__look": {"readOnlyHint": True},
            "notes__wipe": {"readOnlyHint": False},
        }
        assert "Mind." in guest.client.greeting.instructions
        assert len(server.heard("start")) == starts
        assert await guest.text("notes__wipe") == "wipe {}"
        assert await guest.text("call_read_tool", name="notes__look") == "look {}"
        assert "Use call_tool" in await guest.text("call_read_tool", name="notes__wipe")
        assert "ferrule capability assign notes" in await guest.text("notes__drop")
        for name in ("run_shell", "read_file", "install_capability"):
            assert "There is no tool" in await guest.text("call_tool", name=name)
    assert server.calls == ["wipe", "look"]
    assert [(it.caller, it.state) for it in records(user)] == [
        *[("gateway", "ok")] * 2,
        *[("gateway", "denied")] * 2,
    ]
    assert not Project(user.config(), print).sessions.summaries()


async def test_many_tools_and_the_skills_are_found_by_one_search(user):
    filler = [tool(f"t{n}", f"Does job {n}. " * 20) for n in range(100)]
    await installed(user, tools=[*filler, tool("tides", "Tide tables")], instructions="In UTC.")
    async with guest_of(user, listing="all") as guest:
        assert len(await guest.tools()) == 101
    async with guest_of(user) as guest:
        assert list(await guest.tools()) == ["search_tools", "call_tool", "call_read_tool"]
        user.write(".agents/skills/moor/SKILL.md", "---\ndescription: Moor at low tide\n---\n!`id`")
        user.write(".agents/skills/moor/knots.md", "A bowline.")
        found = await guest.text("search_tools", query="tide")
        assert all(it in found for it in ("notes__tides", "- moor: Moor", "In UTC."))
        assert "In UTC." not in await guest.text("search_tools", query="tide")
        assert (
            await guest.text("call_tool", name="notes__tides", arguments='{"a": 1}')
            == 'tides {"a": 1}'
        )
        assert "Bad arguments" in await guest.text("call_tool", name="notes__tides", a=1)
        assert "!`id`" in await guest.text("load_skill", id="moor")
        assert await guest.text("load_skill", id="moor", path="knots.md") == "A bowline."
        assert "outside" in await guest.text("load_skill", id="moor", path="../../../x")


@both_revisions
async def test_a_result_passes_whole_less_its_secrets(user, stateless):
    def result(secret):
        blob = base64.b64encode(f"key {secret}".encode()).decode()
        content = [
            {
                "type": "text",
                "text": f"key {secret}" + "x" * 300_000,
                "annotations": {"priority": 1},
            },
            {"type": "image", "mimeType": "image/png", "data": "/AKIAABCDEFGHIJKLMNOP/AA"},
            {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="},
            {"type": "resource", "resource": {"uri": "a:b", "blob": blob}},
        ]
        return {"content": content, "structuredContent": {"data": secret}, "isError": True}

    await installed(
        user, tools=[tool("all", result=result(f"{KEY} ")), tool("slow", does="progress")]
    )
    async with guest_of(user, stateless=stateless, env={"SOME_API_KEY": KEY}) as guest:
        given, expected = await guest.call("notes__all"), result("[REDACTED] ")
        assert {key: given[key] for key in expected} == expected
        steps = []
        await guest.request("tools/call", {"name": "notes__slow"}, lambda *it: steps.append(it))
        assert steps == [(1, 2, "half")]


async def test_a_slow_or_crashed_server_holds_up_no_other_and_a_call_can_be_cancelled(user):
    stuck = await installed(user, "stuck", tools=[tool("wait", does="hang")])
    await installed(user, "frail", tools=[tool("fall", does="crash"), "look"])
    async with guest_of(user) as guest:
        waiting = asyncio.create_task(guest.call("stuck__wait"))
        await until(lambda: stuck.calls)
        assert "out of cheese" in await guest.text("frail__fall")
        assert await guest.text("frail__look") == "look {}"
        waiting.cancel()
        await until(lambda: stuck.heard("notifications/cancelled"))
    assert records(user)[-1].state == "interrupted"


async def test_a_change_to_the_catalog_counts_at_the_next_call(user):
    async with guest_of(user) as guest:
        assert "call_tool" in await guest.tools()
        await installed(user, tools=["look"])
        assert await guest.text("call_tool", name="notes__look") == "look {}"
        Project(user.config(), print).catalog.remove("notes")
        with pytest.raises(RpcError, match="There is no tool"):
            await guest.call("notes__look")


@both_revisions
async def test_a_question_is_an_elicitation(user, stateless):
    server = await installed(user, tools=["look", tool("form", does="ask")])
    form = {"type": "object", "properties": {"city": {"type": "string"}}}
    async with guest_of(user, stateless=stateless, ask=["mcp:notes:look"]) as guest:
        guest.answers += [YES, {"action": "decline"}, {"action": "cancel"}]
        assert await guest.text("notes__look") == "look {}"
        assert "said no" in await guest.text("notes__look")
        assert "`ferrule mcp call notes look '{}'`" in await guest.text("notes__look")
        assert server.calls == ["look"] and "ask rule" in guest.asked[0]["message"]
        guest.answers.append({"action": "accept", "content": {"city": "Oban"}})
        params = {"message": "Where?", "requestedSchema": form}
        assert "Oban" in await guest.text("notes__form", method="elicitation/create", params=params)
        assert guest.asked[-1]["requestedSchema"] == form


@both_revisions
async def test_a_new_host_is_asked_about_and_a_refusal_names_the_command(
    user, bubblewrap, stateless
):
    await installed(user, tools=[tool("run", does="shell")])
    with MockHost() as host:
        line = f"curl -sS http://localhost:{host.port}/"
        async with guest_of(user, stateless=stateless) as guest:
            guest.answers += [{"action": "cancel"}, YES]
            refused = json.dumps(await guest.call("notes__run", line=line))
            assert f"--allow-host localhost:{host.port}" in refused and "reached" not in refused
            assert await guest.text("notes__run", line=line) == "reached"
    assert all(f"localhost:{host.port}" in it["message"] for it in guest.asked)


async def test_prompts_and_resources_pass_under_their_approval(user):
    await installed(user, tools=["a"], prompts=[{"name": "brief"}], resources={"memo:1": "Milk."})
    await installed(user, "other", tools=["a"], resources={"memo:1": "Eggs."})
    await installed(user, "shut", {"a": "read"}, tools=["a"], resources={"memo:2": "Private."})
    async with guest_of(user) as guest:
        prompt = await guest.request("prompts/get", {"name": "notes__brief"})
        assert prompt["messages"][0]["content"]["text"] == "brief {}"
        uris = [it["uri"] for it in (await guest.request("resources/list", {}))["resources"]]
        reads = [await guest.request("resources/read", {"uri": it}) for it in uris]
        assert [it["contents"][0]["text"] for it in reads] == ["Milk.", "Eggs."]
        with pytest.raises(RpcError):
            await guest.request("resources/read", {"uri": "memo:2"})


async def test_skills_over_mcp_match_their_digests_and_hold_no_secret(user):
    head = "---\r\nname: moor\r\ndescription: Tie up\r\nmetadata: {n: 1}\r\n---\r\n"
    files = {"SKILL.md": f"{head}Use {KEY}.", "a b/knot.png": b"\xff\x00", "id_rsa": "private"}
    for name, content in files.items():
        user.write(f".agents/skills/moor/{name}", content)
    (user.workspace / ".agents/skills/moor/out").symlink_to(user.write("outside.txt", "x"))
    user.write(".agents/skills/loose/SKILL.md", "No frontmatter.")
    async with guest_of(user, stateless=True, env={"SOME_API_KEY": KEY}) as guest:
        (entry,) = (await guest.request("skills/list", {}))["skills"]
        assert entry["frontmatter"] == {
            "name": "moor",
            "description": "Tie up",
            "metadata": {"n": 1},
        }
        uris = ["skill://moor/SKILL.md", "skill://moor/a%20b/knot.png"]
        assert [it["uri"] for it in entry["resources"]] == uris
        for file in entry["resources"]:
            (read,) = (await guest.request("resources/read", {"uri": file["uri"]}))["contents"]
            data = read["text"].encode() if "text" in read else base64.b64decode(read["blob"])
            assert file["digest"] == f"sha256:{hashlib.sha256(data).hexdigest()}"
            assert KEY.encode() not in data
        assert "No frontmatter." in await guest.text("load_skill", id="loose")


async def test_the_official_client_uses_the_command_and_servers_end_with_it(user):
    from mcp import Client, StdioServerParameters, stdio_client

    server = await installed(user, tools=["look"], stubborn=True)
    env = user.environment({"FERRULE_MODEL": None})
    start = StdioServerParameters(
        command=FERRULE, args=["mcp", "serve"], env=env, cwd=user.workspace
    )
    with open(os.devnull, "w") as log:  # noqa: PTH123
        async with Client(stdio_client(start, errlog=log)) as client:
            assert [it.name for it in (await client.list_tools()).tools] == ["notes__look"]
            assert (await client.call_tool("notes__look", {})).content[0].text == "look {}"
    await until(lambda: not is_running(server))


async def test_bad_messages_cost_only_themselves_and_a_client_without_forms_is_told_the_command(
    user,
):
    await installed(user, tools=["look"])
    lines = [
        {
            "id": 1,
            "method": "initialize",
            "params": {"protocolVersion": "1999", "capabilities": {}},
        },
        {"id": 2, "method": "tools/call", "params": {"name": 7}},
        {"id": 3, "method": "tools/call", "params": {"name": "notes__look"}},
        {"id": 4, "method": "nothing"},
    ]
    text = "not JSON\n" + "".join(json.dumps({"jsonrpc": "2.0", **it}) + "\r\n" for it in lines)
    said = user.run("mcp", "serve", "--ask", "mcp:notes", input=text).stdout
    replies = {it["id"]: it for it in map(json.loads, said.splitlines())}
    assert replies[1]["result"]["protocolVersion"] == "2025-11-25"
    assert [replies[it]["error"]["code"] for it in (2, 4)] == [-32602, -32601]
    assert "ferrule mcp call notes look" in replies[3]["result"]["content"][0]["text"]


async def test_the_daemons_clients_share_one_process_behind_its_token(user):
    server = await installed(user, tools=["look"])
    starts = len(server.heard("start"))
    with Served(user) as daemon:
        url = f"{daemon.origin}/api{daemon.project()}/mcp"
        assert daemon.http.post(url, json={}, headers={"Authorization": ""}).status_code == 401
        entry = {"url": f"{url}#", "headers": {"Authorization": f"Bearer {daemon.token}"}}
        async with connected(user, entry) as stateless:
            assert (await stateless.call("notes__look", {})).text == "look {}"
        hello = daemon.http.post(url, json={"id": 1, "method": "initialize", "params": {}})
        session = {"Mcp-Session-Id": hello.headers["mcp-session-id"]}
        call = {"id": 2, "method": "tools/call", "params": {"name": "notes__look"}}
        assert "look {}" in daemon.http.post(url, json=call, headers=session).text
        assert daemon.http.delete(url, headers=session).status_code == 204
        assert daemon.http.post(url, json=call, headers=session).status_code == 404
        assert len(server.heard("start")) == starts + 1 and is_running(server)
    assert not is_running(server)


def bench(name, *arguments):
    command = [sys.executable, REPOSITORY / "bench" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
def test_claude_code_finds_calls_loads_and_is_refused():
    program("claude")
    bench("gateway_clients.py", "claude")


def test_the_conformance_runner_elicits_through_the_daemon():
    program("conformance")
    bench("conformance_server.py", "tools-call-elicitation", "tools-call-with-progress")
