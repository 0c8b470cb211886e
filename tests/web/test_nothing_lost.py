"""What the user typed, or was reading, stays."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.model import Reply, call, say
from tests.support.user import write
from tests.web.browser import press, type_in_chat, visit

pytestmark = pytest.mark.xdist_group("web")


def test_a_waiting_message_can_be_taken_back_and_stop_returns_it(chat, model):
    model.script(say("Half an ans", reasoning="Hmm.", hold=threading.Event()))
    message, waiting = chat.get_by_label("Message"), chat.locator(".prompt.waiting")
    type_in_chat(chat, "go")
    expect(chat.locator(".reply")).to_contain_text("Half an ans")
    for text in ("one", "two", "three", "four"):
        type_in_chat(chat, text)
    expect(waiting).to_have_count(4)
    message.press("ArrowUp")
    expect(message).to_have_value("four")
    chat.reload()
    press(waiting.last, "Take back")
    expect(message).to_have_value("three\nfour")
    press(chat, "Stop")
    expect(chat.get_by_text("Interrupted.", exact=True)).to_be_visible()
    expect(message).to_have_value("one\ntwo\nthree\nfour")
    expect(chat.locator(".prompt")).to_have_text("go")
    expect(chat.locator(".reply")).to_have_text("ReasoningHmm.Half an ans")
    assert len(model.requests) == 1


def test_rejected_text_returns_to_the_editor(chat, user, model):
    hook = "grep -q secret || exit 0; until [ -e go ]; do sleep 0.05; done; echo No. >&2; exit 2"
    write(user.config_dir / "hooks.json", {"UserPromptSubmit": [hook]})
    user.write(".ferrule/hooks.json", {"Stop": ["true"]})
    model.script("Free some space.")
    message, question = chat.get_by_label("Message"), chat.get_by_role("form", name="Question")
    type_in_chat(chat, "before trust")
    expect(question).to_contain_text("Trust")
    chat.keyboard.press("Escape")
    expect(message).to_have_value("before trust")

    type_in_chat(chat, "/tmp is full")
    question.locator("[data-key=n]").click()
    expect(message).to_have_value("/tmp is full")
    press(chat, "Send it as a message")
    expect(chat.locator(".reply")).to_have_text("Free some space.")
    assert model.requests[0].last.strip() == "/tmp is full"

    type_in_chat(chat, "my secret")
    expect(chat.locator(".prompt").last).to_have_text("my secret")
    visit(chat, "Schedules")
    user.write("go", "")
    expect(chat.locator("nav .spinner")).to_have_count(0)
    chat.go_back()
    expect(message).to_have_value("my secret")
    type_in_chat(chat, "/plan a secret")
    expect(chat.get_by_role("alert").filter(has_text="No.")).to_have_count(2)
    expect(message).to_have_value("/plan a secret")


def test_the_view_follows_unless_the_user_scrolled_up(chat, user, model):
    rest = threading.Event()
    lines = "".join(f"line {number}\n" for number in range(15))
    later = call("run_shell", command="touch made")
    later.hold = rest
    model.script(
        say("A paragraph.\n\n" * 40) + call("write_file", path="new.txt", content=lines),
        "Written.",
        later,
    )
    type_in_chat(chat, "write")
    expect(chat.get_by_text("Written.")).to_be_in_viewport()
    type_in_chat(chat, "more")
    expect(chat.get_by_text("Working…")).to_be_in_viewport()
    chat.get_by_text("Written.").hover()
    chat.mouse.wheel(0, -5000)
    expect(chat.get_by_role("button", name="Jump to the end")).to_be_visible()
    rest.set()
    expect(chat.get_by_role("button", name="A question waits")).to_be_visible()
    expect(chat.locator(".prompt").first).to_be_in_viewport()
    press(chat, "A question waits")
    expect(chat.get_by_role("form", name="Question")).to_be_in_viewport()


def test_a_selection_and_open_reasoning_outlast_the_stream(chat, model):
    rest = threading.Event()
    text = "Select **this** word. " + "And more. " * 100 + "The end."
    model.script(Reply(text, reasoning="Let me think.", delay=0.05, hold=rest))
    type_in_chat(chat, "go")
    chat.get_by_text("Reasoning").click()
    chat.locator(".reply strong").dblclick()
    expect(chat.locator(".reply")).to_contain_text("The end.")
    rest.set()
    expect(chat.locator(".reply:not([aria-busy])")).to_be_visible()
    expect(chat.get_by_text("Let me think.")).to_be_visible()
    assert chat.evaluate("getSelection().toString()") == "this"


def test_a_broken_off_answer_stays(chat, model):
    model.script(say("The first half", drop=True), Reply(status=400, body="no more"))
    type_in_chat(chat, "go")
    for _ in range(2):
        expect(chat.get_by_role("alert")).to_contain_text("no more")
        expect(chat.locator(".reply")).to_have_text("The first half")
        expect(chat.get_by_text("The answer broke off here.")).to_be_visible()
        chat.reload()


def test_a_long_command_and_an_edit_of_a_large_file_can_be_read(chat, user, model):
    user.write("large.txt", "".join(f"this is line {number:09}\n" for number in range(1, 10_001)))
    command = f"echo {'long ' * 60}| wc -w"
    edit = call("edit_file", path="large.txt", old_string="000007000", new_string="changed")
    model.script(call("run_shell", command=command), edit, "Done.")
    type_in_chat(chat, "go")
    expect(chat.locator(".diff .added")).to_have_text("+this is line changed")
    expect(chat.locator(".diff .added")).to_have_attribute("data-line", "7000")
    chat.locator(".tool summary").first.click()
    expect(chat.locator(".tool .facts pre")).to_have_text(command)
