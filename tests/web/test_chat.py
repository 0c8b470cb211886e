import signal
import threading

import pytest
from playwright.sync_api import expect

from tests.support.model import call, say
from tests.web.browser import press, type_in_chat, visit

pytestmark = pytest.mark.xdist_group("web")


def test_the_token_leaves_the_address_and_is_asked_for_when_missing(page, daemon):
    page.goto(daemon.origin)
    page.get_by_label("Address or token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("did not accept")
    for address in (daemon.url, f"{daemon.origin}/?token=stale", daemon.origin):
        page.goto(address)
        expect(page.get_by_text("No projects yet")).to_be_visible()
        assert "token" not in page.url
    page.get_by_label("Folder").fill("~/absent")
    press(page, "Add project")
    expect(page.get_by_role("alert")).to_contain_text("is not a folder")


def test_a_turn_survives_reloads_at_a_question_and_in_mid_reply(chat, user, model):
    user.write("colours.txt", "red\ngreen\n")
    rest = threading.Event()
    model.script(
        call("edit_file", path="colours.txt", old_string="green", new_string="teal"),
        call("run_shell", command="touch made"),
        say("Both are **done**.", hold=rest),
    )
    type_in_chat(chat, "do both")
    question = chat.get_by_role("form", name="Question")
    expect(question).to_contain_text("touch made")
    chat.reload()
    expect(chat.locator(".diff .added")).to_have_text("+teal")
    expect(chat.get_by_placeholder("Tab to answer")).to_be_focused()
    chat.keyboard.press("Tab")
    assert not (user.workspace / "made").exists()
    chat.keyboard.press("y")
    expect(chat.locator(".reply")).to_have_text("Both are done.")
    expect(chat.get_by_label("Message")).to_have_value("")
    chat.reload()
    expect(chat.locator(".reply[aria-busy] strong")).to_have_text("done")
    rest.set()
    expect(chat.get_by_role("button", name="Stop")).to_be_hidden()
    expect(chat.locator(".reply")).to_have_text("Both are done.")
    expect(chat.locator(".prompt")).to_have_text("do both")
    assert (user.workspace / "made").exists()


def test_a_question_does_not_take_keys_from_someone_who_is_typing(chat, user, model):
    reply = call("run_shell", command="touch made")
    reply.hold = threading.Event()
    model.script(reply, "As you wish.")
    type_in_chat(chat, "go")
    chat.keyboard.type("wh")
    reply.hold.set()
    expect(chat.get_by_label("Reason")).to_be_visible()
    chat.keyboard.type("y")
    expect(chat.get_by_label("Message")).to_have_value("why")
    chat.get_by_label("Reason").fill("not now")
    chat.keyboard.press("Enter")
    expect(chat.locator(".tool.denied")).to_be_visible()
    expect(chat.locator(".reply")).to_have_text("As you wish.")
    assert "not now" in model.requests[-1].results[0] and not (user.workspace / "made").exists()


def test_typing_never_answers(chat, user, model):
    notes = user.write("notes.txt", "mine")
    user.write(".ferrule/hooks.json", {"Stop": ["true"]})
    model.script(call("run_shell", command="rm notes.txt"), "Kept.")
    message, question = chat.get_by_label("Message"), chat.get_by_role("form", name="Question")
    type_in_chat(chat, "go")
    for title, words in (("Trust", "why?"), ("rm notes.txt", "wait, do not delete that")):
        expect(question).to_contain_text(title)
        chat.keyboard.type(words)
        question.locator("header").click()
        chat.keyboard.type("ay", delay=500)
        chat.keyboard.press("Tab")
        expect(question).to_be_focused()
        chat.keyboard.type("yes, and")
        chat.wait_for_timeout(600)
        expect(message).to_have_value(f"{words}ayyes, and")
        message.fill("")
        question.locator("[data-key=n]").click()
    expect(chat.locator(".reply")).to_have_text("Kept.")
    assert notes.exists() and user.json("rules", "list") == []
    assert "trusted" not in [it["state"] for it in user.json("trust", "--list")]


def test_only_a_typed_mark_starts_a_command(chat, user, model):
    model.otherwise = "A message."
    message, replies = chat.get_by_label("Message"), chat.locator(".reply")
    message.press_sequentially("![shot](a.png) why?\n")
    expect(replies).to_have_count(1)
    chat.keyboard.insert_text("!important is ignored\ntouch pasted")
    message.press("Enter")
    expect(replies).to_have_count(2)
    chat.keyboard.type("!")
    chat.keyboard.insert_text("!touch uncovered")
    for key in ("Home", "Delete", "Enter"):
        message.press(key)
    expect(replies).to_have_count(3)
    chat.keyboard.type("!")
    chat.keyboard.insert_text("touch typed; echo $((6 * 7))ish")
    press(chat, "Run")
    expect(chat.get_by_text("42ish")).to_be_visible()
    assert [path.name for path in user.workspace.iterdir()] == ["typed"]


MARKDOWN = r"""# Plan
<b>raw</b> snake_case_name and `a*b*c` &#x202e; in setup.py

**`src/**/*.py`** and ***both*** and [wiki](https://example.test/a_(b))

1. one
   - inner

- [x] done
- [ ] open

| a | b |
|---|--:|
| `x \| y` | 2 |

    indented <i>

```python
def less(a): return a < "&amp;"
```
[script](javascript:void(0)) [file](src/a.py) ![picture](http://127.0.0.1/p.png)
"""


def test_markdown_is_rendered_and_html_is_not(chat, model):
    chat.context.grant_permissions(["clipboard-read", "clipboard-write"])
    model.script(MARKDOWN)
    type_in_chat(chat, "<u>mine</u>")
    reply, code = chat.locator(".reply:not([aria-busy])"), 'def less(a): return a < "&amp;"'
    expect(reply).to_contain_text("<b>raw</b> snake_case_name and a*b*c \\u202e")
    expect(reply.locator("strong > code")).to_have_text("src/**/*.py")
    expect(reply.locator("em > strong")).to_have_text("both")
    expect(reply.locator("ol > li ul > li")).to_have_text("inner")
    expect(reply.locator("li:has(> :checked)")).to_have_text("done")
    expect(reply.locator("li:has(> input:not(:checked))")).to_have_text("open")
    expect(reply.locator("td")).to_have_text(["x | y", "2"])
    expect(reply.locator("td").last).to_have_css("text-align", "right")
    expect(reply.locator("pre")).to_have_text(["indented <i>", code])
    expect(reply.locator(".hljs-keyword")).to_have_text(["def", "return"])
    expect(reply.locator("a")).to_have_text(["wiki", "picture"])
    expect(reply.locator("a").first).to_have_attribute("href", "https://example.test/a_(b)")
    expect(chat.get_by_role("log").locator("b, i, u, img")).to_have_count(0)
    press(reply.locator(".code").last, "Copy")
    assert chat.evaluate("navigator.clipboard.readText()") == code


def test_commands_interrupts_and_a_restart(chat, daemon, model):
    model.script(say("A long story", hold=threading.Event()), "Back again.")
    chat.get_by_label("Message").fill("/per")
    expect(chat.get_by_role("option", name="/perms")).to_be_visible()
    chat.keyboard.press("Tab")
    chat.keyboard.type("allow\n")
    expect(chat.locator(".status")).to_contain_text("allow, gate 2")
    type_in_chat(chat, "tell a story")
    expect(chat.locator(".reply")).to_have_text("A long story")
    chat.keyboard.press("Escape")
    expect(chat.get_by_text("Interrupted.", exact=True)).to_be_visible()

    daemon.stop(signal.SIGKILL)
    expect(chat.get_by_text("does not answer")).to_be_visible()
    daemon.start()
    expect(chat.get_by_text("does not answer")).to_be_hidden()
    expect(chat.locator(".status")).to_contain_text("allow, gate 2")
    type_in_chat(chat, "still there?")
    expect(chat.locator(".reply").last).to_have_text("Back again.")

    type_in_chat(chat, "/new")
    expect(chat.get_by_text("What shall we do")).to_be_visible()
    visit(chat, "tell a story")
    expect(chat.locator(".prompt")).to_have_text(["tell a story", "still there?"])
    type_in_chat(chat, "/quit")
    expect(chat.get_by_text("What shall we do")).to_be_visible()
    assert [it["open"] for it in daemon.get(f"{daemon.project()}/sessions")] == [False]


def test_effort_and_cost(chat, model):
    model.script(say("Hello.", prompt_tokens=100_000))
    press(chat, "openai-compat/scripted")
    chat.keyboard.type("gpt-4o\n")
    expect(chat.locator(".status")).to_contain_text("gpt-4o")
    chat.get_by_label("Effort").select_option("low")
    type_in_chat(chat, "/effort")
    expect(chat.locator(".shown").last).to_contain_text("Effort is low")
    type_in_chat(chat, "/effort high")
    expect(chat.get_by_label("Effort")).to_have_value("high")
    type_in_chat(chat, "hi")
    chat.get_by_role("button", name="$0.25").click()
    expect(chat.get_by_role("cell", name="100,000")).to_be_visible()
