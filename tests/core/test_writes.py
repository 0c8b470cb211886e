"""A write destroys nothing unseen, and changes nothing but the text."""

import errno
import os
import subprocess
import sys

import pytest

from ferrule.features.files.layout import laid_out_like
from ferrule.system.disk import drafts
from ferrule.system.disk.files import write_atomic
from ferrule.system.disk.updates import update
from ferrule.system.secrets.redact import MARK
from tests.support.model import call, say
from tests.support.user import command, turn

TOKEN = "ghp_" + "a1B2" * 9


def reads(**more):
    return call("read_file", path="plan.md", **more)


def writes(content="new\n", path="plan.md"):
    return call("write_file", path=path, content=content)


def edits(old, new):
    return call("edit_file", path="plan.md", old_string=old, new_string=new)


@pytest.fixture
def plan(user):
    return user.write("plan.md", "one\ntwo\nthree\n")


@pytest.fixture
def last_result(user, model):
    async def run(*replies):
        model.script(*replies, "ok")
        async with user.session(interactive=False) as session:
            await turn(session, "go")
        return model.requests[-1].results[-1]

    return run


@pytest.mark.parametrize(
    ("replies", "result"),
    [
        ([writes()], "Read it with read_file first"),
        ([reads() + writes()], "Read it with read_file first"),
        ([edits("one", "1"), writes()], "Read it with read_file first"),
        ([reads(limit=1), writes()], "offset=2"),
        ([reads(offset=2), writes()], "offset=1"),
        ([reads(limit=1), reads(offset=3), writes()], "offset=2"),
        ([reads(offset=2), reads(limit=1), writes()], "Wrote"),
        ([reads(), edits("one", "1") + writes("x") + writes()], "Wrote"),
    ],
)
async def test_only_what_was_seen_is_replaced(plan, last_result, replies, result):
    assert result in await last_result(*replies)
    assert (plan.read_text() == "new\n") == (result == "Wrote")


async def test_a_change_since_the_read_is_shown_also_after_a_resume(user, model, plan):
    model.script(reads(), "ok", edits("one", "1"), writes(), reads(), writes(), "ok")
    async with user.session() as session:
        await turn(session, "read")
    plan.write_text(f"one\ntwo\nthree\nmine {TOKEN}\n")
    async with user.session(resume=session.id) as session:
        await turn(session, "write")
    _, _, changed, _, hidden = model.requests[-1].results
    assert "has changed since" in changed and f"+mine {MARK}" in changed and "two" not in changed
    assert "line 4" in hidden and TOKEN in plan.read_text()


async def test_a_resume_keeps_what_was_seen_and_a_compaction_drops_it(user, model, plan):
    model.script(reads(), "ok", writes("second " * 300), "ok")
    async with user.session() as session:
        await turn(session, "read")
    async with user.session(resume=session.id) as session:
        await turn(session, "write")
        model.script(say("Summary.").because("summary"), writes().because("compacted"), "ok")
        await command(session, "/compact")
        await turn(session, "again")
    assert plan.read_text() == "second " * 300 and "Refused" in model.requests[-1].last


@pytest.mark.parametrize(
    "attempt",
    [
        writes(f'{{"t": "{MARK}"}}', "copy.json"),
        edits("u = 1", f"u = '{MARK}'"),
        writes(f"t = '{MARK}'\nu = 2\n"),
        writes("t = 'changeme'\nu = 2\n"),
    ],
)
async def test_nothing_takes_the_place_of_a_hidden_value(user, plan, last_result, attempt):
    plan.write_text(text := f"t = '{TOKEN}'\nu = 1\n")
    assert "Refused" in await last_result(reads(), attempt)
    assert plan.read_text() == text and list(user.workspace.iterdir()) == [plan]


async def test_a_file_that_really_holds_the_mark_may_get_another(plan, last_result):
    plan.write_text(f"It shows {MARK}.\n")
    assert "Edited" in await last_result(reads(), edits("shows", f"shows {MARK} or"))


@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", b"x\ny\r\n", b"\xef\xbb\xbfx\r\ny\r\n"),
        (b"\xef\xbb\xbfa", b"\xef\xbb\xbfx\r\n", b"\xef\xbb\xbfx\r\n"),
        (b"a\rb\r", b"x\ny", b"x\ry"),
        (b"a\r\nb\nc\r\n", b"new\nb\nc\n", b"new\r\nb\nc\r\n"),
        (b"", b"a\r\nb\n", b"a\r\nb\n"),
    ],
)
def test_layout(before, text, after):
    assert laid_out_like(before, text) == after


@pytest.mark.parametrize("linked", [False, True])
async def test_all_but_the_text_is_kept(user, plan, last_result, linked):
    plan.write_bytes(b"\xef\xbb\xbfa long line\r\n")
    if os.geteuid() == 0:
        os.chown(plan, 1234, 5678)
    plan.chmod(0o4750)
    names = [plan, plan.with_name("twin")] if linked else [plan]
    if linked:
        names[1].hardlink_to(plan)
    before = plan.stat()
    await last_result(reads(), writes("b\n"), edits("b", "c\nd"))
    assert {it.read_bytes() for it in names} == {b"\xef\xbb\xbfc\r\nd\r\n"}
    for field in ("st_mode", "st_uid", "st_gid", "st_nlink"):
        assert getattr(plan.stat(), field) == getattr(before, field)
    assert sorted(user.workspace.iterdir()) == names


@pytest.mark.parametrize("nameless", [True, False])
def test_a_failed_write_leaves_the_file_and_no_draft(plan, monkeypatch, nameless):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    if not nameless:
        monkeypatch.setattr(drafts, "_open_nameless", lambda *_: None)
    write_atomic(plan, b"first")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomic(plan, b"second")
    assert plan.read_text() == "first" and list(plan.parent.iterdir()) == [plan]


@pytest.mark.parametrize("name", ["plan.md", "new.md"])
async def test_a_program_that_takes_no_lock_is_not_overwritten(plan, name):
    path = plan.with_name(name)

    def change(before):
        if before != b"theirs":
            path.write_text("theirs")
        return (before or b"") + b" ours"

    await update(path, change)
    assert path.read_text() == "theirs ours"


APPENDER = """
import asyncio, pathlib, sys
from ferrule.system.disk.updates import update
for _ in range(40):
    asyncio.run(update(pathlib.Path(sys.argv[1]), lambda it: (it or b"") + b"x"))
"""


def test_the_changes_of_four_processes_are_all_kept(tmp_path):
    path = tmp_path / "shared"
    writers = [subprocess.Popen([sys.executable, "-c", APPENDER, path]) for _ in range(4)]
    assert [it.wait(60) for it in writers] == [0] * 4
    assert path.read_text() == "x" * 160
