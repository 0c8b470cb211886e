import pytest
from playwright.sync_api import expect

from tests.rewind.projects import commit_all
from tests.support.model import call
from tests.support.user import write
from tests.web.browser import press, visit

pytestmark = pytest.mark.xdist_group("web")


def test_usage_is_charted_and_what_is_unused_can_be_unassigned(chat, user, model, tmp_path):
    write(tmp_path / "idle/SKILL.md", "---\nname: idle\ndescription: Waits.\n---\nBody.")
    user.run("capability", "install", tmp_path / "idle", "--yes")
    model.script(call("glob_files", pattern="<b>*"), "Done.")
    user.run("-p", "Go.")
    visit(chat, "Usage")
    expect(chat.get_by_role("img", name="Uses by day: 1 use")).to_be_visible()
    press(chat, "glob_files")
    expect(chat.get_by_role("dialog")).to_contain_text('{"pattern": "<b>*"}')
    chat.keyboard.press("Escape")
    press(chat, "Unassign unused")
    chat.get_by_role("dialog").get_by_role("button", name="Unassign").click()
    expect(chat.get_by_role("button", name="Unassign unused")).to_have_count(0)
    assert not user.json("capability", "list")[0]["assigned"]


def test_a_chat_starts_in_a_worktree(chat, user, model):
    user.write("a.txt", "one")
    commit_all(user.workspace)
    model.script(call("write_file", path="b.txt", content="x"), "Done.")
    press(chat, "Start a chat in a worktree")
    chat.get_by_label("Name").fill("side")
    chat.keyboard.press("Enter")
    expect(chat.locator(".picker")).to_contain_text("side")
    chat.get_by_label("Message").fill("Go.")
    chat.keyboard.press("Enter")
    expect(chat.get_by_text("Done.")).to_be_visible()
    expect(chat.get_by_text("git merge ferrule/side")).to_be_visible()
    assert not (user.workspace / "b.txt").exists()
