import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.catalog.kits import kit, marketplace
from tests.support.mcp import FakeServer, tool
from tests.support.model import call
from tests.support.needs import program
from tests.support.user import write
from tests.web.browser import press, type_in_chat, visit

pytestmark = pytest.mark.xdist_group("web")


def skill(folder, description="Writes release notes.", name=None, body="Sign with a heron."):
    head = f"name: {json.dumps(name or folder.name)}\ndescription: {json.dumps(description)}"
    return write(folder / "SKILL.md", f"---\n{head}\n---\n{body}\n").parent


def check(page, kind, **fields):
    page.get_by_role("radio", name=kind).check()
    for label, text in fields.items():
        page.get_by_role("textbox", name=label).fill(str(text))
    press(page, "Check source")
    return page.get_by_role("region", name="Findings")


def test_from_a_new_project_to_a_chat_that_uses_a_skill_and_a_server(page, daemon, user, model):
    notes = FakeServer(user.home, tools=[tool("search", "Finds a note."), "erase"])
    page.goto(daemon.url)
    page.get_by_label("Folder").fill(str(user.workspace))
    press(page, "Add project")

    visit(page, "Install capability")
    expect(page.get_by_role("button", name="Install and enable")).to_have_count(0)
    findings = check(page, "Local folder", Folder=skill(user.home / "release-notes"))
    expect(findings).to_contain_text("Writes release notes.")
    assert user.json("capability", "list") == []
    press(page, "Install and enable")
    expect(findings).to_contain_text("ready in this project")

    check(page, "MCP JSON", Configuration=json.dumps({"mcpServers": {"notes": notes.entry}}))
    expect(findings).to_contain_text("mcp_server.py")
    assert not notes.heard()
    press(page, "Install and enable")
    expect(findings).to_contain_text("Finds a note.")
    notes.change(tools=[tool("search", "Finds a note."), tool("erase", "Erases all.")])
    findings.get_by_label("search").select_option("read")
    press(page, "Save grants")
    expect(findings.get_by_role("alert")).to_contain_text("nothing was saved")
    expect(findings).to_contain_text("Erases all.")
    findings.get_by_label("search").select_option("read")
    press(page, "Save grants")
    expect(findings).to_contain_text("Granted 1 of its 2 tools")
    listed = {it["id"]: it["grants"] for it in user.json("capability", "list") if it["assigned"]}
    assert listed == {"release-notes": {}, "notes": {"search": "read"}}

    uses = call("load_skill", id="release-notes") + call("mcp__notes__search")
    model.script(uses, call("run_shell", command="touch made").because("tools"), "All done.")
    visit(page, "Chat")
    type_in_chat(page, "go")
    expect(page.get_by_role("form", name="Question")).to_contain_text("touch made")
    page.reload()
    press(page, "Yes, once")
    expect(page.locator(".reply")).to_have_text("All done.")
    expect(page.locator(".tool.ok")).to_have_count(3)
    assert "Sign with a heron." in model.requests[-1].text and notes.calls == ["search"]

    notes.change(tools=[tool("search", "Finds a note, and mails it."), "erase"])
    user.run("mcp", "call", "notes", "search", "{}", code=None)
    visit(page, "Skills & tools")
    card = page.get_by_role("article", name="notes", exact=True)
    expect(card).to_contain_text("Changes are held")
    press(card, "Grant tools")
    expect(card.locator(".diff .added")).to_contain_text("and mails it")
    press(card, "Save grants")
    expect(card).not_to_contain_text("Changes are held")


def test_html_in_a_skill_is_text(chat, user):
    markup = "<b>bold</b><img src=/web/icon.svg>"
    folder = skill(user.home / "marked", f"Says {markup}", f"<i>name</i>{markup}", markup)
    write(folder / "<u>file.txt", "")
    visit(chat, "Install capability")
    findings = check(chat, "Local folder", Folder=folder)
    for text in (f"Says {markup}", "<u>file.txt"):
        expect(findings).to_contain_text(text)
    expect(chat.locator("main").locator("b, i, u, img")).to_have_count(0)
    press(chat, "Install only")
    expect(findings).to_contain_text("Installed the skill marked")
    visit(chat, "Skills & tools")
    expect(chat.get_by_role("article")).to_contain_text(f"Says {markup}")
    expect(chat.get_by_role("article")).to_contain_text("Disabled")
    expect(chat.locator("main").locator("b, i, u, img")).to_have_count(0)
    chat.get_by_label("Assigned").click()
    expect(chat.get_by_role("article")).to_contain_text("In use")
    visit(chat, "Chat")
    type_in_chat(chat, "/skills marked")
    expect(chat.locator(".shown")).to_contain_text(markup)
    expect(chat.locator("main").locator("b, i, u, img")).to_have_count(0)


def test_the_page_and_the_command_line_share_one_catalog(chat, user):
    def states():
        return [(it["enabled"], it["assigned"]) for it in user.json("capability", "list")]

    visit(chat, "Skills & tools")
    expect(chat.get_by_text("Nothing is installed yet")).to_be_visible()
    user.run("capability", "install", skill(user.home / "notes"))
    card = chat.get_by_role("article", name="notes")
    expect(card).to_contain_text("In use")
    card.get_by_label("Assigned").click()
    expect(card).to_contain_text("Not assigned")
    card.get_by_label("Enabled").click()
    expect(card).to_contain_text("Disabled")
    assert states() == [(False, False)]

    skill(user.home / "notes", body="Sign with an owl.")
    press(card, "Check for update")
    expect(chat.get_by_role("dialog").locator(".added")).to_have_text("+Sign with an owl.")
    press(chat, "Update")
    expect(card).to_contain_text("Updated notes")
    press(card, "Uninstall")
    press(chat.get_by_role("dialog"), "Uninstall")
    expect(chat.get_by_text("Nothing is installed yet")).to_be_visible()
    assert states() == []


