"""The installed command in tmux, at 80 by 24."""

import os
import re
import signal
import sys

import pytest

from tests.support.model import call
from tests.support.needs import eventually
from tests.support.user import FERRULE, write
from tests.tui.terminal import Terminal


def test_a_whole_job_and_a_normal_exit(user, model):
    model.script(call("run_shell", command="touch made"), "Made \x1b]0;title\x07 it.")
    with Terminal(user) as terminal:
        terminal.sees("% of")
        terminal.paste("!one\ntwo")
        terminal.send(" three")
        terminal.sees("to answer:")
        terminal.type("actually")
        terminal.sees("❯ actually")
        assert not (user.workspace / "made").exists()
        terminal.press("C-c", "Tab")
        terminal.sees("tab to write here")
        terminal.type("y")
        terminal.sees(r"Made \x1b]0;title\x07 it.")
        terminal.paste("a line\n" * 150_000)
        terminal.sees("[paste 1: 150,001 lines]")
        terminal.press("C-c")
        terminal.sees("Ask for anything")
        terminal.send("/quit")
        assert "ferrule --resume" in terminal.sees("exit 0.")
        assert terminal.restored
    assert model.requests[0].last == "!one\ntwo three" and (user.workspace / "made").exists()


def test_plan_edit_approve_and_rewind_by_a_real_terminals_keys(user, model):
    notes = user.write("a.txt", "old\n")
    edit = call("edit_file", path="a.txt", old_string="old", new_string="new")
    model.script(call("read_file", path="a.txt"), "1. Edit it", edit)
    model.script(call("run_shell", command="touch made"), "All done.")
    with Terminal(user) as terminal:
        terminal.sees("% of")
        terminal.press("BTab", "BTab")
        terminal.sees("plan: nothing changes")
        terminal.send("renew it")
        for question in ("Go on with this plan?", "$ touch made"):
            terminal.sees(question)
            terminal.press("Tab", "Down", "Enter")
        terminal.sees("All done.")
        terminal.sees("Ask for anything")
        assert notes.read_text() == "new\n"
        terminal.press("Escape", "Escape")
        assert "+ new" in terminal.sees("Removes made.")
        terminal.press("Enter")
        terminal.sees("What goes back?")
        terminal.press("Enter")
        terminal.sees("❯ Carry out the plan.\n")
        terminal.press("C-r")
        terminal.send("new")
        terminal.sees("❯ renew it\n ─")
    assert notes.read_text() == "old\n" and not (user.workspace / "made").exists()


def test_a_prompt_as_an_argument_and_a_bare_resume_open_it(user, model):
    model.script("Hello there.")
    with Terminal(user, "say hello") as terminal:
        terminal.sees("Hello there.")
        terminal.sees("Ask for anything")
        terminal.send("/exit")
        terminal.sees("exit 0.")
    with Terminal(user, "--resume") as terminal:
        terminal.sees("❯ say hello")
        terminal.press("Enter")
        terminal.sees("Hello there.")


def test_the_users_editor_gets_the_draft_and_ctrl_z_suspends(user):
    script = 'printf "Add: "; read -r more; [ "$more" ] && printf " %s\\r\\n" "$more" >>"$2"'
    editor = write(user.home / "my editor", f"#!/bin/sh\n{script}\n", 0o755)
    env = {"EDITOR": f"'{editor}' --wait", "VISUAL": None, "PS1": "shell> "}
    with Terminal(user, "--norc", env=env, command="bash") as terminal:
        terminal.sees("shell>")
        terminal.send(str(FERRULE))
        terminal.sees("% of")
        terminal.type("one")
        for keys, more, shown in (
            (["C-g"], "two", "❯ one two"),
            (["C-x", "C-e"], "three", "❯ one two three"),
            (["C-g"], "", "The text is unchanged"),
        ):
            asked = terminal.tmux("capture-pane", "-p", "-a", "-q").count("Add:")
            terminal.press(*keys)
            eventually(lambda asked=asked: terminal.screen.count("Add:") > asked)
            terminal.send(more)
            terminal.sees(shown)
        terminal.press("C-z")
        terminal.sees("Stopped")
        terminal.send("fg")
        terminal.sees("❯ one two three")
        terminal.type(" four")
        terminal.sees("❯ one two three four")


def test_sigterm_restores_the_terminal_and_keeps_the_draft(user):
    with Terminal(user) as terminal:
        terminal.sees("% of")
        terminal.type("half a thought")
        terminal.sees("half a thought")
        os.kill(terminal.pid, signal.SIGTERM)
        terminal.sees("exit 143.")
        assert terminal.restored
    assert "half a thought" in next(user.state_dir.glob("history/*.json")).read_text()


def test_a_closed_terminal_ends_the_process(user):
    with Terminal(user) as terminal:
        terminal.sees("% of")
        pid = terminal.pid
    eventually(lambda: os.popen(f"ps -o state= -p {pid}").read().strip() in ("", "Z"))


def test_a_users_error_is_one_line(user):
    with Terminal(user, "--resume", "nothing") as terminal:
        assert "error: There is no session 'nothing'" in terminal.sees("exit 2.")
        assert terminal.restored


def test_a_bug_restores_the_terminal_and_shows_no_variables(user):
    broken = "import ferrule.cli, ferrule.tui.status as s; s.status_line = None; ferrule.cli.main()"
    with Terminal(user, "-c", broken, command=sys.executable) as terminal:
        screen = terminal.sees("exit 1.")
        assert "Ferrule hit a bug" in screen and "Traceback" not in screen and terminal.restored
    assert "Traceback" in (user.state_dir / "logs/last-error.txt").read_text()


@pytest.mark.parametrize("no_color", [None, "1"])
def test_only_the_terminals_own_colours_are_used(user, no_color):
    with Terminal(user, env={"NO_COLOR": no_color, "COLORTERM": "truecolor"}) as terminal:
        terminal.sees("% of")
        cells = terminal.tmux("capture-pane", "-p", "-e")
    codes = {int(code) for it in re.findall(r"\x1b\[([\d;]+)m", cells) for code in it.split(";")}
    assert not codes & {38, *range(40, 49)}
    assert bool(codes & set(range(30, 38))) != bool(no_color)
