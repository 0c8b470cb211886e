"""Replies recorded from llama.cpp's server and Ollama 0.24.0, running SmolLM2."""

import json
from pathlib import Path

import pytest

from ferrule.contracts.errors import ContextOverflow, ModelError, ModelSetupError
from ferrule.contracts.messages import ToolCall, Usage
from tests.support.user import write
from tests.support.wires import Raw, asks, opened, request, result, says, stream


def recorded(name, *, bytewise=False):
    path = Path(__file__).with_name("recordings") / name
    meta, data = json.loads(Path(f"{path}.meta.json").read_text()), path.read_bytes()
    body = [bytes([byte]) for byte in data] if bytewise else data
    return Raw(body, meta["status"], {"Content-Type": meta["content_type"]})


@pytest.fixture(params=[False, True], ids=["whole", "bytewise"])
def replay(request, user, server):
    async def run(name, *more, sent=None):
        server.on("/props", recorded("llamacpp-props.json"))
        server.on("/api/show", recorded("ollama-show.json"))
        replies = [recorded(each, bytewise=request.param) for each in (name, *more)]
        server.on("/v1/chat/completions", *replies)
        server.on("/api/chat", *replies)
        model = f"{name.partition('-')[0]}/s135"
        async with opened(user, model=model, base_url=server.url) as provider:
            return await stream(provider, sent)

    return run


@pytest.mark.parametrize("name", ["llamacpp-text.sse", "ollama-text.ndjson"])
async def test_text(replay, name):
    got = await replay(name)
    assert got.text.startswith("Hello") and got.shown == got.text
    assert got.reply.usage.input_tokens > 0 and got.reply.usage.output_tokens > 1


async def test_llamacpp_calls(replay):
    got = await replay("llamacpp-toolcall.sse")
    assert got.calls[0][0] == "read_file" and len(got.calls) == 2
    assert got.reply.usage == Usage(467, 50, 349, cost_usd=0)


async def test_ollama_call(replay):
    got = await replay("ollama-toolcall.ndjson")
    assert (got.calls, got.reply.stop) == ([("run_shell", {"command": "pwd"})], "stop")


async def test_a_cut_call_is_left_as_it_came(replay):
    got = await replay("llamacpp-toolcall-cut-by-length.sse")
    assert got.reply.stop == "length"
    with pytest.raises(json.JSONDecodeError):
        json.loads(got.reply.message.calls[0].arguments)
    got = await replay("ollama-toolcall-cut-by-length.ndjson")
    assert (got.reply.stop, got.calls) == ("length", [])


async def test_text_and_then_a_call(replay):
    got = await replay("llamacpp-after-tool-result.sse")
    assert got.calls == [("run_shell", {"command": "date"})] and got.shown == got.text != ""


@pytest.mark.parametrize("choice", ["auto", "required"])
async def test_a_reply_that_is_not_streamed(replay, choice):
    got = await replay(f"llamacpp-stock-template-tools-{choice}.json")
    assert got.shown.startswith("I'm ready") and got.reply.stop == "length"


async def test_overflow(replay, server):
    with pytest.raises(ContextOverflow) as raised:
        await replay("llamacpp-overflow.json")
    assert raised.value.window == 2048
    with pytest.raises(ContextOverflow):
        await replay("ollama-overflow-truncate-false.json")
    [body] = server.bodies("/api/chat")
    assert (body["truncate"], body["shift"], body["options"]) == (False, False, {"num_ctx": 8192})


async def test_an_empty_reply_of_one_token_swallowed_nothing(replay):
    assert (await replay("ollama-overflow-silent.ndjson")).reply.stop == "stop"


async def test_unknown_model(replay):
    with pytest.raises(ModelSetupError, match="ollama pull s135"):
        await replay("ollama-404.json")


async def test_a_model_without_tools_gets_them_in_the_prompt(replay, server):
    got = await replay("ollama-no-tools-error.json", "ollama-text.ndjson")
    native, prompted = server.bodies("/api/chat")
    assert "tools" in native and "tools" not in prompted
    assert "<tools>" in prompted["messages"][0]["content"] and "no tool support" in got.notices


async def test_native_tools_that_a_profile_insists_on(replay, user):
    profile = {"match": "*", "tool_mode": "native"}
    write(user.config_dir / "model_profiles.json", {"profiles": [profile]})
    with pytest.raises(ModelSetupError, match=r"no tool support.*prompted"):
        await replay("ollama-no-tools-error.json")


async def test_history_and_thinking_as_these_servers_need_them(replay, server, user):
    write(
        user.config_dir / "model_profiles.json", {"profiles": [{"match": "*", "reasoning": "on"}]}
    )
    broken = says(ToolCall("1", "read_file", '{"path": "a'))
    sent = request(asks("hi"), broken, result("1", "bad", error=True))
    await replay("ollama-text.ndjson", sent=sent)
    await replay("llamacpp-text.sse", sent=sent)
    [ollama], [llamacpp] = server.bodies("/api/chat"), server.bodies("/v1/chat/completions")
    assert ollama["messages"][2]["tool_calls"][0]["function"]["arguments"] == {}
    assert llamacpp["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "think" not in ollama
    assert llamacpp["chat_template_kwargs"] == {"enable_thinking": True}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("llamacpp-bad-history-args.json", "Failed to parse tool call"),
        ("llamacpp-tools-plus-grammar.json", "custom grammar"),
        ("ollama-string-args-history.json", "looks like object"),
        ("ollama-think-error.json", "does not support thinking"),
    ],
)
async def test_other_errors_keep_the_servers_words(replay, waits, name, words):
    with pytest.raises(ModelError, match=words):
        await replay(name)


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/props", "llamacpp-props.json"),
        ("/props", "llamacpp-older-props.json"),
        ("/v1/models", "llamacpp-models.json"),
    ],
)
async def test_the_window_and_the_only_model_are_found(user, server, path, name):
    server.on("/v1/models", recorded("llamacpp-models.json"))
    server.on(path, recorded(name))
    async with opened(user, {"FERRULE_MODEL": None}, base_url=server.url) as provider:
        info = provider.info
    assert (info.name, info.window, info.tier) == (
        "openai-compat/models/s135-q8.gguf",
        2048,
        "tiny",
    )


async def test_with_no_settings_a_running_ollama_is_used(user, server):
    server.on("/api/tags", recorded("ollama-tags.json"))
    server.on("/api/show", {"capabilities": ["completion"]}, recorded("ollama-show.json"))
    env = {"FERRULE_MODEL": None, "FERRULE_BASE_URL": None, "OLLAMA_HOST": server.url[7:]}
    async with opened(user, env) as provider:
        assert provider.info.name == "ollama/s135:latest"
