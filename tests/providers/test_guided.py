"""Guided steps, for a model that cannot run a tool loop by itself."""

import json
import random
import re

import pytest

from ferrule.features.files.edit import edit
from ferrule.providers.guided.aims import aims_of
from ferrule.providers.guided.rewrite import edit_from, passage_for
from tests.support.mcp import FakeServer, configure
from tests.support.user import write

END = '"}}]</tool_call>'
"""Closes a call that was begun up to the end of its last argument."""


@pytest.fixture
def guided(user, model):
    """Runs a prompt. Each step has a prompt of its own, so none extends the one before."""
    profile = {"match": "*", "tool_mode": "guided", "prompt_tier": "tiny"}
    write(user.config_dir / "model_profiles.json", {"profiles": [profile]})

    def run(prompt, *replies, flags=()):
        rest = list(replies)
        model.otherwise = lambda seen: rest.pop(0)
        done = user.run(*flags, "-p", prompt)
        assert not rest, done
        return done

    return run


def offered(seen):
    listed = re.search(r"<tools>(.*)</tools>", seen.system)
    return [tool["name"] for tool in json.loads(listed[1])] if listed else []


@pytest.mark.parametrize(
    ("task", "aims"),
    [
        ("Which version is set in a/b.py?", "read a/b.py"),
        ("In c.ini, set debug to true.", "read c.ini, edit c.ini"),
        ("Read a.txt, then write its first word to b.txt", "read a.txt, write b.txt"),
        ("Create x.py that prints 1.5, then run it.", "write x.py, run x.py"),
        ("Write 'run, then stop' to a.md and 'b' to b.md", "write a.md, write b.md"),
        ("Run `wc -l a.txt`.", "run"),
        ("Where is main defined?", "search"),
        ("List the Python files.", "list"),
        ("Write a poem, e.g. about rain.", ""),
        ("Add 2 and 3.", ""),
        ("Take gulp out of a.txt.", "read a.txt, edit a.txt"),
        ("What do I get from `sh a.sh`?", "run"),
        ("Get the id from a.yml and save it, on its own, in b.txt.", "read a.yml, write b.txt"),
        ("a.txt has the path of a profile. Open that profile.", "read a.txt, read"),
        ("Append the line 'x' to list.txt", "read list.txt, append list.txt"),
        ("Create a.ini with one key, set to true.", "write a.ini"),
        ("Create a.txt with x, then change x to y.", "write a.txt, edit a.txt"),
        ("What is the hash of a.bin? Use sha256sum.", "read a.bin, run"),
        ("What is the sha256 of a.bin? Use sha256sum.", "run"),
        ("Add a new file a.md with a title.", "write a.md"),
        ("What does the README say?", "read README"),
        ("What is in the notes file?", "read notes"),
        ("Make the title in a.html say Hi.", "read a.html, edit a.html"),
        ("Put a line about tea in a.md.", "read a.md, append a.md"),
        ("Make a file called a.txt inside the docs folder.", "write docs/a.txt"),
        ("add() in a.py subtracts. Fix it.", "read a.py, edit a.py"),
        ("What does a.py print?", "run a.py"),
        ("Which files are in the docs folder?", "read docs"),
        ("Which file extension do Python files have?", ""),
        ("The port in c.ini should be 2.", "read c.ini, edit c.ini"),
        ("Tell me what the port in c.ini should be.", "read c.ini"),
        ("I'm after the port, it should be in c.ini", "read c.ini"),
        ("Review c.ini", "read c.ini"),
        ("Is example.com built with Node.js?", ""),
    ],
)
def test_aims(task, aims):
    assert ", ".join(f"{aim.action} {aim.file}".strip() for aim in aims_of(task)) == aims


def test_an_edit_is_a_read_then_an_edit_then_an_answer(user, model, guided):
    path = user.write("c.ini", "debug = false\n")
    whole = '<tool_call>[{"name": "read_file", "arguments": {"path": "c.ini"}}, {"name": "write_f'
    rest = "debug = true\n```\nI have changed"
    assert guided("Set debug to true in c.ini.", whole, rest, "Done.").stdout == "Done.\n"
    assert path.read_text() == "debug = true\n"
    assert list(map(offered, model.requests)) == [["read_file"], [], []]
    assert "debug = false" in model.requests[1].text
    assert model.requests[0].size <= 3_000


def test_a_plain_question_gets_no_tools_and_a_declined_call_becomes_an_answer(model, guided):
    assert guided("What is the capital of Peru?", "Lima.").stdout == "Lima.\n"
    assert guided("Is my idea good?", "<tool_call>[]</tool_call>", "Yes.").stdout == "Yes.\n"
    assert list(map(offered, model.requests)) == [[], ["run_shell", "grep_files"], []]


def test_a_guided_call_still_passes_permissions(user, model, guided):
    done = guided("Run `touch x`.", END, "I may not.")
    assert "--allow" in done.stderr and "Denied" in model.requests[1].last
    assert not (user.workspace / "x").exists()


def test_an_append_is_begun_after_the_last_line(user, guided):
    path = user.write("list.txt", "egg\ntea\n")
    guided("Add the line jam to list.txt.", END, 'jam"}}]</tool_call>', "Done.")
    assert path.read_text() == "egg\ntea\njam\n"


def test_the_one_candidate_skill_is_loaded_and_its_rules_follow_the_task(user, model, guided):
    about = "Rules for travel expenses, hotel nights, meals, taxis, tickets and reimbursements."
    user.write(".agents/skills/costs/SKILL.md", f"---\ndescription: {about}\n---\nAt most 90.\n")
    user.write(".agents/skills/trip/SKILL.md", "---\ndescription: Plan trips.\n---\nHotel, Lyon.\n")
    task = "Is a quiet riverside hotel near Lyon cathedral worth 100 euros in spring?"
    done = guided(task, "}}]</tool_call>", "90.")
    assert "Loaded skill costs (the model asked for it)" in done.stderr
    assert "spring?\n\nFollow these rules:\nAt most 90.\n" in model.requests[1].last


