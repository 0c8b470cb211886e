"""No control under Skills & tools loses a grant or reaches another project without saying so."""

import pytest
from playwright.sync_api import expect

from tests.support.mcp import configure, simple_entry
from tests.support.needs import program
from tests.support.user import write
from tests.web.browser import press, visit
from tests.web.test_capabilities import check, skill

pytestmark = pytest.mark.xdist_group("web")

GRANTS = {"search": "read", "add": "write"}


def catalog(daemon, folder=None):
    """The routes of a project, whose folder is made if need be."""
    if folder:
        folder.mkdir(exist_ok=True)
    return f"{daemon.project(folder)}/capabilities"


def install(daemon, source, **fields):
    return daemon.post(f"{catalog(daemon)}/install", {"source": source, "activate": True, **fields})


def local(folder):
    return {"type": "local", "path": str(folder)}


def state(daemon, folder=None):
    (entry,) = daemon.get(catalog(daemon, folder))
    return entry["enabled"], entry["assigned"], entry["grants"]


def open_card(page, daemon, name, folder=None):
    page.goto(f"{daemon.url}#{catalog(daemon, folder).removeprefix('/projects')}")
    return page.get_by_role("article", name=name, exact=True)


@pytest.fixture
def notes(daemon):
    config = {"notes": simple_entry("search", "add", "erase")}
    install(daemon, {"type": "mcp-config", "config": config}, allowTools=GRANTS)


def test_unassigning_names_the_grants_that_it_takes_back(page, daemon, notes):
    card, dialog = open_card(page, daemon, "notes"), page.get_by_role("dialog")
    card.get_by_label("Assigned").click()
    expect(dialog).to_contain_text("search (read), add (write)")
    press(dialog, "Not now")
    expect(card.get_by_label("Assigned")).to_be_checked()
    assert state(daemon) == (True, True, GRANTS)

    card.get_by_label("Assigned").click()
    press(dialog, "Unassign")
    expect(card).to_contain_text("Not assigned")
    card.get_by_label("Assigned").click()
    expect(card).to_contain_text("search (read), add (write)")
    assert state(daemon) == (True, True, GRANTS)


def test_a_change_that_reaches_other_projects_names_them_first(page, daemon, user):
    a, (b, c) = user.workspace, (user.home / name for name in ("beta", "gamma"))
    folder, dialog = skill(user.home / "notes"), page.get_by_role("dialog")
    install(daemon, local(folder))
    daemon.post(f"{catalog(daemon, b)}/assign", {"id": "notes"})
    card = open_card(page, daemon, "notes", b)
    card.get_by_label("Enabled").click()
    expect(dialog.get_by_role("listitem")).to_have_text([str(a)])
    assert state(daemon) == (True, True, {})
    press(dialog, "Disable everywhere")
    expect(card).to_contain_text("Disabled")

    card = open_card(page, daemon, "notes", c)
    expect(card.get_by_label("Assigned")).not_to_be_checked()
    card.get_by_label("Assigned").click()
    expect(dialog.get_by_role("listitem")).to_have_text(sorted([str(a), str(b)]))
    press(dialog, "Not now")
    expect(card.get_by_label("Assigned")).not_to_be_checked()
    visit(page, "Install capability")
    check(page, "Local folder", Folder=folder)
    press(page, "Install and enable")
    expect(dialog).to_contain_text(str(b))
    assert state(daemon) == (False, True, {})
    press(dialog, "Enable everywhere")
    expect(page.get_by_text("It is ready in this project")).to_be_visible()
    assert state(daemon) == (True, True, {})

    card = open_card(page, daemon, "notes", a / "inner")
    card.get_by_label("Assigned").click()
    expect(dialog).to_contain_text(f"Change notes in {a}?")


