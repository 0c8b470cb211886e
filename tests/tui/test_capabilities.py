import json

from tests.support.mcp import simple_entry
from tests.support.user import write
from tests.tui.pilot import launch

SKILL = "---\ndescription: Writes release notes\n---\nList the changes."


def states(user):
    rows = user.json("capability", "list")
    return [(row["id"], row["enabled"], row["assigned"]) for row in rows]


async def page(ui, *keys):
    await ui.send("/capabilities")
    await ui.sees("next page")
    await ui.press(*keys)


async def answer(ui, question, key, then):
    await ui.asked(question)
    await ui.type(key)
    await ui.sees(then)


async def test_check_install_assign_update_and_remove(user):
    source = write(user.home / "notes/SKILL.md", SKILL)
    async with launch(user) as ui:
        await page(ui, "shift+tab")
        await ui.send("nothing there")
        await ui.sees("is no file or folder")
        await ui.press("ctrl+u")
        await ui.send("../home/notes")
        await answer(ui, "Writes release notes", "n", "next page")
        assert states(user) == []
        await ui.press("enter")
        await answer(ui, "Install this?", "i", "Installed the skill notes")
        await ui.press("tab")
        await ui.sees("disabled")
        await ui.press("enter")
        await answer(ui, "Assign here", "a", "in use here")
        assert states(user) == [("notes", True, True)]
        write(source, SKILL + "\nThank everyone.")
        await ui.press("enter")
        await answer(ui, "Unassign", "p", "Update notes?")
        await answer(ui, "+ Thank everyone.", "y", "Updated notes")
        await ui.press("enter")
        await answer(ui, "Unassign", "x", "Uninstall notes?")
        await answer(ui, "Uninstall notes?", "y", "Nothing is installed yet")
        await ui.press("escape")
        await ui.sees("% of")
    assert states(user) == []


async def test_a_marketplace_skill_is_found_read_installed_and_used(user, model):
    hit = {"id": "acme/kit/notes", "name": "notes", "source": "acme/kit", "installs": 1200}
    model.pages["/v1/api/search?q=notes&limit=20"] = {"skills": [hit]}
    files = [{"path": "SKILL.md", "contents": SKILL}]
    model.pages["/v1/api/download/acme/kit/notes"] = {"files": files, "hash": "x"}
    model.script("Listed.")
    async with launch(user, size=(100, 40)) as ui:
        await page(ui, "tab")
        await ui.send("notes")
        await ui.sees("1,200 installs")
        await ui.press("enter")
        await answer(ui, "List the changes.", "y", "ready in this project")
        await ui.press("tab", "enter")
        await ui.sees("✗")
        await ui.sees("next page")
        await ui.press("escape")
        await ui.sees("% of")
        await ui.send("/notes now")
        await ui.sees("Listed.")
    assert "List the changes." in model.requests[0].text


async def test_pasted_json_installs_a_server_with_the_chosen_tools(user):
    pasted = json.dumps({"mcpServers": {"pad": simple_entry("find", "wipe")}}, indent=2)
    async with launch(user) as ui:
        await page(ui, "shift+tab")
        await ui.paste(f"// from a README\r{pasted}")
        await ui.press("enter")
        await answer(ui, "Install this?", "y", "] wipe")
        await ui.asked("] wipe")
        await ui.press("space")
        await ui.type("y")
        await ui.sees("Installed the MCP server pad")
    assert len(user.json("capability", "list")[0]["grants"]) == 1
