"""From an idea to a measured skill: `skills new`, `check`, `why` and `eval`."""

import json

import pytest

from ferrule.features.skills.lint import flaws
from ferrule.features.skills.tally import CaseReport, Run, Side, report
from tests.skills.shelves import own
from tests.support.model import call, say
from tests.support.user import command, turn, write

THEMES = (
    "Toolkit for styling artifacts with a theme. These artifacts can be slides, docs, reports or "
    "landing pages. There are ten preset themes with colors and fonts to apply to any of them."
)
SERVERS = (
    "Guide for creating quality MCP servers that let models reach external services through "
    "well-designed tools. Use when building MCP servers to integrate APIs, in Python or Node."
)
TOKEN = "ghp_" + "R7kq2Zp9Lm4Xv8Tn1Bc6Wd3Hs5Jf0Ya2Ue7G"


def test_a_new_skill_is_valid_and_is_never_overwritten(user):
    about = 'Release: notes in "our" #1 format'
    user.run("skills", "new", "release-notes", "--description", about)
    checked = user.run("skills", "check", "release-notes", "--strict").stdout
    assert "0 warnings" in checked and "tokens" in checked
    assert user.json("skills", "show", "release-notes")["description"] == about
    triggers = user.json("skills", "eval", "release-notes", "--triggers")["triggers"]
    assert [it["passed"] for it in triggers] == [True, True]
    assert "already" in user.run("skills", "new", "release-notes", code=None).stderr
    assert "cannot name a skill" in user.run("skills", "new", "../Up", code=None).stderr


async def test_the_agent_finds_out_how_to_save_a_skill_at_no_cost_before(user, model):
    model.script("Hello.", call("skill_format"), "Saved.")
    async with user.session() as session:
        await turn(session, "Hello.")
        await turn(session, "Save what we just did as a skill.")
    assert "skill_format" not in json.dumps(model.requests[0])
    assert "skill_format" in model.requests[1].tools
    assert f"{user.workspace}/.agents/skills/NAME/SKILL.md" in model.requests[2].last


HEAD = "---\nname: it\ndescription: Does it\n"
FLAWED = {
    "---\nname: it\ndescripton: Does it\n---\nBody.": ("key", 3, "`description`"),
    f"{HEAD}disable_model_invocation: true\n---\nBody.": ("key", 4, "`disable-model-invocation`"),
    f"{HEAD}user-invokable: false\n---\nBody.": ("key", 4, "`user-invocable`"),
    f"{HEAD}---\n# Title\n": ("empty", 5, "instructions"),
    "---\nname: it\ndescription:\n---\nBody.": ("specification", 3, "when to use"),
    "---\nname: It_\ndescription: x\n---\nBody.": ("specification", 2, "lower-case"),
    "---\nname: other\ndescription: x\n---\nBody.": ("specification", 2, "name: it"),
    f"---\nname: it\ndescription: {'x' * 1_025}\n---\nBody.": ("specification", 3, "1,024"),
    f"{HEAD}---\nOne.\nRead references/gide.md.": ("reference", 6, "references/guide.md"),
    f"{HEAD}---\nSee [it](FORMS.md#top).": ("reference", 5, "Add the file"),
    f"{HEAD}---\n```\npython {{baseDir}}/run.py\n```": ("reference", 6, "Add the file"),
    f"{HEAD}---\nUse {TOKEN}.": ("secret", 5, "Revoke"),
    f"{HEAD}---\npostgres://app:h7Gk2pQ9zLw4@db.internal/x": ("secret", 5, "Revoke"),
    f"{HEAD}---\nOpen /Users/ann/notes.": ("home", 5, "~"),
    f"{HEAD}---\nOne.\nTwo\U000e0041.": ("hidden", 6, "Delete"),
    f"{HEAD}---\n{'word ' * 4_000}": ("cost", 5, "references/"),
}
CLEAN = (
    f"\ufeff{HEAD}author: me\n---\nRead [it](references/guide.md).".replace("\n", "\r\n"),
    f"{HEAD}---\n```\n[a](b.md) scripts/build.sh\n```\n[c](https://c.example/d.md) /home/user/x",
    f"{HEAD}---\nSet `Authorization: Bearer your_token_goes_here`.",
)


def test_each_flaw_has_its_line_and_its_fix(tmp_path):
    folder = write(tmp_path / "it/references/guide.md", "Guide.").parents[1]
    for text, (rule, line, fix) in FLAWED.items():
        (found,) = flaws(write(folder / "SKILL.md", text), folder, [])
        assert (found.rule, found.line) == (rule, line) and fix in found.fix, text
    for text in CLEAN:
        assert list(flaws(write(folder / "SKILL.md", text), folder, [])) == []
    script = write(folder / "scripts/run.sh", f"true\nKEY={TOKEN}\n")
    assert [(it.path, it.line) for it in flaws(folder / "SKILL.md", folder, [])] == [
        (str(script), 2)
    ]


def test_check_takes_ids_and_paths_and_strict_fails(user):
    own(user, "one", "Write release notes for the team", head="name: one")
    twin = f"---\nname: two\ndescription: Writes the team's release notes\n---\nUse {TOKEN}."
    write(user.home / "all/two/SKILL.md", twin)
    assert user.json("skills", "check", "--strict") == []
    rows = user.json("skills", "check", "one", user.home / "all", "--strict", code=1)
    assert [(it["id"], it["rule"], it["line"]) for it in rows] == [
        ("one", "alike", 2),
        ("two", "alike", 3),
        ("two", "secret", 5),
    ]
    assert TOKEN not in json.dumps(rows) and all(it["fix"] in it["warning"] for it in rows)
    assert "There is no skill 'three'" in user.run("skills", "check", "three", code=None).stderr


