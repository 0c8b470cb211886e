"""Chat Completions: streams as servers really send them, and history as they want it."""

import asyncio
import json
import re

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from ferrule.contracts.messages import Image, Note, Reasoning, ToolCall
from tests.providers.sdk import conforms
from tests.support.model import Reply
from tests.support.user import write
from tests.support.wires import Raw, asks, deltas, opened, reads, request, result, says, stream

CHAT = "/v1/chat/completions"
A, B = '{"path":"a"}', '{"path":"b"}'


def part(name=None, arguments=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    ("parts", "paths"),
    [
        ([part("read_file", A[:4], id="x", index=0), part("", A[4:], id="", index=0)], "a"),
        ([part("read_file"), *(part(None, byte) for byte in A)], "a"),
        ([part("read_file", A[:4], id="x"), part("read_file", A[4:], id="y")], "a"),
        ([part("read_", index=0), part("file", index=0), part(None, A, index=0)], "a"),
        ([part("read_file", A[:4], index=0), part(None, A[4:], index=1)], "a"),
        ([part("read_file", A, id="x"), part("read_file", "", id="x")], "a"),
        ([part("read_file", {"path": "a"})], "a"),
        ([part("read_file", A, index=0), part("read_file", B, index=0)], "ab"),
        ([part("read_file", A, id="x", index=0), part("read_file", B, id="y", index=0)], "ab"),
        ([part("read_file", A, id="x", index=0), part("read_file", B, id="x", index=1)], "ab"),
        (
            [
                *(part("read_file", id=f"c{index}", index=index) for index in (1, 2)),
                *(part(None, B, index=2), part(None, A, index=1)),
            ],
            "ab",
        ),
    ],
)
async def test_calls_are_assembled(user, server, parts, paths):
    server.on(CHAT, deltas(*parts))
    async with opened(user, base_url=server.url) as provider:
        got = await stream(provider, request(asks("?"), says(reads("y")), result("y", "")))
    assert got.calls == [("read_file", {"path": path}) for path in paths]
    assert len({call.id for call in got.reply.message.calls} - {"", "y"}) == len(paths)


async def test_odd_framing_and_split_characters(user, server):
    body = (
        b': ping\r\n\r\ndata:{"choices":[{"delta":{"content":"\xc3\xa9\\ud83d"}}]}\r\n\r\n'
        b'data: {"choices":[{"delta":{"content":"\\ude00"}\ndata: }]}\n\ndata: [DONE]'
    )
    server.on(CHAT, Raw([bytes([byte]) for byte in body]))
    async with opened(user, base_url=server.url) as provider:
        assert (await stream(provider, request(asks("caf\udce9")))).text == "é😀"


async def test_one_connection_serves_steps_and_sessions_run_together(user, server):
    server.on(CHAT, lambda seen: deltas(seen.body["messages"][-1]["content"]))
    async with opened(user, base_url=server.url) as provider:
        await stream(provider)
        await stream(provider)
        assert len({seen.port for seen in server.seen}) == 1
        assert server.seen[-1].data == provider.encode(request())
        replies = await asyncio.gather(*(stream(provider, request(asks(x))) for x in "abcd"))
    assert [got.text for got in replies] == list("abcd")


HISTORY = (
    asks("one"),
    says(""),
    asks("two", Note("news")),
    says(
        Reasoning("secret", {"field": "reasoning"}), reads("a|b"), ToolCall("c", "", "{"), model="x"
    ),
    result("a|b", "text", Image("image/png", "AAAA"), Note("more news")),
    result("c", "no tool", error=True),
    asks("steer"),
    says(ToolCall("d", "read_file", "{'path': 'a'}")),
    result("d", "", Image("image/png", "BBBB")),
    says("Done."),
    asks("three"),
)


@pytest.mark.parametrize("images", [False, True])
async def test_history_suits_a_strict_template_and_only_grows(user, model, images):
    write(user.config_dir / "model_profiles.json", {"profiles": [{"match": "*", "images": images}]})
    async with opened(user) as provider:
        for end in (1, 3, 6, 7, 9, 11):
            # With images, the message that carries them gains the words that the user adds.
            model.script(Reply("ok", rewrites="steered" * (images and end == 7)))
            await stream(provider, request(*HISTORY[:end]))
    last = model.requests[-1]
    conforms(last, CompletionCreateParamsStreaming)
    assert re.fullmatch(r"s(u(at+)*a)*u", "".join(m["role"][0] for m in last["messages"]))
    assert "one\n\ntwo\n\nnews" in last.text and "secret" not in json.dumps(last)
    assert last.results[0].startswith("text") and last.results[0].endswith("more news")
    assert json.dumps(last).count("base64,") == 2 * images
    calls = [call["function"] for m in last["messages"] for call in m.get("tool_calls", ())]
    assert [json.loads(call["arguments"]) for call in calls[1:]] == [{}, {"path": "a"}]


async def round_trip(user, server, name, reply):
    """The assistant's message as it goes back to the model that wrote it, and to another."""
    server.on(CHAT, reply)
    async with opened(user, model=f"{name}/m", base_url=server.url) as provider:
        said = (await stream(provider)).reply.message
        sent = request(asks("?"), said, result(said.calls[0].id, "text"))
        own = json.loads(provider.encode(sent))
    async with opened(user, model=f"{name}/other", base_url=server.url) as provider:
        return own["messages"][2], json.loads(provider.encode(sent))["messages"][2]


async def test_deepseek_gets_its_reasoning_back(user, server):
    reply = deltas({"reasoning_content": "hm"}, part("read_file", A))
    own, other = await round_trip(user, server, "deepseek", reply)
    assert own["reasoning_content"] == "hm" and other["reasoning_content"] == ""


async def test_openrouter_gets_signed_blocks_back_whole(user, server):
    block = {"type": "reasoning.text", "index": 0}
    pieces = ({"text": "h"}, {"text": "m"}, {"signature": "S"})
    reply = deltas(*({"reasoning_details": [block | p]} for p in pieces), part("read_file", A))
    own, other = await round_trip(user, server, "openrouter", reply)
    assert own["reasoning_details"] == [block | {"text": "hm", "signature": "S"}]
    assert "reasoning_details" not in other


async def test_gemini_gets_its_signature_back(user, server):
    signed = {"google": {"thought_signature": "S"}}
    reply = deltas(part("read_file", A, extra_content=signed))
    own, other = await round_trip(user, server, "gemini", reply)
    assert (
        own["tool_calls"][0]["extra_content"] == signed != other["tool_calls"][0]["extra_content"]
    )


async def test_mistral_gets_its_thinking_back_and_ids_of_nine_characters(user, server):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    reply = deltas({"content": [thinking, {"type": "text", "text": "Hi"}]}, part("read_file", A))
    own, _ = await round_trip(user, server, "mistral", reply)
    assert re.fullmatch(r"[a-z0-9]{9}", own["tool_calls"][0]["id"])
    assert own["content"] == [thinking, {"type": "text", "text": "Hi"}]
