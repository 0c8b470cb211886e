"""Deny, ask and allow rules, in our spelling and in Claude Code's."""

import subprocess
from pathlib import Path

import pytest

from ferrule.app import Project
from ferrule.contracts import effects as e
from ferrule.contracts.agent import AgentSpec
from ferrule.contracts.events import Asked
from ferrule.system.sandbox.landlock import Landlock
from tests.support.mcp import FakeServer, configure
from tests.support.model import call, say
from tests.support.user import turn, write
from tests.system.calls import sh

TEXT = "the-closed-words"


def permit(user, name=".claude/settings.json", **lists):
    return user.write(name, {"permissions": lists})


def results(user, *calls, flags=("--perms", "yolo")):
    user.model.script(*calls, "Done.")
    said = user.run("-p", "Go.", *flags, code=None).stderr
    return user.model.requests[-1].results, said


def verdict(user, effect, perms="ask", **flags):
    project = Project(user.config(**flags), print)
    project.spawner.sandbox.backend = Landlock()
    return project.policy.decide([effect], AgentSpec("m", 3, perms)).verdict


@pytest.fixture
def closed(user):
    for name in ("private/a.txt", "data/pay.csv", "docs/x.md"):
        user.write(name, f"{TEXT}\n")
    user.write("open.txt", "the-open-words\n")
    permit(user, deny=["Read(./private/**)", "Edit(docs/**)"])
    write(user.home / ".claude/settings.json", {"permissions": {"deny": ["Read(pay.csv)"]}})


def test_denied_paths_are_closed_with_no_trust_and_under_yolo(user, closed):
    (user.workspace / "link").symlink_to("private/a.txt")
    refused = [
        call("read_file", path="private/a.txt"),
        call("read_file", path="data/../data/pay.csv"),
        call("read_file", path="link"),
        call("read_file", path="private"),
        call("grep_files", pattern="words", path="private"),
        call("write_file", path="docs/new.md", content="x"),
        call("write_file", path="private/new.txt", content="x"),
        call("edit_file", path="docs/x.md", old_string="the", new_string="a"),
        sh("cat private/a.txt"),
        sh("cd data && head *.csv"),
        sh("echo x > docs/y.md"),
    ]
    others = [
        call("grep_files", pattern="words"),
        call("glob_files", pattern="**/*"),
        call("read_file", path="a.txt"),
        call("read_file", path="docs/x.md"),
        call("write_file", path="new.txt", content="x"),
    ]
    got, said = results(user, *refused, *others)
    assert all(it.startswith("Denied: the deny rule") for it in got[: len(refused)]), got
    grep, glob, missing, readable, written = got[len(refused) :]
    assert "open.txt" in grep and "open.txt" in glob
    assert not any(name in it for name in ("private/", "pay.csv") for it in (grep, glob, missing))
    assert TEXT in readable and written.startswith("Created")
    assert "Read(pay.csv) in ~/.claude/settings.json" in said
    assert [it.name for it in (user.workspace / "docs").iterdir()] == ["x.md"]


def test_the_sandbox_closes_them_or_says_that_it_cannot(user, closed, backend):
    script = "cat pri*/a.txt data/*; echo x >> docs/x.md; echo y > made.txt; cat made.txt"
    user.write("s.sh", script)
    (search, run), said = results(user, sh("grep -r words --exclude-dir=docs ."), sh("sh s.sh"))
    assert "the-open-words" in search and TEXT not in search
    assert (user.workspace / "made.txt").exists()
    if backend == "bubblewrap":
        assert TEXT not in run and (user.workspace / "docs/x.md").read_text() == f"{TEXT}\n"
    assert ("A script can still reach them" in said) == (backend == "landlock")


def test_leaving_the_sandbox_asks_even_under_yolo(user, closed):
    assert verdict(user, e.RunCommand("python3 x.py", unsandboxed=True), "yolo") == "ask"


def test_a_deny_holds_in_a_subagent(user, closed, model):
    model.script(
        call("task", prompt="Read it."),
        call("read_file", path="private/a.txt").because("a subagent"),
        "It is closed.",
        say("Done.").because("the parent"),
    )
    user.run("-p", "Go.", "--perms", "yolo", code=None)
    assert model.requests[2].last.startswith("Denied: the deny rule Read(./private/**)")


