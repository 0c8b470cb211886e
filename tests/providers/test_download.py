"""The embedded model's first use, against a stand-in for the hub."""

import threading
from contextlib import aclosing

import pytest

from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.events import Notice, Progress
from ferrule.providers.embedded.cache import DEFAULT, FALLBACK
from ferrule.providers.embedded.fetch import wanted
from tests.support.hub import publish
from tests.support.wires import Raw, free_port, opened, request, stream

DATA = bytes(range(256)) * 8_000


@pytest.fixture
def env(server):
    return {"HF_ENDPOINT": server.url, "HF_TOKEN": "token", "FERRULE_BASE_URL": None}


async def until(provider, label):
    events = []
    async with aclosing(provider.stream(request())) as steps:
        async for event in steps:
            events.append(event)
            if isinstance(event, Progress) and event.label.startswith(label):
                return " ".join(e.text for e in events if isinstance(e, Notice))
    raise AssertionError(f"no {label} in {events}")


async def test_fallback_interrupt_and_resume(user, server, env):
    server.on(f"/api/models/{DEFAULT}", Raw({"error": "no"}, 403))
    hold = threading.Event()
    publish(server, FALLBACK, {"m-Q4_K_M.gguf": DATA}, Raw(DATA[:9_000], hold=hold))
    async with opened(user, env, model="embedded") as provider:
        said = await until(provider, "Downloading")
    hold.set()
    assert f"refused {DEFAULT}" in said and "(2 MB)" in said
    async with opened(user, env, model="embedded") as provider:
        assert provider.info.name == f"embedded/{FALLBACK}"
        with pytest.raises(ModelSetupError, match=r"m-Q4_K_M.gguf cannot be loaded.*--model"):
            await stream(provider)
    assert server.seen[-1].headers["range"].startswith("bytes=")
    [file] = user.home.rglob("*.gguf")
    assert file.read_bytes() == DATA


async def test_a_damaged_download_is_not_kept(user, server, env):
    publish(server, "a/b", {"m.gguf": DATA}, Raw(DATA[::-1]))
    async with opened(user, env, model="embedded/a/b") as provider:
        with pytest.raises(ModelSetupError, match="damaged"):
            await stream(provider)
    assert not list(user.home.rglob("m.gguf*"))


async def test_what_cannot_be_converted_is_refused_before_its_weights(user, server, env):
    small = dict.fromkeys(("config.json", "tokenizer.json", "tokenizer_config.json"), b"{}")
    publish(server, "a/b", small | {"model.safetensors": DATA})
    async with opened(user, env, model="embedded/a/b") as provider:
        with pytest.raises(ModelSetupError, match="GGUF repository"):
            await stream(provider)
    assert not list(user.home.rglob("model.safetensors*"))


async def test_being_offline_is_no_reason_to_fall_back(user, env):
    env["HF_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
    async with opened(user, env, model="embedded") as provider:
        with pytest.raises(ModelSetupError, match="Cannot reach"):
            await stream(provider)
        assert provider.info.name == f"embedded/{DEFAULT}"


def test_which_files_are_taken():
    shards = ["q8_0/m-Q8_0-00001-of-00002.gguf", "q8_0/m-Q8_0-00002-of-00002.gguf"]
    names = ["a-mmproj-Q4_K_M.gguf", "m-F16.gguf", "m-q4_k_m.gguf", "model.safetensors", *shards]
    assert (wanted(names, ""), wanted(names, "Q8_0")) == (["m-q4_k_m.gguf"], shards)
    with pytest.raises(ModelSetupError, match="Q2_K"):
        wanted(names, "Q2_K")
