"""Guided steps, against a model that answers each narrow question as the test says."""

import random

import pytest

from ferrule.features.files.edit import edit
from ferrule.features.guided import questions
from ferrule.features.guided.rewrite import edit_between
from tests.support.mcp import FakeServer, configure
from tests.support.model import say
from tests.support.user import turn, write

NAMES = {
    value.instructions: name.lower()
    for name, value in vars(questions).items()
    if isinstance(value, questions.ModelQuestion)
}
USUAL = {
    "wish": "order",
    "extent": "text",
    "claim": "no",
    "knowledge": "general",
    "removal": "no",
    "source": "none",
    "jobs": "one",
    "action": "other",
}


def block(text):
    return f"Sure:\n```\n{text}\n```"


@pytest.fixture
def guided(user, model):
    """Runs a prompt. `writings` answer the open requests in order, and `labels` the questions."""
    write(
        user.config_dir / "model_profiles.json",
        {"profiles": [{"match": "*", "tool_mode": "guided"}]},
    )

    async def run(prompt, *writings, perms="allow", resume=None, **labels):
        rest = list(writings)

        def answer(request):
            if name := NAMES.get(request.system):
                label = (USUAL | labels)[name]
                return label(request.last) if callable(label) else label
            return rest.pop(0)

        model.otherwise = answer
        async with user.session(interactive=False, perms=perms, resume=resume) as session:
            end = (await turn(session, prompt)).end
        assert end.stopped == "finished" and not rest, end
        return end.text

    return run


async def test_a_change_is_read_rewritten_and_reported_from_what_happened(user, guided):
    file = user.write("conf/c.ini", "a = 1\r\nport = 80\r\n")
    told = await guided("C.ini里的端口改成90", block("a = 1\nport = 90"), kind="change")
    assert file.read_bytes() == b"a = 1\r\nport = 90\r\n"
    assert told == "Changed conf/c.ini:\n```diff\n-port = 80\n+port = 90\n```"


@pytest.mark.parametrize("kind", ["change", "add", "create", "fix"])
async def test_one_wrong_label_does_not_make_a_question_change_anything(user, model, guided, kind):
    file = user.write("costs.csv", "total,50\n")
    assert await guided("I need the total from costs.csv", "50", kind=kind, wish="ask") == "50"
    assert "total,50" in model.requests[-1].last
    assert list(user.workspace.iterdir()) == [file] and file.read_text() == "total,50\n"


async def test_nor_does_a_command_that_was_written_for_a_question(user, guided):
    file = user.write("old.txt", "keep\n")
    await guided("how do I remove old.txt", "rm old.txt", "Use rm.", kind="run", wish="ask")
    assert file.exists()


async def test_a_file_is_removed_only_if_both_opinions_are_that_all_of_it_is_meant(user, guided):
    file = user.write("g.txt", "Anton\nUlrike\n")
    await guided("Ulrike raus aus g.txt", "Anton", kind="move", removal="yes")
    assert file.read_text() == "Anton\n"
    await guided("g.txt kann weg", kind="move", extent="file", action="delete")
    assert not file.exists()


async def test_a_claim_that_the_journal_lacks_is_never_the_answer(user, guided):
    user.write("c.ini", "a = 1\n")
    told = await guided("a = 2 in c.ini", "I have set it.", kind="tell", claim="yes")
    assert told.startswith("I could not") and "set it" not in told


@pytest.mark.parametrize(
    "poor",
    [
        block("a = 1\nb = 2"),
        block("a = 1"),
        "sed -i s/1/5/ c.ini",
        "x\ny",
        say("```\na", finish="length"),
    ],
)
async def test_a_rewrite_that_changes_nothing_loses_lines_or_is_cut_is_not_done(user, guided, poor):
    file = user.write("c.ini", "a = 1\nb = 2\n")
    assert "I could not" in await guided("a=5 in c.ini", poor, kind="change")
    assert file.read_text() == "a = 1\nb = 2\n"


async def test_only_the_lines_that_are_meant_to_go_are_removed(user, guided):
    file = user.write("g.txt", "Anton\nUlrike\nYusuf\n")
    await guided(
        "Ulrike raus aus g.txt",
        block("Anton"),
        kind="change",
        removal=lambda asked: "yes" if "Text: Ulrike" in asked else "no",
    )
    assert file.read_text() == "Anton\nYusuf\n"


