import asyncio
import json

import pytest

from ferrule.contracts.operations import Answer
from ferrule.mcpclient import ServerError
from ferrule.mcpclient.paths import log_path
from tests.mcp.steps import connected, until
from tests.support.mcp import FakeServer, tool

FORM = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "default": 30}},
}
ELICIT = {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": FORM}}


@pytest.mark.parametrize(
    ("spec", "revision"),
    [
        *(({"revision": it}, it) for it in ("2024-11-05", "2025-03-26", "2025-06-18")),
        ({"strangers": "ignore"}, "2025-11-25"),
        ({"strangers": "exit"}, "2025-11-25"),
        ({"era": "discover"}, "2026-07-28"),
        ({"era": "discover", "delay": 1.2}, "2026-07-28"),
        ({"era": "discover", "delay": 1.2, "strangers": "ignore"}, "2026-07-28"),
    ],
)
async def test_every_era_connects(user, spec, revision):
    server = FakeServer(user.home, tools=["a"], **spec)
    async with connected(user, server.entry) as connection:
        assert connection.revision == revision
        assert (await connection.call("a", {"x": 1})).text == 'a {"x": 1}'


@pytest.mark.parametrize("banner", ["warming cache\n", "warming cache"])
async def test_a_banner_on_stdout_is_logged(user, banner):
    server = FakeServer(user.home, tools=[tool("a", does="progress")], banner=banner)
    steps = []

    def progress(*step):
        steps.append(step)

    async with connected(user, server.entry) as connection:
        assert (await connection.call("a", {}, progress)).text == "done"
    assert steps == [(1, 2, "half")]
    assert "warming cache\n" in log_path(user.state_dir, "notes").read_text()


async def test_pages_are_followed_and_bad_entries_are_named(user):
    deep = json.loads('{"not":' * 70 + "{}" + "}" * 70)
    bad = [{"name": "odd", "inputSchema": "none"}, tool("deep", inputSchema=deep), 7]
    tools = ["a", *bad, "b", tool("a", "Another."), {"name": "bare"}]
    server, warnings = FakeServer(user.home, tools=tools, page=2, endless=True), []
    server.change(page=50_000)
    async with connected(user, server.entry, warn=warnings.append) as connection:
        assert list(connection.definitions.tools) == ["a", "b", "bare"]
        told = "\n".join(warnings)
        assert all(it in told for it in ("odd is skip", "deep is skip", "a is skip", "not end"))
        server.change(page=2, endless=False)
        await connection.relist()
        assert list(connection.definitions.tools) == ["a", "b", "bare"]


async def test_unknown_content_spares_the_rest_of_a_result(user):
    content = [
        {"type": "hologram"},
        {"type": "text", "text": "kept"},
        {"type": "image", "mimeType": "image/png", "data": "aGk="},
        {"type": "audio", "mimeType": "audio/wav", "data": "aGk="},
    ]
    result = {"content": content, "structuredContent": {"n": 1}}
    server = FakeServer(user.home, tools=[tool("a", result=result), tool("b", result=[1])])
    async with connected(user, server.entry) as connection:
        with pytest.raises(ServerError, match="not valid JSON-RPC"):
            await connection.call("b", {})
        output = await connection.call("a", {})
    assert output.text.split("\n") == [
        "[Unreadable hologram content is left out.]",
        "kept",
        "[The audio is left out: 2 bytes of audio/wav.]",
        '{"n": 1}',
    ]
    assert [image.data for image in output.images] == ["aGk="]


async def test_a_timeout_and_an_interrupt_cancel_the_call(user):
    server = FakeServer(user.home, tools=[tool("hang", does="hang"), "a"])
    async with connected(user, server.entry | {"timeout_sec": 0.2}) as connection:
        with pytest.raises(ServerError, match=r"no answer within 0\.2 s.*timeout_sec"):
            await connection.call("hang", {})
        await until(lambda: len(server.heard("notifications/cancelled")) == 1)
    async with connected(user, server.entry) as connection:
        waiting = asyncio.create_task(connection.call("hang", {}))
        await until(lambda: len(server.calls) == 2)
        waiting.cancel()
        await until(lambda: len(server.heard("notifications/cancelled")) == 2)
        assert (await connection.call("a", {})).text == "a {}"


@pytest.mark.parametrize("era", ["initialize", "discover"])
async def test_elicitation_and_roots(user, era):
    async def fill(question):
        assert (question.kind, question.form) == ("elicitation", FORM)
        await asyncio.sleep(1.1)  # A person's time does not count against the server.
        return Answer("", "y", values={"name": "x", "stray": 1})

    entry = FakeServer(user.home, tools=[tool("ask", does="ask")], era=era).entry
    async with connected(user, entry | {"timeout_sec": 1}, ask=fill) as connection:
        filled = json.loads((await connection.call("ask", ELICIT)).text)
        assert filled == {"action": "accept", "content": {"name": "x", "age": 30}}
        roots = await connection.call("ask", {"method": "roots/list"})
        assert user.workspace.as_uri() in roots.text


async def test_sampling_is_declined_and_so_is_a_question_to_nobody(user):
    entry = FakeServer(user.home, tools=[tool("ask", does="ask")]).entry
    sampling = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}
    async with connected(user, entry) as connection:
        assert "not supported" in (await connection.call("ask", sampling)).text
        assert (await connection.call("ask", ELICIT)).text == '{"action": "cancel"}'


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        ({"command": "absent-mcp"}, "The program absent-mcp was not found"),
        ({"command": "sleep 600", "startup_timeout_sec": 0.3}, "not answer within 0.3 s"),
        ({"command": "yes", "startup_timeout_sec": 0.3}, "not answer within 0.3 s"),
        ({"command": ["sh", "-c", "echo no key >&2; exit 4"]}, "status 4: no key"),
        ({"command": "a", "env": {"T": "${NOTES_TOKEN}"}}, "NOTES_TOKEN is not set"),
        ({"command": "${HOME}/absent"}, r"program \$\{HOME\}/absent was not found"),
        ({"command": "sh", "cwd": "absent"}, "cwd is not a folder"),
    ],
)
async def test_a_failure_names_the_server_and_the_cause(user, raw, cause):
    with pytest.raises(ServerError, match=f"^MCP server notes: .*{cause}"):
        async with connected(user, raw):
            pass