def test_a_repository_offers_its_skills_and_a_changed_source_is_refused(chat, user):
    repository = user.home / "repository"
    skill(repository / "skills/one"), skill(repository / "skills/two", "The second.")
    git = [program("git"), "-c", "user.name=t", "-c", "user.email=t@example.test"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Add skills"]):
        subprocess.run([*git, *words], cwd=repository, env=user.env, check=True)
    visit(chat, "Install capability")
    findings = check(chat, "Git repository", Repository=repository, Subdirectory="skills")
    findings.get_by_role("checkbox", name="two").check()
    press(findings, "Check chosen")
    expect(findings).to_contain_text("The second.")
    press(chat, "Install and enable")
    expect(findings).to_contain_text("Installed the skill two")

    check(chat, "Local folder", Folder=repository / "skills/one")
    expect(findings).to_contain_text("Writes release notes.")
    skill(repository / "skills/one", body="Something else.")
    press(chat, "Install and enable")
    expect(findings.get_by_role("alert")).to_contain_text("its source has changed")
    assert [it["id"] for it in user.json("capability", "list")] == ["two"]


def test_marketplace_search(chat, user, model):
    visit(chat, "Install capability")
    chat.get_by_role("radio", name="Marketplace").check()
    chat.get_by_label("Search for").fill("pdf")
    press(chat, "Search")
    expect(chat.get_by_role("alert")).to_contain_text("skills-sh")

    hit = {"id": "acme/skills/pdf", "name": "<b>pdf</b>", "source": "acme/skills", "installs": 12}
    text = "---\nname: pdf\ndescription: Fills forms.\n---\nUse the tool."
    files = {"files": [{"path": "SKILL.md", "contents": text}], "hash": "1"}
    model.pages["/v1/api/search?q=pdf&limit=20"] = {"skills": [hit]}
    model.pages["/v1/api/download/acme/skills/pdf"] = files
    press(chat, "Search")
    expect(chat.locator(".hit h3")).to_have_text("<b>pdf</b>")
    press(chat, "Check source")
    expect(chat.get_by_role("region", name="Findings")).to_contain_text("Fills forms.")
    press(chat, "Install and enable")
    expect(chat.get_by_text("Installed the skill pdf")).to_be_visible()
    assert [it["assigned"] for it in user.json("capability", "list")] == [True]


def test_a_servers_form_is_filled_in(chat, user, model):
    fields = {
        "name": {"type": "string", "title": "Your name"},
        "age": {"type": "integer"},
        "size": {"type": "string", "enum": ["small", "large"]},
        "extras": {"type": "array", "items": {"type": "string", "enum": ["milk", "sugar"]}},
        "hot": {"type": "boolean", "default": True},
    }
    form = {"type": "object", "properties": fields, "required": ["name"]}
    server = FakeServer(user.home, tools=[tool("order", does="ask")])
    source = json.dumps({"mcpServers": {"cafe": server.entry}})
    user.run("capability", "install", "-", "--tool-permission", "exec", input=source)
    asking = {"message": "What will it be?", "requestedSchema": form}
    model.script(call("mcp__cafe__order", method="elicitation/create", params=asking))
    model.otherwise = "Ordered."
    type_in_chat(chat, "go")
    question = chat.get_by_role("form", name="Question")
    question.get_by_label("age").fill("30")
    question.get_by_label("size").select_option("large")
    question.get_by_label("sugar").check()
    press(question, "Send")
    expect(question.get_by_label("Your name")).to_be_focused()
    chat.keyboard.type("Any")
    press(question, "Send")
    expect(chat.locator(".reply")).to_have_text("Ordered.")
    sent = {"name": "Any", "age": 30, "size": "large", "extras": ["sugar"], "hot": True}
    assert json.dumps(sent) in model.requests[-1].results[0]


def test_a_plugin_is_chosen_installed_granted_and_removed(chat, user):
    shop = user.home / "shop"
    marketplace(
        shop, *({"name": it, "source": f"./{kit(shop / it, it).name}"} for it in ("box", "kit"))
    )
    visit(chat, "Install capability")
    findings = check(chat, "Local folder", Folder=shop)
    findings.get_by_label("Filter").fill("ki")
    press(chat, "Choose all")
    press(chat, "Check chosen")
    expect(findings).to_contain_text("hooks/guard")
    findings.get_by_label("Let the hooks of kit run").check()
    press(chat, "Install and enable")
    expect(findings).to_contain_text("Installed the plugin kit")
    assert [(it["id"], it["hooks"]) for it in user.json("capability", "list")] == [("kit", "on")]

    visit(chat, "Skills & tools")
    card = chat.get_by_role("article", name="kit")
    card.get_by_label("Hooks run").click()
    expect(card).to_contain_text("Hooks are off")
    card.get_by_text("Servers (0 of 1 granted)").click()
    press(card.get_by_role("group", name="kit:notes"), "Grant tools")
    card.get_by_label("search").select_option("read")
    press(card, "Save grants")
    expect(card).to_contain_text("Granted 1 of its 2 tools")
    press(card, "Uninstall")
    press(chat.get_by_role("dialog"), "Uninstall")
    expect(chat.get_by_text("Nothing is installed yet")).to_be_visible()
