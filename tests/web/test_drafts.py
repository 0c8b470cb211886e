"""No draft is lost, and text that comes back goes to one editor."""

import threading

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.model import call, say
from tests.web.browser import press, type_in_chat, visit

pytestmark = pytest.mark.xdist_group("web")


def test_a_draft_outlasts_other_chats_reloads_and_restarts(chat, daemon, user, model):
    user.write("src/calc.py", "")
    message = chat.get_by_label("Message")
    message.fill("it costs $5 or $")  # Completing a skill's name opens a session.
    chat.wait_for_url("**/chat/*")
    press(chat, "New chat")
    expect(message).to_have_value("it costs $5 or $")
    message.fill("it costs $5 or $x")
    chat.wait_for_url("**/chat/*")
    daemon.stop()
    press(chat, "Send")
    expect(chat.get_by_role("alert")).to_contain_text("does not answer")
    daemon.start()
    expect(chat.get_by_text("this is a new one")).to_be_visible()
    expect(chat.get_by_role("alert")).to_have_count(0)
    expect(message).to_have_value("it costs $5 or $x")

    message.clear()
    message.press_sequentially("!echo $((6*7))")
    chat.reload()
    message.press("Enter")
    expect(chat.locator(".shown")).to_contain_text("42")

    model.script("Read.")
    type_in_chat(chat, "\n    if @alice and @pytest.fixture:\n        see @calk.py\n")
    expect(chat.locator(".composer .callout")).to_contain_text("there is no calk.py")
    assert not model.requests
    press(chat, "Use @src/calc.py")
    message.press("Enter")
    expect(chat.locator(".reply")).to_have_text("Read.")
    sent = chat.locator(".prompt").text_content()
    assert sent == "    if @alice and @pytest.fixture:\n        see @src/calc.py"
    assert sent in model.requests[0].last

    daemon.stop()
    type_in_chat(chat, "again")
    expect(chat.get_by_role("alert")).to_contain_text("does not answer")
    daemon.start()
    expect(chat.get_by_role("alert")).to_have_count(0)
    expect(message).to_have_value("again")


def test_what_comes_back_is_whole_and_lands_in_the_tab_that_asked(chat, daemon, user, model):
    model.script(
        call("write_file", path="a.txt", content="a"), "Made.", say("Half", hold=threading.Event())
    )
    Image.new("RGB", (4, 4)).save(user.home / "dot.png")
    chat.locator("input[type=file]").set_input_files(user.home / "dot.png")
    expect(chat.locator(".attachment")).to_have_count(1)
    chat.reload()
    expect(chat.locator(".attachment")).to_have_count(1)
    type_in_chat(chat, "make it")
    expect(chat.locator(".reply")).to_have_text("Made.")
    other = chat.context.new_page()
    other.goto(chat.url)
    type_in_chat(other, "more")
    expect(other.get_by_text("Half")).to_be_visible()
    type_in_chat(other, "waiting")
    expect(chat.locator(".prompt.waiting")).to_have_count(1)
    press(chat, "Stop")
    expect(other.get_by_text("Interrupted.", exact=True)).to_be_visible()
    expect(chat.get_by_label("Message")).to_have_value("waiting")
    expect(other.get_by_label("Message")).to_have_value("")

    for title in ("Copy of make it", "Copy 2 of make it"):
        press(other, "Fork")
        expect(other.get_by_role("heading", name=title)).to_be_visible()
    expect(other.locator(".chat-link span")).to_have_count(3)
    other.goto(chat.url)
    expect(other.get_by_role("heading", name="make it", exact=True)).to_be_visible()

    type_in_chat(chat, "/rewind 2 chat")
    expect(chat.get_by_label("Message")).to_have_value("make it")
    expect(chat.locator(".attachment")).to_have_count(1)
    expect(other.locator(".prompt")).to_have_count(0)
    expect(other.get_by_label("Message")).to_have_value("")
    press(chat, "Redo")
    expect(other.locator(".prompt")).to_have_count(2)
    expect(chat.get_by_role("button", name="Redo")).to_have_count(0)
    type_in_chat(chat, "/rewind 2 chat")
    expect(other.locator(".prompt")).to_have_count(0)
    press(other, "Changes")
    expect(other.get_by_role("dialog")).to_contain_text("a.txt")


def test_enter_makes_a_line_on_a_phone(browser, daemon):
    with browser.new_context(has_touch=True, is_mobile=True) as context:
        page = context.new_page()
        page.goto(f"{daemon.url}#{daemon.project().removeprefix('/projects')}/chat")
        page.get_by_label("Message").press_sequentially("one\ntwo")
        expect(page.get_by_label("Message")).to_have_value("one\ntwo")


def test_a_job_editor_keeps_its_draft_and_spares_newer_changes(chat, daemon, user):
    visit(chat, "Schedules")
    press(chat, "New job")
    chat.get_by_label("Prompt").fill("weekly")
    chat.get_by_label("When").fill("every 5d")
    expect(chat.locator(".times")).to_contain_text("and then expires")
    expect(chat.locator(".times")).not_to_contain_text("·")
    chat.get_by_label("Expires").fill("Never")
    visit(chat, "Keys")
    chat.reload()
    visit(chat, "Schedules")
    expect(chat.get_by_label("Prompt")).to_have_value("weekly")
    expect(chat.locator(".times")).to_contain_text("·")
    press(chat, "Schedule")
    job, dialog = chat.locator("article.job"), chat.get_by_role("dialog")
    expect(job).to_be_focused()
    jobs = f"{daemon.project()}/schedules"
    (first,) = daemon.get(jobs)
    assert first["expires"] is None
    edit = f"{jobs}/{first['id']}/edit"

    press(job, "Edit")
    job.get_by_label("When").fill("every 2d")
    daemon.post(edit, {"prompt": "newer"})
    chat.reload()
    press(job, "Save")
    expect(job.locator("form")).to_have_count(0)
    assert [(it["prompt"], it["when"]) for it in daemon.get(jobs)] == [("newer", "every 2d")]
    daemon.post(edit, {"prompt": "stale", "seen": {"digest": first["digest"]}}, 409)

    press(job, "Edit")
    job.get_by_label("Prompt").fill("mine")
    theirs = daemon.post(edit, {"prompt": "theirs"})
    press(job, "Save")
    expect(dialog).to_contain_text("theirs")
    press(dialog, "Not now")
    daemon.post(f"{jobs}/{first['id']}/cancel")
    daemon.post(edit, {"seen": {"digest": theirs["digest"]}}, 409)
    press(job, "Save")
    expect(dialog).to_contain_text("This job has ended")
    press(dialog, "Not now")
    expect(job.get_by_label("Prompt")).to_have_value("mine")
    assert daemon.get(jobs) == []