async def test_a_changed_line_that_the_model_has_moved_stays_in_its_place(user, guided):
    file = user.write("t.cfg", "[cache]\nlimit = 64\n[log]\nlevel = 2\n")
    await guided("t.cfg limit 96", block("[cache]\n[log]\nlevel = 2\nlimit = 96"), kind="change")
    assert file.read_text() == "[cache]\nlimit = 96\n[log]\nlevel = 2\n"


async def test_of_a_long_file_only_a_part_is_written(user, model, guided):
    lines = [f"option_{number} = {number}" for number in range(900)]
    file = user.write("t.cfg", "\n".join([*lines, "cache = 64", *lines, ""]))
    await guided("cache 512 in t.cfg", block("cache = 512"), kind="change")
    await guided("x=1 onto t.cfg", block("option_899 = 899\nx = 1"), kind="add")
    assert file.read_text() == "\n".join([*lines, "cache = 512", *lines, "x = 1", ""])
    assert max(request.size for request in model.requests) < 6_000


async def test_a_new_file_is_made_and_an_old_one_is_never_written_over(user, guided):
    source = user.write("in.txt", "words\n")
    await guided("in.txt, shorter, as out.txt", block("w"), kind="create")
    await guided("Write a summary of in.txt", "Words.", kind="create")
    assert (source.read_text(), (user.workspace / "out.txt").read_text()) == ("words\n", "w\n")


@pytest.mark.parametrize(
    ("prompt", "labels", "told"),
    [
        ("rain in Leeds?", {"kind": "outside"}, "can't do that"),
        ("rain in Leeds?", {"kind": "tell", "knowledge": "live"}, "can't do that"),
        ("bump Cargo.toml", {"kind": "change"}, "could not find Cargo.toml"),
        ("make it blue", {"kind": "change"}, "could not tell which file"),
        ("what is in .env", {"kind": "tell"}, "could not read .env. Denied"),
    ],
)
async def test_a_turn_that_cannot_do_its_job_says_so(user, guided, prompt, labels, told):
    user.write(".env", "plain words\n")
    assert told in await guided(prompt, **labels)


async def test_a_denied_command_is_reported_as_not_run(user, guided):
    told = await guided("make a mark", "touch mark", kind="run", perms="ask")
    assert told.startswith("I could not run `touch mark`. Denied")


async def test_a_file_is_found_by_its_text_and_a_secret_one_is_not_offered(user, model, guided):
    user.write("prefs.json", '{"dark": false}\n')
    user.write(".env", "dark=1\n")
    await guided("dark pls", block('{"dark": true}'), kind="change", source="prefs.json")
    (offer,) = (it.last for it in model.requests if NAMES.get(it.system) == "source")
    assert "prefs.json (mentions dark)" in offer and ".env" not in offer
    assert "true" in (user.workspace / "prefs.json").read_text()


async def test_a_change_and_then_a_run(user, guided):
    user.write("n.txt", "4\n")
    user.write("s.sh", "cat n.txt\n")
    writings = block("6"), "`sh s.sh`", "It says 6."
    told = await guided("6 in n.txt, then s.sh", *writings, kind="change run", target="n.txt")
    assert told.startswith("It says 6.\n\nChanged n.txt") and "Ran `sh s.sh`:\n```\n6" in told


@pytest.mark.parametrize("last", ["n // 2", "n * 3"])
async def test_a_repair_is_tried_until_the_test_passes_or_else_taken_back(user, guided, last):
    source = "def half(n):\n    return n * 2\n\n\n# Halves.\n"
    file = user.write("half.py", source)
    user.write("check.py", "from half import half\nassert half(8) == 4\n")
    tries = ["n * 3"] * (1 if last == "n // 2" else 5) + [last]
    rewrites = [block(f"def half(n):\n    return {it}") for it in tries]
    told = await guided("check.py fails", "python -B check.py", *rewrites, kind="fix")
    is_mended = last == "n // 2"
    assert file.read_text() == (source.replace("n * 2", last) if is_mended else source)
    assert ("now passes" if is_mended else "could not make") in told


