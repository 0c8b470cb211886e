import pytest
from playwright.sync_api import expect

from tests.web.browser import press, visit

pytestmark = pytest.mark.xdist_group("web")


def test_a_project_is_removed_and_a_missing_folder_is_marked(chat, daemon, user):
    (other := user.home / "other").mkdir()
    daemon.project(other)
    daemon.session()
    expect(chat.get_by_label("Message")).to_be_visible()
    visit(chat, "Projects")
    row = chat.locator(".project", has_text=str(other))
    expect(row).to_be_visible()
    other.rmdir()
    expect(row).to_contain_text("Folder missing")
    expect(chat.locator(".picker")).to_contain_text("Missing")

    press(chat, f"Remove {user.workspace.name}")
    expect(chat.get_by_role("dialog")).to_contain_text("Nothing is deleted")
    press(chat.get_by_role("dialog"), "Remove")
    expect(chat.locator(".project")).to_have_count(1)
    expect(chat.get_by_role("link", name="Schedules")).to_have_count(0)
    assert user.workspace.is_dir() and daemon.get("/sessions") == []

    row.get_by_role("link").click()
    expect(chat.get_by_text("folder is missing")).to_be_visible()
    other.mkdir()
    expect(chat.get_by_text("What shall we do in other?")).to_be_visible()
    other.rmdir()
    chat.reload()
    press(chat, "Remove project")
    press(chat.get_by_role("dialog"), "Remove")
    expect(chat.get_by_text("No projects yet")).to_be_visible()
    assert user.json("projects", "list") == []
