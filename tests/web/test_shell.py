import threading

import pytest
from playwright.sync_api import expect

from tests.support.model import call, say
from tests.web.browser import press, type_in_chat, visit

pytestmark = pytest.mark.xdist_group("web")


def address(daemon, project, *rest):
    return f"{daemon.url}#{project.removeprefix('/projects')}/{'/'.join(rest)}"


def test_more_tabs_work_than_the_browser_has_connections(page, daemon, model):
    model.script("Still here.")
    for _ in range(7):
        tab = page.context.new_page()
        tab.goto(address(daemon, daemon.project(), "chat", daemon.session()))
        expect(tab.locator(".status")).to_contain_text("token")
    type_in_chat(tab, "hello?")
    expect(tab.locator(".reply")).to_have_text("Still here.")

    page.goto(both := tab.url)
    expect(page.locator(".reply")).to_have_text("Still here.")
    type_in_chat(tab, "/new")
    expect(tab.get_by_text("What shall we do")).to_be_visible()
    type_in_chat(page, "/cost")
    expect(page.get_by_role("table")).to_be_visible()
    assert page.url == both


def test_every_page_says_that_the_daemon_has_stopped_and_recovers(chat, daemon, browser):
    expect(chat.get_by_text("What shall we do")).to_be_visible()
    with browser.new_page() as stranger:
        stranger.goto(daemon.origin)
        stranger.get_by_label("Address or token").fill(daemon.token)
        daemon.stop()
        for page in (chat, stranger):
            expect(page.locator(".away")).to_contain_text("The daemon does not answer")
        press(stranger, "Sign in")
        expect(stranger.get_by_role("alert")).to_have_text("The daemon does not answer.")
        visit(chat, "Schedules")
        expect(chat.get_by_role("button", name="Try again")).to_be_visible()
        daemon.start()
        expect(chat.get_by_text("Nothing is scheduled")).to_be_visible()
        for page in (chat, stranger):
            expect(page.locator(".away")).to_be_empty()


def test_the_sidebar_follows_a_turn_from_another_page(chat, daemon, model):
    rest = threading.Event()
    model.script(call("run_shell", command="touch made"), say("Made.", hold=rest))
    type_in_chat(chat, "make it")
    row = chat.get_by_role("navigation").get_by_role("link", name="make it")
    expect(row).to_contain_text("Asks")
    chat.locator("[data-key=y]").click()
    visit(chat, "Schedules")
    expect(chat.get_by_text("Nothing is scheduled")).to_be_visible()
    expect(row.locator(".spinner")).to_be_visible()
    row.focus()
    rest.set()
    expect(row.locator(".spinner")).to_be_hidden()
    expect(row).to_be_focused()


def test_links_and_keys_lead_to_the_right_project(page, daemon, user):
    (other := user.home / "other").mkdir()
    first, second = daemon.project(), daemon.project(other)
    page.goto(address(daemon, first, "chat", daemon.post(f"{second}/sessions")["id"]))
    expect(page.get_by_text("What shall we do in other?")).to_be_visible()
    assert second.removeprefix("/projects") in (before := page.url)

    page.get_by_label("Project: other").focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator(".picker a").first).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_label("Project: other")).to_be_focused()
    assert page.url == before
    page.keyboard.press("ArrowDown")
    page.locator(".picker").get_by_role("link", name=user.workspace.name).press("Enter")
    expect(page.get_by_text(f"What shall we do in {user.workspace.name}?")).to_be_visible()


def test_dialogs_and_the_drawer_hold_the_focus_and_give_it_back(chat):
    chat.set_viewport_size({"width": 390, "height": 760})
    expect(chat.get_by_label("Message")).to_be_focused()
    press(chat, "Menu")
    for key in ["Tab"] * 12 + ["Shift+Tab"] * 12:
        chat.keyboard.press(key)
        expect(chat.locator("nav :focus, [aria-label=Menu]:focus")).to_have_count(1)
    chat.keyboard.press("Escape")
    expect(chat.get_by_role("button", name="Menu")).to_be_focused()

    press(chat, "Menu")
    visit(chat, "Schedules")
    expect(chat.get_by_text("Nothing is scheduled")).to_be_visible()
    press(chat, "Menu")
    press(chat, "Search chats")
    expect(chat.get_by_role("dialog")).to_be_visible()
    chat.go_back()
    expect(chat.get_by_role("dialog")).to_have_count(0)
    expect(chat.get_by_label("Message")).to_be_focused()


def test_a_patched_list_keeps_what_the_user_did(chat):
    expect(chat.get_by_label("Message")).to_be_focused()
    chat.evaluate("""async () => {
      const { h } = await import("/web/lib/dom.js");
      const { patch } = await import("/web/lib/patch.js");
      const row = (more) => (key) => h("details", { key }, h("summary", key), h("p", key + more),
        h("input", { id: key, onclick: () => (document.title = more) }));
      window.draw = (keys, more) => patch(document.querySelector("main"), keys.map(row(more)));
      draw(["ant", "bee"], "");
    }""")
    chat.locator("summary", has_text="bee").click()
    chat.locator("#bee").fill("typed")
    chat.evaluate("draw(['bee', 'cat', 'ant'], ' again')")
    expect(chat.locator("main summary")).to_have_text(["bee", "cat", "ant"])
    expect(chat.locator("#bee")).to_be_focused()
    chat.locator("#bee").click()
    expect(chat.locator("#bee")).to_have_value("typed")
    expect(chat).to_have_title("again")
    chat.locator("details[open] p").select_text()
    chat.evaluate("draw(['dog', 'bee'], ' again and again')")
    assert chat.evaluate("getSelection().toString()").startswith("bee again")
