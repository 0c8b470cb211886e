"""Layers, switches, and what files set up, on the Skills & tools page."""

import pytest
from playwright.sync_api import expect

from tests.catalog.kits import kit
from tests.support.mcp import simple_entry
from tests.support.user import write
from tests.web.browser import press, visit
from tests.web.test_capability_states import catalog, install, local, open_card

pytestmark = pytest.mark.xdist_group("web")


def test_layers_switches_and_imports_are_managed_in_one_list(page, daemon, user):
    install(daemon, local(kit(user.workspace / "kit")))
    user.run("capability", "lock")
    user.write(".claude/skills/style/SKILL.md", "Write plainly.")
    servers = {name: simple_entry("a") for name in ("db", "wiki")}
    write(user.home / ".cursor/mcp.json", {"mcpServers": servers})
    daemon.post("/import", {"ids": ["cursor:db", "cursor:wiki"]})
    card, dialog = open_card(page, daemon, "kit"), page.get_by_role("dialog")
    card.get_by_text("Switches", exact=True).click()
    card.get_by_label("command ship").press("ArrowDown")
    expect(card.get_by_label("command ship")).to_have_value("on")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(card).to_contain_text("lockfile is changed")
    expect(card.get_by_label("command ship")).to_be_focused()
    card.get_by_label("for me alone").check()
    card.get_by_label("skill review").select_option("explicit")
    expect(card).to_contain_text("for you alone")
    expect(card.get_by_label("for me alone")).to_be_checked()
    card.get_by_label("Layer").select_option("personal")
    expect(card).to_contain_text("now in the personal layer")
    (listed,) = daemon.get(catalog(daemon))
    assert listed["layer"] == "personal"
    assert listed["switches"] == {"off": ["command ship"], "explicit": ["kit:review"]}
    files = page.get_by_role("region", name="From files")
    expect(files).to_contain_text(".claude/skills/style/SKILL.md")
    expect(files).to_contain_text("imported from ~/.cursor/mcp.json")
    press(files, "Remove db")
    press(dialog, "Remove")
    expect(page.get_by_text("Removed db.")).to_be_visible()
    visit(page, "Import")
    press(page, "Remove wiki")
    press(dialog, "Remove")
    expect(page.get_by_text("Removed wiki.")).to_be_visible()
    assert [it["id"] for it in daemon.get(f"{catalog(daemon)}/files")] == ["style"]
