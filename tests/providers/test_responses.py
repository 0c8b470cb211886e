import pytest
from openai.types.responses import ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from ferrule.contracts.errors import ContextOverflow
from ferrule.contracts.events import ReasoningDelta
from ferrule.contracts.messages import Image, Usage
from tests.providers.sdk import conforms
from tests.support.user import write
from tests.support.wires import asks, opened, request, result, sse, stream

PATH = "/v1/responses"
SUMMARY = [{"type": "summary_text", "text": "hm"}]
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": SUMMARY, "encrypted_content": "E"}
CALL = {"type": "function_call", "call_id": "c1", "name": "read_file", "arguments": '{"path":"a"}'}
MESSAGE = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": []}


def reply(*events):
    events = [{**e, "type": f"response.{e['type']}", "sequence_number": 0} for e in events]
    for event in events:
        conforms(event, ResponseStreamEvent)
    return sse(*events)


def done(index, item):
    return {"type": "output_item.done", "output_index": index, "item": item}


def end(status="completed", **fields):
    usage = {"input_tokens": 50, "output_tokens": 7, "total_tokens": 57}
    usage["input_tokens_details"] = {"cached_tokens": 32, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 3}
    response = {"id": "r", "created_at": 1, "model": "gpt-5", "object": "response", "output": []}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "usage": usage}
    return {"type": status, "response": response | fields}


def gpt(user, server, name="gpt-5"):
    return opened(user, {"OPENAI_API_KEY": "k"}, model=f"openai/{name}", base_url=server.url)


async def test_a_round_trip(user, server):
    profile = {"match": "*", "reasoning": "on", "parallel_tool_calls": False}
    write(user.config_dir / "model_profiles.json", {"profiles": [profile]})
    thinking = {"type": "reasoning_summary_text.delta", "output_index": 0, "summary_index": 0}
    text = {"type": "output_text.delta", "output_index": 1, "content_index": 0, "logprobs": []}
    server.on(
        PATH,
        reply(
            thinking | {"item_id": "rs_1", "delta": "hm"},
            done(0, THOUGHT),
            text | {"item_id": "m", "delta": "Looking."},
            done(1, MESSAGE | {"phase": "commentary"}),
            done(2, CALL | {"id": "fc_1"}),
            end(),
        ),
    )
    async with gpt(user, server) as provider:
        got = await stream(provider)
        image = Image("image/png", "AAAA")
        sent = request(
            asks("?", image), got.reply.message, result("c1", "text", image), max_tokens=99
        )
        await stream(provider, sent)
    assert got.calls == [("read_file", {"path": "a"})] and got[0] == ReasoningDelta("hm")
    assert (got.shown, got.reply.usage) == ("Looking.", Usage(50, 7, 32, cost_usd=96.5e-6))
    body = server.seen[-1].body
    conforms(body, ResponseCreateParamsStreaming)
    assert server.seen[-1].headers["authorization"] == "Bearer k"
    said = {"type": "message", "role": "assistant", "content": "Looking.", "phase": "commentary"}
    assert body["input"][1:4] == [THOUGHT, said, CALL]
    assert body["store"] is body["parallel_tool_calls"] is body["tools"][0]["strict"] is False
    async with gpt(user, server, "gpt-4.1") as provider:
        assert b"reasoning" not in provider.encode(sent)


async def test_faults(user, server, waits):
    overflow = {"type": "error", "code": "context_length_exceeded", "message": "Too long."}
    server.on(
        PATH,
        reply(end("failed", error={"code": "server_error", "message": "Oops."})),
        reply(done(0, CALL)),
        reply(done(0, CALL), end("incomplete", incomplete_details={"reason": "max_output_tokens"})),
        sse(overflow),
    )
    async with gpt(user, server) as provider:
        assert (await stream(provider)).reply.stop == "length"
        assert len(waits) == 2
        with pytest.raises(ContextOverflow):
            await stream(provider)
