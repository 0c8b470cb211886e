"""The file tools, spilling, redaction and undo."""

import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ferrule.contracts import events as ev
from ferrule.contracts.errors import ToolError
from ferrule.contracts.models import ModelInfo
from ferrule.features.files.edit import edit
from ferrule.features.files.read import Page, read
from ferrule.system.secrets.redact import MARK, Redactor
from tests.core.test_loop import Given
from tests.support.model import call
from tests.support.needs import program
from tests.support.user import command, turn, write

TOKEN = "ghp_" + "a1B2" * 9
KEY = (
    "-----BEGIN RSA PRIVATE KEY-----\n" + ("MIIE" * 16 + "\n") * 3 + "-----END RSA PRIVATE KEY-----"
)


@pytest.fixture
def use(user, model):
    """Makes one call in a session of its own, and gives the result that the model reads."""

    async def run(tool, /, **arguments):
        model.script(call(tool, **arguments), "ok")
        async with user.session(interactive=False) as session:
            await turn(session, "go")
        return model.requests[-1].last

    return run


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"red\r\ngreen\r\nblue", "red\ngreen", "red\nteal", b"red\r\nteal\r\nblue"),
        (b"a  \nb\t\nc", "a\nb", "x\r\ny", b"x\ny\t\nc"),
        (b"\xef\xbb\xbfa\r\n\xff\n", "a", "a\nb", b"\xef\xbb\xbfa\r\nb\r\n\xff\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\nb\r\nc\n", "b", "x\ny", b"a\nx\r\ny\r\nc\n"),
    ],
)
async def test_edits(user, use, before, old, new, after):
    path = user.write("f", before, 0o750)
    await use("edit_file", path="f", old_string=old, new_string=new)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (after, 0o750)


@given(
    st.binary(max_size=40),
    st.lists(st.text("ab é", max_size=4), max_size=3),
    st.binary(max_size=40),
    st.sampled_from(["\n", "\r\n", " \n", "\t\r\n"]),
    st.text(max_size=10),
)
def test_an_edit_changes_no_byte_outside_its_span(head, lines, tail, ending, new):
    assume(b"<" not in head + tail)
    lines = ["<", *lines, ">"]
    content = head + ending.join(lines).encode() + tail
    edited, places = edit(content, "\n".join(lines), new, replace_all=False)
    assert places == 1 and edited.startswith(head) and edited.endswith(tail)
    middle = edited[len(head) : len(edited) - len(tail)]
    assert middle.splitlines() == new.encode().splitlines()


def test_several_matches_list_their_lines_and_none_shows_the_nearest():
    content = b"x = 1\ndef total(items):\nx = 1\n"
    with pytest.raises(ToolError, match="lines 1, 3"):
        edit(content, "x = 1", "", False)
    assert edit(content, "x = 1\n", "", True) == (b"def total(items):\n", 2)
    with pytest.raises(ToolError, match=r"line 2, is:\ndef total\(items\)"):
        edit(content, "def totl(item):", "", False)


async def test_a_failed_edit_does_not_quote_a_file_that_may_not_be_read(user, use):
    user.write(".env", "PLAIN=visible")
    assert "visible" not in await use("edit_file", path=".env", old_string="PLAIN=x", new_string="")


async def test_write_makes_folders_and_keeps_a_link(user, use):
    await use("write_file", path="a/b/c.txt", content="one")
    (user.workspace / "link").symlink_to("a/b/c.txt")
    await use("edit_file", path="link", old_string="one", new_string="two")
    assert (user.workspace / "a/b/c.txt").read_text() == "two"
    assert (user.workspace / "link").is_symlink()


async def test_read_pages_lists_and_refuses_binary(user, use):
    user.write("d/a.txt", "\ufeff1\r\n2\r\n3\r\n")
    user.write("d/sub/b.bin", b"\0\1")
    assert await use("read_file", path="d/a.txt", offset=2) == "2→2\n3→3\n"
    assert "3 lines" in await use("read_file", path="d/a.txt", offset=9)
    assert await use("read_file", path="d") == "a.txt\nsub/\n"
    assert "binary" in await use("read_file", path="d/sub/b.bin")


async def test_an_invented_path_gets_real_ones_and_no_question(user, use):
    user.write("docs/notes.txt", "")
    assert "Did you mean: docs/notes.txt" in await use("read_file", path="/home/nobody/notes.txt")
    assert "relative" in await use("write_file", path="/home/nobody/new.txt", content="")


