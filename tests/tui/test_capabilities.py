import json

from tests.catalog.kits import kit, marketplace
from tests.support.mcp import simple_entry
from tests.support.needs import eventually
from tests.support.user import write
from tests.tui.pilot import launch
from tests.tui.terminal import Terminal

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
        await ui.sees("Disabled")
        await ui.press("enter")
        await answer(ui, "Assign here", "a", "In use")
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


async def test_an_installed_skill_that_the_project_also_has_is_shown_as_shadowed(user):
    source = write(user.home / "notes/SKILL.md", SKILL)
    user.run("capability", "install", str(source.parent))
    user.write(".agents/skills/notes/SKILL.md", SKILL)
    async with launch(user) as ui:
        await page(ui)
        await ui.sees("Shadowed")
        await ui.press("enter")
        await ui.asked("Shadowed: by")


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
        await ui.sees("Granted 1 of its 2 tools")
        await ui.press("tab", "enter")
        await answer(ui, "Change tools", "t", "[ ] find")
        await ui.asked("[x] wipe")
        await ui.press("down", "space", "y")
        assert "--" not in await ui.sees("pad under Installed")
        await ui.press("escape")
        await ui.sees("% of")
        await ui.send("/mcp")
        assert "--allow-tools" not in await ui.sees("SERVER")
        await page(ui)
        await ui.sees("No tools granted")
        await ui.press("enter")
        await answer(ui, "Grant tools", "a", "] wipe")
        await answer(ui, "] wipe", "y", "Granted 2 of its 2 tools")
    assert len(user.json("capability", "list")[0]["grants"]) == 2


def shop(user):
    folder = user.home / "shop"
    entries = ({"name": it, "source": f"./{kit(folder / it, it).name}"} for it in ("box", "kit"))
    return marketplace(folder, *entries)


async def test_a_plugin_is_chosen_installed_granted_and_removed(user):
    shop(user)
    async with launch(user, size=(100, 40)) as ui:
        await page(ui, "shift+tab")
        await ui.send("../home/shop")
        await ui.sees("0 of 2 ticked")
        await ui.press("down", "space")
        await ui.sees("[x] kit")
        await ui.press("enter")
        await answer(ui, "Install this?", "y", "run 1 hook?")
        await answer(ui, "hooks/guard", "n", "Installed the plugin kit")
        assert "`ferrule" not in ui.screen and "open kit" in ui.screen
        await ui.press("tab")
        await ui.sees("Hooks are off")
        await ui.press("enter")
        await answer(ui, "Grant a server", "g", "Which server?")
        await answer(ui, "Which server?", "y", "] drop")
        await answer(ui, "] drop", "y", "Granted 2 of its 2 tools")
        await ui.press("enter")
        await answer(ui, "Change tools", "t", "Which server?")
        await answer(ui, "Which server?", "y", "[x] drop")
        await ui.asked("[x] drop")
        await ui.press("space", "y")
        await ui.sees("Granted 1 of its 2 tools")
        await ui.press("enter")
        await answer(ui, "Unassign", "x", "Uninstall kit?")
        await answer(ui, "Uninstall kit?", "y", "Nothing is installed yet")


def test_the_command_offers_a_choice_and_asks_about_each_plugins_hooks(user):
    with Terminal(user, "capability", "install", str(shop(user)), size=(100, 60)) as terminal:
        terminal.sees("0 of 2 ticked")
        terminal.press("Space")
        terminal.type("ki")
        eventually(lambda: "box" not in terminal.screen)
        terminal.press("C-a")
        terminal.sees("2 of 2 ticked")
        terminal.press("Enter")
        for name, said in (("box", "n"), ("kit", "y")):
            terminal.sees(f"Let the plugin {name} run 1 hook?")
            terminal.send(said)
        terminal.sees("exit 0.")
        assert terminal.restored
    assert [it["hooks"] for it in user.json("capability", "list")] == ["off", "on"]


async def test_reach_is_shown_and_changed(user, bubblewrap):
    pasted = json.dumps({"mcpServers": {"notes": simple_entry("search")}})
    user.run(
        "capability", "install", "-", "--tool-permission", "read", "--unconfined", input=pasted
    )
    async with launch(user) as ui:
        await page(ui)
        await ui.sees("mcp · unconfined")
        await ui.press("enter")
        await answer(ui, "it has all of your rights", "r", "What may MCP server notes reach?")
        await ui.asked("Hosts")
        await ui.press("tab", "tab")
        await ui.type("a.test, b.test:8080")
        await ui.press("enter")
        await ui.type("y")
        await ui.sees("mcp · confined")
    (listed,) = user.json("capability", "list")
    assert listed["reach"]["notes"]["granted"] == {"hosts": ["a.test", "b.test:8080"]}


async def test_layers_switches_and_imports(user):
    kit(user.home / "kit")
    write(user.home / ".cursor/mcp.json", {"mcpServers": {"db": simple_entry("a")}})
    user.run("import", "--yes")
    user.run("mcp", "approve", "db", "--yes")
    async with launch(user) as ui:
        await page(ui, "shift+tab")
        await ui.send("../home/kit")
        await answer(ui, "For me alone", "p", "Keep them off")
        await answer(ui, "Keep them off", "n", "for you alone")
        await ui.press("tab")
        await ui.sees("plugin · personal")
        await ui.press("enter")
        await answer(ui, "Switches", "s", "Switches of kit")
        await ui.asked("skill review")
        await ui.press("space", "enter")
        await ui.type("y")
        await ui.sees("The skill review of kit is off")
        await ui.press("enter")
        await answer(ui, "Switches", "l", "Who is kit for?")
        await answer(ui, "Who is kit for?", "t", "plugin · team")
        await ui.press("down", "enter")
        await answer(ui, "imported from ~/.cursor/mcp.json", "x", "Removed cursor:db")
    assert user.json("capability", "list")[0]["switches"] == {"off": ["skill review"]}
