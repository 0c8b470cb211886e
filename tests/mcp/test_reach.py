"""What a confined server reaches, who may widen that, and what the user is told of it."""

import asyncio
import json
import subprocess

import pytest

from ferrule.app import Project
from ferrule.catalog.sync import sync
from ferrule.catalog.types.decisions import CONSENTING, Answers
from ferrule.catalog.types.descriptor import Assign, parse_descriptor, parse_request
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Asked, Contacted, Shown, TurnEnded
from ferrule.contracts.operations import Answer, Command, Prompt
from ferrule.contracts.reach import Reach
from ferrule.mcpclient.reach import proposed
from tests.mcp.steps import entry_of, notices
from tests.support.hosts import MockHost
from tests.support.mcp import SERVER, FakeServer, configure, tool
from tests.support.model import call
from tests.support.ordinary import as_ordinary_user
from tests.support.user import FERRULE, User, command, turn, write
from tests.system.calls import git

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture
def mock():
    with MockHost() as host:
        host.curl = f"curl -sS http://localhost:{host.port}/"
        host.name = f"localhost:{host.port}"
        yield host


@pytest.fixture
def server(user):
    """Its one tool runs a shell line."""
    write(user.home / "private/diary.txt", "my diary")
    return FakeServer(user.home, "box", tools=[tool("run", does="shell")])


@pytest.fixture
async def catalog(user):
    project = Project(user.config(), print)
    yield project.catalog
    await project.aclose()


async def install(catalog, server, entry=None, answers=CONSENTING, **more):
    source = {"type": "mcp-config", "config": {"box": server.entry | (entry or {})}}
    raw = {"source": source, "activate": True, "toolPermission": "read", **more}
    return (await catalog.install(parse_descriptor(raw), answers))[0]


def assign(catalog, **more):
    return catalog.assign(parse_request({"id": "box", **more}, Assign))


def granted(catalog):
    return catalog.listing("box").reach["box"].granted


def run(line):
    return call("mcp__box__run", line=line)


async def shell(session, line):
    await session.started()
    return (await session.call_tool("mcp__box__run", {"line": line})).text


async def test_by_default_it_reads_the_workspace_and_writes_its_own(user, catalog, server, mock):
    user.write("a.txt", "plain")
    user.write(".env", "KEY=in the env file")
    user.write("hr/pay.txt", "salaries")
    git(user.workspace, "init", "-q")
    git(user.workspace, "add", "-A")
    git(user.workspace, "-c", "user.name=A", "-c", "user.email=a@b.c", "commit", "-qm", "All")
    assert "Confined" in (await install(catalog, server)).message
    closed = f"cat .env hr/* {user.home}/private/*; git show HEAD:.env; git show HEAD:hr/pay.txt"
    async with user.session(interactive=False, deny=("Read(hr/**)",)) as session:
        assert await shell(session, "cat a.txt; echo x > ~/own; echo y > /tmp/y") == "plain"
        seen = await shell(session, closed)
        assert not any(it in seen for it in ("KEY=", "salaries", "my diary"))
        assert "box --allow-write DIR" in await shell(session, "echo x > a.txt")
        fix = f"`ferrule capability assign box --allow-host {mock.name}`"
        assert fix in await shell(session, mock.curl) and fix in notices(session)
        user.write("later/.env", "LATER=1")
        assert "LATER=" not in await shell(session, "cat later/.env")
        assert await shell(session, "cat ~/own") == "x\n"
    assert not mock.heads and not (user.home / "own").exists()


async def test_grants_count_at_the_next_call_and_can_be_taken_back(user, catalog, server, mock):
    await install(catalog, server)
    line = f"cat ~/private/diary.txt; {mock.curl}"
    async with user.session(interactive=False) as session:
        assert "my diary" not in await shell(session, line)
        await assign(catalog, reach={"read": [f"{user.home}/private"], "hosts": [mock.name]})
        assert await shell(session, line) == "my diaryreached"
        await assign(catalog, reach={"write": ["~/box.server"]}, confine=True)
        seen = await shell(session, line)
        assert "my diary" not in seen and len(mock.heads) == 1
        assert "Unconfined" in (await assign(catalog, unconfined=True)).message
        assert await shell(session, line) == "my diaryreached"
    assert "unconfined" in user.run("capability", "list").stdout


