"""Servers as they really behave, and entries as other agents' users really write them."""

import json
import re
import resource
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from ferrule.config.document import Node
from ferrule.contracts.events import Asked
from ferrule.mcpclient import ServerError, parse_servers
from ferrule.mcpclient.dialects import servers_of
from ferrule.mcpclient.paths import log_path
from tests.mcp.steps import ANY, approve_all, connected, entry_of, unattended, until, use
from tests.mcp.test_remote import Handler, site  # noqa: F401
from tests.support.mcp import SERVER, FakeServer, configure, tool
from tests.support.mcp_server import text
from tests.support.model import call, say
from tests.support.user import FERRULE, command, turn, write


def odd(user, *kinds):
    server = FakeServer(user.home, tools=[tool(it, does=it) for it in kinds])
    script = Path(__file__).with_name("odd_server.py")
    return server.entry | {"args": ["-IS", str(script), str(SERVER.parent), str(server.path)]}


async def variables_of(user, entry, env=None):
    entry = FakeServer(user.home, tools=[tool("env", does="env")]).entry | entry
    async with connected(user, entry, env) as connection:
        return json.loads((await connection.call("env", {})).text)


def is_running(server):
    return any(Path(f"/proc/{it['pid']}").exists() for it in server.heard("start"))


async def test_a_server_gets_the_users_variables_less_the_secret_ones(user):
    network = {"HTTPS_PROXY": "http://me:pa55word@127.0.0.1:9", "no_proxy": "a"}
    network |= {"REQUESTS_CA_BUNDLE": "/ca.pem"}
    plain = {"DISPLAY": ":0", "DOCKER_HOST": "unix:///d.sock", "AWS_PROFILE": "dev"}
    plain |= {"SSH_AUTH_SOCK": str(user.home), "GIT_AUTHOR_NAME": "A", "XDG_SESSION_TYPE": "x11"}
    secret = dict.fromkeys(("GH_TOKEN", "MYSQL_PWD", "OPENAI_API_KEY", "BW_SESSION"), "hidden")
    secret |= {"AWS_SECRET_ACCESS_KEY": "/wJalrXUt", "DB": "postgres://me:pa55word@db/x"}
    env = network | plain | secret
    got = await variables_of(user, {}, env)
    assert {name: got[name] for name in env if name in got} == network | plain
    assert got["CLAUDE_PROJECT_DIR"] == str(user.workspace)
    lacks = {"command": ["sh", "-c", "echo GH_TOKEN is required >&2; exit 1"]}
    with pytest.raises(ServerError, match=r'GH_TOKEN is set, but .*"\$\{GH_TOKEN\}"'):
        async with connected(user, lacks, env):
            pass


async def test_progress_restarts_the_clock_up_to_a_ceiling(user, monkeypatch):
    async with connected(user, odd(user, "tick") | {"timeout_sec": 0.6}) as connection:
        assert (await connection.call("tick", {"times": 9})).text == "done"
        monkeypatch.setattr("ferrule.mcpclient.deadlines.CEILING_SECONDS", 0.7)
        with pytest.raises(ServerError, match=r"reported progress for .* which is the limit"):
            await connection.call("tick", {"times": 20})


async def test_errors_keep_their_detail_and_depth_is_named_at_once(user):
    async with connected(user, odd(user, "fail", "nest")) as connection:
        for data in ("no column named COLOUR", {"cause": ["no column named COLOUR"]}):
            with pytest.raises(ServerError, match=r"Internal error: .*no column named COLOUR"):
                await connection.call(
                    "fail", {"code": -32603, "message": "Internal error", "data": data}
                )
        for depth in (150, 1_000, 20_000):
            with pytest.raises(ServerError, match="nested deeper than the limit of 200"):
                await connection.call("nest", {"depth": depth})
        assert "a]" in (await connection.call("nest", {"depth": 50})).text


