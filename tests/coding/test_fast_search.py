import re
import shutil

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ferrule.features.files.edit import edit
from ferrule.features.files.literals import required_literals
from tests.support.model import call
from tests.support.needs import program
from tests.system.calls import play

PIECES = ["ab", "ba", "a", "|", "(", ")", "?", "*", "+", "{0,2}", "[ab]", ".", r"\.", r"\w", "^"]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=7), st.text("ab.", max_size=6))
def test_every_match_holds_a_required_literal(pieces, text):
    try:
        found = re.search(pattern := "".join(pieces), text)
    except re.error:
        assume(False)
    literals = required_literals(pattern)
    assert not (found and literals) or any(it in text for it in literals)


async def test_a_search_gives_the_same_with_and_without_rg(user, monkeypatch):
    program("rg")
    for number in range(260):
        user.write(f"{'a/b/c'[: 1 + 2 * (number % 3)]}/{number}.txt", "common\n")
    user.write("a-b/wide.txt", "Größe needle\r\n".encode("utf-16"))
    user.write("late-nul.txt", b"x\n" * 50_000 + b"\0\nneedle\n")
    user.write("latin.txt", b"caf\xe9 Needle.py\n")
    user.write(".ignore", "late-nul.txt\n")
    patterns = ["needle", "NEEDLE", "needle$", r"Needle\.py|größe", "common", r"\bne+dle", "absent"]
    calls = [call("grep_files", pattern=it) for it in patterns]
    with_rg, _ = await play(user, *calls)
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name, **more: name != "rg" and which(name, **more))
    without, _ = await play(user, *calls)
    assert with_rg == without and with_rg[0].count("needle") == 2


def test_each_replacement_takes_the_ending_of_its_own_line():
    assert edit(b"a,a\r\na\nb a", "a", "1\n2", True)[0] == b"1\r\n2,1\r\n2\r\n1\n2\nb 1\r\n2"