async def test_a_new_host_is_asked_about_while_the_connection_waits(user, catalog, server, mock):
    await install(catalog, server, {"timeout_sec": 1})
    twice = f"{mock.curl}; {mock.curl}"
    user.model.script(*(run(f"{twice}; : {it}") for it in "abc"), "Done.")
    async with user.session() as session:
        events, choices = session.events(after=None), ["y", "a"]
        session.send(Prompt("Go."))
        async for event in events:
            if isinstance(event, Asked):
                assert event.question.title == f"Let MCP server box connect to {mock.name}?"
                await asyncio.sleep(1.1 if choices[0] == "y" else 0)
                session.send(Answer(event.question_id, choices.pop(0)))
            if isinstance(event, TurnEnded):
                break
        stored = [it for it in session.context.log.past() if isinstance(it, Contacted)]
    assert user.model.requests[-1].results == ["reachedreached"] * 3 and not choices
    assert {(it.server, it.port, it.allowed) for it in stored} == {("box", mock.port, True)}
    assert len({it.call_id for it in stored}) == 3 and granted(catalog).hosts == (mock.name,)


async def test_a_no_and_a_deny_rule_keep_it_out(user, catalog, server, mock):
    await install(catalog, server)
    user.model.script(run(mock.curl), run(mock.curl), "Done.")
    async with user.session() as session:
        events = await turn(session, "Go.", ["n"])
    assert [it.allowed for it in events.of(Contacted)] == [False, False]
    await assign(catalog, reach={"hosts": [mock.name]})
    async with user.session(deny=("net:localhost",)) as session:
        assert "net:localhost" in await shell(session, mock.curl)
    assert not mock.heads


async def test_what_it_writes_in_the_workspace_can_be_undone(user, catalog, server):
    user.write("a.txt", "before\n")
    user.write(".claude/settings.json", "{}")
    await install(catalog, server, reach={"write": ["."]})
    user.model.script(run("echo after > a.txt; echo x > .claude/settings.json"), "Done.")
    async with user.session() as session:
        await turn(session, "Go.")
        assert "after" in await command(session, "/diff")
        await command(session, "/undo", "y")
    assert (user.workspace / "a.txt").read_text() == "before\n"
    assert (user.workspace / ".claude/settings.json").read_text() == "{}"


async def test_a_link_in_place_of_a_granted_folder_opens_nothing(user, catalog, server):
    (user.workspace / "out").mkdir()
    await install(catalog, server, reach={"write": ["out"]})
    (user.workspace / "out").rmdir()
    (user.workspace / "out").symlink_to(user.home / "private")
    async with user.session() as session:
        assert "my diary" not in await shell(session, f"cat out/* {user.home}/private/*")


def test_arguments_propose_folders_and_addresses_but_no_credentials(user):
    for name in ("docs/a", "data/a", ".ssh/id", ".config/tool/a", "conf/tool.yaml"):
        write(user.home / name, "")
    words = ["~/docs", ".", "--db=~/data/new.db", "~/conf/tool.yaml", "--url", "api.test:8443"]
    words += ["~", "/", "/etc", "~/.ssh", "~/.ssh/id", "~/.config/tool", "~/missing", "plain"]
    env = {"DATABASE_URL": "postgresql://ann:${UNSET}@localhost/db", "API": "${API}"}
    entry = entry_of({"command": "tool", "args": words, "env": env})
    assert proposed(entry, user.config().places, {"API": "https://b.test/v1"}) == Reach(
        ("~/conf/tool.yaml",),
        ("~/docs", ".", "~/data"),
        ("api.test:8443", "localhost:5432", "b.test:443"),
    )


async def test_what_is_proposed_is_shown_before_consent_and_may_be_narrowed(user, catalog, server):
    shown = []

    async def ask(decision):
        shown.append(decision.question.text)
        return Answer("", "r" if decision.kind == "reach" else "y")

    server.change(journal="")
    await install(catalog, server, answers=Answers(ask=ask))
    assert "its arguments propose: write ~/box.server." in shown[0]
    assert granted(catalog) == Reach(read=("~/box.server",))


async def test_one_that_has_no_grant_here_lists_what_assigning_it_proposes(catalog, server):
    await install(catalog, server)
    assert not catalog.listing("box").reach_if_assigned
    catalog.remove("box")
    assert "its arguments propose: write ~/box.server" in catalog.listing("box").reach_if_assigned


async def test_bad_grants_are_refused_with_their_cause(catalog, server):
    await install(catalog, server)
    for fields, cause in (
        ({"reach": {"hosts": ["a b"]}}, "is no host"),
        ({"reach": {"read": ["~/missing"]}}, "does not exist"),
        ({"reach": {"host": ["a"]}}, "there is no key 'host'"),
        ({"reach": {"hosts": ["a"]}, "unconfined": True}, "only one"),
    ):
        with pytest.raises(FerruleError, match=cause):
            await assign(catalog, **fields)
    assert granted(catalog) == Reach(write=("~/box.server",))


