"""Plans, questions, attachments, going back, and finding a chat again."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.model import call, say
from tests.web.browser import press, type_in_chat

pytestmark = pytest.mark.xdist_group("web")


def answered(chat, text):
    expect(chat.locator(".reply").last).to_have_text(text)
    expect(chat.get_by_role("button", name="Stop")).to_be_hidden()


def test_a_plan_is_sent_back_edited_and_carried_out(chat, user, model):
    colour = call("ask_user", question="Which colour?", options=["Red", "Teal"])
    model.script(colour, "1. Paint **it**", "1. Paint it twice")
    model.script(call("ask_user", question="Gloss?", options=["Yes", "No"]), "Painted.")
    question = chat.get_by_role("form", name="Question")
    mode = chat.get_by_role("group", name="Mode").get_by_role("button", pressed=True)
    expect(mode).to_have_text("Ask")
    press(chat, "Plan")
    expect(mode).to_have_text("Plan")
    type_in_chat(chat, "paint")
    question.get_by_label("Your own answer").fill("or blue")
    press(question, "Teal")
    expect(chat.get_by_label("Message")).to_have_value("or blue")
    question.get_by_label("What to change").press_sequentially("two coats\n")
    expect(chat.locator(".reply").last).to_have_text("Paint it twice")
    press(question, "Edit it")
    expect(question.get_by_label("plan")).to_have_value("1. Paint it twice")
    question.get_by_label("plan").press("Control+End")
    chat.keyboard.type("\n2. Dry")
    chat.keyboard.press("Escape")
    press(question, "Accept, and carry it out")
    question.get_by_label("Your own answer").press_sequentially("satin\n")
    answered(chat, "Painted.")
    expect(mode).to_have_text("Ask")
    expect(chat.locator(".shown", has_text="you accepted").locator("li").last).to_have_text("Dry")
    said = model.requests[-1].text
    assert all(it in said for it in ("chose: Teal", "two coats", "twice\n2. Dry", "said: satin"))


def test_changes_rewind_and_fork(chat, user, model):
    notes = user.write("notes.txt", "zero\n")
    for old, new in (("zero", "one"), ("one", "two")):
        model.script(call("edit_file", path="notes.txt", old_string=old, new_string=new), new)
        type_in_chat(chat, f"make it {new}")
        answered(chat, new)
    dialog = chat.get_by_role("dialog")
    press(chat, "Changes")
    expect(dialog.locator(".removed, .added")).to_have_text(["-zero", "+two"])
    press(dialog, "Close")
    expect(chat.get_by_role("button", name="Changes")).to_be_focused()

    original = chat.url
    press(chat, "Fork")
    expect(chat.get_by_text("This is a copy")).to_be_visible()
    answered(chat, "two")
    chat.keyboard.press("Escape")
    chat.keyboard.press("Escape")
    expect(dialog.get_by_label("Preview")).to_contain_text("notes.txt")
    expect(dialog.locator(".removed")).to_have_text("-one")
    chat.keyboard.press("ArrowDown")
    expect(dialog.locator(".removed")).to_have_text("-zero")
    chat.keyboard.press("ArrowUp")
    assert notes.read_text() == "two\n"
    press(dialog, "Rewind both")
    expect(chat.get_by_label("Message")).to_have_value("make it two")
    expect(chat.locator(".prompt")).to_have_text("make it one")
    assert notes.read_text() == "one\n"
    chat.goto(original)
    expect(chat.locator(".prompt")).to_have_count(2)


def test_images_and_files_are_attached(chat, user, model):
    user.write("src/pool.py", "SIZE = 7\n")
    Image.new("RGB", (8, 8), "teal").save(picture := io.BytesIO(), "JPEG")
    model.script("I see.")
    message, chooser = chat.get_by_label("Message"), chat.locator("input[type=file]")

    def attach(name, kind, content):
        chooser.set_input_files({"name": name, "mimeType": kind, "buffer": content})

    attach("a.pdf", "application/pdf", b"%PDF")
    expect(chat.get_by_role("alert")).to_contain_text("a.pdf is not attached")
    attach("false.png", "image/png", b"words")
    expect(chat.locator(".attachment")).to_have_count(1)
    message.press_sequentially("see @poo")
    expect(chat.get_by_role("option", name="@src/pool.py")).to_be_visible()
    chat.keyboard.press("Tab")
    message.press("Enter")
    expect(chat.get_by_role("alert")).to_contain_text("is not a PNG")
    expect(message).to_have_value("see @src/pool.py")
    press(chat, "Remove the image")

    message.evaluate(
        """(input, bytes) => {
          const clipboardData = new DataTransfer();
          clipboardData.items.add(new File([Uint8Array.from(bytes)], "a", { type: "image/png" }));
          input.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
        }""",
        list(picture.getvalue()),
    )
    expect(chat.locator(".attachment")).to_have_count(1)
    expect(chat.get_by_text("cannot see images. Switch the model")).to_be_visible()
    message.press("Enter")
    answered(chat, "I see.")
    expect(chat.locator(".attachment")).to_have_count(0)
    expect(chat.locator(".prompt img")).to_have_attribute("src", re.compile("^data:image/jpeg"))
    assert "SIZE = 7" in model.requests[0].text


def test_chats_are_found_by_their_words_and_renamed(chat, user, model):
    model.script("A walrus has <b>tusks</b>.", say("Hello.").because("another chat"))
    user.run("-p", "about animals")
    type_in_chat(chat, "greet me")
    answered(chat, "Hello.")
    sidebar, search = chat.get_by_role("navigation"), chat.get_by_label("Search chats").last
    press(chat, "Rename")
    chat.keyboard.type("Greetings\n")
    expect(chat.get_by_role("heading", name="Greetings")).to_be_visible()
    expect(sidebar).to_contain_text("Greetings")

    type_in_chat(chat, "/resume")
    expect(search.get_by_role("link")).to_have_count(2)
    chat.keyboard.type("TUSKS walrus")
    expect(search.get_by_role("link")).to_have_count(1)
    expect(search.get_by_role("link")).to_contain_text("A walrus has <b>tusks</b>.")
    press(search, "Rename about animals")
    chat.keyboard.type("Zoo\n")
    expect(sidebar).to_contain_text("Zoo")
    search.get_by_role("link", name="Zoo").press("Enter")
    expect(chat.locator(".prompt")).to_have_text("about animals")
    expect(chat.get_by_role("dialog")).to_have_count(0)
