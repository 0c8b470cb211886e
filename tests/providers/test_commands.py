"""The shim, the smoke probe and `ferrule providers`, through the real command."""

import pytest

from tests.support.model import Reply, call, raw_call
from tests.support.wires import free_port

INTENT = "I will look at a.txt now."


@pytest.fixture(autouse=True)
def no_default_addresses(user):
    nowhere = f"127.0.0.1:{free_port()}"
    user.env |= dict.fromkeys(("LLAMACPP_HOST", "LMSTUDIO_HOST", "VLLM_HOST"), nowhere)


@pytest.mark.parametrize(("setting", "asked"), [("1", "scripted"), ("small", "small")])
def test_the_shim_recovers_two_calls_a_turn(user, model, setting, asked):
    user.write("a.txt", "plums")
    for limit in (1, 2):
        recovered = call("read_file", path="a.txt", limit=limit).because("the shim")
        model.script(Reply(INTENT, rewrites="after the shim"), recovered)
    model.script(Reply(INTENT, rewrites="after the shim"))
    assert INTENT in user.run("-p", "Go", env={"FERRULE_TOOLSHIM": setting}).stdout
    assert len(model.requests) == 5 and len(model.requests[-1].results) == 2
    assert (model.requests[1]["model"], model.requests[1].last) == (asked, INTENT)


def test_the_shim_leaves_answers_alone_and_may_fail(user, model):
    env = {"FERRULE_TOOLSHIM": "1"}
    model.script("It is 4.")
    user.run("-p", "2+2", env=env)
    model.script(INTENT, Reply(status=400, body="no", rewrites="the shim"))
    done = user.run("-p", "Go", env=env)
    assert done.stdout.strip() == INTENT and "FERRULE_TOOLSHIM did not help" in done.stderr


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        (call("read_file", path="notes.txt"), "ok"),
        (Reply("Hello"), "no call"),
        (raw_call("read_file", "{"), "invalid"),
        (Reply(status=400, body="no"), "error"),
    ],
)
def test_the_smoke_probe_runs_once(user, model, reply, verdict):
    env = {"FERRULE_MODEL_SMOKE": "auto"}
    model.script(reply, Reply("Hi.", rewrites="after the probe"))
    done = user.run("-p", "Hi", env=env)
    assert done.stdout == "Hi.\n" and (verdict in done.stderr) == (verdict != "ok")
    [state] = user.json("providers", "openai-compat", env=env)
    assert state["smoke"] == {"openai-compat/scripted": verdict} and len(model.requests) == 2


def test_providers(user, model):
    model.pages["/v1/models"] = {"data": [{"id": "scripted"}, {"id": "evil\x1b[2J"}]}
    model.script(call("read_file", path="notes.txt"))
    env = {"GROQ_API_KEY": "s3cret", "FERRULE_MODEL_SMOKE": "1"}
    states = {state["name"]: state for state in user.json("providers", env=env)}
    assert [states[name]["state"] for name in ("embedded", "vllm", "groq", "openai")] == [
        "not downloaded",
        "not running",
        "key set",
        "no key",
    ]
    assert states["openai-compat"]["current"] and "GB" in states["embedded"]["detail"]
    shown = user.run("providers", env=env).stdout
    assert "scripted: ok" in shown and "s3cret" not in shown and "\x1b" not in shown


def test_a_stopped_server(user):
    env = {"FERRULE_MODEL": "vllm/x", "FERRULE_BASE_URL": None}
    assert "vllm serve" in user.run("-p", "Hi", env=env, code=2).stderr
    assert "vllm serve" in user.run("doctor", env=env, code=None).stdout
