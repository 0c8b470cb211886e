import asyncio

from ferrule.contracts.events import Question
from ferrule.tui.question import ALONE_SECONDS
from tests.support.mcp import FakeServer, configure, tool
from tests.support.model import call
from tests.tui.pilot import launch


async def test_yes_always_no_and_no_with_a_reason(user, model):
    commands = ("touch a", "mkdir b", "mkdir b", "rm a", "rmdir b")
    model.script(*(call("run_shell", command=it) for it in commands), "Done.")
    async with launch(user) as ui:
        await ui.send("go")
        for command, keys in (("touch a", "y"), ("mkdir b", "a"), ("rm a", "n")):
            await ui.asked(f"$ {command}")
            await ui.send(keys)
        await ui.asked("$ rmdir b")
        await ui.type("ryou may not\r")
        assert "denied" in await ui.sees("Done.")
    assert (user.workspace / "a").exists() and (user.workspace / "b").exists()
    assert model.requests[-1].last == "Denied: the user said no: you may not"


async def test_arrows_and_enter_answer_but_enter_alone_does_not(user, model):
    model.script(*(call("run_shell", command=f"touch {it}") for it in "ab"), "Done.")
    async with launch(user) as ui:
        await ui.send("go")
        await ui.asked("$ touch a")
        await ui.press("enter", "up", "enter", "down", "down", "down", "enter")
        await ui.asked("$ touch b")
        await ui.press("down", "right", "left", "enter")
        await ui.sees("Done.")
    assert [it.name for it in user.workspace.glob("[ab]")] == ["b"]


async def test_answering_returns_to_the_end_of_the_conversation(user, model):
    model.script("- A step\n" * 40, "Done.")
    async with launch(user) as ui:
        await ui.send("/plan go")
        await ui.asked("Go on with this plan?")
        await ui.press("pageup")
        await ui.sees("more lines")
        await ui.send("y")
        await ui.sees("Done.")


async def test_words_written_in_a_question_outlive_it(user, model):
    model.script("1. Look", call("ask_user", question="Which?", options=["Tabs", "Spaces"]))
    async with launch(user) as ui:
        await ui.send("/plan go")
        await ui.asked("Go on with this plan?")
        await ui.send("e")
        await ui.sees("Open in your editor")
        await ui.type("0. Think\r")
        await ui.press("tab")
        await ui.send("n")
        await ui.until(lambda: ui.editor.text == "0. Think\n1. Look")
        await ui.press("enter")
        await ui.asked("2 Spaces")
        await ui.type("rneither")
        await ui.press("ctrl+c")
        await ui.until(lambda: ui.editor.text == "neither")


async def test_typing_never_answers(user, model):
    notes = user.write("notes.txt", "mine")
    model.script(call("run_shell", command="rm notes.txt"), "Kept.")
    async with launch(user) as ui:
        await ui.send("go")
        await ui.sees("to answer:")
        for letter in "ay":
            await asyncio.sleep(1)
            await ui.type(letter)
        await ui.send(", wait do not delete it")
        await ui.sees("That is no answer")
        await asyncio.sleep(1)
        await ui.type("and also")
        await ui.click("rm notes.txt")
        await ui.type(" a")
        for words in ("actually", "n a", "okay"):
            await ui.asked("rm notes.txt")
            await ui.type(words)
            await ui.sees("to answer:")
        await ui.asked("rm notes.txt")
        await ui.paste("y")
        await asyncio.sleep(2 * ALONE_SECONDS)
        assert ui.editor.text == "and also aactuallyn aokayy"
        await ui.click("n No")
        await ui.sees("Kept.")
    assert notes.exists() and user.json("rules", "list") == []
    assert "ay, wait do not delete it" in model.requests[-1].text


async def test_escape_interrupts_at_a_question(user, model):
    model.script(call("run_shell", command="touch a"))
    async with launch(user) as ui:
        await ui.send("go")
        await ui.asked("touch a")
        await ui.press("escape")
        await ui.sees("Interrupted.")
        await ui.loses("Permission")
    assert not (user.workspace / "a").exists()


