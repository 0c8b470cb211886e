"""Calls that no model makes, the record of calls, and the names by which rules find them."""

import asyncio

import pytest

from ferrule.app import Host, Project
from ferrule.contracts.effects import ReadPath, RunCommand
from ferrule.contracts.events import Called
from ferrule.contracts.tools import Output, PreparedCall, Tool
from ferrule.journal import read_journal
from tests.catalog.kits import kit
from tests.support.mcp import FakeServer, configure
from tests.support.model import call
from tests.support.user import turn, write

KEY = "sk-ant-api03-" + "Zq7" * 20


def tool_that(run):
    return Tool("own", "", {}, lambda _: PreparedCall("", run))


def approved(user, *tools, **entry):
    server = FakeServer(user.home, tools=list(tools))
    configure(user, notes=server.entry | entry)
    user.run("mcp", "approve", "notes", "--yes")
    return server


async def test_calls_overlap_arrive_whole_can_be_cancelled_and_are_recorded(user):
    async def large():
        return Output("x" * 500_000, data={"rows": [KEY]})

    project = Project(user.config({"SOME_API_KEY": KEY}), print)
    async with Host() as host:
        session = host.open_for_calls(project)
        slow = asyncio.create_task(
            session.call_tool(tool_that(asyncio.Event().wait), {}, "gateway")
        )
        output = await session.call_tool(tool_that(large), {"key": KEY}, "gateway", whole=True)
        slow.cancel()
        await asyncio.wait([slow])
    assert len(output.text) == 500_000 and KEY not in output.data["rows"][0]
    path = project.sessions.journal(session.id)
    records = [it for it in read_journal(path)[0] if isinstance(it, Called)]
    assert [(it.caller, it.state) for it in records] == [
        ("gateway", "ok"),
        ("gateway", "interrupted"),
    ]
    assert records[0].time and records[0].size == 500_000 and KEY not in path.read_text()
    assert "no session to continue" in user.run("-c", "-p", "x", code=2).stderr


async def test_each_use_is_recorded_with_its_caller(user, model):
    user.write(".agents/skills/log/SKILL.md", "---\ndescription: Write a changelog entry\n---\nSo.")
    user.write("a.txt", "a")
    model.script(call("glob_files", pattern="*"), "ok")
    async with user.session() as session:
        events = await turn(session, "write a changelog entry @a.txt")
    assert [(it.caller, it.tool, it.skill) for it in events.of(Called)] == [
        ("auto_match", "load_skill", "log"),
        ("user", "read_file", ""),
        ("model", "glob_files", ""),
    ]


async def test_a_denied_skill_is_not_even_named_and_no_other_name_loads_it(user, model):
    user.run("capability", "install", kit(user.home / "kit"), "--yes")
    model.script(call("load_skill", id="review") + call("load_skill", id="KIT:Review"), "ok")
    async with user.session(interactive=False, deny=["Skill(kit:review)"]) as session:
        await turn(session, "review it the kit way")
    assert "kit:review" not in model.requests[0].text + model.requests[0].system
    assert all(it.startswith("Denied") for it in model.requests[1].results)


@pytest.mark.parametrize("rule", ["mcp__notes__db_wipe", "mcp__notes__db.wipe", "mcp__notes__db_*"])
def test_claude_codes_spelling_denies_a_tool(user, rule):
    server = approved(user, "db.wipe")
    assert (
        "forbids it" in user.run("mcp", "call", "notes", "db.wipe", "--deny", rule, code=2).stderr
    )
    assert not server.calls


async def test_a_read_grant_runs_in_plan_mode(user, model):
    server = approved(user, "look", "wipe", allowTools={"look": "read", "wipe": "write"})
    model.script(call("mcp__notes__look") + call("mcp__notes__wipe"), "ok")
    async with user.session(interactive=False, plan=True) as session:
        await turn(session, "go")
    assert server.calls == ["look"]


async def verdict(user, effect, **flags):
    async with user.session(**flags) as session:
        policy = Project(user.config(**flags), print).policy
        return policy.decide([effect], session.state().spec).verdict


