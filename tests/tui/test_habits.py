"""The keys and screens that users of other agents and of shells reach for."""

import base64

import pytest

from tests.support.mcp import simple_entry
from tests.support.model import call, say
from tests.support.user import turn, write
from tests.tui.pilot import launch

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


async def test_shift_tab_cycles_the_modes_and_a_plan_is_reviewed(user, model):
    model.script("1. Look", "1. Look\n2. Leap", "Done.")
    async with launch(user) as ui:
        for shown in ("auto: sandboxed", "plan: nothing changes", "perms ask"):
            await ui.press("shift+tab")
            await ui.sees(shown)
        assert "/plan" not in await ui.loses("plan: nothing")
        await ui.press("shift+tab", "shift+tab")
        await ui.send("go")
        assert (await ui.asked("Go on with this plan?")).count("Look") == 1
        await ui.type("r")
        await ui.send("leap too")
        await ui.sees("Leap")
        await ui.asked("Go on with this plan?")
        await ui.type("e")
        await ui.sees("Open in your editor")
        await ui.type("0. Think\r")
        await ui.press("escape")
        await ui.type("y")
        assert "0. Think" in (await ui.sees("Done.")).partition("The plan that you accepted")[2]
        await ui.loses("plan: nothing")
        assert ui.app.session.state().spec.perms == "ask"
    assert "leap too" in model.requests[1].last
    assert "0. Think\n1. Look\n2. Leap" in model.requests[2].last


async def test_the_models_question_lists_its_options_and_takes_other_words(user, model):
    model.script(call("ask_user", question="Which?", options=["Tabs", "Spaces"]), "Done.")
    async with launch(user) as ui:
        await ui.send("go")
        await ui.asked("2 Spaces")
        assert (await ui.place("1 Tabs"))[0] == (await ui.place("2 Spaces"))[0]
        await ui.type("r")
        await ui.send("both")
        assert "They said: both" in await ui.sees("Done.")
    assert "They said: both" in model.requests[1].last


async def test_escape_twice_opens_the_rewind_picker_which_previews_the_files(user, model):
    model.script(
        call("write_file", path="a.txt", content="fresh\n" * 30 + "last\n"), "Made.", "Chatted."
    )
    async with launch(user) as ui:
        await ui.send("make it")
        await ui.sees("Made.")
        await ui.send("chat")
        await ui.sees("Chatted.")
        await ui.loses("esc interrupts")
        await ui.press("escape", "escape")
        await ui.sees("No file changes.")
        await ui.press("down")
        assert "+ fresh" in await ui.sees("Removes a.txt")
        await ui.sees("more lines")
        await ui.press(*["pagedown"] * 3)
        assert "more lines" not in await ui.sees("+ last")
        await ui.press("enter")
        await ui.sees("What goes back?")
        assert (user.workspace / "a.txt").exists()
        await ui.press("enter")
        assert "Made." not in await ui.sees("Removed a.txt")
        assert ui.editor.text == "make it" and not (user.workspace / "a.txt").exists()


async def test_ctrl_r_searches_the_history_and_keeps_the_draft(user, model):
    model.otherwise = "Ok."
    async with launch(user) as ui:
        for text in ("Fix the parser", "write docs", "test the PARSER"):
            await ui.type(text)
            await ui.press("ctrl+c")
        await ui.type("draft")
        await ui.press("ctrl+r")
        await ui.type("zzz")
        await ui.sees("No earlier prompt matches")
        await ui.press("escape")
        assert ui.editor.text == "draft"
        await ui.press("ctrl+r")
        await ui.type("parser")
        await ui.loses("write docs")
        await ui.press("ctrl+r", "enter")
        assert ui.editor.text == "Fix the parser" and not model.requests
        await ui.press("up")
        assert ui.editor.text == "draft"


@pytest.mark.parametrize("text", ["/login returns 500, fix it", "/status is wrong"])
async def test_a_line_that_is_no_command_stays_and_can_be_sent(user, model, text):
    model.script("Ok.")
    async with launch(user) as ui:
        await ui.send(text)
        await ui.sees("before it.")
        assert ui.editor.text == text
        await ui.press("home")
        await ui.send(" ")
        await ui.sees("Ok.")
    assert model.requests[0].last.strip() == text


async def test_a_pasted_path_attaches_an_image(user, model):
    shot = user.home / "my shot.png"
    shot.write_bytes(PNG)
    false = write(user.home / "false.png", "words")
    user.write("a.txt", "text")
    model.script("Seen.")
    async with launch(user) as ui:
        for form in (f"'{shot}' ", str(shot).replace(" ", "\\ "), shot.as_uri(), f"{shot}\n"):
            await ui.paste(form)
            assert ui.editor.text == "[image: ~/my shot.png] "
            await ui.press("ctrl+c")
        for start, path in (("", false), ("!cp ", shot)):
            await ui.type(start)
            await ui.paste(str(path))
            assert ui.editor.text == f"{start}{path}"
            await ui.press("ctrl+c")
        await ui.paste(str(shot))
        await ui.send("like @a.txt ?")
        screen = await ui.sees("Seen.")
        assert "Attached a.txt" in screen and "1 image attached" in screen
        [_, image, *_] = ui.app.session.context.messages[0].parts
        assert base64.b64decode(image.data) == PNG


async def test_sessions_are_renamed_and_found_by_their_content(user, model):
    for prompt, answer in (("fruit", "Try a quince."), ("tools", "Try a hammer.")):
        model.script(answer)
        async with user.session() as session:
            await turn(session, prompt)
    async with launch(user, resume="", wait=False) as ui:
        await ui.sees("Resume an earlier session")
        await ui.type("quince")
        assert "tools" not in await ui.sees("Try a quince.")
        await ui.press("enter")
        await ui.sees("┃ fruit")
        await ui.send("/rename [b]Jam")
        await ui.sees("─ [b]Jam ─")
        original = ui.app.session.id[-6:]
        await ui.send("/fork")
        await ui.sees("is a copy of")
        await ui.send("/resume")
        await ui.sees(f"just now · {original}")


async def test_diff_review_and_export(user, model):
    review = say("Looks right.")
    model.script(call("write_file", path="a.txt", content="fresh\n"), "Made.", review)
    async with launch(user) as ui:
        await ui.send("make it")
        await ui.sees("Made.")
        await ui.send("/diff")
        assert "+ fresh" in (await ui.sees("┃ /diff")).partition("┃ /diff")[2]
        await ui.send("/review a.txt")
        assert "┃ /review a.txt" in await ui.sees("Looks right.")
        await ui.send("/export notes")
        await ui.sees("as notes.md")
    assert "Looks right." in (user.workspace / "notes.md").read_text()


async def test_effort_is_picked_and_shows_with_the_cost(user, model):
    profile = {"match": "*", "price": {"input": 1_000, "output": 0}}
    write(user.config_dir / "model_profiles.json", {"profiles": [profile]})
    model.script(say("Ok.", prompt_tokens=1_500))
    async with launch(user) as ui:
        await ui.send("/effort")
        await ui.sees("How hard")
        await ui.press("up", "enter")
        await ui.sees("Effort is low")
        await ui.send("go")
        status = (await ui.sees("$1.50")).split("\n")[-1]
        assert "low" in status and "$1.50" in status


async def test_another_agents_server_is_offered_at_the_first_start(user):
    write(user.home / ".claude.json", {"mcpServers": {"pad": simple_entry("find")}})
    async with launch(user) as ui:
        await ui.asked("claude:pad")
        await ui.send("y")
        await ui.sees("/mcp approve pad")
    assert "pad" in user.run("mcp", "list").stdout
