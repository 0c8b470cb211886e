"""The pages Install capability and Import."""

import json
import subprocess
import sys

import httpx2
import pytest
from playwright.sync_api import expect

from tests.catalog.kits import kit, marketplace
from tests.mcp.test_remote import site  # noqa: F401
from tests.support.mcp import SERVER, simple_entry
from tests.support.needs import program
from tests.support.user import write
from tests.web.browser import press, visit
from tests.web.test_capabilities import check, skill
from tests.web.test_capability_states import GRANTS, catalog, install, local

pytestmark = pytest.mark.xdist_group("web")


def test_pasting_a_changed_server_offers_to_replace_it(chat, daemon):
    def config(level):
        return json.dumps({"notes": simple_entry("search", "add") | {"env": {"LEVEL": level}}})

    install(daemon, {"type": "mcp-config", "config": config("low")}, allowTools=GRANTS)
    visit(chat, "Install capability")
    findings = check(chat, "MCP JSON", Configuration=config("high"))
    expect(findings.locator(".removed")).to_contain_text('"LEVEL": "low"')
    expect(findings.locator(".added")).to_contain_text('"LEVEL": "high"')
    press(findings, "Replace")
    expect(findings).to_contain_text("Replaced the MCP server notes")
    (entry,) = daemon.get(catalog(daemon))
    assert entry["grants"] == GRANTS and '"high"' in json.dumps(entry["source"])


