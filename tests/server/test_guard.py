import json
import re
import shutil
import signal
import socket
import stat
import urllib.error
import urllib.request
from pathlib import Path

import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.server.served import Served

MIB = 1024 * 1024


def test_every_api_route_needs_the_token(daemon):
    paths = daemon.http.get("/openapi.json").json()["paths"]
    assert "/api/sessions/{id}/events" in paths
    with httpx2.Client(base_url=daemon.origin, trust_env=False) as stranger:
        for path, methods in paths.items():
            address = re.sub(r"\{\w+\}", "x", path) + f"?token={daemon.token}"
            for method in methods:
                for headers in ({}, {"Authorization": "Bearer wrong"}):
                    response = stranger.request(method, address, headers=headers)
                    assert response.status_code == 401, (method, path)
                    assert "Bearer" in response.json()["error"]


def test_foreign_hosts_and_origins_are_refused(daemon):
    def status(path, **headers):
        return daemon.http.get(path, headers=headers).status_code

    for path in ("/", "/openapi.json", "/api/projects"):
        assert status(path, Origin=daemon.origin) == 200
        assert status(path, Host=f"localhost:{daemon.port}") == 200
        for host in (f"example.test:{daemon.port}", "127.0.0.1:1", "127.0.0.1"):
            assert status(path, Host=host) == 403
        for origin in ("http://example.test", "null", "http://127.0.0.1:1"):
            assert status(path, Origin=origin) == 403


def test_the_events_socket_is_guarded_like_a_route(daemon):
    session = daemon.session()

    def first(path, token=daemon.token, origin=daemon.origin):
        address = f"ws://127.0.0.1:{daemon.port}/api/sessions/{path}"
        with connect(address, subprotocols=["ferrule", token], origin=origin, proxy=None) as it:
            return json.loads(it.recv())

    assert first(f"{session}/events")["type"] == "opened"
    assert "whole number" in first(f"{session}/events?after=x")["error"]
    assert first("absent/events")["code"] == "not_found"
    for wrong in ({"token": "wrong"}, {"origin": "http://example.test"}):
        with pytest.raises(InvalidStatus, match="403"):
            first(f"{session}/events", **wrong)


def test_the_page_has_a_strict_policy_and_no_cookie(daemon):
    page = daemon.http.get(daemon.url)
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert "set-cookie" not in page.headers and daemon.token not in page.text
    assert daemon.http.get("/web/main.js").headers["Content-Type"].startswith("text/javascript")
    assert "no route" in daemon.http.get("/web/absent.js").json()["error"]


def test_bodies_are_limited(daemon):
    body = json.dumps({"path": str(daemon.user.workspace)}).encode()
    assert daemon.http.post("/api/projects", content=body.ljust(8 * MIB)).status_code == 200
    for content in (body.ljust(8 * MIB + 1), iter([b" " * MIB] * 9)):
        response = daemon.http.post("/api/projects", content=content)
        assert (response.status_code, "8 MiB" in response.text) == (413, True)
    # This client sends all before it reads, and asks for the connection to be closed.
    headers = {"Authorization": f"Bearer {daemon.token}"}
    request = urllib.request.Request(f"{daemon.origin}/api/projects", b" " * 20 * MIB, headers)
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)


def test_a_malformed_request_names_the_field(daemon):
    operations = f"/api/sessions/{daemon.session()}/operations"
    for path, body, named in [
        ("/api/projects", b"", "`path`"),
        ("/api/projects", b'{"path": 3}', "$.path"),
        ("/api/projects", b'{"folder": "/"}', "`folder`"),
        ("/api/projects", b'{"path": "relative"}', "path:"),
        ("/api/projects", b'{"path": "/a\\u0000b"}', "path:"),
        ("/api/projects", b'{"path": "~/absent"}', "path:"),
        ("/api/projects", b'{"path": "\\ud800"}', "not JSON"),
        ("/api/projects", b"\xff", "UTF-8"),
        (operations, b'{"text": "hi"}', "`type`"),
        (operations, b'{"type": "shout"}', "$.type"),
        (operations, b'{"type": "prompt", "text": " "}', "text:"),
        (operations, b'{"type": "answer", "choice": "y"}', "`question_id`"),
        (operations, b'{"type": "answer", "values": {"a": ' + b"[" * 100_000, "nested"),
    ]:
        response = daemon.http.post(path, content=body)
        assert response.status_code == 400 and named in response.json()["error"], body[:60]
    events = operations.replace("operations", "events")
    assert "Last-Event-ID" in daemon.http.get(events, headers={"Last-Event-ID": "x"}).text
    daemon.get("/projects/absent/sessions", 404)
    daemon.get("/sessions/absent/events", 404)


def test_the_token_is_kept_private_and_out_of_logs(user):
    assert "No daemon" in user.run("serve", "--url", code=2).stderr
    with Served(user) as daemon:
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{43}", daemon.url)
        first = daemon.url
        daemon.http.get(first)
        assert daemon.stop(signal.SIGINT) == 0
        assert daemon.start().url == first == user.run("serve", "--url").stdout.strip()
        assert "already running" in user.run("serve", "--port", 0, code=2).stderr
    files = [path for path in user.home.rglob("*") if path.is_file()]
    (holder,) = [path for path in files if daemon.token.encode() in path.read_bytes()]
    assert holder.parent == user.state_dir and stat.S_IMODE(holder.stat().st_mode) == 0o600


def test_the_token_that_an_earlier_release_stored_is_kept(user):
    shutil.copytree(Path(__file__).with_name("stored") / "1", user.state_dir)
    with Served(user) as daemon:
        assert daemon.token == "sample-sample-sample-sample-sample-sample-1"


def test_a_port_that_cannot_be_had(user):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = user.run("serve", "--port", taken.getsockname()[1], code=2).stderr
    assert "in use" in said and "--port" in said
    assert "65535" in user.run("serve", "--port", 70_000, code=2).stderr
