import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ferrule.skillfile import parse_skill, read_skill
from tests.support.user import write

CLEAN = "---\nname: tidy\ndescription: Tidy things up\npaths: ['*.go']\n---\n\n# Tidy\n\nBe neat.\n"


def parse(head, body="Body."):
    return parse_skill(f"---\n{head}\n---\n{body}", "SKILL.md")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN,
        CLEAN.replace("---\n", "---  \n"),
        CLEAN.replace("description", "Description"),
    ],
)
def test_a_file_as_editors_save_it_equals_the_clean_one(text):
    assert parse_skill(text, "f") == parse_skill(CLEAN, "f")


def test_a_closing_fence_needs_no_newline():
    skill = parse_skill("---\ndescription: Short\n---", "f")
    assert (skill.description, skill.body, skill.warnings) == ("Short", "", ())


def test_invalid_yaml_keeps_every_field_with_one_warning():
    skill = parse(
        "name: 'release'\ndescription: Release helper: tags and notes\n"
        "argument-hint: [tag] [branch]\nuser-invocable: false\nmetadata:\n  owner: ops"
    )
    assert skill.description == "Release helper: tags and notes"
    assert (skill.name, skill.argument_hint) == ("release", "[tag] [branch]")
    assert (skill.user_invocable, skill.fields["metadata"]) == (False, {"owner": "ops"})
    assert len(skill.warnings) == 1
    assert "SKILL.md, line 3" in skill.warnings[0]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("@mentions in chat", "@mentions in chat"),
        (">-\n  Two\n  lines", "Two lines"),
        ("Use when: a\n  or when: b", "Use when: a or when: b"),
        ('"Say "hi" twice"', 'Say "hi" twice'),
        ("Triage #12 first", "Triage #12 first"),
        ("1.10", "1.10"),
        ("\n  - One\n  - Two", "One, Two"),
        ("撰写周报：每周五", "撰写周报：每周五"),
    ],
)
def test_descriptions(written, meant):
    assert parse(f"description: {written}\nname: x").description == meant


@pytest.mark.parametrize(
    "written",
    [
        '["**/*.go", "*.{ts,tsx}"]',
        "[**/*.go, *.{ts,tsx}]",
        "**/*.go, *.{ts,tsx}",
        '"**/*.go,*.{ts,tsx}"',
        '"**/*.go", "*.{ts,tsx}"',
        "\n  - **/*.go\n  - '*.{ts,tsx}'",
    ],
)
def test_paths_as_people_write_them(written):
    assert parse(f"paths: {written}").paths == ("**/*.go", "*.{ts,tsx}")


@pytest.mark.parametrize(
    "text",
    [
        "# Title\n\nThe first\nparagraph.\n\nMore.",
        "<!-- licence -->\n# Title\nThe first paragraph.",
        "---\nname: x\n---\nThe first paragraph.",
        "---\n\nThe first paragraph.\n\n---\nMore.",
    ],
)
def test_the_first_paragraph_stands_in_for_a_description(text):
    skill = parse_skill(text, "f")
    assert (skill.description, skill.warnings) == ("The first paragraph.", ())


def test_an_unclosed_frontmatter_is_read_and_named():
    skill = parse_skill("---\ndescription: Open\n\nBody.", "f")
    assert (skill.description, skill.body) == ("Open", "Body.")
    assert "no closing" in skill.warnings[0]


def test_a_switch_that_is_neither_true_nor_false_is_named():
    assert "true or false" in parse("disable-model-invocation: ture").warnings[0]


def test_deep_nesting_and_alias_trees_cost_nothing():
    assert parse("description: Deep\nx: " + "[" * 60_000).description == "Deep"
    tree = "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
    assert parse(f"a0: &a0 [x]\n{tree}description: *a39").description == "Body."


_PIECES = [
    *":-[]{}\"'#@&*!|>%`,?\\ \t\0\x85é字",
    ": ",
    "- ",
    "---",
    "!!python/name:os.system ",
    "a",
]
_JUNK = st.lists(st.sampled_from(_PIECES), max_size=12).map("".join)


@settings(max_examples=500)
@given(_JUNK, _JUNK)
def test_a_broken_field_spares_its_neighbours(one, other):
    head = f"name: tidy\nextra: {one}\ndescription: Helper: tags\npaths: {other}\nlicense: MIT"
    skill = parse(head)
    if not {'"', "'", "[", "{"} & set(one):  # An opened quote may rightly run over lines.
        assert (skill.description, skill.text("license")) == ("Helper: tags", "MIT")
    assert (skill.name, skill.body) == ("tidy", "Body.")


@settings(max_examples=300)
@given(st.lists(_JUNK | st.sampled_from(["---", "description:", "paths:", "name: x", ""])))
def test_any_text_keeps_its_last_line(lines):
    skill = parse_skill("\n".join(["---", *lines, "---", "", "The end."]), "f")
    assert skill.body.endswith("The end.")
    assert "\n" not in skill.description


@pytest.mark.parametrize(
    "notice",
    [
        "<!-- Copyright 2026 Acme -->\n",
        "<!--\nLicensed under the Apache License.\n\nSee LICENSE.\n-->\n\n",
        "# SPDX-License-Identifier: MIT\r\n",
        "Proprietary. Do not share.\n\n",
    ],
)
def test_frontmatter_counts_below_a_notice(notice):
    head = "---\n# why\ndescription: Deploy\ndisable-model-invocation: true\n---\nShip."
    found = parse_skill(notice + head, "f")
    assert (found.description, found.model_invocable, found.warnings) == ("Deploy", False, ())
    assert found.body.endswith("Ship.") and "---" not in found.body
    assert parse_skill(f"{notice}```\n{head}\n```", "f").fields == {}


def test_codexs_policy_file_makes_a_skill_explicit_only(tmp_path):
    file = write(tmp_path / "SKILL.md", "Deploy.")
    policies = {
        "policy:\n  allow_implicit_invocation: false  # by hand\n": False,
        "interface: {a: b: c}\npolicy: {allow_implicit_invocation: 'False'}": False,
        "policy:\n  allow_implicit_invocation: true\n": True,
        "# allow_implicit_invocation: false\n": True,
    }
    for text, allowed in policies.items():
        write(tmp_path / "agents/openai.yaml", text)
        assert read_skill(file).model_invocable == allowed, text