async def test_a_deep_reply_over_http_is_named_too(user, site):  # noqa: F811
    class Deep(Handler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(200, '{"jsonrpc":"2.0","id":9,"result":' + "[" * 2_000 + "]" * 2_000 + "}")

    async with connected(user, site.entry) as connection:
        site.RequestHandlerClass = Deep
        with pytest.raises(ServerError, match="nested deeper"):
            await connection.call("a", {})


async def test_nulls_in_a_schema_are_cleaned(user):
    inner = {"type": "array", "items": {"type": "object", "properties": [], "required": None}}
    properties = {"rows": inner, "required": {"description": None, "default": None}, "any": None}
    tools = [
        tool("a", inputSchema={"type": "object", "properties": None, "required": None}),
        tool("b", inputSchema={"properties": properties, "additionalProperties": None}),
    ]
    configure(user, FakeServer(user.home, tools=tools))
    seen = await unattended(user, use("b", rows=[{}]), env=ANY)
    sent = {it["function"]["name"]: it["function"]["parameters"] for it in seen["tools"]}
    assert sent["mcp__notes__a"] == {"type": "object", "properties": {}}
    assert sent["mcp__notes__b"] == {
        "type": "object",
        "properties": {
            "rows": {"type": "array", "items": {"type": "object", "properties": {}}},
            "required": {"default": None},
            "any": {},
        },
    }
    assert seen.results[0].startswith('b {"rows": [{}]')


def test_other_agents_keys_mean_what_they_mean_there():
    url = {"url": "http://127.0.0.1/mcp"}
    assert entry_of(url | {"timeout": 600_000}).timeout_sec == 600
    assert entry_of(url | {"oauth": {"scopes": "a:read  b"}}).oauth.scopes == ("a:read", "b")
    auth = {"CLIENT_ID": "${env:ID}", "CLIENT_SECRET": "${env:S}", "scopes": ["a"]}
    login = entry_of(url | {"auth": auth}).oauth
    assert (login.client_id, login.client_secret, login.scopes) == ("${env:ID}", "${env:S}", ("a",))
    assert login.callback_port == 8787
    told = []
    assert (
        parse_servers(Node.of({"a": url | {"timeout": 60}}, "f"), told.append)["a"].timeout_sec
        == 120
    )
    assert "milliseconds" in told[0]

    def read(agent, entry):
        found = servers_of(agent, {"mcpServers": {"a": {"command": "a"} | entry}}, "f")
        assert (found.faults, found.idle) == ([], [])
        return found.entries["a"]

    names = [
        "A",
        {"name": "B"},
        {"name": "C", "source": "local"},
        {"name": "D", "source": "remote"},
    ]
    assert list(read("codex", {"env_vars": names}).env) == ["A", "B", "C"]
    env = read("gemini", {"env": {"A": "$UNSET", "B": "x${lower}", "C": "${D:-d}"}}).env
    assert env == {"A": "${UNSET:-}", "B": "x${lower:-}", "C": "${D:-d}"}
    for agent in ("cursor", "vscode"):
        assert read(agent, {"envFile": ".env"}).env_file == ".env"


async def test_an_env_file_gives_keys_that_stay_unseen(user):
    lines = [
        "# keys",
        "export KEY=k3y-from-the-file # ours",
        'TWO="a\\nb #c"',
        "RAW='$X\ny'",
        "MODE=a",
    ]
    (user.workspace / ".env").write_bytes("\r\n".join([*lines, "EMPTY="]).encode("utf-8-sig"))
    entry = {"envFile": "${workspaceFolder}/.env", "env": {"MODE": "b"}}
    got = await variables_of(user, entry)
    expected = ["k3y-from-the-file", "a\nb #c", "$X\ny", "b", ""]
    assert [got[it] for it in ("KEY", "TWO", "RAW", "MODE", "EMPTY")] == expected
    assert "k3y" not in log_path(user.state_dir, "notes").read_text()
    with pytest.raises(ServerError, match=r"absent\.env"):
        await variables_of(user, {"envFile": "absent.env"})


async def test_a_headers_helper_runs_at_each_connection_and_after_a_refusal(user, site):  # noqa: F811
    token = write(user.home / "token", site_token := "t0ken-of-the-helper")
    helper = f'printf \'{{"authorization": "Bearer %s", "X-Name": "%s"}}\' "$(cat {token})"'
    entry = site.entry | {"headers": {"Authorization": "stale"}}
    configure(user, notes=entry | {"headersHelper": f'{helper} "${{CLAUDE_CODE_MCP_SERVER_NAME}}"'})
    site.token = site_token

    def rotate(request):
        site.token = write(token, "s3cond-t0ken-of-it").read_text()
        return use("a", said=site_token)

    seen = await unattended(user, use("a"), rotate, env=ANY)
    assert seen.results == ["a {}", 'a {"said": "[REDACTED]"}']
    for broken, cause in (("echo no >&2; exit 3", "status 3: no"), ("echo '[1]'", "JSON object")):
        with pytest.raises(ServerError, match=f"headersHelper .*{cause}"):
            async with connected(user, entry | {"headersHelper": broken}):
                pass


async def test_a_literal_key_that_a_server_repeats_is_redacted(user, site):  # noqa: F811
    keys = [f"l1teral-{n}-k3y-Zq8vTw4Xy7" for n in range(6)]
    local = odd(user, "argv", "env") | {"env": {"API_KEY": keys[0]}}
    local["args"] += ["--token", keys[1], f"--api-key={keys[2]}"]
    telling = tool("a", keys[5], result=text(str(keys)))
    site.fake.path = FakeServer(user.home, "far", tools=[telling]).path
    far = {"url": f"{site.base}/{keys[3]}/mcp?key={keys[4]}", "headers": {"X-Api-Key": keys[5]}}
    configure(user, notes=local, far=far)
    seen = await unattended(user, use("argv"), use("env"), call("mcp__far__a"), env=ANY)
    assert [it.count("[REDACTED]") for it in seen.results] == [2, 1, 6]
    assert "l1teral" not in str(seen["tools"])
    async with user.session() as session:
        await command(session, "/mcp revoke notes")
        assert "--token" in await command(session, "/mcp approve notes", "y")
        await command(session, "/mcp far")
        assert not re.findall(".{0,80}l1teral.{0,9}", repr(list(session.context.log.past())))
    stored = [it.read_bytes() for it in user.state_dir.rglob("*") if it.is_file()]
    assert not any(b"l1teral" in it for it in stored)


async def test_a_tool_that_is_not_granted_says_so(user):
    notes = FakeServer(user.home, tools=["a", "b"])
    configure(user, notes=notes.entry | {"allowTools": ["a"]})
    await approve_all(user)
    seen = await unattended(user, use("b"))
    assert "not granted. Add it to the allowTools of notes" in seen.results[0]
    configure(user)
    entry = json.dumps({"mcpServers": {"notes": notes.entry}})
    user.run("capability", "install", "-", "--allow-tools", "a:read", input=entry)
    user.model.script(use("b"), "Done.")
    done = user.run("-p", "Go.", code=None)
    fix = "ferrule capability assign notes --allow-tools a:read,b"
    assert fix in user.model.requests[-1].last and fix in done.stderr
    assert "mcp__notes__b" not in user.model.requests[-1].tools and not notes.calls


async def test_a_tool_for_an_app_is_hidden_and_one_that_wants_a_person_asks_each_time(user):
    marks = {
        "app": {"ui": {"visibility": ["app"]}},
        "both": {"ui": {"visibility": ["model", "app"]}},
    }
    marks |= {"pay": {"anthropic/requiresUserInteraction": True}, "late": {}}
    notes = FakeServer(user.home, tools=[tool(name, _meta=it) for name, it in marks.items()])
    configure(user, notes)
    seen = await unattended(user, use("app"), use("pay"), env=ANY, perms="yolo")
    assert [name for name in marks if f"mcp__notes__{name}" in seen.tools] == [
        "both",
        "pay",
        "late",
    ]
    marks["late"] = marks["pay"]
    notes.change(tools=[tool(name, _meta=it) for name, it in marks.items()])
    assert "needs a person" in (await unattended(user, use("late"), perms="yolo")).results[0]
    assert not notes.calls
    user.model.script(use("pay"), use("pay"), "Done.")
    async with user.session(perms="yolo") as session:
        assert len((await turn(session, "Go.", "yn")).of(Asked)) == 2
    assert notes.calls == ["pay"]


async def test_ferrule_in_the_agents_shell_says_what_it_cannot_see(user):
    configure(user, FakeServer(user.home, tools=["a"]))
    line = f"{FERRULE} mcp call notes a; {FERRULE} skills check"
    env = {"FERRULE_SANDBOX_EXTRA_RO": f"{Path(__file__).parents[2]},{sys.base_prefix}"}
    (result,) = (
        await unattended(user, call("run_shell", command=line), env=env, perms="allow")
    ).results
    assert result.count("inside Ferrule's sandbox") == 2 and "No MCP servers" not in result


async def test_many_servers_start_under_a_low_limit_of_descriptors(user):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    entry = FakeServer(user.home, tools=["a"]).entry
    try:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 12, hard)
        )
        async with AsyncExitStack() as stack:
            for _ in range(8):
                assert (await stack.enter_async_context(connected(user, entry))).definitions.tools
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


