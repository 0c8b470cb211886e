"""Names, addresses, keys and profiles."""

import json

import pytest

from ferrule.config.trust import Trust
from ferrule.contracts.errors import ModelSetupError
from ferrule.providers import survey
from ferrule.providers.services import SERVICES
from ferrule.providers.target import locate
from tests.support.user import write
from tests.support.wires import deltas, opened, request, stream

UNSET = {"FERRULE_MODEL": None, "FERRULE_BASE_URL": None}


@pytest.mark.parametrize(
    ("service", "given", "url"),
    [
        ("vllm", "localhost:9", "http://localhost:9/v1"),
        ("vllm", " http://h/api/v1/chat/completions/ ", "http://h/api/v1"),
        ("vllm", "http://[::1]:9/v1/", "http://[::1]:9/v1"),
        ("ollama", "0.0.0.0", "http://127.0.0.1:11434"),
        ("ollama", ":9", "http://127.0.0.1:9"),
        ("ollama", "https://h/v1", "https://h"),
        ("anthropic", "https://h/anthropic", "https://h/anthropic/v1"),
    ],
)
def test_addresses_as_people_paste_them(user, service, given, url):
    assert locate(SERVICES[service], user.config(base_url=given)).url == url


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": "olama/x"}, "Did you mean ollama/x"),
        ({"model": "anthropic/x"}, "Set ANTHROPIC_API_KEY"),
        ({"model": "claude-x"}, "Set ANTHROPIC_API_KEY"),
        ({"model": "openai-compat/x"}, "--base-url"),
        ({"model": "x", "base_url": "ftp://h"}, "not an address"),
        ({"model": "x", "base_url": "http://h:port"}, "not an address"),
        ({"model": "x", "base_url": "http://"}, "not an address"),
        ({"model": "vllm/x", "api_key": "a\nb"}, "Copy the key again"),
        ({"model": "groq", "api_key": "k"}, "--model groq/NAME"),
        ({"model": "embedded/none.gguf"}, "no model file"),
        ({"model": "embedded/a/../b"}, "neither"),
    ],
)
async def test_bad_settings(user, settings, words):
    with pytest.raises(ModelSetupError, match=words):
        async with opened(user, UNSET, **settings):
            pass


async def test_with_nothing_the_embedded_model_is_chosen_and_not_fetched(user):
    async with opened(user, UNSET) as provider:
        assert (provider.info.name, provider.info.tier) == ("embedded/Qwen/Qwen3-4B-GGUF", "tiny")
        assert b'"enable_thinking":false' in provider.encode(request())
    assert not (user.home / ".cache/ferrule/models").exists()


@pytest.mark.parametrize("name", [n for n, s in SERVICES.items() if s.wire == "chat" and s.url])
async def test_each_row_sends_its_own_key(user, server, name):
    server.on("/v1/chat/completions", deltas("ok"))
    keys = {
        variable: f"for-{row.name}" for row in SERVICES.values() for variable in row.key_variables
    }
    async with opened(user, keys, model=f"{name}/a/b", base_url=server.url) as provider:
        assert (await stream(provider)).text == "ok"
        assert provider.info.tier == (
            "lean" if name in ("llamacpp", "lmstudio", "vllm") else "full"
        )
    seen = server.seen[-1]
    assert (seen.headers["authorization"], seen.body["model"]) == (f"Bearer for-{name}", "a/b")


async def test_an_address_alone_gets_no_other_providers_key(user, model):
    async with opened(user, {"OPENAI_API_KEY": "k"}, model="Qwen/x") as provider:
        model.script("ok")
        await stream(provider)
        assert (provider.info.name, provider.info.window) == ("openai-compat/Qwen/x", 32_768)
    assert "authorization" not in model.requests[0].headers


async def test_every_field_of_a_profile(user):
    text = """\ufeff{"profiles": [ // mine\r
        {"match": "gemma*", "num_ctx": 0},
        {"match": "GEMMA*", "num_ctx": 16384, "temperature": 0.3, "top_p": 0.5, "reasoning": "off",
         "prompt_tier": "full", "one_tool_per_turn": true, "tempratur": 1},
        {"match": "*", "temperature": 2},
    ]}"""
    write(user.config_dir / "model_profiles.json", text)
    async with opened(user, warnings=(warnings := []), model="vllm/google/Gemma-3") as provider:
        body, info = json.loads(provider.encode(request())), provider.info
    assert (info.window, info.tier, info.one_tool_per_turn) == (16384, "full", True)
    assert (body["temperature"], body["top_p"], body["parallel_tool_calls"]) == (0.3, 0.5, False)
    assert body["chat_template_kwargs"] == {"enable_thinking": False}
    assert "profile 1 is skipped" in warnings[0] and "Did you mean 'temperature'" in warnings[1]


