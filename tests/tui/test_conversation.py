import threading
import time

from textual import events

from ferrule.contracts.events import Progress
from ferrule.contracts.operations import Prompt
from tests.support.model import Reply, call, say
from tests.support.user import turn, write
from tests.tui.pilot import launch


async def test_markdown_streams_and_reasoning_is_folded(user, model):
    hold = threading.Event()
    model.script(
        say("# Plan\n\nUse **this**:\n```python\ndef f(): ...\n```", reasoning="hm so", hold=hold)
    )
    async with launch(user) as ui:
        await ui.send("hello")
        screen = await ui.sees("def f(): ...")
        assert "Use this:" in screen and "```" not in screen and "esc interrupts" in screen
        assert "Reasoning, 2 words" in screen and "hm so" not in screen
        hold.set()
        assert (await ui.loses("esc interrupts")).count("Use this:") == 1
        await ui.press("ctrl+o")
        await ui.sees("hm so")


async def test_a_call_is_one_line_that_unfolds_and_an_edit_is_a_diff(user, model):
    user.write("a.txt", "red\ngreen\n")
    user.write("b.txt", "the inside")
    edit = call("edit_file", path="a.txt", old_string="green", new_string="teal")
    model.script(call("read_file", path="b.txt"), edit, "Done.")
    async with launch(user) as ui:
        await ui.send("go")
        screen = await ui.sees("Done.")
        assert "✓ read_file b.txt" in screen and "the inside" not in screen
        assert "2 - green" in screen and "2 + teal" in screen and "+1 -1" in screen
        await ui.click("read_file")
        await ui.sees("the inside")
        await ui.send("/undo")
        await ui.until(lambda: (user.workspace / "a.txt").read_text() == "red\ngreen\n")


async def test_a_large_new_file_shows_its_start_and_its_size(user, model):
    model.script(call("write_file", path="a.txt", content="row\n" * 3_000), "Done.")
    async with launch(user, size=(80, 40)) as ui:
        await ui.send("go")
        screen = await ui.sees("Done.")
        assert "+3000 -0" in screen and "24 + row" in screen and "… 2,976 more lines" in screen


async def test_escapes_and_markup_stay_text(user, model):
    odd = "\x1b[2J[bold]a[/] [/x] <b>c</b>"
    user.write("a.txt", odd)
    model.script(say(odd) + call("read_file", path="a.txt") + call("read_file", path="[/]"), "End")
    async with launch(user, size=(100, 40)) as ui:
        await ui.send("[red]go")
        await ui.press("ctrl+o")
        screen = await ui.sees("End")
        assert screen.count(r"\x1b[2J[bold]a[/] [/x] <b>c</b>") == 2
        assert "\x1b" not in screen and "[red]go" in screen


async def test_typing_steers_and_escape_interrupts(user, model):
    first, second = threading.Event(), threading.Event()
    model.script(say("One", hold=first), say("Two", hold=second))
    async with launch(user) as ui:
        await ui.send("go")
        await ui.sees("One")
        await ui.send("use tabs")
        await ui.sees("queued: use tabs")
        first.set()
        assert "queued" not in await ui.sees("Two")
        assert model.requests[-1].last == "use tabs"
        await ui.press("escape")
        assert "Two" in await ui.sees("Interrupted.")
        second.set()


async def test_a_provider_error_loses_nothing(user, model):
    model.script(Reply(status=400, body={"error": {"message": "bad [/] day"}}), "Better.")
    async with launch(user) as ui:
        await ui.send("my prompt")
        await ui.sees("bad [/] day")
        await ui.press("up", "enter")
        await ui.sees("Better.")
        assert model.requests[-1].last.endswith("my prompt")


async def test_a_rejected_prompt_returns_to_the_editor(user):
    write(user.config_dir / "hooks.json", {"UserPromptSubmit": ["echo not today >&2; exit 2"]})
    async with launch(user) as ui:
        await ui.send("my long prompt")
        assert "not today" in await ui.sees("back in the editor")
        assert ui.editor.text == "my long prompt"


async def test_status_tasks_and_progress(user, model):
    items = [{"text": "Old", "status": "done"}, {"text": "Write docs", "status": "in_progress"}]
    model.script(
        call("todo_write", items=items), say("word\n\n" * 40 + "End", prompt_tokens=16_000)
    )
    async with launch(user, perms="allow", sandbox="off") as ui:
        await ui.send("go")
        await ui.sees("End")
        screen = await ui.sees("49% of 33k")
        assert "Tasks 1/2" in screen and "● Write docs" in screen
        assert all(it in screen.split("\n")[-1] for it in ("scripted", "↑1", "allow", "no sandbox"))
        ui.app.session.context.emit(Progress("model", "Downloading it", 1, 4))
        assert "25%" in await ui.sees("Downloading it")
        ui.app.session.context.emit(Progress("model", "", finished=True))
        await ui.loses("Downloading it")


