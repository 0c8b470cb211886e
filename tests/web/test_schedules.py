import json
import threading
import time

import pytest
from playwright.sync_api import expect

from tests.server.served import Served
from tests.support.model import call, say
from tests.support.needs import eventually
from tests.web.browser import press, type_in_chat, visit
from tests.whole import samples

pytestmark = pytest.mark.xdist_group("web")


def card(page, text):
    return page.locator("article.job", has_text=text)


def standing(job):
    return job.locator(".card-head .badge").last


def agree(scope, name):
    press(scope, name)
    press(scope.page.get_by_role("dialog"), name)


def test_a_job_is_added_run_edited_and_removed(chat, user, model):
    visit(chat, "Schedules")
    press(chat, "New job")
    chat.get_by_label("Prompt").fill("read the <b>news</b>")
    chat.get_by_label("When").fill("soon")
    press(chat, "Schedule")
    expect(chat.get_by_role("alert")).to_contain_text("'soon' is not a time")
    chat.get_by_label("When").fill("0 9 29 2 *")
    expect(chat.locator(".times")).to_contain_text("first due on Feb 29")
    chat.get_by_label("When").fill("every 1d")
    chat.get_by_label("Allowed").fill("pytest\n\ngit commit")
    press(chat, "Schedule")
    job = card(chat, "read the <b>news</b>")
    expect(job).to_be_focused()
    (stored,) = user.json("schedule", "list")
    assert stored["rights"]["allow"] == ["pytest", "git commit"]

    model.script(call("run_shell", command="touch made"), "No <i>news</i>.")
    press(job, "Run now")
    expect(job.locator(".run")).to_contain_text("No <i>news</i>.")
    expect(job.locator(".run")).to_contain_text("Allow it with Edit › Allowed: touch")
    expect(job.locator(".run")).not_to_contain_text("--")

    press(job, "Edit")
    job.get_by_label("Permissions").select_option("auto")
    job.get_by_text("Model and limits").click()
    job.get_by_label("Timeout").fill("90")
    press(job, "Save")
    expect(job).to_contain_text("90 s")
    (changed,) = user.json("schedule", "list")
    assert changed["rights"] == stored["rights"] | {"perms": "auto", "timeout": 90}
    assert (changed["next"], changed["expires"]) == (stored["next"], stored["expires"])

    agree(job, "Cancel job")
    expect(standing(job)).to_have_text("Cancelled")
    agree(job, "Remove")
    expect(job).to_have_count(0)
    assert user.json("schedule", "list", "--all") == []


def test_jobs_that_have_ended_stay_with_their_outcome_and_chat(chat, user, model):
    old = {"id": "old", "prompt": "long ago", "when": "every 1h", "zone": "UTC", "created": 1}
    user.write(".ferrule/scheduled_tasks.json", {"version": 1, "jobs": [old | {"expires": 9e3}]})
    user.run("trust", "--yes")
    visit(chat, "Schedules")
    expect(standing(card(chat, "long ago"))).to_have_text("Expired")
    model.script(call("write_file", path="state.txt", content="well"), "All is well.")
    user.run("schedule", "add", "in 1s", "check once")
    job = card(chat, "check once")
    expect(standing(job)).to_have_text("Done")
    expect(job.locator(".run")).to_contain_text("Succeeded")
    press(job, "Schedule again")
    job.get_by_label("When").fill("every 1d")
    press(job, "Schedule")
    expect(standing(job)).to_have_text("Active")
    job.get_by_role("link", name="Open chat").click()
    expect(chat.locator(".reply")).to_have_text("All is well.")
    expect(chat.locator(".prompt")).to_have_text("Scheduledcheck once")
    expect(chat.get_by_role("heading", name="check once")).to_be_visible()
    press(chat, "Changes")
    expect(chat.get_by_role("dialog")).to_contain_text("state.txt")


@pytest.mark.parametrize(
    ("control", "state"), [("Stop run", "Active"), ("Cancel job", "Cancelled")]
)
def test_stopping_or_cancelling_ends_the_run(chat, user, model, control, state):
    user.run("schedule", "add", "every 1d", "work long", "--perms", "yolo")
    model.script(call("run_shell", command="touch begun; sleep 600; touch late"))
    visit(chat, "Schedules")
    job = card(chat, "work long")
    press(job, "Run now")
    expect(standing(job)).to_have_text("Running")
    eventually((user.workspace / "begun").exists)
    (press if control == "Stop run" else agree)(job, control)
    expect(job.locator(".run .badge")).to_have_text("Stopped")
    expect(standing(job)).to_have_text(state)
    assert len(model.requests) == 1 and not (user.workspace / "late").exists()


