"""Streams that stay open, never end, or are damaged at random."""

import asyncio
import json
import random
import threading
from pathlib import Path

import msgspec
import pytest

from ferrule.config.settings import Settings
from ferrule.contracts.errors import ModelError
from ferrule.contracts.events import Event, Replied
from ferrule.providers import exchange
from ferrule.providers.faults import WIRE_FAULTS, explain
from ferrule.providers.formats import partial
from ferrule.providers.http.client import events_in
from ferrule.providers.profiles import Profile
from ferrule.providers.services import SERVICES
from ferrule.providers.target import ModelAddress, ModelTarget
from tests.support.wires import Raw, deltas, opened, sse, stream

RECORDINGS = Path(__file__).with_name("recordings")
CALL = {"type": "tool_use", "id": "a", "name": "read_file", "input": {}}
ITEM = {"type": "function_call", "call_id": "a", "name": "read_file", "arguments": "{}"}
WHOLE = {
    "llamacpp": (RECORDINGS / "llamacpp-toolcall.sse").read_bytes(),
    "ollama": (RECORDINGS / "ollama-toolcall.ndjson").read_bytes(),
    "openrouter": deltas(
        {"reasoning": "é", "reasoning_details": [{"type": "reasoning.text", "text": "é"}]}, "hi"
    ).body
    + sse({"prompt_progress": {"processed": 2, "total": 3, "cache": 1}}).body
    + b"data: [DONE]\n\n",
    "anthropic": sse(
        {"type": "message_start", "message": {"usage": {"input_tokens": 3}}},
        {"type": "content_block_delta", "index": 0, "delta": {"thinking": "a", "signature": "s"}},
        {"type": "content_block_start", "index": 1, "content_block": CALL},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{}"}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ).body,
    "openai": sse(
        {"type": "response.output_text.delta", "output_index": 0, "delta": "hi"},
        {"type": "response.output_item.done", "output_index": 1, "item": ITEM},
        {"type": "response.completed", "response": {"usage": {"input_tokens": 3}}},
    ).body,
}
ODD = [
    None,
    True,
    -1,
    1.5,
    10**30,
    10**400,
    float("nan"),
    "",
    "\ud800",
    "x",
    [],
    [[]],
    {},
    {"a": 1},
]


class Canned:
    """In place of the client: gives these bytes, and then neither more nor an end."""

    def __init__(self, chunks, stays_open=False):
        self.chunks, self.stays_open = chunks, stays_open

    def events(self, url, body):
        async def chunks():
            for chunk in self.chunks:
                yield chunk
            if self.stays_open:
                await asyncio.Event().wait()

        return events_in(chunks())


async def events_of(service, client):
    target = ModelTarget(
        ModelAddress(SERVICES[service], "http://127.0.0.1"), "m", Settings(), Profile("*")
    )
    try:
        return [event async for event in exchange._attempt(client, target, b"")]
    except WIRE_FAULTS as error:
        raise explain(error, target.address, "m", reached=True) from None


def cut_up(data, rng):
    cuts = sorted(rng.randrange(len(data) + 1) for _ in range(rng.randrange(40)))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def with_odd_value(value, rng):
    if not isinstance(value, dict | list) or not value or rng.random() < 0.15:
        return rng.choice(ODD)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_odd_value(value[key], rng)
    return value


def damaged(data, rng):
    lines = data.split(b"\n")
    at = rng.choice([index for index, line in enumerate(lines) if b"{" in line])
    head, brace, rest = lines[at].partition(b"{")
    place = rng.randrange(len(lines[at]))
    odd = head + json.dumps(with_odd_value(json.loads(brace + rest), rng)).encode()
    broken = lines[at][:place] + rng.randbytes(2) + lines[at][place + rng.randrange(9) :]
    lines[at] = rng.choice([odd, odd, odd, broken, b"", lines[at] * 2])
    return b"\n".join(lines)


@pytest.mark.parametrize("service", WHOLE)
async def test_chunks_line_ends_and_an_open_connection_change_nothing(service):
    rng, data = random.Random(1), WHOLE[service]
    wanted = await events_of(service, Canned([data]))
    assert await asyncio.wait_for(events_of(service, Canned([data], True)), 30) == wanted
    for _ in range(30):
        form = data.replace(b"\n", rng.choice([b"\n", b"\r\n", b"\r", b"\n: ping\n"]))
        form = rng.choice([b"", b"\xef\xbb\xbf"]) + form
        assert await events_of(service, Canned(cut_up(form, rng))) == wanted


@pytest.mark.parametrize("service", WHOLE)
async def test_a_damaged_stream_gives_events_that_can_be_stored_or_a_model_error(service):
    rng = random.Random(2)
    for _ in range(1_000):
        try:
            events = await events_of(service, Canned([damaged(WHOLE[service], rng)]))
        except ModelError:
            continue
        assert isinstance(events[-1], Replied)
        assert msgspec.json.decode(msgspec.json.encode(events), type=list[Event]) == events


async def test_done_ends_the_turn_on_an_open_connection(user, server):
    hold = threading.Event()
    server.on("/v1/chat/completions", Raw(deltas("hi").body + b"data: [DONE]\n\n", hold=hold))
    async with opened(user, base_url=server.url, model="m") as provider:
        assert (await asyncio.wait_for(stream(provider), 30)).text == "hi"
    hold.set()


@pytest.mark.parametrize(
    ("delta", "limit"),
    [
        ({"content": "x"}, "events"),
        ({"content": "x" * 50_000}, "8 MiB"),
        ({"reasoning_details": [{"data": "x" * 50_000}]}, "8 MiB"),
        ({"tool_calls": [{"function": {"name": "a", "arguments": "{}"}}]}, "calls"),
    ],
)
async def test_an_endless_reply_is_cut_off(monkeypatch, delta, limit):
    monkeypatch.setattr(partial, "MAX_EVENTS", 2_000)
    frame = sse({"choices": [{"delta": delta}]}).body
    with pytest.raises(ModelError, match=limit):
        await events_of("llamacpp", Canned(iter(lambda: frame, None)))


async def test_the_deltas_of_a_very_long_reply_are_joined_and_none_is_lost(monkeypatch):
    monkeypatch.setattr(partial, "_PASSED_SINGLY", 10)
    *news, reply = await events_of("llamacpp", Canned([deltas(*map(str, range(333))).body]))
    assert "".join(it.text for it in news) == reply.message.text and len(news) < 20
