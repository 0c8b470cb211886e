import base64
import json
import shutil

import pytest

from ferrule.contracts.events import Asked
from tests.support.mcp import FakeServer, configure, tool
from tests.support.model import call, say
from tests.support.needs import need, program
from tests.support.user import turn
from tests.system.calls import act, git, play, sh, spawner_in


def edit(path, old, new):
    return call("edit_file", path=path, old_string=old, new_string=new)


@pytest.mark.parametrize("has_rg", [True, False])
async def test_tracked_files_are_searched_though_git_ignores_them(user, has_rg, tmp_path):
    user.write("lib/util.py", "def helper(): pass\n")
    user.write("lib/built.py", "helper = 1\n")
    user.write("app.py", "helper()\n")
    git(user.workspace, "init", "-q")
    git(user.workspace, "add", "lib/util.py")
    user.write(".gitignore", "lib/\n")
    if not has_rg:
        (tmp_path / "git").symlink_to(shutil.which("git"))
        user.env["PATH"] = str(tmp_path)
    (found,), _ = await play(user, call("grep_files", pattern="helper", names_only=True))
    assert found == "app.py\nlib/util.py"


async def test_a_glob_lists_ignored_files_and_links_or_says_that_it_left_them_out(user):
    user.write(".gitignore", "node_modules/\n*.log\n")
    for name in (
        "run.log",
        "main.js",
        "app/real.py",
        *(f"node_modules/l/{n}.js" for n in range(20)),
    ):
        user.write(name, "")
    (user.workspace / "app/link.py").symlink_to("real.py")
    patterns = ("node_modules/l/*.js", "*.log", "app/*.py", "*.js", "*.rs")
    results, _ = await play(user, *(call("glob_files", pattern=it) for it in patterns))
    assert results[0].count("node_modules/l/") == 20 and results[1].endswith("\nrun.log")
    assert results[2] == "app/real.py\n[Links, or ignored by git:]\napp/link.py"
    assert results[3].startswith("main.js\n[Left out: links, and files that git ignores")
    assert results[4] == "No file matches *.rs"


async def test_grep_takes_a_glob_and_context(user):
    user.write("src/a.py", "one\ntwo\nhit\nhit\nfive\nsix\n")
    user.write("src/b.js", "hit\n")
    results, _ = await play(
        user,
        call("grep_files", pattern="hit", glob="*.py", context=1),
        call("grep_files", pattern="hit", glob="!*.py"),
        call("read_file", path="src/b.js", start_line=1),
    )
    assert results[0] == "src/a.py:2- two\nsrc/a.py:3: hit\nsrc/a.py:4: hit\nsrc/a.py:5- five"
    assert results[1] == "src/b.js:1: hit"
    assert results[2].startswith("1→hit") and "no such argument: start_line" in results[2]


async def test_a_path_that_was_printed_works_in_every_tool(user):
    user.write("src/m.py", "".join(f"x{number} = 0\n" for number in range(1, 100)))
    results, _ = await play(
        user,
        call("read_file", path="src/m.py:60"),
        call("grep_files", pattern="x2 ", path="src/m.py:2: x2 = 0"),
        edit("src/m.py:2:5", "x2 = 0", "x2 = 1"),
    )
    assert results[0].startswith("40→x40") and "\n60→x60" in results[0]
    assert results[1:] == ["src/m.py:2: x2 = 0", "Edited src/m.py (783 bytes)."]


async def test_line_numbers_stay_true_after_a_line_that_fills_several_pages(user):
    user.write("long.txt", f"{'word ' * 8_000}\nsecond\n")
    pages, _ = await play(
        user, sum((call("read_file", path="long.txt", offset=n) for n in range(1, 6)), say(""))
    )
    assert pages[0].startswith("1→word") and any("2→second" in page for page in pages)


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be"])
async def test_utf16_is_read_and_stays_utf16(user, codec):
    file = user.write("a.txt", "\ufeffGrüße\r\nzwei\r\n".encode(codec))
    write = call("write_file", path="a.txt", content="Grüße\ndrei\nvier\n")
    results, _ = await play(
        user, call("read_file", path="a.txt"), edit("a.txt", "zwei", "drei"), write
    )
    assert results[0] == "1→Grüße\n2→zwei\n" and results[1].startswith("Edited")
    assert file.read_bytes() == "\ufeffGrüße\r\ndrei\r\nvier\r\n".encode(codec)


async def test_several_edits_are_all_made_or_none(user):
    file = user.write("a.txt", "one two two\n")
    first = {"old_string": "one", "new_string": "1"}
    second = {"old_string": "two", "new_string": "2"}
    (refused,), _ = await play(user, call("edit_file", path="a.txt", edits=[first, second]))
    assert "Edit 2 of 2 failed" in refused and file.read_text() == "one two two\n"
    await play(user, call("edit_file", path="a.txt", edits=[first, second | {"replace_all": True}]))
    assert file.read_text() == "1 2 2\n"