def test_a_loop_is_listed_and_a_run_that_waits_links_to_its_question(chat, user, model):
    type_in_chat(chat, "/loop --durable 1h make it")
    recent = chat.locator(".chat-link")
    expect(recent).to_contain_text("make it")
    type_in_chat(chat, "/remind 5h tea")
    visit(chat, "Schedules")
    expect(card(chat, "tea")).to_contain_text("It ends when that chat is closed")

    model.script(call("run_shell", command="touch made"), "Made.")
    job = card(chat, "make it")
    press(job, "Run now")
    expect(standing(job)).to_have_text("Waits for you")
    expect(job.locator(".run")).to_contain_text("touch made")
    expect(recent).to_contain_text("Asks")
    job.get_by_role("link", name="Answer in the chat").click()
    chat.locator("[data-key=y]").click()
    expect(chat.locator(".reply")).to_have_text("Made.")
    type_in_chat(chat, "/quit")
    expect(chat.get_by_text("What shall we do")).to_be_visible()
    visit(chat, "Schedules")
    expect(job.locator(".run .badge")).to_have_text("Succeeded")
    expect(standing(card(chat, "tea"))).to_have_text("Ended with its chat")


def test_a_card_shows_all_that_a_job_may_do_and_a_foreign_one_needs_trust(chat, user):
    prompt = "tidy up\n" + "and then some more\n" * 12 + "and last, push"
    user.run("schedule", "add", "every 1d", prompt, "--sandbox", "off", "--timeout", "900")
    visit(chat, "Schedules")
    job = card(chat, "tidy up")
    expect(job.locator(".card-head")).to_contain_text("No sandbox")
    expect(job).to_contain_text("900 s")
    whole = job.locator(".block")
    assert whole.inner_text() == prompt
    assert whole.evaluate("it => it.scrollHeight <= it.clientHeight")

    path = user.workspace / ".ferrule/scheduled_tasks.json"
    path.with_suffix(".new").write_text(path.read_text().replace("push", "deploy"))
    path.with_suffix(".new").replace(path)
    expect(standing(job)).to_have_text("Held")
    expect(whole).to_contain_text("and last, deploy")
    agree(job, "Trust job")
    expect(standing(job)).to_have_text("Active")


def test_a_run_that_ends_leaves_open_sections_the_focus_and_typed_text(chat, daemon, user, model):
    name = user.json("schedule", "add", "every 1d", "report")["id"]
    for text in ("First.", "Second."):
        model.new_conversation()
        model.script(text)
        user.run("schedule", "run", name)
    visit(chat, "Schedules")
    job, rest = card(chat, "report"), threading.Event()
    job.get_by_text("Earlier runs").click()
    earlier = job.locator("details .run p")
    expect(earlier).to_have_text(["First."])
    press(job, "Edit")
    job.get_by_label("Prompt").fill("half typed")

    model.new_conversation()
    model.script(say("Third.", hold=rest))
    daemon.post(f"{daemon.project()}/schedules/{name}/run")
    expect(standing(job)).to_have_text("Running")
    rest.set()
    expect(job.locator("> .run")).to_contain_text("Third.")
    expect(earlier).to_have_text(["Second.", "First."])
    expect(earlier.first).to_be_visible()
    expect(job.get_by_label("Prompt")).to_be_focused()
    expect(job.get_by_label("Prompt")).to_have_value("half typed")


def test_the_jobs_of_the_last_release_are_shown(browser, user):
    samples.returning(user, "1-more")
    (path,) = (user.state_dir / "schedules").glob("*.json")
    stored = json.loads(path.read_text())
    record = stored["records"]["11fc3f"]
    record["due"] = time.time() + 3_600
    # As that release left the record of a job that had ended.
    stored["records"]["gone"] = record | {"digest": "", "due": None}
    path.write_text(json.dumps(stored))
    with Served(user) as daemon, browser.new_page() as page:
        page.goto(f"{daemon.url}#{daemon.project().removeprefix('/projects')}/schedules")
        for text, state in (("11fc3f", "Active"), ("Job gone", "Ended")):
            expect(standing(card(page, text))).to_have_text(state)
            expect(card(page, text).locator(".run")).to_contain_text("The report.")
