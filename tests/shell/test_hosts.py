"""The hosts that commands connect to: `net:` rules, and the question under `auto`."""

import asyncio

import pytest

from ferrule.contracts.events import Asked, Contacted, TurnEnded
from ferrule.contracts.operations import Answer, Prompt
from tests.mcp.steps import notices
from tests.support.hosts import MockHost
from tests.support.model import call
from tests.support.user import turn
from tests.system.calls import sh

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture
def proxy(user):
    """It plays every host."""
    with MockHost() as host:
        user.env["HTTP_PROXY"] = f"http://127.0.0.1:{host.port}"
        yield host


async def test_under_auto_a_new_host_is_asked_about_and_the_rest_stays_closed(user, model, proxy):
    user.write(".env", "KEY=in the env file")
    line = "curl -sS a.test a.test; sh -c 'cat .en?' 2>/dev/null; true"
    model.script(sh(line, timeout_sec=1), sh(line), sh(line), sh("curl -sS b.test"), "Done.")
    async with user.session(perms="auto") as session:
        events, choices, titles = session.events(after=None), ["y", "a", "n"], []
        session.send(Prompt("Go."))
        async for event in events:
            if isinstance(event, Asked):
                titles.append(event.question.title.removeprefix("run_shell: it connects to "))
                await asyncio.sleep(1.1 if choices[0] == "y" else 0)
                session.send(Answer(event.question_id, choices.pop(0)))
            if isinstance(event, TurnEnded):
                break
        stored = [it for it in session.context.log.past() if isinstance(it, Contacted)]
    *reached, refused = model.requests[-1].results
    assert reached == ["reachedreached"] * 3 and "b.test:80: the user said no" in refused
    assert titles == ["a.test:80", "a.test:80", "b.test:80"]
    assert [(it.host, it.allowed) for it in stored] == [*[("a.test", True)] * 3, ("b.test", False)]


async def test_with_nobody_to_ask_it_fails_and_names_the_fix(user, model, proxy):
    model.script(sh("curl -sS a.test"), sh("curl -sS x.b.test"), "Done.")
    async with user.session(perms="auto", interactive=False, allow=("net:*.b.test",)) as session:
        end = (await turn(session, "Go.")).end
        told = notices(session)
    refused, reached = model.requests[-1].results
    for text in (refused, told):
        assert "The sandbox refused" in text and "--allow net:a.test:80" in text
    assert reached == "reached" and len(end.denied) == 1


@pytest.mark.parametrize(("perms", "more"), [("yolo", {}), ("auto", {"network": True})])
async def test_a_deny_rule_holds_where_a_command_has_the_network(user, model, proxy, perms, more):
    fetch = call("fetch_url", url="http://a.test/")
    model.script(sh("curl -sS a.test b.test", **more), fetch, "Done.")
    async with user.session(perms=perms, deny=("net:a.test",)) as session:
        await turn(session, "Go.", "y" * len(more))
    command, fetched = model.requests[-1].results
    assert command.count("reached") == 1 and "net:a.test" in command and "Denied" in fetched
    assert "a.test" not in "".join(proxy.heads)


async def test_a_hidden_npmrc_still_names_its_registries(user, model):
    lines = ["registry=https://ann:pw@npm.test/", "@own:registry = https://own.test/"]
    user.write(".npmrc", "\n".join([*lines, "//own.test/:_authToken=abcdef0123456789"]))
    model.script(sh("touch x; env | grep 'registry\\|authToken' | sort"), "Done.")
    async with user.session(perms="auto") as session:
        await turn(session, "Go.")
    assert model.requests[-1].results[0].split() == [
        "npm_config_@own:registry=https://own.test/",
        "npm_config_registry=https://npm.test/",
    ]
