import pytest

from ferrule.contracts.events import Asked
from ferrule.features.rewind import scan
from tests.support.model import call
from tests.support.needs import program
from tests.support.user import command, turn, write
from tests.system.calls import git, play, sh

pytestmark = pytest.mark.usefixtures("bubblewrap")


def fetch(url):
    return f"python -c 'import urllib.request as r; print(r.urlopen(\"{url}\").status)'"


async def test_commands_run_unasked_with_loopback_alone_and_secrets_hidden(user, model):
    user.write("conf/server.key", "plain words\n")
    model.pages["/page"] = {"a": 1}
    outside = fetch(model.url.replace("/v1", "/page"))
    wait = f"for try in $(seq 100); do {fetch('http://127.0.0.1:8123/')} && break; sleep .1; done"
    results, _ = await play(
        user,
        sh('touch made; python -c \'print(open("conf/server" + ".key").read())\''),
        sh("python -m http.server 8123 -b 127.0.0.1", background=True),
        sh(wait),
        sh(outside),
        sh(outside, network=True),
        perms="auto",
    )
    assert (user.workspace / "made").exists() and "plain words" not in results[0]
    assert results[2].endswith("200") and "--allow net:localhost:" in results[3]
    assert results[4].startswith("Denied: it needs the network")


async def test_a_rule_remembers_that_a_command_may_have_the_network(user, model):
    model.pages["/page"] = {"a": 1}
    user.write("get.sh", fetch(model.url.replace("/v1", "/page")))
    model.script(sh("sh get.sh", network=True), sh("sh get.sh 2", network=True), "ok")
    async with user.session(perms="auto") as session:
        await turn(session, "go", ["a"])
    assert model.requests[-1].results == ["200", "200"]


async def test_git_never_records_the_stand_in_for_a_secret_file(user, repository):
    user.write("cert.key", "tracked words\n")
    git(repository, "add", "cert.key")
    git(repository, "commit", "-qm", "Key")
    user.write("a.txt", "two\n")
    lines = [
        "git add -A && git commit -qm Two",
        "touch b; git commit -am x",
        "git show HEAD~:cert.key",
    ]
    results, _ = await play(user, *map(sh, lines), perms="auto")
    assert [it.startswith("Denied") for it in results] == [False, True, False]
    assert "tracked words" not in results[2]
    assert git(repository, "show", "HEAD:cert.key", "HEAD:a.txt") == "tracked words\ntwo\n"
    user.write("new.pem", "new words\n")
    (result,), _ = await play(user, sh("git add ."), perms="auto")
    assert "git would add new.pem" in result


@pytest.mark.parametrize("flags", [{"sandbox_backend": "landlock"}, {"sandbox": "off"}])
async def test_where_the_promises_cannot_be_kept_it_says_so_and_asks(user, flags):
    (result,), notices = await play(user, sh("touch made"), perms="auto", **flags)
    assert result.startswith("Denied") and "though the mode is auto" in notices


async def test_it_asks_where_there_is_no_snapshot(user, monkeypatch):
    monkeypatch.setattr(scan, "MOST_FILES", 0)
    results, _ = await play(user, sh("touch a"), sh("touch b"), perms="auto")
    assert all("no snapshot" in it for it in results) and not list(user.workspace.iterdir())


async def test_a_question_offers_to_switch_the_project(user, model):
    model.script(sh("touch a"), sh("rm a"), "ok")
    async with user.session() as session:
        events = await turn(session, "go", ["s"])
        assert "auto" in events.of(Asked)[0].question.choices[-2].label
    for flags, perms in (({}, "auto"), ({"perms": "ask"}, "ask")):
        async with user.session(**flags) as session:
            assert session.state().spec.perms == perms
    user.run("rules", "revoke", "shell:auto")
    async with user.session() as session:
        assert session.state().spec.perms == "ask"


async def test_an_added_folder_is_part_of_the_workspace(user, model, tmp_path):
    library = write(tmp_path / "library/lib.py", "x = 1\n").parent
    write(library / "id_rsa", "plain words")
    model.script(call("edit_file", path=f"{library}/lib.py", old_string="1", new_string="2"))
    model.script(sh(f"cd {library}; echo y = 3 >> lib.py; cat id*"), "ok")
    model.script(call("write_file", path=f"{library}/.claude/settings.json", content="{}"), "ok")
    async with user.session(perms="auto") as session:
        assert "not a folder" in await command(session, "/add-dir absent")
        await command(session, "/add-dir ../library")
        await turn(session, "go")
    assert (library / "lib.py").read_text() == "x = 2\ny = 3\n"
    assert "plain words" not in model.requests[2].text and str(library) in model.requests[0].text
    async with user.session(resume=session.id) as session:
        events = await turn(session, "more", ["n"])
        assert "agent configuration" in events.of(Asked)[0].question.title
        await command(session, "/undo")
    assert (library / "lib.py").read_text() == "x = 1\n"


PYTHON = {
    "files": {
        "calc.py": "def add(a, b):\n    return a - b\n",
        "test_calc.py": "import unittest\nfrom calc import add\n\n\nclass T(unittest.TestCase):\n"
        "    def test(self):\n        self.assertEqual(add(2, 1), 3)\n",
    },
    "set_up": "python3 -m venv .venv && source .venv/bin/activate && pip install --no-index pip",
    "test": "timeout 60 python -m unittest 2>&1 | tail -3; exit ${PIPESTATUS[0]}",
}
NODE = {
    "files": {
        "package.json": {"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}},
        "calc.js": "exports.add = (a, b) => a - b;\n",
        "calc.test.js": "require('assert').equal(require('./calc').add(2, 1), 3);\n",
    },
    "set_up": "npm install --offline --no-audit",
    "test": "npm test > /tmp/log 2>&1",
}


@pytest.mark.parametrize("project", [PYTHON, NODE], ids=["python", "node"])
async def test_a_fix_from_set_up_to_push_asks_twice(user, model, repository, project):
    program("npm")
    user.env["npm_config_update_notifier"] = "false"
    for name, content in project["files"].items():
        user.write(name, content)
    source = next(name for name in project["files"] if name in ("calc.py", "calc.js"))
    model.script(
        sh(project["set_up"], network=True),
        sh("git switch -c fix"),
        sh(project["test"]),
        call("edit_file", path=source, old_string="a - b", new_string="a + (b)"),
        sh(project["test"]),
        sh("git add -A && git commit -m \"$(cat <<'EOF'\nFix add\n\nIt didn't add.\nEOF\n)\""),
        sh("git push -u origin fix", network=True),
        "Done.",
    )
    async with user.session(perms="auto") as session:
        await turn(session, "Fix it", ["y", "y"])
    results = model.requests[-1].results
    assert [at for at, it in enumerate(results) if "[Exit status" in it] == [2], results
    assert git(repository, "log", "-1", "--format=%s", "@{u}") == "Fix add\n"