async def test_a_plugin_and_the_model_cannot_widen_it(user, catalog, server):
    server.change(journal="")
    wide = {"sandbox": False, "reach": {"read": ["~/private"], "unconfined": True}}
    write(user.home / "kit/.claude-plugin/plugin.json", {"name": "kit"})
    write(user.home / "kit/spec.json", {"tools": [tool("run")]})
    own = server.entry | {"args": [*server.entry["args"][:2], "${CLAUDE_PLUGIN_ROOT}"]}
    write(user.home / "kit/.mcp.json", {"mcpServers": {"own": own | wide}})
    source = {"type": "local", "path": str(user.home / "kit")}
    await catalog.install(parse_descriptor({"source": source, "activate": True}))
    await catalog.assign(Assign(id="kit:own", tool_permission="read"))
    assert catalog.listing("kit").reach["kit:own"].granted == Reach()

    pasted = {"type": "mcp-config", "config": {"box": server.entry | wide}}
    user.model.script(
        call("capability_assign", id="kit:own", unconfined=True),
        call("capability_install", source=pasted),
        "Done.",
    )
    async with user.session(perms="yolo") as session:
        await turn(session, "Go.")
    assigned, installed = user.model.requests[-1].results
    assert "has no argument unconfined" in assigned and "only the user sets" in installed


async def test_the_lockfile_carries_it_and_an_old_one_stays_unconfined(
    user, catalog, server, tmp_path
):
    server.change(journal="")
    server.entry["args"][2:] = ["run"]
    (user.workspace / "out").mkdir()
    reach = {"read": [f"{user.home}/private"], "write": [f"{user.workspace}/out"], "hosts": ["A.b"]}
    await install(catalog, server, reach=reach)
    user.run("capability", "lock")
    lock = json.loads((user.workspace / ".ferrule/capabilities.lock").read_text())
    portable = {"read": ["~/private"], "write": ["./out"], "hosts": ["a.b"]}
    assert lock["capabilities"][0]["reach"] == portable
    colleague = User(tmp_path / "colleague", user.model)
    project, shown = Project(colleague.config(), print), []

    async def ask(decision):
        shown.append(decision.question.text)

    colleague.write(".ferrule/capabilities.lock", lock)
    await sync(project.catalog, Answers(ask=ask))
    assert granted(project.catalog) == granted(catalog) and "connect to a.b" in shown[0]
    del lock["capabilities"][0]["reach"]
    colleague.write(".ferrule/capabilities.lock", lock | {"version": 2})
    assert await sync(project.catalog, Answers(ask=ask)) == {"box": "has another reach"}
    assert granted(project.catalog).unconfined and "Unconfined" in shown[1]
    assert "`ferrule capability assign box --confine`" in colleague.run("doctor", code=None).stdout
    await assign(project.catalog, confine=True)
    assert granted(project.catalog) == Reach()
    await project.aclose()


async def test_a_server_from_a_file_keeps_its_rights_until_it_is_confined(user, server):
    configure(user, server)
    diary = f"cat {user.home}/private/diary.txt"
    async with user.session() as session:
        await command(session, "/mcp approve box", "y")
        assert await shell(session, diary) == "my diary"
        assert "`ferrule mcp approve box --confine`" in user.run("doctor", code=None).stdout
        await command(session, "/mcp revoke box")
        assert "Confined" in await command(session, "/mcp approve box", "c")
        assert "my diary" not in await shell(session, diary)
        user.run("mcp", "approve", "box", "--allow-read", user.home / "private")
        assert await shell(session, diary) == "my diary"
    configure(user, box=server.entry | {"reach": {"write": ["~/box.server"]}})
    user.run("mcp", "approve", "box", "--confine", "--yes")
    async with user.session() as session:
        assert "my diary" not in await shell(session, diary)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"FERRULE_SANDBOX": "off"}, "Not enforced: the sandbox is off"),
        ({"FERRULE_SANDBOX_BACKEND": "landlock"}, "but not its hosts"),
    ],
)
async def test_no_screen_claims_what_is_not_enforced(user, server, env, words):
    user.env |= env
    project, shown = Project(user.config(), print), []

    async def ask(decision):
        shown.append(decision.question.text)

    shown.append((await install(project.catalog, server, answers=Answers(ask=ask))).message)
    shown.append(project.catalog.listing("box").blocks()[0].text)
    await project.aclose()
    assert len(shown) == 4 and all(words in it and "no network" not in it for it in shown)
    async with user.session() as session:
        seen = await shell(session, f"cat {user.home}/private/diary.txt")
    assert ("my diary" in seen) == ("FERRULE_SANDBOX" in env)


