"""The page Keys, and the question for a key that an install lacks."""

import json

import pytest
from playwright.sync_api import expect

from tests.mcp.test_keys import KEY, store_of, taking
from tests.web.browser import press, visit
from tests.web.test_capabilities import check

pytestmark = pytest.mark.xdist_group("web")


def test_an_install_asks_for_a_key_which_can_then_be_changed_and_removed(chat, daemon, user):
    entry, got = taking(user)
    visit(chat, "Install capability")
    findings = check(chat, "MCP JSON", Configuration=json.dumps({"notes": entry}))
    press(findings, "Install and enable")
    dialog = chat.get_by_role("dialog")
    expect(dialog.get_by_label("NOTES_KEY")).to_have_attribute("type", "password")
    dialog.get_by_label("NOTES_KEY").fill(KEY)
    press(dialog, "Store")
    expect(findings).to_contain_text("notes is installed")
    assert got.read_text() == KEY

    visit(chat, "Keys")
    expect(chat.locator(".card.key")).to_contain_text("NOTES_KEYStored")
    assert KEY not in json.dumps(daemon.get(f"{daemon.project()}/secrets"))
    press(chat, "Change NOTES_KEY")
    press(dialog, "Store")
    expect(dialog.get_by_role("alert")).to_contain_text("is empty")
    dialog.get_by_label("Or a command").fill("pass show notes")
    press(dialog, "Store")
    expect(chat.locator(".card.key")).to_contain_text("From a command")
    press(chat, "Remove NOTES_KEY")
    press(dialog, "Remove")
    expect(chat.get_by_role("button", name="Remove NOTES_KEY")).to_have_count(0)
    assert not store_of(user).all()
