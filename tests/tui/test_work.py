"""Work under way: live output, waiting prompts, subagents, and leaving in mid-turn."""

import threading

import pytest

from tests.support.model import Reply, call, say
from tests.tui.pilot import launch

PRINTS = "seq 7001 7020; sleep 60"


@pytest.mark.parametrize("typed", ["go", f"!{PRINTS}"])
async def test_a_commands_last_lines_show_as_they_come_and_stay(user, model, typed):
    if typed == "go":
        model.script(call("run_shell", command=PRINTS))
    async with launch(user, perms="yolo") as ui:
        await ui.send(typed)
        assert "esc interrupts" in await ui.sees("7019")
        await ui.press("escape")
        screen = await ui.loses("esc interrupts")
        assert screen.count("7019") == 1 and screen.count("sleep 60") <= 1


async def test_a_failed_command_shows_what_a_terminal_would(user, model):
    user.write("out", "\x1b[31mFAILED\x1b[0m\n10%\r50%\r100%\n")
    model.script(call("run_shell", command="cat out; exit 1"), "Done.")
    async with launch(user, perms="yolo") as ui:
        await ui.send("go")
        screen = await ui.sees("Done.")
        assert "│ FAILED" in screen and "│ 100%" in screen and "50%" not in screen


async def test_up_takes_a_waiting_message_back_and_escape_sends_none(user, model):
    hold = threading.Event()
    model.script(say("One", hold=hold))
    async with launch(user) as ui:
        await ui.send("go")
        await ui.sees("One")
        await ui.send("first\rsecond\rthird")
        await ui.sees("queued: third")
        await ui.press("up")
        await ui.loses("queued: third")
        assert ui.editor.text == "third"
        await ui.press("escape")
        assert "not sent" not in await ui.sees("Interrupted.")
        hold.set()
        assert ui.editor.text == "first\nsecond\nthird"
        assert ui.app.session.state().idle and len(model.requests) == 1


async def test_clear_during_a_turn_says_how_to_go_back(user, model):
    hold = threading.Event()
    model.script(say("Half an answer", hold=hold), say("Drafted.").because("a new session"))
    async with launch(user) as ui:
        await ui.send("go")
        await ui.sees("Half an answer")
        back = f"/resume {ui.app.session.id[-6:]}"
        await ui.send("/clear")
        assert "Half an answer" not in await ui.sees(back)
        hold.set()
        await ui.send(back)
        await ui.sees("Half an answer")
        await ui.send("/clear")
        assert "was stopped" not in await ui.loses("Half an answer")
        await ui.send("/status")
        await ui.sees("perms ask, gate 2")
        await ui.send("/init")
        await ui.sees("┃ /init")
        await ui.sees("Drafted.")
        await ui.send("/exit")
        await ui.until(lambda: ui.app.return_code == 0)


async def test_compacting_shows_progress_and_can_be_stopped(user, model):
    hold = threading.Event()
    model.script("Hello.", say("In short", hold=hold).because("a summary"))
    model.script(say("Still here.").because("nothing was summarised"))
    async with launch(user) as ui:
        await ui.send("the first prompt")
        await ui.sees("Hello.")
        await ui.send("/compact")
        await ui.sees("Summarising the conversation: ")
        await ui.press("escape")
        assert "Summarising" not in await ui.sees("Interrupted.")
        hold.set()
        await ui.send("go on")
        await ui.sees("Still here.")
    assert "the first prompt" in model.requests[-1].text
    assert "In short" not in model.requests[-1].text


async def test_a_broken_off_answer_stays_while_it_is_tried_again(user, model):
    refused = Reply(status=400, body={"error": {"message": "bad day"}})
    again, hold = threading.Event(), threading.Event()

    def second(request):
        again.set()
        hold.wait(30)
        return refused

    model.script(say("Half an answer", drop=True), second)
    async with launch(user) as ui:
        await ui.send("go")
        await ui.until(again.is_set)
        await ui.pilot.pause(0.2)
        assert "Half an answer" in ui.screen
        hold.set()
        assert (await ui.sees("bad day")).count("Half an answer") == 1


async def test_a_subagent_is_named_when_it_asks_and_its_calls_unfold(user, model):
    task = call("task", prompt="Make it.", description="maker")
    first = call("read_file", path=".").because("a subagent")
    model.script(task, first, call("run_shell", command="touch made"), "It is made.")
    model.script(say("Done.").because("the parent"))
    async with launch(user) as ui:
        await ui.send("go")
        assert "│ ✓ read_file ." in await ui.asked("Subagent “maker” asks")
        await ui.type("y")
        screen = await ui.sees("Done.")
        assert "task maker  2 calls" in screen and "touch made" not in screen
        await ui.press("ctrl+o")
        assert "It is made." in await ui.sees("│ ✓ run_shell touch made")


async def test_leaving_the_sandbox_is_a_question_or_names_the_command(user, model):
    leave = call("run_shell", command="true", unsandboxed=True)
    model.script(leave, "One.", leave, "Two.")
    async with launch(user) as ui:
        await ui.send("go")
        await ui.asked("$ true")
        await ui.type("n")
        await ui.sees("One.")
        await ui.send("/gate 2\ragain")
        screen = await ui.sees("Two.")
        assert "/gate 3" in screen and "--gate" not in screen


async def test_like_calls_are_one_row_and_a_command_shows_its_diff(user, model):
    for number in range(25):
        user.write(f"{number}.txt", f"text {number}\n")
    reads = [call("read_file", path=f"{number}.txt") for number in range(25)]
    change = call("run_shell", command="echo other | tr a-z A-Z > 0.txt")
    model.script(reads[0], sum(reads[2:], reads[1]), change, "Done.")
    async with launch(user, perms="yolo", size=(80, 60)) as ui:
        await ui.send("go")
        screen = await ui.sees("Done.")
        assert screen.count("read_file") == 1 and "OTHER" in screen
        await ui.click("25 calls")
        assert "text 24" not in await ui.sees("read_file 24.txt")