def test_an_editor_that_was_left_open_asks_before_it_overwrites(page, daemon, notes):
    card, dialog = open_card(page, daemon, "notes"), page.get_by_role("dialog")
    press(card, "Grant tools")
    card.get_by_label("erase").select_option("exec")
    daemon.post(f"{catalog(daemon)}/assign", {"id": "notes", "allowTools": {"add": "exec"}})
    press(card, "Save grants")
    expect(dialog).to_contain_text("changed meanwhile, to add (exec)")
    press(dialog, "Not now")
    assert state(daemon) == (True, True, {"add": "exec"})

    daemon.post(f"{catalog(daemon)}/remove", {"id": "notes"})
    expect(card).to_contain_text("Not assigned")
    press(card, "Save grants")
    expect(dialog).to_contain_text("was unassigned")
    assert state(daemon) == (True, False, {})
    press(dialog, "Save anyway")
    expect(card).to_contain_text("Granted 3 of its 3 tools")
    assert state(daemon) == (True, True, GRANTS | {"erase": "exec"})


def test_a_second_project_is_offered_the_presets_safe_set(user, registries, page, daemon):
    rules = "--host-resolver-rules='MAP * ~NOTFOUND'"
    chrome = write(
        user.home / "chrome", f'#!/bin/sh\nexec {program("chromium")} {rules} "$@"', 0o755
    )
    source = {"type": "preset", "preset": "playwright-browser", "executablePath": str(chrome)}
    safe = install(daemon, source)["grants"]
    card = open_card(page, daemon, "browser", second := user.home / "second")
    card.get_by_label("Assigned").click()
    expect(page.get_by_role("dialog")).to_contain_text("its arguments propose: read ~/chrome")
    page.get_by_role("button", name="Assign", exact=True).click()
    expect(card.get_by_label("browser_click")).to_have_value("exec")
    expect(card.get_by_role("button", name="Choose all")).to_have_count(0)
    card.get_by_label("browser_evaluate").select_option("exec")
    press(card, "Choose the safe set")
    press(card, "Save grants")
    expect(card).to_contain_text(f"Granted {len(safe)} of its")
    assert state(daemon, second) == (True, True, safe) and "browser_evaluate" not in safe


def test_what_is_shadowed_says_by_what_and_is_not_counted_as_in_use(page, daemon, user, notes):
    for name in ("pdf", "csv"):
        install(daemon, local(skill(user.home / name)))
    install(daemon, {"type": "mcp-config", "config": {"idle": simple_entry("a")}})
    user.write(".mcp.json", {"mcpServers": {"idle": simple_entry("untrusted")}})
    skill(user.workspace / ".agents/skills/pdf")
    configure(user, notes=simple_entry("other"))
    card = open_card(page, daemon, "pdf")
    expect(card).to_contain_text("Shadowed by .agents/skills/pdf/SKILL.md")
    expect(page.get_by_role("article", name="notes")).to_contain_text("~/.config/ferrule/mcp.json")
    states = ["In use", "No tools granted", "Shadowed", "Shadowed"]
    expect(page.locator(".badges .badge")).to_have_text(states)
    counts = "Installed: 4 · In use: 1 · No tools granted: 1 · Shadowed: 2"
    expect(page.locator(".tally")).to_have_text(counts)


def test_a_long_list_is_updated_in_place(page, daemon, user):
    for number in range(102):
        skill(user.home / f"many/s{number:03}")
    install(daemon, local(user.home / "many"), all=True)
    last = open_card(page, daemon, "s101")
    press(page, "Show all 102")
    expect(page.get_by_role("article", name="s100")).to_be_focused()
    last.get_by_label("Assigned").click()
    expect(last).to_contain_text("Not assigned")
    expect(last.get_by_label("Assigned")).to_be_focused()

    last.get_by_text("Writes release notes.").select_text()
    daemon.post(f"{catalog(daemon)}/disable", {"id": "s101"})
    expect(last).to_contain_text("Disabled")
    assert page.evaluate("String(getSelection())").strip() == "Writes release notes."

    skill(user.home / "many/s007", body="Newer.")
    press(page, "Check all for updates")
    expect(page.get_by_text("Changed at the source: s007.")).to_be_visible()
    page.get_by_label("Filter").fill("update available")
    expect(page.get_by_role("article")).to_have_count(1)
    press(page, "Check for update")
    press(page.get_by_role("dialog"), "Update")
    expect(page.get_by_text("Changed at the source")).to_have_count(0)
