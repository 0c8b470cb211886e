"""The page Other agents."""

import pytest
from playwright.sync_api import expect

from tests.web.browser import press, visit

pytestmark = pytest.mark.xdist_group("web")


def test_an_agent_is_connected_after_a_preview_and_disconnected_again(chat, user):
    file = user.write(".mcp.json", before := '{"mcpServers": {"old": {"command": "old"}}}')
    visit(chat, "Other agents")
    card, dialog = chat.get_by_role("group", name="Claude Code"), chat.get_by_role("dialog")
    press(card, "Connect this project")
    press(dialog, "Take over")
    expect(dialog).to_contain_text(".ferrule/mcp.json")
    assert file.read_text() == before
    press(dialog, "Connect")
    expect(card).to_contain_text("In .mcp.json")
    expect(chat.locator("main .report")).to_contain_text("/mcp approve old in a chat")
    press(card, "Disconnect this project")
    press(dialog, "Disconnect")
    expect(card).to_contain_text("Not connected")
    assert file.read_text() == before
