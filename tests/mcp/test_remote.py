import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest

from ferrule.contracts.events import Status
from ferrule.mcpclient import ServerError
from tests.mcp.steps import ANY, connected, unattended, use
from tests.support.mcp import FakeServer, configure, tool
from tests.support.mcp_server import Server


class Handler(BaseHTTPRequestHandler):
    """The fake server over Streamable HTTP. With a `token`, it is its own authorization server."""

    def log_message(self, *args):
        pass

    def reply(self, status, body=None, kind="application/json", **headers):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        base, address = self.server.base, urlsplit(self.path)
        if "oauth-protected-resource" in self.path:
            return self.reply(200, {"resource": f"{base}/mcp", "authorization_servers": [base]})
        if "oauth-authorization-server" in self.path:
            ends = {
                f"{it}_endpoint": f"{base}/{it}"
                for it in ("authorization", "token", "registration")
            }
            ways = {
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }
            return self.reply(200, {"issuer": base, **ends, **ways})
        if address.path == "/authorization":
            query = {name: values[0] for name, values in parse_qs(address.query).items()}
            return self.reply(
                302, Location=f"{query['redirect_uri']}?code=c&state={query['state']}"
            )
        return self.reply(405)

    def do_POST(self):
        site, data = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/registration":
            return self.reply(201, json.loads(data) | {"client_id": "c"})
        if self.path == "/token":
            return self.reply(200, {"access_token": site.token, "token_type": "Bearer"})
        if site.token and self.headers["Authorization"] != f"Bearer {site.token}":
            return self.reply(401, WWW_Authenticate="Bearer")
        if self.headers["Mcp-Session-Id"] not in (None, site.session):
            return self.reply(404)
        replies = []
        Server([str(site.fake.path)], replies.append).handle(json.loads(data))
        events = "".join(f"data: {json.dumps(reply)}\n\n" for reply in replies)
        return self.reply(
            200 if replies else 202, events, "text/event-stream", Mcp_Session_Id=site.session
        )


@pytest.fixture
def site(user):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.fake = FakeServer(user.home, tools=["a", tool("big", does="big")])
        server.base = f"http://127.0.0.1:{server.server_port}"
        server.entry, server.session, server.token = {"url": f"{server.base}/mcp"}, "first", ""
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


async def test_a_restarted_server_is_reconnected_and_compared(user, site):
    configure(user, notes=site.entry)

    def restart(request):
        site.session = "second"
        return use("a", n=2)

    seen = await unattended(user, use("a", n=1), restart, env=ANY)
    assert seen.results == ['a {"n": 1}', 'a {"n": 2}']
    assert [len(site.fake.heard(it)) for it in ("tools/list", "tools/call")] == [2, 2]
    states = [event.text for event in seen.events.of(Status)]
    assert states[-3:] == ["MCP 0/1, notes failed", "MCP 0/1, notes connecting", "MCP 1/1"]


async def test_large_events_pass_and_a_server_that_is_gone_is_named(user, site):
    async with connected(user, site.entry) as connection:
        assert len((await connection.call("big", {})).text) > 3_000_000
        site.shutdown()
        site.server_close()
        with pytest.raises(ServerError, match="/mcp cannot be reached"):
            await connection.call("a", {})


async def test_a_key_in_a_header(user, site):
    site.token = "key-123456"
    entry = site.entry | {"headers": {"Authorization": "Bearer ${KEY}"}}
    async with connected(user, entry, {"KEY": "key-123456\n"}) as connection:
        assert "a" in connection.definitions.tools
    with pytest.raises(ServerError, match=r"HTTP 401.*Check the key"):
        async with connected(user, entry, {"KEY": "wrong"}):
            pass


async def test_a_login_is_asked_for_kept_privately_and_used(user, site):
    site.token = "token-of-the-login"
    configure(user, notes=site.entry)
    assert "ferrule mcp login notes" in (await unattended(user, env=ANY)).told
    with user.start("mcp", "login", "notes", env={"BROWSER": "true"}) as login:
        httpx2.get(login.stderr.readline().split()[-1], follow_redirects=True, trust_env=False)
        assert "Logged in" in login.communicate()[0]
    files = [path for path in user.state_dir.rglob("*") if path.is_file()]
    (kept,) = (path for path in files if site.token.encode() in path.read_bytes())
    assert kept.stat().st_mode & 0o077 == 0
    assert (await unattended(user, use("a"), env=ANY)).results == ["a {}"]
    user.run("mcp", "revoke", "notes")
    assert not kept.exists()


async def test_a_stateless_request_repeats_its_route_in_headers(user, site):
    def schema(kind):
        return {"properties": {"region": {"type": kind, "x-mcp-header": "Region"}}}

    class Noting(Handler):
        def do_POST(self):
            heard.append(self.headers)
            super().do_POST()

    heard, warnings, site.RequestHandlerClass = [], [], Noting
    tools = [tool("a", inputSchema=schema("string")), tool("bad", inputSchema=schema("object"))]
    site.fake.change(era="discover", tools=tools)
    async with connected(user, site.entry, warn=warnings.append) as connection:
        await connection.call("a", {"region": "Köln"})
        assert list(connection.definitions.tools) == ["a"] and "bad is skipped" in warnings[0]
    (sent,) = (it for it in heard if it["Mcp-Method"] == "tools/call")
    route = [sent[it] for it in ("MCP-Protocol-Version", "Mcp-Name", "Mcp-Param-Region")]
    assert route == ["2026-07-28", "a", "=?base64?S8O2bG4=?="]


async def test_a_redirect_is_followed_only_within_the_origin(user, site):
    class Moving(Handler):
        def do_POST(self):
            if self.path == "/mcp":
                return super().do_POST()
            self.rfile.read(int(self.headers["Content-Length"]))
            host = "localhost" if self.path == "/far" else "127.0.0.1"
            return self.reply(307, Location=f"http://{host}:{site.server_port}/mcp")

    site.RequestHandlerClass = Moving
    with pytest.raises(ServerError, match="redirects to http://localhost"):
        async with connected(user, {"url": f"{site.base}/far"}):
            pass
    assert not site.fake.heard()
    async with connected(user, {"url": f"{site.base}/near"}) as connection:
        assert (await connection.call("a", {})).text == "a {}"
