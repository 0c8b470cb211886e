"""Effort, the fallback model, `api_key_command`, and the first run."""

import json

import pytest

from ferrule.app.models import for_model
from ferrule.contracts.errors import ModelSetupError
from ferrule.providers import keys
from tests.providers import stand_ins
from tests.providers.stand_ins import Anthropic, OpenRouter
from tests.providers.steps import finished, profile, warnings
from tests.support.model import Reply, call
from tests.support.user import command, turn, write
from tests.support.wires import Raw, deltas, free_port, opened, request, sse, stream

EFFORTS = ("off", "low", "medium", "high", "xhigh", "max")
FIELDS = ("thinking", "output_config", "reasoning", "reasoning_effort", "chat_template_kwargs")
ADAPTIVE = {"thinking": {"type": "adaptive", "display": "summarized"}}


@pytest.mark.parametrize("kind", stand_ins.ALL)
async def test_every_effort_is_taken_by_every_model(user, kind):
    with kind() as server:
        server.otherwise = "Fine."
        for name in server.models:
            async with opened(user, **server.flags | {"model": f"{server.name}/{name}"}) as it:
                for effort in EFFORTS:
                    await stream(it, request(effort=effort, conversation="c"))
    # Only OpenRouter does not tell beforehand that a model has to think.
    assert len(server.refusals) == (2 if kind is OpenRouter else 0)


@pytest.mark.parametrize(
    ("name", "effort", "sent"),
    [
        ("anthropic/claude-opus-5-5", "off", ADAPTIVE | {"output_config": {"effort": "low"}}),
        ("anthropic/claude-opus-5", "off", {"thinking": {"type": "disabled"}}),
        ("anthropic/claude-sonnet-4-6", "xhigh", ADAPTIVE | {"output_config": {"effort": "high"}}),
        (
            "anthropic/claude-haiku-4-5",
            "low",
            {"thinking": {"type": "enabled", "budget_tokens": 2_048}},
        ),
        ("openai/gpt-6-astra", "off", {"reasoning": {"effort": "low", "summary": "auto"}}),
        ("openai/gpt-6-sol", "off", {"reasoning": {"effort": "none"}}),
        ("openai/gpt-4.1", "high", {}),
        ("groq/openai/gpt-oss-120b", "max", {"reasoning_effort": "high"}),
        ("groq/qwen/qwen3-32b", "low", {"reasoning_effort": "default"}),
        ("gemini/gemini-3-flash-preview", "off", {"reasoning_effort": "minimal"}),
        (
            "deepseek/deepseek-v4-pro",
            "medium",
            {"thinking": {"type": "enabled"}, "reasoning_effort": "high"},
        ),
        ("llamacpp/qwen3", "off", {"chat_template_kwargs": {"enable_thinking": False}}),
    ],
)
async def test_the_nearest_level(user, name, effort, sent):
    async with opened(user, model=name) as provider:
        body = json.loads(provider.encode(request(effort=effort)))
    assert {field: body[field] for field in FIELDS if field in body} == sent


@pytest.mark.parametrize(
    ("name", "words", "taken", "told"),
    [
        (
            "openai/gpt-9",
            "Effort 'none' is not supported. Use 'medium' or 'high'.",
            "medium",
            "gets medium",
        ),
        ("xai/grok-9", "Model does not support parameter reasoningEffort.", None, "none is sent"),
        (
            "groq/new",
            "`reasoning_effort` must be one of `low`, `medium`, or `high`",
            "low",
            "gets low",
        ),
    ],
)
async def test_a_refused_level_is_replaced_or_left_out(user, server, name, words, taken, told):
    def answer(seen):
        if seen.body.get("reasoning", {}).get("effort", seen.body.get("reasoning_effort")) != taken:
            return Raw({"error": {"message": words}}, 400)
        return (
            deltas("ok")
            if "chat" in seen.path
            else sse({"type": "response.completed", "response": {}})
        )

    profile(user, reasoning="off")
    server.on("/v1/responses", answer)
    server.on("/v1/chat/completions", answer)
    async with opened(user, model=name, base_url=server.url) as provider:
        first, second = await stream(provider), await stream(provider)
    assert told in first.notices and not second.notices
    assert sum(bool(seen.data) for seen in server.seen) == 3


async def test_the_sessions_effort_lasts_reaches_subagents_and_yields_to_a_flag(user):
    with Anthropic() as server:
        server.otherwise = "Fine."
        async with user.session(**server.flags) as session:
            assert "left to the model" in await command(session, "/effort")
            assert "xhigh or max" in await command(session, "/effort lots")
            await command(session, "/effort XHIGH")
            server.script(call("task", prompt="Help."))
            await finished(session, "Go.")
        for flags in ({}, {"effort": "off"}):
            async with user.session(resume="latest", **server.flags, **flags) as session:
                seen = await finished(session, "On.")
    assert [it["output_config"]["effort"] for it in server.accepted] == ["xhigh"] * 4 + ["low"]
    assert warnings(seen) == ["anthropic/claude-opus-5-6 has no effort off: it gets low."]