@pytest.mark.parametrize("with_rg", [True, False])
async def test_searches_honour_gitignore_and_skip_secrets(user, use, with_rg):
    user.env["PATH"] = program("rg").removesuffix("/rg") if with_rg else "/nonexistent"
    user.write(".gitignore", "build/\n*.log\n")
    user.write("src/.gitignore", "!keep.log\n")
    for name in ("src/a.py", "src/keep.log", "b.py", "build/c.py", "d.log", ".env", ".git/e.py"):
        user.write(name, "first\r\n-needle here\r\n")
    listed = await use("glob_files", pattern="*.{py,log}")
    assert listed == "b.py\nsrc/a.py\nsrc/keep.log\n[Links, or ignored by git:]\nbuild/c.py\nd.log"
    found = await use("grep_files", pattern="-nee+dle")
    assert sorted(found.splitlines()) == [
        f"{name}:2: -needle here" for name in ("b.py", "src/a.py", "src/keep.log")
    ]
    loosely = await use("grep_files", pattern="NEEDLE")
    assert loosely.splitlines()[0] == "No line matches NEEDLE exactly. Ignoring case:"
    assert sorted(loosely.splitlines()[1:]) == sorted(found.splitlines())
    assert "not a valid regular expression" in await use("grep_files", pattern="(")


async def test_a_huge_one_line_result_is_saved_and_can_be_searched_and_paged(user, model):
    async def work():
        return "HEAD" + "x" * 1_500_000 + " answer=417 " + "y" * 1_500_000 + "TAIL"

    def saved(seen):
        return re.search(r"saved in (\S+)", seen.results[0])[1]

    model.script(
        call("work"),
        lambda seen: call("grep_files", pattern="answer=", path=saved(seen)),
        lambda seen: call("read_file", path=saved(seen), offset=3),
        "ok",
    )
    async with user.session(interactive=False) as session:
        session.context.extensions.append(Given(work))
        await turn(session, "go")
    preview, found, page = model.requests[-1].results
    assert preview.startswith("HEAD") and preview.endswith("TAIL") and len(preview) < 50_000
    assert "answer=417" in found and len(found) < 1_000
    assert page.startswith("1→xxx") and page.endswith("offset=4.]")


async def test_secrets_reach_neither_the_model_nor_the_journal(user, model):
    user.write("a.py", f"t = '{TOKEN}'\n{KEY}\nd = 'hunter2-hunter2'\npassword=get_password()\n")
    model.script(call("read_file", path="a.py") + call("read_file", path="a.py", offset=3), "ok")
    async with user.session(env={"DB_PASSWORD": "hunter2-hunter2"}) as session:
        await turn(session, f"my token is\n{TOKEN}")
    stored = next(user.state_dir.rglob("*.jsonl")).read_text()
    for text in ("".join(model.requests[1].results), stored):
        assert not any(secret in text for secret in (TOKEN, "MIIE", "hunter2"))
        assert "password=get_password()" in text


def test_ordinary_text_is_not_redacted():
    text = "task-0123456789-0123456789-abc sk-learn is a library; SSH_KEY=/home/a/key"
    assert Redactor({"SSH_KEY": "/home/a/key", "KEY": "a"})(text) == text


async def test_a_write_may_not_replace_a_real_value_by_its_mark(user, use):
    path = user.write("a.py", f"t = '{TOKEN}'\n")
    assert "Refused" in await use("write_file", path="a.py", content=f"t = '{MARK}'\nu = 1\n")
    assert TOKEN in path.read_text()
    assert "Created" in await use("write_file", path="doc.md", content=f"It shows {MARK}.")


async def test_undo_restores_the_last_turn_unless_a_file_has_changed_since(user, model):
    old, mine = user.write("old", b"one\r\n"), user.write("mine", "mine")
    model.script(
        call("write_file", path="earlier", content=""),
        "ok",
        call("edit_file", path="old", old_string="one", new_string="two")
        + call("edit_file", path="old", old_string="two", new_string="three")
        + call("write_file", path="new", content="x")
        + call("edit_file", path="mine", old_string="mine", new_string="theirs"),
        "ok",
        "ok",
    )
    async with user.session() as session:
        await turn(session, "first")
        events = await turn(session, "second")
    assert "+two" in events.of(ev.ToolFinished)[0].blocks[0].diff
    write(mine, "mine again")
    async with user.session(resume=session.id) as session:
        assert "Kept mine" in await command(session, "/undo")
        await turn(session, "third")
    assert (old.read_bytes(), mine.read_text()) == (b"one\r\n", "mine again")
    assert sorted(path.name for path in user.workspace.iterdir()) == ["earlier", "mine", "old"]
    assert "Restored old" in model.requests[-1].last


async def test_a_write_that_cannot_be_meant_says_why(user, use):
    user.write("a", "")
    assert "names a folder" in await use("write_file", path="new/", content="")
    assert "is a file" in await use("write_file", path="a/b/c", content="")
    assert [path.name for path in user.workspace.iterdir()] == ["a"]


async def test_an_image_is_known_by_its_content_and_not_its_name(tmp_path):
    async def opened(content):
        page = Page(1, None, ModelInfo("m", 32_768, "lean", images=True))
        return await read(write(tmp_path / "a.png", content), "a.png", page, Redactor({}), len)

    assert (await opened(b"\xff\xd8\xff\xe0\0")).images[0].media_type == "image/jpeg"
    assert (await opened(b"\x89PNG\r\n\x1a\n\0")).images[0].media_type == "image/png"
    pointer = await opened("oid sha256:1\n")
    assert (pointer.text, pointer.images) == ("1→oid sha256:1\n", ())