@pytest.mark.parametrize(
    ("rule", "denied", "others"),
    [
        (
            "git push --force",
            [
                "git push origin main --force",
                "git -C a push x --force",
                "cd a; git push -q --force",
            ],
            ["git push origin --force-with-lease", "git checkout push --force"],
        ),
        ("Bash(git push -f:*)", ["git push origin -f", "git push -uf origin"], ["git push origin"]),
        ("rm -rf /", ["rm / -rf", "rm -fr /", "rm -r -f /"], ["rm -rf build", "rm -r /x"]),
        ("npm install -g", ["npm -g install x", "npm install x -g"], ["npm install x"]),
    ],
)
async def test_a_denied_flag_counts_in_any_position(user, rule, denied, others):
    for line in (*denied, *others):
        found = await verdict(user, RunCommand(line), deny=[rule], perms="allow")
        assert found == ("deny" if line in denied else "allow"), line


async def test_only_a_plain_variable_leaves_a_command_allowed(user):
    plain = ["CI=1", "CI=true NODE_ENV=test", "TZ=Europe/Oslo timeout 9", "RUST_LOG=debug"]
    steering = ["PATH=bin", "LD_PRELOAD=x.so", "CI=1 BASH_ENV=x", "MAKEFLAGS=x", "A='b c'", "A=./x"]
    for start in (*plain, *steering):
        found = await verdict(user, RunCommand(f"{start} make test"), allow=["make test"])
        assert found == ("allow" if start in plain else "ask"), start


async def test_folders_are_followed_in_the_shells_order(user):
    user.write("a/b/c/d/key", "x")
    for line in ("cd a && cd b && cd c && cd d; cat key", "(cd a; cd b) && cd c; cd d; cat key"):
        assert await verdict(user, RunCommand(line), deny=["Read(a/b/c/d/key)"]) == "deny", line


async def test_an_allow_rule_follows_the_machines_links_but_not_the_projects(user):
    notes = write(user.home / "real/notes.txt", "x")
    for folder in (user.home, user.workspace):
        (folder / "link").symlink_to(notes.parent)
        found = await verdict(user, ReadPath(notes), allow=[f"Read(/{folder}/link/**)"])
        assert found == ("allow" if folder == user.home else "ask")


async def test_a_resumed_session_says_that_its_model_has_changed(user, model):
    model.script("ok")
    async with user.session(model="openai-compat/first") as session:
        await turn(session, "go")
    async with user.session(resume="latest") as session:
        assert "last used openai-compat/first" in session.context.notices()[-1]


@pytest.mark.parametrize(
    "typed",
    [
        "@Shot at 9.00\u202fAM.png",
        "@Shot at 9.00 AM.png, please",
        "@Shot\\ at\\ 9.00\u202fAM.png",
        '@"Shot at 9.00 AM.png"',
        "@my shots/Caf\u00e9.png",
    ],
)
async def test_a_name_with_odd_spaces_is_attached(user, model, typed):
    for name in ("Shot at 9.00\u202fAM.png", "my shots/Cafe\u0301.png"):
        user.write(name, "THE CONTENT")
    model.script("ok")
    async with user.session() as session:
        events = await turn(session, f"See {typed}")
    assert [it.tool for it in events.of(Called)] == ["read_file"]
    assert "[Attached, from " in model.requests[0].last


async def test_brackets_in_a_glob_may_be_a_folders_name(user, model):
    names = ["web/[team]/(main)/[id].tsx", "web/t/(main)/a.tsx"]
    for name in (*names, "web/x/(main)/a.tsx"):
        user.write(name, "")
    patterns = ("web/[team]/(main)/*.tsx", "[id].*")
    model.script(call("glob_files", pattern=patterns[0]) + call("glob_files", pattern=patterns[1]))
    model.script("ok")
    async with user.session() as session:
        await turn(session, "go")
    assert model.requests[1].results == ["\n".join(names), names[0]]
