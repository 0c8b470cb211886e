"""Retries, and errors that name their cause and fix."""

import ssl
import subprocess
import threading
import time
from email.utils import formatdate

import pytest

from ferrule.contracts.errors import ContextOverflow, ModelError, ModelSetupError
from ferrule.contracts.events import StreamReset
from ferrule.providers.http import client
from tests.support.model import Reply
from tests.support.needs import program
from tests.support.wires import Raw, RawServer, deltas, free_port, opened, sse, stream

CHAT = "/v1/chat/completions"


async def test_passing_faults_are_retried(user, model, waits):
    later = formatdate(time.time() + 100, usegmt=True)
    model.script(
        Reply(status=429, body="slow down", headers={"Retry-After": "7"}),
        Reply(status=503, body="busy", headers={"Retry-After": later}),
        Reply(status=500, body="<html>oops</html>"),
        Reply("half", drop=True),
        "whole",
    )
    async with opened(user) as provider:
        got = await stream(provider)
    assert waits[0] == 7 and 20 < waits[1] <= 100 and waits[2] < waits[3]
    assert got.text == "whole" and got.count(StreamReset()) == 1 and "slow down" in got.notices


async def test_a_silent_stream_is_retried(user, server, waits, monkeypatch):
    monkeypatch.setattr(client, "LOCAL_IDLE_SECONDS", 1)
    server.on(CHAT, Raw(b": hello\n", hold=(hold := threading.Event())), deltas("ok"))
    async with opened(user, base_url=server.url) as provider:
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
async def test_errors(user, server, waits, reply, kind, words, tries):
    server.on(CHAT, reply)
    async with opened(user, base_url=server.url, api_key="s3cret") as provider:
        with pytest.raises(ModelError, match=words) as raised:
            await stream(provider)
    assert isinstance(raised.value, kind) and len(server.bodies(CHAT)) == tries
    assert isinstance(raised.value, ModelSetupError) == (kind is ModelSetupError)


async def test_a_stopped_server_fails_at_once(user, waits):
    async with opened(user, model="ollama/x", base_url=f"127.0.0.1:{free_port()}") as provider:
        with pytest.raises(ModelSetupError, match=r"connection refused.*`ollama serve`"):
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


async def test_tls_is_verified(user, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    options = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    argv = [program("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(argv, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with RawServer(tls) as server:
        server.on(CHAT, deltas("ok"))
        async with opened(
            user, {"SSL_CERT_FILE": str(certificate)}, base_url=server.url
        ) as provider:
            assert (await stream(provider)).text == "ok"
        async with opened(user, base_url=server.url) as provider:
            with pytest.raises(ModelSetupError, match="certificate"):
                await stream(provider)


async def test_a_proxy_is_used(user, server):
    server.on(f"http://model.test{CHAT}", deltas("proxied"))
    async with opened(user, {"HTTP_PROXY": server.url}, base_url="http://model.test") as provider:
        assert (await stream(provider)).text == "proxied"