async def test_open_tasks_take_one_row_unless_the_terminal_is_tall(user, model):
    items = [{"text": f"Step {number} of the long plan"} for number in range(8)]
    model.script(call("todo_write", items=items), call("run_shell", command="touch a"), "Done.")
    async with launch(user) as ui:
        await ui.send("go")
        [row] = (line for line in (await ui.asked("touch a")).split("\n") if "○" in line)
        assert "Tasks 0/8" in row and "Step 1" in row and "+6 more" in row
        await ui.type("y")
        await ui.pilot.resize_terminal(140, 40)
        assert "context" in await ui.sees("Step 4 of the long plan  +3 more")


async def test_a_long_answer_to_a_command_is_read_from_its_start(user):
    async with launch(user) as ui:
        await ui.send("/help")
        assert "┃ /help" in await ui.sees("more lines")
        await ui.press(*["pagedown"] * 4)
        assert "runs a skill" in await ui.loses("more lines")
        await ui.send("!seq 1000 1100")
        await ui.sees("  1100")


async def test_unfolding_keeps_the_place_in_a_long_reply(user, model):
    model.script("".join(f"- step {number}\n" for number in range(100)))
    async with launch(user) as ui:
        await ui.send("go")
        await ui.sees("step 99")
        await ui.loses("esc interrupts")
        await ui.press("pageup")
        before = await ui.sees("more lines")
        await ui.press("ctrl+o")
        assert ui.screen == before


async def test_the_bell_rings_for_a_turn_that_ends_unwatched(user, model):
    model.script("One.", "Two.")
    async with launch(user) as ui:
        rung = []
        ui.app.bell = lambda: rung.append(len(model.requests))
        await ui.send("go")
        await ui.until(lambda: model.requests and not ui.app.chat.state.busy)
        ui.app.post_message(events.AppBlur())
        await ui.until(lambda: not ui.app.app_focus)
        ui.app.session.send(Prompt("again"))
        await ui.until(lambda: rung)
        assert rung == [2]


async def test_dragging_copies_code_without_the_margin_or_the_wrapping(user, model):
    code = f"if a:\n    b({'word, ' * 12}'{'x' * 80}')\nend"
    model.script(f"```\n{code}\n```")
    async with launch(user) as ui:
        await ui.send("go")
        x, y = await ui.place("if a:")
        await ui.loses("esc interrupts")
        await ui.pilot.mouse_down(offset=(x, y))
        _, last = await ui.place("  end")
        await ui.pilot.hover(offset=(x + 12, last))
        await ui.pilot.mouse_up(offset=(x + 12, last))
        await ui.sees("Copied")
        assert ui.app.clipboard == code
        await ui.send("/copy")
        await ui.until(lambda: ui.app.clipboard.startswith("```"))


async def test_a_long_session_resumes_at_its_end_and_scrolls_to_its_start(user, model):
    model.otherwise = lambda request: f"Answer to {request.last}."
    async with user.session() as session:
        for number in range(80):
            await turn(session, f"prompt {number}")
    async with launch(user, resume="latest") as ui:
        await ui.sees("Answer to prompt 79.")
        transcript = ui.app.chat.transcript
        assert not any("prompt 0" in line.plain for line in transcript.lines)
        await ui.press("pageup")
        await ui.sees("more lines")
        for _ in range(30):
            transcript.page(-1)
        await ui.sees("Answer to prompt 0.")
        await ui.pilot.resize_terminal(60, 20)
        await ui.sees("Answer to prompt 0.")
        await ui.press("ctrl+end")
        await ui.sees("Answer to prompt 79.")


async def test_a_schedule_fires_while_idle(user, model):
    ahead = [0]
    model.script("Ran it.")
    async with launch(user, clock=lambda: time.time() + ahead[0]) as ui:
        await ui.send("/loop 10m look around")
        await ui.sees("┃ /loop")
        ahead[0] = 610
        assert "Scheduled prompt" in await ui.sees("Ran it.")


async def test_a_heartbeat_shows_only_its_report(user, model):
    user.write(".ferrule/HEARTBEAT.md", "Check the oven.")
    user.run("trust", "--yes")
    ahead = [0]
    model.script(call("read_file", path="."), "It is on fire.")
    async with launch(user, heartbeat="1h", clock=lambda: time.time() + ahead[0]) as ui:
        await ui.app.session.started()
        ahead[0] = 3_700
        screen = await ui.sees("Heartbeat: It is on fire.")
        assert "oven" not in screen and "read_file" not in screen and screen.count("fire") == 1