async def test_a_notebook_is_read_and_edited_as_cells(user):
    plot = {"image/png": base64.b64encode(bytes(200_000)).decode(), "text/plain": ["<Figure>"]}
    cells = [
        {"cell_type": "code", "source": ["import x\n", "plot()"], "outputs": [{"data": plot}]},
        {"cell_type": "code", "source": 'print("hi")', "outputs": [{"text": ["hi\n"]}]},
    ]
    file = user.write("n.ipynb", json.dumps({"cells": cells, "nbformat": 4}, indent=1))
    results, _ = await play(
        user, call("read_file", path="n.ipynb"), edit("n.ipynb", "import x", 'import y\nz = "1"')
    )
    assert results[0].endswith('<Figure>\n[Cell 2: code]\nprint("hi")\n[Output]\nhi\n')
    assert len(results[0]) < 200
    cells[0]["source"] = ["import y\n", 'z = "1"\n', "plot()"]
    assert json.loads(file.read_text())["cells"] == cells


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.py", "def f(): pass", "def f(: pass"),
        ("a.json", '{"a": 1}', '{"a": 1,'),
        ("a.toml", "a = 1", "a = "),
        ("a.yml", "a: !Ref b", "a: [b"),
        ("a.sh", "if true; then :; fi", "if true; then :;"),
        ("a.js", "import a from 'a'", "import a from ("),
    ],
)
async def test_only_a_syntax_error_that_a_write_brought_in_is_reported(user, name, good, bad):
    program("node")
    results, _ = await play(
        user,
        call("write_file", path=name, content=f"{good}\n"),
        edit(name, good, bad),
        edit(name, "\n", "\n\n"),
    )
    assert ["syntax error:" in it for it in results] == [False, True, False]


async def test_the_projects_own_check_gets_the_name_as_text(user):
    names = ("fine.txt", "-odd $(touch run) 'name.txt")
    calls = [call("write_file", path=it, content=it[:4]) for it in names]
    results, _ = await play(user, *calls, check_command="! grep -H odd {file}")
    assert "check" not in results[0] and f"./{names[1]}:-odd" in results[1]
    assert not (user.workspace / "run").exists()


async def test_the_shell_and_the_file_tools_share_a_temporary_folder(user, backend):
    folder = "/tmp" if backend == "bubblewrap" else "$TMPDIR"
    results, _ = await play(
        user,
        sh(f"echo out > {folder}/printed-by-a-command.txt"),
        call("read_file", path=f"{folder}/printed-by-a-command.txt"),
        call("write_file", path=f"{folder}/made-by-a-tool/s.sh", content="echo ran"),
        sh(f"sh {folder}/made-by-a-tool/s.sh"),
        perms="allow",
    )
    assert (results[1], results[3]) == ("1→out\n", "ran")


async def test_a_file_in_tmp_that_the_user_names_is_the_users_own(user, model, tmp_path):
    need(spawner_in(tmp_path).backend == "bubblewrap", "needs bubblewrap")
    model.script(call("write_file", path="/tmp/a-report-for-me.md", content=""), "ok")
    async with user.session() as session:
        events = await turn(session, "Write it to /tmp/a-report-for-me.md", ["n"])
    assert "outside the workspace" in events.of(Asked)[0].question.title


def test_a_missing_argument_that_has_a_default_gets_it(user):
    schema = {"properties": {"scale": {"type": "string", "default": "css"}}, "required": ["scale"]}
    server = FakeServer(user.home, tools=[tool("shot", inputSchema={"type": "object", **schema})])
    configure(user, web=server.entry)
    (result,), _ = act(user, call("mcp__web__shot"), env={"FERRULE_MCP_ALLOW_ANY": "1"})
    assert "css" in result


async def test_the_model_is_told_the_date_and_git_only_when_they_change(user, model):
    git(user.workspace, "init", "-q", "-b", "trunk")
    model.script("ok", "ok", "ok")
    async with user.session(clock=lambda: 1_800_014_400) as session:
        await turn(session, "one")
        await turn(session, "two")
        user.write("new.txt", "")
        await turn(session, "three")
    told = model.requests[-1].text
    assert told.count("2027-01-1") == 2 and "2027" not in model.requests[-1].system
    assert "Git branch: trunk. The tree is clean." in told and "change: ?? new.txt" in told


async def test_a_repositorys_own_program_is_not_started_for_that(user):
    user.write("a.txt", "one")
    user.write(".gitattributes", "* filter=x\n")
    git(user.workspace, "init", "-q")
    git(user.workspace, "add", "a.txt")
    for key in ("filter.x.clean", "core.fsmonitor"):
        git(user.workspace, "config", key, "touch started; cat")
    user.write("a.txt", "two")
    await play(user, call("grep_files", pattern="x"))
    assert not (user.workspace / "started").exists()


@pytest.mark.parametrize(("answer", "told"), [("2", "chose: Tabs"), (("n", "Both"), "said: Both")])
async def test_the_model_can_put_a_question(user, model, answer, told):
    asking = call("ask_user", question="Which?", options=["Spaces", "Tabs"])
    model.script(asking, "ok")
    async with user.session() as session:
        await turn(session, "go", [answer])
    assert told in model.requests[1].last and "ask_user" in model.requests[0].tools
    assert "Nobody is there" in (await play(user, asking))[0][0]