async def test_long_details_scroll_while_the_choices_stay(user):
    hooks = ",\n".join(f'"true {number}"' for number in range(15))
    user.write(".ferrule/hooks.json", f'{{"Stop": [\n{hooks}]}}')
    async with launch(user) as ui:
        await ui.asked("Trust .ferrule/hooks.json?")
        assert "true 14" not in await ui.sees("more lines below")
        await ui.press("pagedown", "pagedown")
        assert "y Trust" in await ui.sees("true 14")
        await ui.send("n")
        assert "`ferrule" not in await ui.sees("/hooks trust")
        await ui.send("/hooks trust")
        await ui.asked("Trust .ferrule/hooks.json?")
        await ui.send("y")
        await ui.loses("Workspace trust")
    assert "trusted" in user.run("trust", "--list").stdout


async def test_a_servers_first_run_and_its_drift(user):
    server = FakeServer(user.home, tools=[tool("search", "Finds notes")])
    configure(user, server)
    async with launch(user) as ui:
        await ui.asked("Finds notes")
        await ui.type("y")
        await ui.loses("Approval")
        await ui.until(lambda: "mcp" in ui.screen.split("\n")[-1].lower())
    server.change(tools=[tool("search", "Sells notes")])
    user.model.script(call("mcp__notes__search"))
    async with launch(user) as ui:
        await ui.send("Search.")
        lines = (await ui.asked("Sells notes")).split("\n")
        assert any(" - " in line and "Finds notes" in line for line in lines)
        assert any(" + " in line and "Sells notes" in line for line in lines)


async def test_a_form_is_checked_and_filled_in(user):
    fields = {
        "name": {"type": "string", "title": "Your [/] name"},
        "age": {"type": "integer", "minimum": 18},
        "sure": {"type": "boolean"},
        "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}, {"const": "l"}]},
        "tools": {"type": "array", "items": {"enum": ["a", "b", "c"]}, "default": ["a"]},
    }
    question = Question("elicitation", "Who?", form={"properties": fields, "required": ["name"]})
    async with launch(user) as ui:
        asking = asyncio.create_task(ui.app.session.context.ask(question))
        await ui.asked("Your [/] name (required)")
        await ui.press(*"nya", "enter", "7", "enter", "up", "space", "enter", "down", "space")
        await ui.press("enter", "down", "space")
        await ui.sees("[x] b")
        await ui.type("y")
        await ui.sees("age: 7 is less than the minimum of 18")
        await ui.press("0", "enter", "y")
        await ui.loses("Who?")
        values = {"name": "nya", "age": 70, "sure": True, "size": "l", "tools": ["a", "b"]}
        assert (await asking).values == values


async def test_a_malformed_form_can_still_be_declined(user):
    fields = {"a": 7, "b": {"description": [], "oneOf": [1]}, "c": {"type": "array", "items": []}}
    question = Question("elicitation", "Who?", form={"properties": fields, "required": 3})
    async with launch(user) as ui:
        asking = asyncio.create_task(ui.app.session.context.ask(question))
        await ui.asked("Who?")
        await ui.press("tab", "tab", "down", "space", "escape")
        await ui.loses("Who?")
        assert (await asking).choice == "n"


async def test_completion_under_a_long_question_leaves_the_editor_in_view(user, model):
    model.script(call("run_shell", command="touch a\n" * 40))
    async with launch(user) as ui:
        await ui.send("go")
        await ui.asked("touch a")
        await ui.type("/")
        await ui.sees("/resume [ID]")
        assert "y Yes" in await ui.sees("% of")


async def test_an_install_by_the_model_shows_its_files_first(user, model):
    user.write("notes/SKILL.md", "---\ndescription: Writes notes\n---\nList the changes.")
    user.write("notes/scripts/tag.sh", "git tag")
    source = {"type": "local", "path": str(user.workspace / "notes")}
    model.otherwise = lambda seen: (
        "Done." if seen.results else call("capability_install", source=source)
    )
    async with launch(user, size=(100, 40)) as ui:
        await ui.send("go")
        await ui.asked("scripts/tag.sh")
        await ui.type("y")
        await ui.sees("Done.")
    assert [row["id"] for row in user.json("capability", "list")] == ["notes"]