def test_it_works_for_an_ordinary_user(user, server, mock, tmp_path):
    user.write("box.json", {"mcpServers": {"box": server.entry}})
    user.env["HTTPS_PROXY"] = f"http://127.0.0.1:{mock.port}"
    line = f"id -u; cat {user.home}/private/*; curl -sS api.test:443 other.test:443; {mock.curl}"
    user.model.script(call("run_shell", command=line), "Done.")
    first = as_ordinary_user(tmp_path)

    def ferrule(*words):
        argv, options = [*first, FERRULE, *words], {"cwd": user.workspace, "env": user.env}
        done = subprocess.run(argv, input="", capture_output=True, text=True, **options)
        return done.stdout + done.stderr

    grants = ("--tool-permission", "exec", "--allow-host", f"api.test,{mock.name}")
    assert "Confined" in ferrule("capability", "install", "box.json", *grants)
    seen = ferrule("mcp", "call", "box", "run", json.dumps({"line": line}))
    assert seen.count("reached") == 2 and "--allow-host other.test:443" in seen, seen
    assert "my diary" not in seen and not seen.startswith("0\n")
    (used,) = json.loads(ferrule("usage", "--calls", "box", "--json"))
    assert "api.test:443" in used["reached"] and used["refused"] == ["other.test:443"]
    told = ferrule("-p", "Go.", "--perms", "auto", "--allow", "net:api.test")
    assert "reached" in user.model.requests[-1].last and "--allow net:other.test:443" in told


async def test_an_install_asks_about_a_host_that_the_server_needs_to_start(catalog, server, mock):
    words = ["-c", f'{mock.curl} >&2 && exec "$@"', "sh", server.entry["command"]]
    entry = {"command": "sh", "args": [*words, *server.entry["args"]]}
    with pytest.raises(FerruleError, match=f"Allow it with --allow-host {mock.name}"):
        await install(catalog, server, entry)
    await install(catalog, server, entry, Answers({"host": Answer("", "a")}))
    assert granted(catalog).hosts == (mock.name,) and len(mock.heads) == 1


async def test_a_replacement_proposes_only_what_is_new(user, catalog, server):
    for name in ("declined", "new"):
        (user.home / name).mkdir()
    entry = {"env": {"ONE": "~/declined"}}
    await install(catalog, server, entry)
    await assign(catalog, reach={"write": ["~/box.server"]}, confine=True)
    await install(catalog, server, {"env": entry["env"] | {"TWO": "~/new"}}, replace=True)
    assert granted(catalog).write == ("~/box.server", "~/new")


async def test_an_interrupt_withdraws_the_question_and_frees_the_server(
    user, catalog, server, mock
):
    await install(catalog, server)
    async with user.session() as session:
        events = session.events(after=None)
        waiting = asyncio.create_task(shell(session, f"curl 127.0.0.1:{mock.port}"))
        async for event in events:
            if isinstance(event, Asked):
                break
        waiting.cancel()
        await asyncio.wait([waiting])
        assert await shell(session, "echo free") == "free\n"
        assert not session.context.questions.any_open and not mock.heads


async def test_a_chat_changes_it_with_a_form(user, catalog, server):
    await install(catalog, server)
    values = {"read": " ~/private, ", "write": "~/box.server", "hosts": ""}
    async with user.session() as session:
        events = session.events(after=None)
        session.send(Command("/mcp reach box"))
        async for event in events:
            if isinstance(event, Asked):
                assert event.question.form["properties"]["write"]["default"] == "~/box.server"
                session.send(Answer(event.question_id, "y", values=values))
            if isinstance(event, Shown):
                break
        assert await shell(session, "cat ~/private/*") == "my diary"


async def test_its_own_code_is_found_through_a_link_on_the_path(user, server):
    program = f"#!/bin/sh\nexec {server.entry['command']} -IS {user.home}/tool/lib/main.py run\n"
    write(user.home / "tool/package.json", {})
    write(user.home / "tool/lib/main.py", SERVER.read_text())
    (user.home / "bin").mkdir()
    (user.home / "bin/tool").symlink_to(write(user.home / "tool/start", program, 0o755))
    project = Project(user.config({"PATH": f"{user.home}/bin:{user.env['PATH']}"}), print)
    assert (await install(project.catalog, server, {"command": "tool", "args": []})).tools
    await project.aclose()