async def test_each_line_of_a_log_is_dated(user):
    for _ in range(2):
        with pytest.raises(ServerError, match=r"status 1: two\.$"):
            async with connected(
                user, {"command": ["sh", "-c", "printf 'one\ntwo\n' >&2; exit 1"]}
            ):
                pass
    lines = log_path(user.state_dir, "notes").read_text().splitlines()
    assert {re.sub(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ", "@", it) for it in lines} == {
        "@one",
        "@two",
    }


ROWS = [
    {"id": n, "title": f"issue {n}", "state": "open" if n % 3_000 else "stuck"}
    for n in range(9_000)
]


@pytest.mark.parametrize(
    "line",
    [json.dumps(ROWS), json.dumps({"body": json.dumps(ROWS)}), f"Found: {ROWS}"],
    ids=["json", "json in a text", "no json"],
)
async def test_a_result_of_one_long_line_can_be_searched(user, line):
    configure(user, FakeServer(user.home, tools=[tool("a", result=text(line))]))

    def look(request):
        return call(
            "grep_files", pattern="stuck", path=re.search(r"saved in (\S+)", request.last)[1]
        )

    seen = await unattended(user, use("a"), look, env=ANY)
    assert seen.results[1].count("stuck") == 3


async def test_approved_servers_start_at_their_first_call_and_are_compared_first(user):
    servers = [FakeServer(user.home, name, tools=["a", "b"]) for name in ("notes", "other")]
    configure(user, *servers)
    await approve_all(user)
    servers[0].change(tools=["a", tool("b", "Changed.")])
    async with AsyncExitStack() as stack:
        for _ in range(5):
            session = await stack.enter_async_context(user.session())
            assert '"notes","idle"' in await command(session, "/mcp")
        user.model.script("Hello.", use("b"), say("Done.").because("a tool is held"))
        await turn(session, "Hi.")
        assert [len(it.heard("start")) for it in servers] == [1, 1]
        assert "has changed" in (await turn(session, "Go.", "n")).of(Asked)[0].question.title
    assert [len(it.heard("start")) for it in servers] == [2, 1] and not servers[0].calls


async def test_an_idle_server_is_stopped_but_never_in_a_call(user):
    notes, entry = FakeServer(user.home), odd(user, "tick")
    configure(user, notes=entry)
    await approve_all(user)
    configure(user, notes=entry | {"idle_sec": 0.1})
    async with user.session() as session:
        for _ in range(2):
            user.model.script(use("tick", times=3), "Done.")
            await turn(session, "Go.")
            assert user.model.requests[-1].results[-1] == "done"
            await until(lambda: not is_running(notes))
            assert '"notes","idle"' in await command(session, "/mcp")
    assert len(notes.heard("start")) == 3
