import json

import jsonschema_rs
import pytest
from anthropic.types import RawMessageStreamEvent
from anthropic.types.message_create_params import MessageCreateParamsStreaming

from ferrule.contracts.errors import ContextOverflow, ModelError
from ferrule.contracts.messages import Image, Usage
from tests.providers.sdk import conforms
from tests.support.user import write
from tests.support.wires import Raw, asks, opened, request, result, sse, stream

PATH = "/v1/messages"


def reply(*blocks, stop="tool_use"):
    usage = {"input_tokens": 5, "output_tokens": 1}
    usage |= {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "claude", "content": []}
    events = [{"type": "message_start", "message": message | {"usage": usage}}]
    for index, (block, *changes) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in changes]
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 9}}
    for event in (events := [*events, end, {"type": "message_stop"}]):
        conforms(event, RawMessageStreamEvent)
    return sse(*events, {"type": "ping"})


THINKING = (
    {"type": "thinking", "thinking": "", "signature": ""},
    {"type": "thinking_delta", "thinking": "hm"},
    {"type": "signature_delta", "signature": "SIG"},
)
REDACTED = ({"type": "redacted_thinking", "data": "DATA"},)
TEXT = ({"type": "text", "text": ""}, {"type": "text_delta", "text": "Looking."})
CALL = (
    {"type": "tool_use", "id": "toolu_1", "name": "read_file", "input": {}},
    *({"type": "input_json_delta", "partial_json": text} for text in ("", '{"path"', ':"a"}')),
)
EMPTY_CALL = ({"type": "tool_use", "id": "toolu_2", "name": "run_shell", "input": {}},)


def claude(user, server, name="claude"):
    env = {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": server.url, "FERRULE_BASE_URL": None}
    return opened(user, env, model=f"anthropic/{name}")


async def test_a_round_trip(user, server):
    server.on(PATH, reply(THINKING, REDACTED, TEXT, CALL, EMPTY_CALL))
    async with claude(user, server) as provider:
        got = await stream(provider, request(asks("?")))
        first = result("toolu_1", "text", Image("image/png", "AAAA"))
        sent = request(
            asks("?"), got.reply.message, first, result("toolu_2", "", error=True), asks("!")
        )
        await stream(provider, sent)
        assert (provider.info.tier, provider.info.images) == ("full", True)
    assert got.calls == [("read_file", {"path": "a"}), ("run_shell", {})]
    assert (got.shown, got.reply.usage) == ("Looking.", Usage(125, 9, 100, 20))
    body, headers = server.seen[-1].body, server.seen[-1].headers
    conforms(body, MessageCreateParamsStreaming)
    assert (headers["x-api-key"], headers["anthropic-version"]) == ("k", "2023-06-01")
    question, said, heard = (message["content"] for message in body["messages"])
    assert said[:2] == [{"type": "thinking", "thinking": "hm", "signature": "SIG"}, REDACTED[0]]
    assert [block["type"] for block in heard] == ["tool_result", "tool_result", "text"]
    assert heard[0]["content"][1]["type"] == "image" and heard[1]["is_error"]
    assert all("cache_control" in blocks[-1] for blocks in (body["system"], question, heard))
    assert json.dumps(body).count("cache_control") <= 4
    async with claude(user, server, "other") as provider:
        assert b"thinking" not in provider.encode(sent)
    with pytest.raises(jsonschema_rs.ValidationError):
        conforms(
            body | {"messages": [{"role": "user", "contents": ""}]}, MessageCreateParamsStreaming
        )


@pytest.mark.parametrize(("adaptive", "kind"), [(True, "adaptive"), (False, "enabled")])
async def test_limits_and_thinking_follow_the_model(user, server, adaptive, kind):
    profile = {"match": "*", "reasoning": "on", "one_tool_per_turn": True}
    write(user.config_dir / "model_profiles.json", {"profiles": [profile]})
    can = {"thinking": {"types": {"adaptive": {"supported": adaptive}}}}
    server.on(
        "/v1/models/claude", {"max_input_tokens": 10**6, "max_tokens": 8192, "capabilities": can}
    )
    async with claude(user, server) as provider:
        body = json.loads(provider.encode(request()))
        assert provider.info.window == 10**6
    conforms(body, MessageCreateParamsStreaming)
    assert (body["max_tokens"], body["thinking"]["type"]) == (8192, kind)
    assert body["tool_choice"]["disable_parallel_tool_use"]


async def test_faults(user, server, waits):
    def error(kind, message):
        return {"type": "error", "error": {"type": kind, "message": message}}

    server.on(
        PATH,
        sse(error("overloaded_error", "Overloaded")),
        reply(CALL[:3], stop="max_tokens"),
        Raw(error("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"), 400),
        sse(error("invalid_request_error", "No.")),
    )
    async with claude(user, server) as provider:
        assert (await stream(provider)).reply.stop == "length"
        with pytest.raises(ContextOverflow) as raised:
            await stream(provider)
        with pytest.raises(ModelError, match="refused the request"):
            await stream(provider)
    assert (raised.value.window, len(waits)) == (8, 1)


async def test_cache_markers_move_on_as_the_history_grows(user, server):
    server.on(PATH, reply(TEXT, stop="end_turn"))
    async with claude(user, server) as provider:
        history = [asks("first")]
        for number in range(5):
            got = await stream(provider, request(*history))
            history += [got.reply.message, asks(f"next {number}")]
    marked = ["cache_control" in json.dumps(it) for it in server.seen[-1].body["messages"][::2]]
    assert marked == [False, False, False, True, True]
