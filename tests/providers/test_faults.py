"""Retries, and errors that name their cause and fix."""

import threading
import time
from contextlib import asynccontextmanager
from email.utils import formatdate

import pytest

from ferrule.contracts.errors import ContextOverflow, ModelError, ModelSetupError
from ferrule.contracts.events import StreamReset
from ferrule.providers.http import client
from tests.support.model import Reply
from tests.support.tls import HOST, relay
from tests.support.wires import Raw, deltas, free_port, opened, sse, stream

CHAT = "/v1/chat/completions"


@pytest.fixture(params=["plain", "tls", "proxy"])
async def reach(request, user, authority):
    """Opens a provider for a loopback address. Only a proxy is reached by httpx2, not by h11."""
    file, context = authority

    @asynccontextmanager
    async def provider_at(url, **settings):
        async with relay(url, tls=context) as (secure, _), relay(url, tunnel=context) as (proxy, _):
            address = {"plain": url, "tls": secure, "proxy": f"https://{HOST}"}[request.param]
            env = {"SSL_CERT_FILE": file, "HTTPS_PROXY": proxy}
            async with opened(user, env, base_url=address, **settings) as provider:
                yield provider

    return provider_at


async def test_passing_faults_are_retried(reach, model, waits):
    later = formatdate(time.time() + 100, usegmt=True)
    model.script(
        Reply(status=429, body="slow down", headers={"Retry-After": "7"}),
        Reply(status=503, body="busy", headers={"Retry-After": later}),
        Reply(status=500, body="<html>oops</html>"),
        Reply("half", drop=True),
        "whole",
    )
    async with reach(model.url) as provider:
        got = await stream(provider)
    assert waits[0] == 7 and 20 < waits[1] <= 100 and waits[2] < waits[3]
    assert got.text == "whole" and got.count(StreamReset()) == 1 and "slow down" in got.notices


async def test_a_silent_stream_is_retried(reach, server, waits, monkeypatch):
    monkeypatch.setattr(client, "LOCAL_IDLE_SECONDS", 1)
    monkeypatch.setattr(client, "HOSTED_IDLE_SECONDS", 1)
    server.on(CHAT, Raw(b": hello\n", hold=(hold := threading.Event())), deltas("ok"))
    async with reach(server.url) as provider:
        got = await stream(provider)
    hold.set()
    assert got.text == "ok" and "nothing came for 1 s" in got.notices


def error(status, message, **headers):
    return Raw({"error": {"message": message}}, status, headers)


@pytest.mark.parametrize(
    ("reply", "kind", "words", "tries"),
    [
        (error(500, "boom"), ModelError, "boom.*try 5", 5),
        (sse({"choices": [{"delta": {"content": "a"}}]}), ModelError, "before the reply was", 5),
        (sse({"error": {"code": 502, "message": "upstream"}}), ModelError, "upstream", 5),
        (error(429, "later", **{"Retry-After": "3600"}), ModelError, "3,600 s", 1),
        (error(429, "insufficient_quota"), ModelSetupError, "no credit", 1),
        (error(401, "bad key s3cret"), ModelSetupError, r"FERRULE_API_KEY.*bad key \[key\]", 1),
        (error(404, "The model `x` does not exist"), ModelSetupError, "ferrule providers", 1),
        (error(404, "Not Found"), ModelSetupError, "--base-url", 1),
        (Raw(b"", 308, {"Location": "/new"}), ModelSetupError, "points to /new", 1),
        (Raw(b"<html>", 200, {"Content-Type": "text/html"}), ModelSetupError, "web page", 1),
        (sse({"choices": [3]}), ModelError, "format", 1),
        (error(400, "maximum context length is 4096 tokens"), ContextOverflow, "window", 1),
        (error(400, "odd"), ModelError, "HTTP 400: odd", 1),
    ],
)
async def test_errors(reach, server, waits, reply, kind, words, tries):
    server.on(CHAT, reply)
    async with reach(server.url, api_key="s3cret") as provider:
        with pytest.raises(ModelError, match=words) as raised:
            await stream(provider)
    assert isinstance(raised.value, kind) and len(server.bodies(CHAT)) == tries
    assert isinstance(raised.value, ModelSetupError) == (kind is ModelSetupError)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_stopped_server_fails_at_once(user, waits, scheme):
    address = f"{scheme}://127.0.0.1:{free_port()}"
    async with opened(user, model="ollama/x", base_url=address) as provider:
        with pytest.raises(ModelSetupError, match=r"Cannot connect.*`ollama serve`"):
            await stream(provider)
    assert not waits


async def test_a_server_that_was_loading_is_asked_again(user, server):
    server.on(
        "/props", error(503, "Loading model"), {"default_generation_settings": {"n_ctx": 512}}
    )
    server.on(CHAT, deltas("ok"))
    async with opened(user, base_url=server.url) as provider:
        await stream(provider)
        assert provider.info.window == 512


async def test_a_connection_is_kept_and_an_open_one_ends_with_its_last_event(reach, server):
    done = deltas("ok").body + b"data: [DONE]\n\n"
    server.on(CHAT, Raw(done), Raw(done, hold=(hold := threading.Event())), Raw(done))
    async with reach(server.url) as provider:
        assert [(await stream(provider)).text for _ in range(3)] == ["ok"] * 3
    hold.set()
    first, second, third = (seen.port for seen in server.seen if seen.path == CHAT)
    assert first == second != third


async def test_tls_is_verified(user, server, authority):
    async with relay(server.url, tls=authority[1]) as (url, _):
        for env, address in (
            ({}, url),
            ({"SSL_CERT_FILE": authority[0]}, url.replace("127.0.0.1", "localhost")),
        ):
            async with opened(user, env, base_url=address) as provider:
                with pytest.raises(ModelSetupError, match="certificate"):
                    await stream(provider)
    assert not server.seen


@pytest.mark.parametrize("proxy_has_tls", [False, True])
async def test_tls_through_a_proxy_with_a_password(user, server, authority, proxy_has_tls):
    file, context = authority
    server.on(CHAT, deltas("ok"))
    async with (
        relay(server.url, tunnel=context) as (inner, asked),
        relay(inner, tls=context if proxy_has_tls else None) as (proxy, _),
    ):
        env = {"HTTPS_PROXY": proxy.replace("://", "://me:pw@"), "SSL_CERT_FILE": file}
        async with opened(user, env, base_url=f"https://{HOST}", api_key="s3cret") as provider:
            assert (await stream(provider)).text == "ok"
    assert asked[0].startswith(f"CONNECT {HOST}:443") and "Basic bWU6cHc=" in asked[0]
    assert "s3cret" not in "".join(asked)


async def test_a_stopped_proxy_and_tls_to_a_plain_server_are_named(user, server):
    env = {"HTTPS_PROXY": f"127.0.0.1:{free_port()}"}
    for address, words in (
        (f"https://{HOST}", "proxy"),
        (server.url.replace("http", "https"), "http://"),
    ):
        async with opened(user, env, base_url=address) as provider:
            with pytest.raises(ModelSetupError, match=words):
                await stream(provider)


async def test_a_proxy_is_used(user, server):
    server.on(f"http://model.test{CHAT}", deltas("proxied"))
    async with opened(user, {"HTTP_PROXY": server.url}, base_url="http://model.test") as provider:
        assert (await stream(provider)).text == "proxied"
