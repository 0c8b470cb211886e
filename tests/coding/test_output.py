import asyncio
import base64
import random

import pytest

from ferrule.app import Host
from ferrule.contracts.events import Notice, ToolOutput
from ferrule.contracts.operations import Interrupt
from ferrule.features.shell.screen import Screen
from tests.support.user import command, turn, write
from tests.system.calls import play, sh

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg"
    "=="
)


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("".join(f"\r\x1b[32m{n}%\x1b[0m\x1b[K" for n in range(500, 0, -1)) + "\n", "1%\n"),
        ("a: 1\nb: 1\n\x1b[2A\x1b[2Ka: é\n\x1b[2Kb: 2\n", "a: é\nb: 2\n"),
        ("one\r\ntwo\r\n", "one\ntwo\n"),
        ("spin |\b/\b-", "spin -"),
        ("\x1b]8;;http://a\x1b\\link\x1b]8;;\x07 \x1b[?25l\x1b(Bend", "link end"),
        ("12345\rab", "ab345"),
        ("line\n" * 1_000, "line\n" * 1_000),
    ],
    ids=range(7),
)
def test_output_is_what_a_terminal_would_finally_show_however_it_is_cut(printed, shown):
    draw = random.Random(1)
    for _ in range(20):
        screen, data, text = Screen(), printed.encode(), ""
        while data:
            size = draw.choice([1, 3, 50, 10_000])
            text, data = text + screen.feed(data[:size]), data[size:]
        assert text + screen.feed(b"") == shown


async def test_output_is_shown_as_it_comes_and_kept_after_an_interrupt(user, model):
    user.env["SOME_TOKEN"] = "Zq81xVb27Lmw"
    model.script(sh("printf '\\033[1m3 passed\\033[0m %s\\n' $SOME_TOKEN; sleep 60"), "ok")
    async with user.session(perms="allow") as session:
        running = asyncio.create_task(turn(session, "go"))
        async for event in session.events():
            if isinstance(event, ToolOutput):
                break
        session.send(Interrupt())
        await running
        await turn(session, "and?")
    assert event.text == "3 passed [REDACTED]"
    assert model.requests[1].results[0].startswith("3 passed [REDACTED]\nThis call was interrupted")


async def test_the_model_is_told_that_cd_does_not_last(user):
    user.write("api/a", "")
    results, _ = await play(user, sh("cd api"), sh("cd api && ls"), perms="allow")
    assert "cd does not last" in results[0] and results[1] == "a"


async def test_a_command_typed_at_the_terminal_runs_as_in_the_users_shell(user, backend):
    file = write(user.home / "notes", "private words")
    for at_terminal in (True, False):
        async with Host(at_terminal=at_terminal) as host:
            session = await host.open(user.config({"SHELL": "/bin/sh"}))
            shown = await command(session, f"!cat {file}; echo $0")
        assert ("private words/bin/sh" in shown) == at_terminal


async def test_an_at_sign_attaches_a_file_a_folder_or_an_image_under_the_read_rules(user, model):
    user.write("src/m.py", "x = 417\n")
    user.write("my shot.png", base64.b64decode(PIXEL))
    user.write(".env", "plain words\n")
    write(user.config_dir / "model_profiles.json", {"profiles": [{"match": "*", "images": True}]})
    model.script("ok")
    async with user.session(interactive=False) as session:
        prompt = 'Explain @src/m.py, @src and @"my shot.png" to me@src, not @alice or @.env.'
        events = await turn(session, prompt)
    (request,) = model.requests
    assert "x = 417" in request.last and "from src:]\nm.py" in request.last
    assert request.last.count("[Attached") == 4 and "plain words" not in request.last
    assert "image_url" in str(request) and "@.env is not attached" in events.of(Notice)[0].text
