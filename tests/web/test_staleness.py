"""A page says what has become of the things that it shows, in its own words."""

import signal

import pytest
from playwright.sync_api import expect

from tests.support.model import call
from tests.support.needs import eventually
from tests.web.browser import press, type_in_chat, visit
from tests.web.test_capabilities import check

pytestmark = pytest.mark.xdist_group("web")


def test_a_paused_job_a_damaged_file_and_a_lost_project_are_named(chat, daemon, user, model):
    jobs = f"{daemon.project()}/schedules"
    body = {"prompt": "look", "when": "every 1d", "rights": {"max_steps": 1}}
    name = daemon.post(jobs, body)["id"]
    visit(chat, "Schedules")
    job, link = chat.locator("article.job"), chat.get_by_role("link", name="Schedules")
    for number in range(1, 4):
        model.new_conversation()
        model.script(call("read_file", path="none.txt"))
        if number == 1:
            # The second click comes after Edit has taken the button's place.
            job.get_by_role("button", name="Run now").hover()
            for clicks in (1, 2):
                chat.mouse.down(click_count=clicks)
                chat.mouse.up(click_count=clicks)
                expect(job.get_by_role("button", name="Run now")).to_have_count(clicks - 1)
        else:
            daemon.post(f"{jobs}/{name}/run")
        eventually(
            lambda n=number: (
                [(it["runs"], it["activity"]) for it in daemon.get(jobs)] == [(n, None)]
            )
        )
    expect(link).to_contain_text("1 paused")
    expect(job.locator("form")).to_have_count(0)
    expect(job.locator("> .run")).to_contain_text("Raise Edit › Step limit, or send a message")

    path = user.workspace / ".ferrule/scheduled_tasks.json"
    whole = path.read_text()
    path.write_text(f"<<<<<<< HEAD\n{whole}")
    expect(chat.get_by_role("alert")).to_contain_text(
        "tasks.json, line 1: it holds the marker of a merge"
    )
    expect(job).to_contain_text("Not in the schedule file")
    assert path.read_text().endswith(whole)
    path.write_text(whole)
    expect(job).to_contain_text("Paused after")

    moved = user.workspace.rename(user.home / "moved")
    expect(chat.get_by_text("folder is missing")).to_be_visible()
    moved.rename(user.workspace)
    daemon.post(f"{daemon.project()}/remove")
    expect(chat.get_by_text("That project has been removed")).to_be_visible()

    for folder in ("a/app", "b/app"):
        (user.home / folder).mkdir(parents=True)
        daemon.project(user.home / folder)
    expect(chat.locator(".project strong")).to_have_text(["a/app", "b/app"])
    for typed, said in (("  ", "Fill in Folder"), ("~/a/app/", "already a project")):
        chat.get_by_label("Folder").fill(typed)
        press(chat, "Add project")
        expect(chat.get_by_role("alert")).to_contain_text(said)
    chat.evaluate("localStorage.clear()")
    chat.goto(f"{daemon.origin}/?token=wrong")
    expect(chat.get_by_text("The token in that link is wrong")).to_be_visible()


def test_a_reload_that_stops_an_install_says_so(chat, user):
    visit(chat, "Install capability")
    check(chat, "MCP JSON", Configuration='{"slow": {"command": "sleep", "args": ["60"]}}')
    press(chat, "Install and enable")
    expect(chat.locator(".working")).to_be_visible()
    chat.reload()
    expect(chat.get_by_text("was stopped when the page was reloaded")).to_be_visible()
    assert user.json("capability", "list") == []


def test_like_calls_fold_a_command_shows_its_diff_and_a_crash_has_words(chat, daemon, user, model):
    for number in range(25):
        user.write(f"{number}.txt", f"text {number}\n")
    reads = [call("read_file", path=f"{number}.txt") for number in range(25)]
    change = call("run_shell", command="echo other > 0.txt")
    model.script(reads[0], sum(reads[2:], reads[1]), change, call("run_shell", command="sleep 9"))
    press(chat, "Auto")
    type_in_chat(chat, "go")
    expect(chat.locator(".changes .diff .added")).to_have_text("+other")
    rows = chat.locator(".transcript > .tool")
    expect(rows).to_have_count(3)
    rows.first.locator("summary", has_text="25 calls").press("Enter")
    rows.first.get_by_text("24.txt", exact=True).click()
    expect(rows.first).to_contain_text("text 24")
    daemon.stop(signal.SIGKILL)
    daemon.start()
    expect(chat.locator(".tool.interrupted .title")).to_have_text("sleep 9")
