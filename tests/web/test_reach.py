import json

import pytest
from playwright.sync_api import expect

from tests.support.hosts import MockHost
from tests.support.mcp import FakeServer, tool
from tests.support.model import call
from tests.support.user import write
from tests.web.browser import press, type_in_chat, visit
from tests.web.test_capabilities import check

pytestmark = [pytest.mark.xdist_group("web"), pytest.mark.usefixtures("bubblewrap")]


def test_reach_is_shown_asked_about_and_changed(chat, user, model):
    page, box = chat, FakeServer(user.home, "box", tools=[tool("run", does="shell")])
    visit(page, "Install capability")
    entry = box.entry | {"allowTools": ["run"]}
    findings = check(page, "MCP JSON", Configuration=json.dumps({"mcpServers": {"box": entry}}))
    expect(findings).to_contain_text("its arguments propose: write ~/box.server")
    press(page, "Install and enable")
    page.get_by_role("link", name="Start a chat").click()
    with MockHost() as mock:
        model.script(call("mcp__box__run", line=f"curl -sS localhost:{mock.port}"), "Done.")
        type_in_chat(page, "Go.")
        expect(page.get_by_text("The connection is waiting")).to_be_visible()
        page.get_by_role("button", name="Always").click()
        expect(page.get_by_text("Done.")).to_be_visible()
    visit(page, "Skills & tools")
    card = page.get_by_role("article", name="box")
    expect(card).to_contain_text(f"connect to localhost:{mock.port}")
    press(card, "Change reach")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Hosts").fill("not a host")
    press(dialog, "Save reach")
    expect(dialog).to_contain_text("is no host")
    dialog.get_by_label("Hosts").fill("*.example.test\n")
    press(dialog, "Save reach")
    expect(dialog).to_have_count(0)
    (listed,) = user.json("capability", "list")
    assert listed["reach"]["box"]["granted"] == {
        "write": ["~/box.server"],
        "hosts": ["*.example.test"],
    }
    press(card, "Change reach")
    dialog.get_by_role("checkbox").check()
    user.run("capability", "assign", "box", "--allow-host", "newer.test")
    press(dialog, "Save reach")
    expect(dialog.get_by_role("alert")).to_contain_text("newer.test")
    press(dialog, "Save reach")
    expect(card.locator(".badges")).to_contain_text("Unconfined")


def test_a_plugins_server_gets_the_reach_that_the_user_agrees_to(chat, daemon, user):
    box, kit = FakeServer(user.home, "box", tools=[tool("run")]), user.home / "kit"
    write(kit / ".claude-plugin/plugin.json", {"name": "kit"})
    write(kit / ".mcp.json", {"mcpServers": {"own": box.entry}})
    source = {"type": "local", "path": str(kit)}
    daemon.post(f"{daemon.project()}/capabilities/install", {"source": source, "activate": True})
    visit(chat, "Skills & tools")
    card, dialog = chat.get_by_role("article", name="kit"), chat.get_by_role("dialog")
    card.get_by_text("Servers (").click()
    press(card, "Grant tools")
    expect(dialog).to_contain_text("Let MCP server kit:own write ~/box.server")
    press(dialog, "Grant it")
    press(card, "Choose all")
    press(card, "Save grants")
    expect(card.get_by_role("group", name="kit:own")).to_contain_text("write ~/box.server")
    daemon.post("/questions/none", {"choice": "y"}, 404)
