from ferrule.tui.editor import MOST_PASTE_CHARACTERS
from tests.tui.pilot import launch


async def test_several_lines_and_history_across_runs(user, model):
    model.script("Fine.")
    async with launch(user) as ui:
        await ui.type("one")
        await ui.press("ctrl+j")
        await ui.send("two\\\rthree")
        await ui.sees("Fine.")
        assert model.requests[0].last == "one\ntwo\nthree"
    async with launch(user) as ui:
        await ui.type("draft")
        await ui.press("up")
        assert ui.editor.text == "one\ntwo\nthree"
        await ui.press("down")
        assert ui.editor.text == "draft"
        await ui.press("ctrl+c")
        assert ui.editor.text == ""
        await ui.press("up")
        assert ui.editor.text == "draft"


async def test_a_paste_is_never_sent_or_obeyed_by_itself(user, model):
    log = "\x1b[31mline\r\n" * 50
    model.script("Read.")
    async with launch(user) as ui:
        await ui.paste("a\rb\r")
        await ui.paste(log)
        assert ui.editor.text == "a\nb\n[paste 1: 51 lines]" and not model.requests
        await ui.send("why?")
        await ui.sees("Read.")
        assert model.requests[0].last == "a\nb\n" + log.replace("\r", "") + "why?"


async def test_a_megabyte_paste_is_kept(user, model):
    text = "some words " * 100_000 + "end"
    model.otherwise = "Read."
    async with launch(user) as ui:
        await ui.paste(text)
        await ui.press("enter")
        await ui.until(lambda: ui.app.session.context.turns and ui.app.session.context.idle)
        await ui.press("up")
        assert ui.editor.whole == text and len(ui.editor.text) < 50
        await ui.paste("x" * (MOST_PASTE_CHARACTERS + 1))
        await ui.sees("A paste may have at most")
        assert ui.editor.whole == text


async def test_commands_and_skills_complete(user, model):
    user.write(
        ".agents/skills/gate-keeper/SKILL.md", "---\ndescription: Guards\n---\nHalt $ARGUMENTS"
    )
    model.script("Halted.")
    async with launch(user) as ui:
        await ui.type("/gate")
        await ui.sees("/gate-keeper")
        await ui.press("enter")
        await ui.sees("Gate 2:")
        await ui.type("/gat")
        await ui.press("down", "enter")
        assert ui.editor.text == "/gate-keeper "
        await ui.send("there")
        await ui.sees("Halted.")
        assert "Halt there" in model.requests[0].text
        await ui.type("use $gat")
        await ui.press("tab")
        assert ui.editor.text == "use $gate-keeper "


async def test_files_complete(user):
    user.write("src/parser.py", "")
    user.write("build/parser.o", "")
    user.write(".gitignore", "build/")
    async with launch(user) as ui:
        await ui.type("fix @pars")
        assert "parser.o" not in await ui.sees("@src/parser.py")
        await ui.press("tab")
        assert ui.editor.text == "fix @src/parser.py "
        await ui.type("@srcPpy")
        await ui.press("tab")
        assert ui.editor.text == "fix @src/parser.py @src/parser.py "
        await ui.type("@^]\\")
        assert not ui.editor.offers


async def test_a_shell_command_runs_and_can_be_interrupted(user):
    async with launch(user) as ui:
        await ui.send("!echo $((6 * 7))ish")
        await ui.sees("42ish")
        await ui.send("!sleep 600")
        await ui.sees("Running !sleep 600")
        await ui.press("escape")
        await ui.sees("Interrupted.")
        await ui.type("?")
        await ui.sees("Quits, if the editor is empty")


async def test_only_a_typed_mark_starts_a_command(user, model):
    model.otherwise = lambda seen: f"Reply {len(model.requests)}."

    async def is_a_message(text):
        number = len(model.requests) + 1
        await ui.press("enter")
        await ui.sees(f"Reply {number}.")
        assert model.requests[-1].last.startswith(text)

    async with launch(user) as ui:
        await ui.paste("!important is ignored in a.css\ntouch pasted")
        await is_a_message("!important")
        await ui.press("up")
        await is_a_message("!important")
        await ui.type("![shot](a.png) why?")
        await is_a_message("![shot]")
        await ui.type("!")
        await ui.paste("!touch uncovered")
        await ui.press("home", "delete")
        await is_a_message("!touch uncovered")
        await ui.type("!")
        await ui.paste("echo ran >> log; wc -l log")
        await ui.sees("$ !echo")
        await ui.press("enter")
        await ui.sees("1 log")
    async with launch(user) as ui:
        await ui.press("up", "enter")
        await ui.sees("2 log")
        await ui.press("up", "up")
        await is_a_message("!touch uncovered")
    assert [path.name for path in user.workspace.iterdir()] == ["log"]


async def test_every_command_is_known(user):
    lines = "help providers gate perms context skills tools mcp jobs hooks todo schedule"
    async with launch(
        user,
        env=dict.fromkeys(("LLAMACPP_HOST", "LMSTUDIO_HOST", "VLLM_HOST"), user.model.url),
        size=(100, 60),
    ) as ui:
        for name in [*lines.split(), "compact", "undo", "loop", "remind"]:
            await ui.send(f"/{name}")
            screen = await ui.sees(f"┃ /{name} ")
            assert "There is no command" not in screen and "bug" not in screen
        await ui.send("/hlep")
        await ui.sees("Did you mean /help?")