async def test_why_agrees_with_a_turn_and_a_chance_word_loads_nothing(user, model):
    own(user, "theme-factory", THEMES, "THEME BODY")
    own(user, "mcp-builder", SERVERS, "MCP BODY")
    rows = user.json("skills", "why", "apply a preset theme to these slides")
    assert (rows[0]["id"], rows[0]["loaded"]) == ("theme-factory", True)
    assert {"theme", "slides"} <= set(rows[0]["words"]) and rows[0]["score"] > 0
    assert not model.requests and not (user.state_dir / "sessions").exists()
    prompts = {
        "apply a preset theme to these slides": "THEME BODY",
        "fix the theme option in the CLI": "",
        "the dark theme doesn't persist": "",
        "call mcp__notes__search for taxes": "",
        "$mcp-builder now": "MCP BODY",
    }
    for prompt, body in prompts.items():
        model.script("Ok.")
        async with user.session() as session:
            explained = await command(session, f"/skills why {prompt}")
            await turn(session, prompt)
        sent = model.requests[-1].text
        assert body in sent if body else "BODY" not in sent, prompt
        assert ('"loaded"' in explained) == bool(body), prompt


def evals(user, *cases, **more):
    folder = own(user, "prices", "Quote the price of a repair", "A puncture is 14 euros.").parent
    write(folder / "evals/files/order.txt", "puncture")
    return write(folder / "evals/evals.json", {"skill_name": "prices", "evals": cases, **more})


def test_eval_runs_both_sides_in_a_copy_and_leaves_nothing(user, model):
    own(user, "other", "Something else", "OTHER BODY")
    evals(
        user,
        {"id": 1, "prompt": "How much?", "contains": "14"},
        {
            "id": 2,
            "prompt": "Write it.",
            "files": ["evals/files/order.txt"],
            "check": "cmp order.txt out",
        },
        {"id": 3, "prompt": "And now?", "expectations": ["It says 14."]},
        triggers=[{"query": "quote the price of this repair", "should_trigger": False}],
    )
    replies = ["14 euros.", "No idea."]
    replies += [call("write_file", path="out", content="puncture"), "Written.", "Cannot."]
    replies += ["It is 14.", "PASS", "It is 20.", "FAIL"]
    model.script(*((say(it) if isinstance(it, str) else it).because("a new run") for it in replies))
    found = user.json("skills", "eval", "prices", "--runs", "1")
    sides = [(found[it]["passed"], found[it]["runs"]) for it in ("with", "without")]
    assert sides == [(3, 3), (0, 3)] and found["interval"][0] > 0 and found["with"]["tokens"]
    assert [it["judged_by"] for it in found["cases"]] == ["contains", "check", "model"]
    assert (found["triggers"][0]["passed"], found["triggers"][0]["loaded"]) == (False, "prices")
    with_it, without = (json.dumps(it) for it in model.requests[:2])
    assert "14 euros" in with_it and "evals.json" not in with_it and "Something else" not in with_it
    assert "prices" not in without
    assert not (user.workspace / "out").exists()
    assert [
        it for it in user.state_dir.rglob("*") if "work" in str(it.relative_to(user.state_dir))
    ] == []
    assert not list(user.state_dir.rglob("*.jsonl"))


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ({"prompt": "x", "contain": "a"}, "Did you mean contains?"),
        ({"prompt": "x", "contains": "a", "files": ["../../../.."]}, "no file in the skill's"),
        ({"prompt": "x", "contains": "a", "files": ["a/in", "b/in"]}, "two of its files"),
        ({"contains": "a"}, "`prompt` - at `$.evals[0]`"),
    ],
)
def test_bad_evals_are_refused_before_any_run(user, model, case, said):
    evals(user, case)
    assert said in user.run("skills", "eval", "prices", code=None).stderr and not model.requests


def test_eval_keeps_the_projects_rules_and_copies_nothing_from_outside(user, model):
    private = user.write("private/pay.txt", "SALARIES")
    user.write(".ferrule/config.toml", 'deny = ["Read(private/**)"]')
    user.write(".agents/skills/flat.md", "---\ndescription: Flat\n---\nFLAT BODY")
    case = {"prompt": "Go.", "files": ["evals/in"], "check": "! find . -name pay.txt | grep ."}
    folder = user.write(".agents/skills/flat/evals/evals.json", {"evals": [case]}).parent
    write(folder / "in/a", "").with_name("link").symlink_to(private)
    reads = call("read_file", path="in/link") + call("read_file", path=str(private))
    model.script(*[reads.because("a new run"), "Done."] * 2)
    assert user.json("skills", "eval", "flat", "--runs", "1")["with"]["passed"] == 1
    assert "FLAT BODY" in model.requests[0].text and "SALARIES" not in json.dumps(model.requests)
    assert all("Read(private/**)" in it for it in model.requests[-1].results)


def test_a_secret_is_found_in_a_file_that_is_not_utf_8(user):
    path = own(user, "prices")
    write(path.with_name("run.sh"), f"# caf\xe9\nT={TOKEN}\n".encode("latin-1"))
    assert ("secret", 2) in [(it.rule, it.line) for it in flaws(path, path.parent, [])]


def test_the_interval_is_newcombes():
    """His 1998 paper gives 0.0524 to 0.3339 for 56 of 70 against 48 of 80."""
    runs = [Run(True, at < 56, 0, 0, "") for at in range(70)]
    runs += [Run(False, at < 48, 0, 0, "") for at in range(80)]
    side = Side.of(runs, with_skill=True)
    case = CaseReport(id=1, prompt="", judged_by="", with_skill=side, without=side, runs=runs)
    assert report("", "", [case], []).interval == pytest.approx((0.0524, 0.3339), abs=0.002)