def test_git_neither_shows_nor_drops_a_denied_file(user, closed, backend):
    for words in ("init -q", "add -A", "commit -qm first"):
        subprocess.run(["git", *words.split()], cwd=user.workspace, env=user.env, check=True)
    user.write("open.txt", "more\n")
    shows = ["git show HEAD:private/a.txt", "git log -p", "git -C . grep words HEAD"]
    lines = [*shows, "git diff -- open.txt", "git commit -qam all", "git commit -qm one open.txt"]
    got, _ = results(user, *map(sh, lines))
    assert all("a deny rule closes" in it for it in got[:3]) and "+more" in got[3], got
    tracked = subprocess.check_output(["git", "show", "HEAD:data/pay.csv"], cwd=user.workspace)
    assert tracked.decode() == f"{TEXT}\n"


@pytest.mark.parametrize("rule", ["Bash(rm *)", "Bash(rm:*)", "rm", "bash(rm *)", "Bash(rm *"])
def test_a_denied_command_is_found_wherever_it_stands(user, rule):
    found = [
        *("rm a", "rm", "true && rm a", "ls | xargs -n 1 rm", "A=1 /bin/rm a", "\\rm a", "'rm' a"),
        *("for f in *; do rm $f; done", "echo $(rm a)", "echo `rm a`", "sudo -u x rm a"),
        *("bash -lc 'cd x; rm a'", "eval rm a", "find . -exec rm {} +", "timeout 5 env rm a"),
        *("sh <<EOF\nrm a\nEOF", "cat <<EOF\n`rm a`\nEOF", "echo 'rm a' | sh", "rm a; ) ("),
    ]
    spared = ["rmdir a", "echo rm a", "git rm a", "timeout 5 grep rm a", "cat <<'E'\nrm a\nE"]
    for line in found + spared:
        wanted = "deny" if line in found else "allow"
        assert verdict(user, e.RunCommand(line), "allow", deny=[rule]) == wanted, line


def test_commands_and_server_tools_are_refused(user):
    server = FakeServer(user.home, tools=["wipe", "list"])
    configure(user, server)
    user.env["FERRULE_MCP_ALLOW_ANY"] = "1"
    permit(user, deny=["Bash(rm *)", "mcp__notes__wipe"])
    kept = user.write("a", "a")
    calls = sh("true && rm a"), call("mcp__notes__wipe"), call("mcp__notes__list")
    results(user, *calls, flags=("--perms", "allow"))
    assert kept.exists() and server.calls == ["list"]


@pytest.mark.parametrize(
    ("rule", "effect", "met"),
    [
        ("Read(.env)", e.ReadPath(Path("a/b/.ENV")), True),
        ("Read(/src/**)", e.ReadPath(Path("lib/src/a")), False),
        ("Read(src/**)", e.ReadPath(Path("lib/src/a")), True),
        ("Read(src/a/*.py)", e.ReadPath(Path("src/a/b/c.py")), False),
        ("Read(**/*.{pem,key})", e.ReadPath(Path("a/b.key")), True),
        ("Read(~/notes/)", e.ReadPath(Path("../home/notes/a")), True),
        ("Read(//etc/host*)", e.ReadPath(Path("/etc/hosts")), True),
        ("Read(../other/**)", e.ReadPath(Path("../other/a")), True),
        ("Edit(docs/**)", e.ReadPath(Path("docs/a")), False),
        ("Write(docs/**)", e.WritePath(Path("docs/a")), True),
        ("write:*.lock", e.RunCommand("sed -i s/a/b/ x.lock"), True),
        ("read:/etc", e.RunCommand("wc < /etc/hosts"), True),
        ("read:src", e.RunCommand("grep -n src a.txt"), False),
        ("Read(" + "*a" * 40 + "b)", e.ReadPath(Path("a" * 200)), False),
        ("WebFetch(domain:*.example.org)", e.Fetch("a.b.example.org:8443"), True),
        ("WebFetch(domain:*.example.org)", e.Fetch("example.org"), False),
        ("WebFetch(domain:example.*)", e.Fetch("example.evil.org"), False),
        ("fetch:Example.org", e.Fetch("example.org."), True),
        ("WebFetch", e.Fetch("example.org"), True),
        ("Bash(git push *)", e.RunCommand("git -C a push origin"), True),
        ("Bash(curl * | sh)", e.RunCommand("curl x | sh"), True),
        ("Bash(ls*)", e.RunCommand("lsof"), True),
        ("Read(a), Bash(ls)", e.RunCommand("ls"), True),
        ("harness:*", e.RunProgram("harness:pi"), True),
    ],
)
def test_what_a_restriction_covers(user, rule, effect, met):
    (user.workspace / "src").mkdir()
    assert verdict(user, effect, "yolo", deny=[rule]) == ("deny" if met else "allow")
    assert verdict(user, effect, "yolo", ask=[rule]) == ("ask" if met else "allow")


