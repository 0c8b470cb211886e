"""Work under way shows, and can be stopped."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.model import call, say
from tests.web.browser import press, type_in_chat

pytestmark = pytest.mark.xdist_group("web")


def test_running_commands_show_their_last_lines_and_esc_stops_them(chat, model):
    model.script(call("run_shell", command="seq 100 120; sleep 600"))
    stop = chat.get_by_role("button", name="Stop")
    chat.get_by_label("Message").press_sequentially("!echo $((6 * 7))ish; sleep 600\n")
    expect(chat.locator(".tail")).to_have_text("42ish")
    chat.reload()
    expect(chat.locator(".work")).to_contain_text("Running !echo")
    expect(chat.locator(".tail")).to_have_text("42ish")
    chat.keyboard.press("Escape")
    expect(chat.locator(".shown")).to_contain_text("42ish\n[Interrupted.]")
    expect(stop).to_be_hidden()

    press(chat, "Auto")
    expect(chat.locator(".status")).to_contain_text("auto")
    type_in_chat(chat, "count")
    expect(chat.locator(".tool.running .tail")).to_contain_text("119\n120")
    chat.locator(".prompt").click()
    chat.keyboard.press("Escape")
    expect(chat.locator(".tool.interrupted .tail")).to_contain_text("119\n120")
    expect(stop).to_be_hidden()


def test_compacting_shows_its_progress_and_stops(chat, model):
    model.script("Long. " * 2000, "Longer. " * 2000)
    model.otherwise = say("A summary", hold=threading.Event())
    for number in (1, 2):
        type_in_chat(chat, "talk")
        expect(chat.locator(".reply:not([aria-busy])")).to_have_count(number)
        expect(chat.get_by_role("button", name="Stop")).to_be_hidden()
    type_in_chat(chat, "/compact")
    expect(chat.locator(".work")).to_contain_text("Summarising the conversation")
    press(chat, "Stop")
    expect(chat.locator(".shown")).to_contain_text("Interrupted.")
    expect(chat.locator(".work")).to_be_empty()


def test_a_subagent_shows_its_calls_and_is_named_when_it_asks(chat, model):
    rest = threading.Event()
    task = call("task", prompt="Make it.", description="maker")
    model.script(task, call("run_shell", command="touch made").because("a subagent"))
    model.script(say("I made it.", hold=rest), say("All done.").because("its parent"))
    type_in_chat(chat, "go")
    expect(chat.get_by_role("form", name="Question")).to_contain_text("Subagent “maker” asks")
    chat.locator("[data-key=y]").click()
    expect(chat.locator(".tool.running .inner li:has(.ok)")).to_contain_text("touch made")
    rest.set()
    chat.locator(".tool.ok summary", has_text="1 call").click()
    expect(chat.locator(".tool .inner")).to_contain_text("touch made")
    expect(chat.locator(".tool .block")).to_contain_text("I made it.")


def test_advice_names_a_control_of_the_page(chat):
    type_in_chat(chat, "/mcp")
    expect(chat.locator(".shown")).to_contain_text("or use the Skills & tools page.")
    type_in_chat(chat, "/resume nothing")
    expect(chat.locator("main")).to_contain_text("/resume shows them")