async def test_a_skill_and_a_tool_are_chosen_by_the_model(user, model, guided):
    user.write(".agents/skills/ticket/SKILL.md", "---\ndescription: Codes.\n---\nBegin with TCK.")
    await guided("un código, por favor", "TCK-1", kind="tell", source="ticket")
    assert "Follow these rules:\nBegin with TCK.\n\n" in model.requests[-3].last
    configure(user, server := FakeServer(user.home, tools=["stock"]))
    user.env["FERRULE_MCP_ALLOW_ANY"] = "1"
    told = await guided("Wie viel Seil?", "{}", "Genug.", kind="outside", source="stock")
    assert server.calls == ["stock"] and told.startswith("Genug.\n\nCalled mcp__notes__stock")


async def test_a_later_prompt_may_mean_the_file_of_an_earlier_one(user, guided):
    file = user.write("c.ini", "a = 1\n")
    await guided("what is a in c.ini", "1", kind="tell")
    await guided("make it 2", block("a = 2"), kind="change", source="c.ini", resume="latest")
    assert file.read_text() == "a = 2\n"


def test_the_edit_between_two_texts_gives_exactly_the_second():
    draw = random.Random(5)
    for _ in range(500):
        old, new = (["x", *draw.choices(["a", "b", "ab", ""], k=draw.randrange(6))] for _ in "12")
        arguments = edit_between("f", old, new)
        before = "\n".join([*old, ""]).encode()
        after, _ = edit(before, arguments["old_string"], arguments["new_string"], False)
        assert after.decode() == "\n".join([*new, ""]), (old, new)


async def test_a_mislabelled_addition_never_copies_over_the_list(user, guided):
    file = user.write("list.txt", "eggs\nflour\n")
    user.write("milk.txt", "2 litres\n")
    labels = iter(["move", "add"])
    await guided(
        "copy milk onto list.txt", "eggs\nmilk", kind=lambda _: next(labels), extent="file"
    )
    assert file.read_text() == "eggs\nflour\nmilk\n"


@pytest.mark.parametrize("line", ["cp other.txt list.txt", "find . -name 'l*' -delete", "sh x.sh"])
async def test_a_command_that_loses_content_unasked_is_taken_back(user, guided, line):
    file = user.write("list.txt", "eggs\n")
    user.write("other.txt", "milk\n")
    user.write("x.sh", ": > list.txt")
    answer = await guided("get milk in there", line, kind="run")
    assert file.read_text() == "eggs\n" and "the job is not done" in answer


async def test_only_the_lines_that_the_request_points_to_can_change(user, guided):
    file = user.write("a.md", "- [ ] renew passport\n- [ ] renew card\n- [ ] post parcel\n")
    rewrite = "- [x] renew passport\n- [x] renew card"
    await guided("tick renew passport in a.md", rewrite, kind="change", removal="yes")
    assert file.read_text() == "- [x] renew passport\n- [ ] renew card\n- [ ] post parcel\n"


async def test_a_whole_file_is_moved_by_a_command_that_replaces_nothing(user, guided):
    user.write("a.md", "text")
    user.write("old/a.md", "older")
    labels = {"kind": "move", "extent": "file", "action": "move"}
    assert "exists already" in await guided("a.md goes into old/", **labels)
    await guided("a.md soll b.md heißen", **labels)
    assert (user.workspace / "b.md").read_text() == "text"


async def test_code_does_the_sums(user, model, guided):
    user.write("l.csv", "who;amount\nNoor;38,5\nIvo;120\nNoor;57\n")
    await guided("total for Noor in l.csv, and how many above 40", "95.5", kind="count")
    asked = model.requests[-1].last
    assert "Total of amount where who is Noor: 95.5" in asked and "above 40: 1" in asked
    await guided("17 % of 2340?", "2340 * 17 / 100", "397.8", kind="count")
    assert "= 397.8" in model.requests[-1].last


async def test_each_of_two_jobs_is_done_or_named(user, guided):
    user.write("a.txt", "kale\n")
    labels = {"kind": "add", "jobs": "two"}
    answer = await guided(
        "put leeks in a.txt, and figs in a.txt", "kale\nleeks", "kale\nleeks", **labels
    )
    assert "+leeks" in answer and 'Not done: "and figs in a.txt"' in answer


async def test_an_answer_in_another_script_is_asked_for_again(user, guided):
    user.write("a.txt", "Altglas: Donnerstag\n")
    answer = await guided("Wann, laut a.txt?", "星期四", "Am Donnerstag.", kind="tell", wish="ask")
    assert answer == "Am Donnerstag."