def test_a_command_that_fails_is_not_run_again(user, model, guided):
    user.write("a.sh", "echo x >> marks; exit 3")
    user.env["FERRULE_PERMS"] = "allow"
    guided("What do I get from `sh a.sh`?", END, "It fails.")
    assert (user.workspace / "marks").read_text() == "x\n"


def test_the_tool_that_is_named_like_the_task_is_offered_first(user, model, guided):
    configure(user, clock=FakeServer(user.home, tools=["convert_time", "local_time"]).entry)
    user.run("mcp", "approve", "clock", "--yes")
    guided("Tell me the local time.", *["<tool_call>[]</tool_call>"] * 2, "I cannot.")
    first, second, _ = map(offered, model.requests)
    assert first == ["mcp__clock__local_time"]
    assert sorted(second) == ["mcp__clock__convert_time", "mcp__clock__local_time"]


@pytest.mark.parametrize("poor", ["a = 1\nb = 2\n```", "b = 3\n```", "a = 1\nb = 3", "```"])
def test_a_rewrite_that_is_unchanged_shorter_or_unfinished_gives_way_to_a_call(user, guided, poor):
    path = user.write("c.ini", "a = 1\nb = 2\n")
    call = f' "old_string": "2", "new_string": "4{END}'
    guided("Set b to 4 in c.ini.", END, poor, call, "Done.")
    assert path.read_text() == "a = 1\nb = 4\n"


def test_of_a_long_file_only_the_lines_around_the_change_are_rewritten(user, model, guided):
    lines = [f"key{number} = 0" for number in range(200)]
    lines[120] = "timeout = 5"
    path = user.write("c.ini", "")
    path.write_bytes("\r\n".join(lines).encode())
    lines[120] = "timeout = 9"
    guided("Set the timeout to 9 in c.ini.", END, "\n".join([*lines[116:125], "```"]), "Done.")
    assert path.read_bytes() == "\r\n".join(lines).encode()
    assert "key116" in model.requests[1].text and "key115" not in model.requests[1].text


def test_the_edit_from_a_rewrite_gives_exactly_that_text():
    chance = random.Random(4)
    for _ in range(300):
        old, new = (
            "\n".join(chance.choices(["a", "aa", "b"], k=chance.randint(1, 6))) for _ in "12"
        )
        call = edit_from(f"{new}\n```", passage_for("", "f", old), "Remove some.")
        assert (call is None) == (old == new)
        if call:
            given = json.loads(call.arguments)
            edited, _ = edit(old.encode(), given["old_string"], given["new_string"], False)
            assert edited.decode() == new


def test_a_file_that_is_wished_for_is_written_and_one_that_is_there_is_kept(user, guided):
    guided("Put tea in list.txt.", END, f' "content": "tea{END}', "Done.")
    guided("Put jam in list.txt.", END, f"jam{END}", "Done.")
    assert (user.workspace / "list.txt").read_text() == "tea\njam"


def test_a_file_that_a_search_finds_is_read_and_edited(user, guided):
    path = user.write("conf/limits.py", "MAX_USERS = 2\n")
    guided("Raise MAX_USERS to 8.", f' "MAX_USERS{END}', END, "MAX_USERS = 8\n```", "Done.")
    assert path.read_text() == "MAX_USERS = 8\n"


def test_a_search_that_finds_nothing_is_tried_once_more_with_the_words_of_the_task(
    user, model, guided
):
    user.write("a.txt", "The Dentist has moved.\n")
    guided("Which file mentions my dentist?", f' "my dentist{END}', "}}]</tool_call>", "a.txt")
    assert "a.txt:1: The Dentist has moved." in model.requests[2].last
    assert "No line matches" not in model.requests[2].last


def test_a_file_that_the_task_speaks_of_in_words_is_read(user, model, guided):
    user.write("recipes/scones.md", "55 g butter\n")
    user.write("recipes/soup.md", "20 g butter\n")
    guided("How much butter does the scone recipe need?", END, "55 g.")
    assert "55 g" in model.requests[1].last and "20 g" not in model.requests[1].last


def test_a_file_that_a_command_has_filled_is_not_written_again(user, guided):
    user.write("t.sh", "echo 17\n")
    task = "Run t.sh and keep its output in t.txt."
    guided(task, f" > t.txt{END}", "Done.", flags=["--perms", "allow"])
    assert (user.workspace / "t.txt").read_text() == "17\n"


@pytest.mark.parametrize(
    "task", ["I need the total from costs.csv", "Write a summary of costs.csv"]
)
def test_a_file_that_is_only_the_subject_is_read_and_left_alone(user, model, guided, task):
    path = user.write("costs.csv", "tea,3\njam,4\n")
    assert guided(task, END, "7").stdout == "7\n"
    assert path.read_text() == "tea,3\njam,4\n" and "jam,4" in model.requests[-1].last


def test_a_file_that_is_named_as_the_destination_is_replaced_once_it_is_read(user, guided):
    path, content = user.write("a.txt", "old"), f' "content": "hi{END}'
    guided("Write hi to a.txt.", content, END, content, "Done.")
    assert path.read_text() == "hi"


def test_a_write_whose_path_the_model_chose_spares_a_file_that_it_has_read(user, guided):
    path = user.write("a.txt", "old")
    guided("Read a.txt and write a new file.", END, f' "./a.txt", "content": "x{END}', "No.")
    assert path.read_text() == "old"