async def test_workspace_profiles_need_trust_and_beat_built_in_ones(user):
    async def temperature():
        async with opened(user, warnings=warnings, model="vllm/gemma") as provider:
            return json.loads(provider.encode(request()))["temperature"]

    warnings = []
    user.write(".ferrule/model_profiles.json", {"profiles": [{"match": "g*", "temperature": 0.1}]})
    assert await temperature() == 1.0 and "ferrule trust" in warnings[0]
    trust = Trust(user.config().places, print)
    trust.approve(trust.items())
    assert await temperature() == 0.1
    write(user.config_dir / "model_profiles.json", {"profiles": [{"match": "*", "temperature": 0}]})
    assert await temperature() == 0


async def test_ollamas_window(user, server):
    async def window(**env):
        async with opened(user, env, model="ollama/x", base_url=server.url) as provider:
            assert (
                json.loads(provider.encode(request()))["options"]["num_ctx"] == provider.info.window
            )
            return provider.info.window

    server.on("/api/show", {"model_info": {"qwen3.context_length": 262_144}})
    assert await window() == 32_768
    write(
        user.config_dir / "model_profiles.json", {"profiles": [{"match": "x", "num_ctx": 65_536}]}
    )
    assert await window() == 65_536
    assert await window(FERRULE_OLLAMA_NUM_CTX="4096") == 4096


async def test_a_call_that_ollama_swallowed(user, server):
    server.on("/api/show", {})
    server.on("/api/chat", {"message": {"content": ""}, "done": True, "eval_count": 24})
    async with opened(user, model="ollama/x", base_url=server.url) as provider:
        assert (await stream(provider)).reply.stop == "swallowed"


AZURE, DATED = "https://r.openai.azure.com", "api-version=2024-10-21"
FOUNDRY, BEDROCK = "https://r.services.ai.azure.com", "https://bedrock-mantle.us-east-1.api.aws"
DEPLOYED = f"{AZURE}/openai/deployments/d"


@pytest.mark.parametrize(
    ("service", "given", "url", "header"),
    [
        ("openai", AZURE, f"{AZURE}/openai/v1", "authorization"),
        ("openai", f"{DEPLOYED}/chat/completions?{DATED}", f"{AZURE}/openai", "api-key"),
        ("openai-compat", f"{DEPLOYED}/chat/completions?{DATED}", DEPLOYED, "api-key"),
        ("openai-compat", f"{FOUNDRY}/models?{DATED}", f"{FOUNDRY}/models", "api-key"),
        ("anthropic", f"{FOUNDRY}/", f"{FOUNDRY}/anthropic/v1", "x-api-key"),
        ("anthropic", f"{BEDROCK}/anthropic/v1/messages", f"{BEDROCK}/anthropic/v1", "x-api-key"),
        ("openai", f"{BEDROCK}/openai/v1", f"{BEDROCK}/openai/v1", "authorization"),
    ],
)
def test_the_clouds_addresses(user, service, given, url, header):
    address = locate(SERVICES[service], user.config(base_url=given, api_key="k"))
    assert (address.url, address.query) == (url, given.partition("?")[2])
    assert set(address.headers) - {"anthropic-version"} == {header}


async def test_the_api_version_goes_with_each_request(user, model):
    model.pages[f"/v1/models?{DATED}"] = {"data": [{"id": "deployed"}]}
    (state,) = await survey(user.config(base_url=f"{model.url}?{DATED}"), only="openai-compat")
    assert state.models == ("openai-compat/deployed",)


def test_a_gateways_token_is_sent_as_a_bearer(user):
    def headers(**env):
        return locate(SERVICES["anthropic"], user.config(UNSET | env)).headers

    token, key = {"ANTHROPIC_AUTH_TOKEN": "t"}, {"ANTHROPIC_API_KEY": "k"}
    for sent in (headers(**token), headers(**token, **key, ANTHROPIC_BASE_URL="https://gw")):
        assert sent["authorization"] == "Bearer t" and "x-api-key" not in sent
    assert "authorization" not in headers(**token, **key)
