import json
import threading

import pytest

from ferrule.contracts.events import TextDelta
from ferrule.contracts.messages import Note
from tests.support.model import Reply
from tests.support.wires import asks, opened, request, result, stream

READ_A = ("read_file", {"path": "a.txt"})


@pytest.fixture(autouse=True)
def template_without_tools(model):
    caps = {"supports_tools": False}
    model.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 8192},
        "chat_template_caps": caps,
    }


def written(*calls):
    entries = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return f"<tool_call>{json.dumps(entries)}</tool_call>"


def answer(text):
    return ("reply", {"text": text})


async def test_a_conversation(user, model):
    text = 'It says "hé"\n😀 \\.'
    model.script(written(READ_A), Reply(written(answer(text)), chunk=1), "Plain words.")
    async with opened(user) as provider:
        history = [asks("What is in a.txt?")]
        called = await stream(provider, request(*history))
        history += [said := called.reply.message, result(said.calls[0].id, "hé", Note("news"))]
        replied = await stream(provider, request(*history))
        plain = await stream(provider, request(*history, replied.reply.message, asks("And?")))
    assert (called.calls, called.shown) == ([READ_A], "")
    assert (replied.calls, replied.text, replied.shown) == ([], text, text)
    assert sum(isinstance(event, TextDelta) for event in replied) > 10
    assert plain.text == plain.shown == "Plain words."
    first, second, third = model.requests
    assert "tools" not in first and '"reply"' in first.system
    assert [m["role"] for m in third["messages"][1:]] == ["user", "assistant"] * 2 + ["user"]
    assert second["messages"][2]["content"] == written(READ_A)
    assert second.last.index("hé") < second.last.index("news") < second.last.index("What is in")


@pytest.mark.parametrize(
    ("calls", "kept", "text"),
    [
        ([answer("Hi."), READ_A], [], "Hi."),
        ([READ_A, answer("A guess.")], [READ_A], ""),
        ([READ_A, READ_A, ("run_shell", {})], [READ_A], ""),
    ],
)
async def test_a_model_that_rambles_is_not_waited_for(user, model, calls, kept, text):
    model.script(Reply(written(*calls)[:-15], chunk=3, hold=(hold := threading.Event())))
    async with opened(user) as provider:
        got = await stream(provider)
    hold.set()
    assert (got.calls, got.text, got.shown) == (kept, text, text)
    assert got.reply.usage.input_tokens > 100


async def test_a_reply_cut_by_the_limit_keeps_its_words(user, model):
    model.script(Reply(written(answer("One two three"))[:-20], finish="length"))
    async with opened(user) as provider:
        got = await stream(provider)
    assert (got.text, got.calls, got.reply.stop) == ("One two t", [], "length")


async def test_a_request_with_no_tools_is_plain(user, model):
    model.script("A summary.")
    async with opened(user) as provider:
        assert (await stream(provider, request(tools=()))).text == "A summary."
    assert model.requests[0].system == "Be brief."


async def test_without_aids_only_the_exact_form_counts(user, model):
    model.script(written(READ_A), written(READ_A).replace('"', "'"))
    async with opened(user, aids=False) as provider:
        assert [(await stream(provider)).calls for _ in "12"] == [[READ_A], []]
    assert "reply" not in model.requests[0].system


def test_the_first_request_fits_the_tiny_tier(user, model):
    model.script(written(answer("Hello.")))
    assert user.run("-p", "x").stdout == "Hello.\n"
    assert model.requests[0].size <= 3_000