@pytest.mark.parametrize(
    ("rule", "effect", "allowed"),
    [
        ("Bash(make test:*)", e.RunCommand("make test -j2 && ls"), True),
        ("Bash(make test *)", e.RunCommand("make test"), True),
        ("Bash(make test:*)", e.RunCommand("make tests"), False),
        ("Bash(make test:*)", e.RunCommand("make test; make clean"), False),
        ("Bash(make test:*)", e.RunCommand("make test $(make clean)"), False),
        ("Bash(touch a)", e.RunCommand("touch 'a'"), True),
        ("Bash(touch a)", e.RunCommand("touch a b"), False),
        ("touch a", e.RunCommand("touch a b"), True),
        ("Bash(git * main)", e.RunCommand("git merge main"), True),
        ("Bash(git *)", e.RunCommand("git reset --hard"), False),
        ("Bash", e.RunCommand("for a in b; do c; done"), True),
        ("WebFetch(domain:example.org)", e.Fetch("example.org"), True),
        ("Read(~/notes/**)", e.ReadPath(Path("../home/notes/a/b")), True),
        ("read:~/notes/*.md", e.ReadPath(Path("../home/notes/a.md")), True),
        ("read:~/notes", e.ReadPath(Path("../home/notes/a.md")), False),
        ("Read(~/**)", e.ReadPath(Path("../home/.ssh/id_rsa")), False),
        ("Read(.env*)", e.ReadPath(Path(".env.local")), True),
        ("Edit(**)", e.WritePath(Path(".claude/settings.json")), False),
        ("Edit(.claude/**)", e.WritePath(Path(".claude/settings.json")), True),
        ("Edit", e.WritePath(Path("../home/.bashrc")), False),
    ],
)
def test_what_an_allow_rule_covers(user, rule, effect, allowed):
    assert verdict(user, effect, allow=[rule]) == ("allow" if allowed else "ask")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".claude/settings.local.json", '\ufeff{"permissions": {"allow": ["Bash(touch a)",]}}\r\n'),
        (".ferrule/config.toml", 'allow = ["Bash(touch a)"]\nbase_url = "http://127.0.0.1:1"'),
    ],
)
def test_a_projects_allow_rules_wait_for_trust(user, backend, name, text):
    user.write(name, text)
    _, said = results(user, sh("touch a"), flags=())
    assert f"The allow rules in {name} are held" in said
    assert not (user.workspace / "a").exists()
    assert "Bash(touch a)" in user.run("trust", "--yes").stdout
    results(user, sh("touch a"), flags=())
    assert (user.workspace / "a").exists()


@pytest.mark.anyio
async def test_ask_beats_allow_and_a_session_cannot_lift_a_rule(user, model):
    settings = permit(user, ask=["Edit(*.lock)"])
    async with user.session(perms="yolo", allow=["Edit(**)"]) as session:
        for _ in range(2):
            model.script(call("write_file", path="a.lock", content="x"), "No.")
            (asked,) = (await turn(session, "Go.", ["n"])).of(Asked)
            assert [it.key for it in asked.question.choices] == ["y", "n"]
            settings.write_text("{}")


@pytest.mark.parametrize(
    "text",
    ['{"permissions": {"deny": ["Read(a)" "Read(b)"]}}', '{"permissions": {"denny": ["x"]}}'],
)
def test_no_tool_runs_while_deny_rules_cannot_be_read(user, text):
    user.write(".claude/settings.json", text)
    user.write("a", TEXT)
    (got,), said = results(user, call("read_file", path="a"))
    assert "settings.json, line 1" in got and "no tool runs" in said


def test_rules_add_up_and_idle_ones_are_named(user):
    write(user.config_dir / "config.toml", 'deny = ["a"]')
    config = user.config({"FERRULE_DENY": "Bash(cut -d, *), b"}, deny=["c"])
    assert set(config.settings.deny) == {"a", "b", "c", "Bash(cut -d, *)"}
    permit(user, deny=["Bsh(rm *)", "WebSearch"])
    said = results(user)[1]
    assert "there is no tool Bsh" in said and "WebSearch" not in said
    assert "no WebSearch tool" in user.run("doctor", code=None).stdout


def test_the_repositorys_rules_hold_in_a_subfolder(user, closed):
    (user.workspace / ".git").mkdir()
    user.workspace /= "docs"
    assert verdict(user, e.WritePath(Path("x.md")), "yolo") == "deny"