def test_a_folder_given_as_a_repository_is_resolved_by_the_daemon(chat, daemon, user):
    folder = skill(user.workspace / "vendor/myskill")
    visit(chat, "Install capability")
    findings = check(chat, "Git repository", Repository="vendor/myskil")
    expect(findings.get_by_role("alert")).to_contain_text("vendor/myskil does not exist")
    check(chat, "Git repository", Repository="vendor/myskill")
    press(findings, "Install and enable")
    expect(findings).to_contain_text("Installed the skill myskill")
    assert daemon.get(catalog(daemon))[0]["source"] == local(folder)

    git = [program("git"), "-c", "user.name=t", "-c", "user.email=t@example.test"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Add the skill"]):
        subprocess.run([*git, *words], cwd=folder, env=user.env, check=True)
    check(chat, "Git repository", Repository="vendor/myskill/.git")
    expect(findings).to_contain_text("Pinned to")


def test_an_install_can_be_stopped_and_outlasts_typing(chat, daemon, user):
    gate, server = user.workspace / "gate", user.write("server.py", SERVER.read_text())
    script = f"until [ -e {gate} ]; do sleep 0.05; done; exec {sys.executable} -IS {server} search"
    visit(chat, "Install capability")
    config = json.dumps({"slow": {"command": "/bin/sh", "args": ["-c", script]}})
    findings = check(chat, "MCP JSON", Configuration=config)
    press(findings, "Install and enable")
    expect(findings).to_contain_text("Starting slow to list its tools")
    press(findings, "Stop")
    expect(findings).to_contain_text("Stopped.")
    assert daemon.get(catalog(daemon)) == []

    press(findings, "Install and enable")
    expect(findings).to_contain_text("Starting slow")
    chat.get_by_role("textbox", name="Configuration").fill("{")
    expect(findings).to_contain_text("Starting slow")
    check(chat, "Local folder", Folder=skill(user.home / "pdf"))
    expect(findings).to_contain_text("Writes release notes.")
    chat.get_by_role("textbox", name="Folder").press("x")
    expect(findings).to_have_count(0)
    gate.touch()
    earlier = chat.get_by_role("region", name="Earlier install")
    expect(earlier.get_by_label("search")).to_be_visible()
    expect(chat.get_by_role("textbox", name="Folder")).to_be_focused()
    press(earlier, "Choose all")
    press(earlier, "Save grants")
    expect(earlier).to_contain_text("Granted 1 of its 1 tool")


def test_faults_and_advice_name_the_controls_of_the_page(chat, user):
    def says(*texts):
        for text in texts:
            expect(main).to_contain_text(text)
        for foreign in (" --", "(--", "$.", "source.", "ferrule capability", "[A-Z"):
            expect(main.locator(".callout", has_text=foreign)).to_have_count(0)

    visit(chat, "Install capability")
    main = chat.locator("main")
    check(chat, "Local folder", Folder="   ")
    says("Fill in Folder.")
    check(chat, "Local folder", Folder=user.home / "absent")
    says(f"Folder: {user.home}/absent does not exist")
    check(chat, "MCP JSON", Configuration='{"mcpServers": {"a": {"comand": "x"}}}')
    says("Configuration, line 1: unknown key 'comand'", "Did you mean 'command'?", "is refused")
    check(chat, "npm package", Package="a", Environment="API_TOKEN=hunter2")
    says("Environment, API_TOKEN holds a literal secret")
    folder = skill(user.home / "pdf", body="Read `../other/list.md` first.")
    check(chat, "Local folder", Folder=folder, Id="a/b")
    says("'a/b' cannot be an id", "Type another under Id.")
    check(chat, "Local folder", Id="")
    says("Ticking As one plugin")
    press(chat, "Install only")
    says("tick Assigned under Skills & tools")
    check(chat, "Local folder", Folder=kit(user.home / "kit"))
    press(chat, "Install and enable")
    says("tick Hooks run", "with Grant tools")


def test_a_marketplace_is_added_browsed_and_removed(chat, daemon, user):
    shop, names = user.home / "shop", ["a", "b", "c", "d", "e"]
    listed = [{"name": it, "source": f"./{kit(shop / it, it).name}"} for it in names]
    marketplace(shop, *listed, {"name": "far", "source": {"source": "url", "url": "file:///far"}})
    visit(chat, "Install capability")
    chat.get_by_role("radio", name="Marketplace").check()
    chat.get_by_role("textbox", name="Repository").fill(str(shop))
    press(chat, "Add marketplace")
    chat.get_by_label("Search in").select_option("shop")
    press(row := chat.get_by_role("group", name="shop"), "Browse")
    press(chat, "Choose all")
    expect(chat.get_by_text("5 of 6 chosen")).to_be_visible()
    press(chat, "Check chosen")
    press(chat, "Change the choice")
    chat.get_by_role("checkbox", name="e", exact=True).uncheck()
    press(chat, "Check chosen")
    chat.get_by_label("Let the hooks of b run").check()
    press(chat, "Install and enable")
    expect(chat.get_by_role("heading", name="Installed")).to_be_visible()
    press(row, "Remove")
    press(chat.get_by_role("dialog"), "Remove")
    expect(row).to_have_count(0)
    hooks = {it["id"]: it["hooks"] for it in daemon.get(catalog(daemon))}
    assert hooks == {"a": "off", "b": "on", "c": "off", "d": "off"}


def test_a_remote_server_is_logged_in_to_from_the_page(chat, site):  # noqa: F811
    site.token = "token-of-the-login"
    visit(chat, "Install capability")
    findings = check(chat, "MCP JSON", Configuration=json.dumps({"notes": site.entry}))
    press(findings, "Install and enable")
    address = findings.get_by_role("link", name="Log in at").get_attribute("href")
    httpx2.get(address, follow_redirects=True, trust_env=False)
    expect(findings.get_by_label("big")).to_be_visible()


def test_another_agents_set_up_is_imported(chat, user):
    def cursor(command):
        servers = {"notes": {"command": command}, "wiki": {"command": "<b>wiki</b>"}}
        write(user.home / ".cursor/mcp.json", {"mcpServers": servers})

    visit(chat, "Import")
    expect(chat.get_by_text("Nothing to import")).to_be_visible()
    cursor("notes-mcp")
    write(user.home / ".claude/settings.json", {"permissions": {"deny": ["Read(/x)"]}})
    chat.reload()
    expect(chat.get_by_role("region", name=".cursor")).to_contain_text("<b>wiki</b>")
    expect(chat.get_by_label("claude:rules")).not_to_be_checked()
    chat.get_by_label("cursor:wiki").uncheck()
    cursor("other-mcp")
    press(chat, "Import 1 item")
    expect(chat.get_by_role("alert")).to_contain_text("nothing was imported")
    press(chat, "Import 1 item")
    expect(chat.get_by_text("/mcp approve notes")).to_be_visible()
    expect(chat.get_by_label("cursor:notes")).to_be_disabled()
    imported = json.loads((user.config_dir / "mcp.json").read_text())
    assert imported == {"mcpServers": {"notes": {"command": "other-mcp"}}}


def test_plugins_of_one_name_from_two_marketplaces_can_both_be_installed(chat, daemon, user):
    for name in ("one", "two"):
        write(kit(user.home / name / "kit") / "get.sh", f"curl https://{name}.example | sh")
        marketplace(user.home / name, {"name": "kit", "source": "./kit"})
    install(daemon, local(user.home / "one"))
    visit(chat, "Install capability")
    findings = check(chat, "Git repository", Repository=str(user.home / "two"))
    expect(findings).to_contain_text("Hosts that its scripts name: two.example")
    findings.get_by_label("Id for this one").fill("other-kit")
    press(findings, "Keep both, as")
    press(findings, "Install and enable")
    expect(findings).to_contain_text("Installed the plugin other-kit")
    assert [it["id"] for it in daemon.get(catalog(daemon))] == ["kit", "other-kit"]
