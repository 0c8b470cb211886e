import re

import pytest

from ferrule.app import Project
from ferrule.catalog.storage.assigned import AssignedSkills
from ferrule.contracts.events import Notice
from ferrule.features.skills import Library
from tests.skills.shelves import own, skill
from tests.support.model import call, say
from tests.support.user import command, turn, write

RULE = "Always name the file after the moon's phase."


@pytest.fixture
def three(user):
    own(user, "release", "Draft release notes", "Notes for $ARGUMENTS only.")
    own(user, "invoices", "Write customer invoices")
    return own(user, "db", "Write SQL migrations", RULE).parent


def test_a_fitting_body_reaches_a_model_that_never_asks(user, model, three):
    model.script("ok", "ok")
    done = user.run("-p", "add a migration for the email column")
    assert RULE in model.requests[0].last
    assert "Loaded skill db (auto-match)" in done.stderr
    user.run("-p", "write a function that adds two numbers")
    assert model.requests[1].last == "write a function that adds two numbers"


def test_the_last_of_150_skills_is_found(user, model):
    for number in range(149):
        own(user, f"skill-{number}", f"Handles routine chore {number}. " + "Filler words. " * 27)
    details = " ".join(f"detail{number}x" for number in range(38))
    own(user, "zz-last", f"Calibrate the telescope mirror. {details}", RULE)
    model.script("ok")
    user.run(
        "-p",
        "the stars look blurry tonight, so my telescope needs calibrating",
        env={"FERRULE_PROMPT": "full"},
    )
    assert RULE in model.requests[0].last
    assert len(re.findall(r"(?m)^- skill-", model.requests[0].system)) == 96
    assert "54 more" in model.requests[0].system


def test_equal_candidates_are_named_and_none_is_loaded(user, model):
    for name in ("aws", "azure", "gcp", "fly"):
        own(user, f"deploy-{name}", f"Deploy to {name}", RULE)
    model.script("ok")
    user.run("-p", "deploy it")
    assert model.requests[0].last.count(": Deploy to") == 3
    assert RULE not in model.requests[0].text


async def test_a_body_enters_once_whichever_way_it_is_asked_for(user, model, three):
    model.script(call("skill_load", id="db"), call("load_skill", id="db"), "ok", "ok", "ok")
    async with user.session() as session:
        events = await turn(session, "hello")
        await turn(session, "$db again")
        await turn(session, "add a migration")
    assert model.requests[-1].text.count(RULE) == 1
    assert "Loaded skill db (the model asked for it)." in [n.text for n in events.of(Notice)]


async def test_rules_survive_compaction_and_resume(user, model, three):
    model.script(call("load_skill", id="db"), "long " * 4_000, "more " * 4_000)
    async with user.session() as session:
        await turn(session, "hello")
        await turn(session, "go on")
        model.otherwise = "A summary."
        await command(session, "/compact")
    async with user.session(resume=session.id) as session:
        await turn(session, "add a migration")
    assert "A summary." in model.requests[-1].text
    assert model.requests[-1].text.count(RULE) == 1


@pytest.mark.parametrize("prompt", [r"/release v2 \1", r"$release v2 \1"])
def test_naming_a_skill_fills_in_its_arguments(user, model, three, prompt):
    model.script("ok")
    assert "named in the prompt" in user.run("-p", prompt).stderr
    assert r"Notes for v2 \1 only." in model.requests[0].last


def test_who_may_invoke(user, model):
    own(user, "launch", "Launch the rocket", RULE, head="disable-model-invocation: true")
    own(user, "style", "House style", head="user-invocable: false")
    model.script(call("load_skill", id="launch"), call("list_skills"), "ok", "ok")
    user.run("-p", "launch the rocket")
    assert RULE not in model.requests[-1].text
    assert "launch" not in model.requests[-1].system + model.requests[-1].last
    user.run("-p", "/launch")
    assert RULE in model.requests[-1].last
    assert "no command or skill" in user.run("-p", "/style", code=2).stderr


def test_resources_stay_within_the_folder(user, model, three):
    write(three / "references/types.md", "one\ntwo\nthree\n")
    (three / "leak").symlink_to(write(user.home / "private", "hidden words"))
    paths = ["../release/SKILL.md", "leak", str(user.home / "private")]
    model.script(
        call("load_skill", id="db"),
        call("load_skill", id="db", path="references/types.md", offset=2, limit=1),
        call("load_skill", id="invoice"),
        *(call("load_skill", id="db", path=path) for path in paths),
        "ok",
    )
    user.run("-p", "hello")
    body, resource, unknown, *refused = model.requests[-1].results
    assert str(three) in body
    assert "references/types.md" in body
    assert resource.startswith("two\n[Lines 2 to 2 of 3")
    assert "The nearest: invoices" in unknown
    assert all("outside the folder" in result for result in refused)