async def test_the_fallback_finishes_the_turn_with_its_own_key_and_address(user, model, waits):
    user.write("a.txt", "apples")
    model.script(call("read_file", path="a.txt"), *[Reply(status=529, body="Overloaded")] * 5)
    with Anthropic() as server:
        server.script(call("read_file", path="a.txt"), "From Claude.")
        env = {"ANTHROPIC_API_KEY": "own", "ANTHROPIC_BASE_URL": server.url}
        async with user.session(
            env=env, api_key="first", fallback_model=server.flags["model"]
        ) as it:
            seen = await finished(it, "Go.")
            model.script(Reply("From the first.", rewrites="another model came between"))
            assert (await finished(it, "On.")).end.text == "From the first."
    assert seen.end.text == "From Claude." and "claude-opus-5-6, takes over" in warnings(seen)[-1]
    assert {seen.headers["x-api-key"] for seen in server.seen} == {"own"} and not server.refusals


async def test_a_fallback_for_a_stopped_server_and_none_for_a_bad_key(user, model, waits):
    env = {"VLLM_HOST": model.url}
    model.script("Fine.")
    down = f"127.0.0.1:{free_port()}"
    async with user.session(env=env, base_url=down, fallback_model="vllm/m") as session:
        await finished(session, "Go.")
        model.otherwise = Reply(status=500, body="Broken")
        assert "Broken" in (await turn(session, "On.")).end.error and len(model.requests) == 6
    async with user.session(base_url=down, fallback_model="groq/m") as session:
        assert "GROQ_API_KEY" in warnings(await turn(session, "Go."))[0]
    model.otherwise = Reply(status=401, body="No")
    async with user.session(env=env, fallback_model="vllm/m") as session:
        assert not warnings(await turn(session, "Go.")) and len(model.requests) == 7


@pytest.mark.parametrize(
    ("own", "other", "name", "key"),
    [
        ("claude-a", "gpt-b", "gpt-b", None),
        ("anthropic/a", "claude-b", "anthropic/claude-b", "k"),
        ("claude-a", "anthropic/b", "anthropic/b", "k"),
        ("groq/a", "gemini-b", "groq/gemini-b", "k"),
    ],
)
def test_a_key_stays_with_its_provider(user, own, other, name, key):
    config = user.config({"FERRULE_BASE_URL": None}, model=own, api_key="k")
    settings = for_model(config, other).settings
    assert (settings.model, settings.api_key) == (name, key)


@pytest.fixture
def key_command(user, monkeypatch):
    monkeypatch.setattr(keys, "fetched", {})
    return lambda line, more="": write(
        user.config_dir / "config.toml", f"api_key_command = {json.dumps(line)}\n{more}"
    )


def test_a_key_from_a_command_is_used_once_and_kept_secret(user, model, key_command):
    secret = "q7Lx93-kd02Mzp1w"
    write(user.home / "vault", f"\ufeff{secret}\r\nlogin: me\r\n")
    key_command("echo $FERRULE_PROVIDER >> asked; cat vault")
    user.write("a.txt", f"It is {secret}.")
    model.script(call("read_file", path="a.txt"), "Done.")
    user.run("-p", "Read.")
    assert model.requests[0].headers["authorization"] == f"Bearer {secret}"
    assert secret not in model.requests[1].text
    assert (user.home / "asked").read_text() == "openai-compat\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("echo s3cret; echo locked >&2; exit 3", r"status 3 \(locked\)"),
        ("true", "printed no key"),
        ("exec yes", "printed over"),
        ("exec sleep 30", "did not end"),
        ("echo é", "api_key_command holds a character"),
    ],
)
async def test_a_command_that_fails_is_named(user, key_command, monkeypatch, line, words):
    monkeypatch.setattr(keys, "SECONDS", 0.2 if "sleep" in line else 60)
    key_command(line)
    with pytest.raises(ModelSetupError, match=words) as raised:
        async with opened(user):
            pass
    assert "s3cret" not in str(raised.value)


async def test_the_command_runs_only_from_the_users_file_and_for_its_provider(user, key_command):
    line = f"touch {user.home}/ran; echo key"
    user.write(".ferrule/config.toml", f'api_key_command = "{line}"')
    assert "is ignored" in str(user.config({"FERRULE_API_KEY_COMMAND": line}).warnings)
    async with opened(user, {"FERRULE_API_KEY_COMMAND": line}):
        pass
    key_command(line, 'model = "anthropic/x"')
    async with opened(user, model="groq/x"), opened(user, model="anthropic/x", api_key="k"):
        assert not (user.home / "ran").exists()
    async with opened(user, model="anthropic/x"):
        assert (user.home / "ran").exists()


async def test_without_a_terminal_the_first_run_names_the_models_of_a_key(user):
    with Anthropic() as server:
        env = {"FERRULE_MODEL": None, "FERRULE_BASE_URL": None, "ANTHROPIC_API_KEY": "k"}
        async with opened(user, env | {"ANTHROPIC_BASE_URL": server.url}, told := []) as provider:
            assert provider.info.name.startswith("embedded/")
    assert "anthropic/claude-opus-5-6, anthropic/claude-sonnet-5-6" in told[0]
