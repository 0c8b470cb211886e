"""Fuzzes the assembly of a reply from its stream."""

import copy
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.contracts.errors import ModelError
from ferrule.contracts.events import Replied
from ferrule.providers.formats import chat
from ferrule.providers.formats.partial import PartialReply
from tests.support.wires import opened, sse, stream

ARGUMENTS = '{"path": "a"}'
CALL = {"id": "c", "index": 0, "function": {"name": "read_file", "arguments": ARGUMENTS}}
ITEM = {"type": "function_call", "call_id": "c", "name": "read_file", "arguments": ARGUMENTS}
USE = {"type": "tool_use", "id": "c", "name": "read_file", "input": {"path": "a"}}
USAGE = {"input_tokens": 3, "output_tokens": 2}
STREAMS = {
    ("openai-compat", "/v1/chat/completions"): [
        {"choices": [{"delta": {"content": "Hi", "reasoning": "Hm", "tool_calls": [CALL]}}]},
        {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 3}},
    ],
    ("ollama", "/api/chat"): [
        {"message": {"content": "Hi", "thinking": "Hm", "tool_calls": [CALL]}},
        {"done": True, "eval_count": 2, "prompt_eval_count": 3},
    ],
    ("openai", "/v1/responses"): [
        {"type": "response.output_text.delta", "delta": "Hi", "output_index": 0},
        {"type": "response.output_item.done", "item": ITEM, "output_index": 1},
        {"type": "response.completed", "response": {"usage": USAGE}},
    ],
    ("anthropic", "/v1/messages"): [
        {"type": "content_block_delta", "index": 0, "delta": {"thinking": "Hm", "signature": "s"}},
        {"type": "content_block_start", "index": 1, "content_block": USE},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": USAGE},
    ],
}
ODD_VALUES = (None, True, 7, 1.5, "", "\udc00", [], [1], {}, {"a": []})


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def damaged(events, path, value):
    parent = events = copy.deepcopy(events)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return events


@pytest.mark.parametrize(("provider", "route"), STREAMS)
async def test_any_field_of_another_type_gives_a_storable_reply_or_a_model_error(
    user, server, waits, provider, route
):
    events, replies = STREAMS[provider, route], 0
    server.on("/api/show", {})
    async with opened(user, model=f"{provider}/m", base_url=server.url, api_key="k") as model:
        server.on(route, sse(*events))
        assert (await stream(model)).calls == [("read_file", {"path": "a"})]
        for path in (path for path in places(events) if len(path) > 1 and path[1] != "type"):
            for value in ODD_VALUES:
                server.on(route, sse(*damaged(events, path, value)))
                try:
                    reply = (await stream(model)).reply
                except ModelError:
                    continue
                assert msgspec.json.decode(msgspec.json.encode(reply), type=Replied), (path, value)
                replies += 1
    assert replies


@given(
    st.lists(st.dictionaries(st.text(max_size=3), st.text(), min_size=1), min_size=1, max_size=4),
    st.sampled_from(["counted", "zero", "absent"]),
    st.sampled_from(["first", "always", "empty later", "absent"]),
    st.integers(1, 9),
)
def test_calls_survive_every_style_of_ids_and_indexes(arguments, indexes, ids, step):
    draft = PartialReply()
    for number, text in enumerate(map(json.dumps, arguments)):
        for start in range(0, len(text), step):
            entry = {"function": {"arguments": text[start : start + step]}}
            entry["function"]["name"] = "" if start else "tool"
            if indexes != "absent":
                entry["index"] = number if indexes == "counted" else 0
            if ids == "always" or (ids != "absent" and not start):
                entry["id"] = f"call{number}"
            elif ids == "empty later":
                entry["id"] = ""
            chat.read({"choices": [{"delta": {"tool_calls": [entry]}}]}, draft)
    calls = draft.finish("m").message.calls
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [
        ("tool", each) for each in arguments
    ]