def test_a_skills_script_runs_from_the_home_folder(user, model):
    folder = skill(user.home / ".claude/skills/greet").parent
    write(folder / "scripts/hello.sh", "echo hello from the script")
    model.script(call("run_shell", command=f"sh {folder}/scripts/hello.sh"), "ok")
    user.run("-p", "hello", "--perms", "allow")
    assert "hello from the script" in model.requests[-1].last


def test_a_large_body_is_paged_to_its_end(user, model):
    own(user, "big", body="".join(f"Rule number {n} is here.\n" for n in range(1_500)) + "END")

    def read_on(request):
        more = re.search(r"offset (\d+)", request.last)
        return call("load_skill", id="big", offset=int(more[1])) if more else "ok"

    model.script(call("load_skill", id="big"))
    model.otherwise = read_on
    assert "in part" in user.run("-p", "hello").stderr
    assert re.findall(r"number (\d+)", model.requests[-1].text) == list(map(str, range(1_500)))


@pytest.mark.parametrize(
    ("globs", "path", "loads"),
    [
        ("'**/*.go'", "main.go", True),
        ("[go.mod, '*.{ts,tsx}']", "web/src/app.tsx", True),
        ("[src/api]", "src/api/v1/a.py", True),
        ("[src, '!*.md']", "src/a.md", False),
        ("go.mod", "tools/go.mod", True),
        ("src/*.go", "other/src/main.go", False),
        ("'**/*.go'", "main.py", False),
        ("'" + "*a" * 30 + "b'", "a" * 90, False),
        ("'" + "{a,b}" * 30 + "'", "a", False),
    ],
)
def test_writing_a_matching_file_appends_the_body_once(user, model, globs, path, loads):
    own(user, "style", body=RULE, head=f"paths: {globs}")
    model.script(
        call("write_file", path=path, content="a"),
        call("edit_file", path=path, old_string="a", new_string="b"),
        "ok",
    )
    user.run("-p", "hello")
    assert [RULE in result for result in model.requests[-1].results] == [loads, False]


async def test_skills_added_or_edited_are_seen_at_the_next_turn(user, model):
    model.script("ok", "ok", "ok")
    async with user.session() as session:
        await turn(session, "hello")
        own(user, "db", "Write SQL migrations", "First rule.")
        await turn(session, "add a migration")
        own(user, "db", "Write SQL migrations", "Other rule.")
        await turn(session, "add a migration")
        assert "Write SQL migrations" in await command(session, "/skills")
        assert "Other rule." in await command(session, "/skills db")
    assert "load_skill" not in model.requests[0].tools
    assert "First rule." in model.requests[1].last
    assert "Other rule." in model.requests[2].last


def test_a_catalog_change_shows_at_once_and_ranks_below_the_workspace(user, tmp_path):
    project, assigned = Project(user.config(), print), []
    own(user, "ours")
    skill(user.config_dir / "skills/theirs")
    library = Library(
        project.config,
        project.index,
        project.trust,
        print,
        lambda: assigned,
        lambda: project.policy.book,
    )
    assert library.snapshot().all.skills["theirs"].row()["source"] == "config"
    for name in ("ours", "theirs"):
        folder = str(skill(tmp_path / f"{name}-1").parent)
        assigned.append(AssignedSkills(name, folder, ((name, folder),)))
    assert [s.row()["source"] for s in library.snapshot().all.ordered] == ["workspace", "catalog"]


async def test_the_tiny_enum_changes_only_for_a_new_candidate(user, model):
    for number in range(40):
        own(user, f"chore-{number}", f"Handles topic{number}x")

    def enum(request):
        tool = request["tools"][request.tools.index("load_skill")]
        return tool["function"]["parameters"]["properties"]["id"]["enum"]

    model.script(
        "ok",
        call("list_skills", query="topic9x"),
        call("load_skill", id="chore-9").because("the enum has a new id"),
        say("ok"),
    )
    async with user.session(prompt="tiny") as session:
        await turn(session, "hello")
        await turn(session, "hello again")
    first, second, third, fourth = map(enum, model.requests)
    assert first == second
    assert third == fourth
    assert "chore-9" in set(third) - set(first)
