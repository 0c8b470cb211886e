import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.system.patterns import BadPattern, PatternTooSlow, compile_pattern

PIECES = ["a", "é", ".", r"\w", r"\W", r"\d", r"\s", r"[\w-]", "[^a]", "(a|b)", "(?=a)a", " "]
REPEATS = ["", "", "*", "+", "?", "{,2}", "{2}"]
PATTERNS = st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(REPEATS)), max_size=3)


@given(PATTERNS, st.text("abé É1٣_-\n", max_size=8), st.booleans())
def test_both_engines_agree_with_python(pieces, text, ignore_case):
    source = "".join(map("".join, pieces))
    ours = compile_pattern(source, ignore_case=ignore_case)
    theirs = re.compile(source, re.IGNORECASE if ignore_case else 0)
    found = theirs.search(text)
    assert ours.search(text) == (found and found.span())
    in_bytes = found and tuple(len(text[:at].encode()) for at in found.span())
    assert ours.search(text.encode()) == in_bytes
    assert ours.fullmatch(text) == bool(theirs.fullmatch(text))


def test_nested_repeats_take_linear_time():
    pattern = compile_pattern(r"(\w+[:_]?)+delete")
    assert pattern.is_linear and pattern.search("a" * 1_000_000) is None


def test_what_re2_lacks_runs_under_a_deadline():
    assert compile_pattern(r"(\w)\1(?!x)").search("aax bb") == (4, 6)
    assert compile_pattern(r"\bécole\b").search("une école") == (4, 9)
    with pytest.raises(PatternTooSlow):
        compile_pattern(r"(?=a)(a|aa)+$").search("a" * 200 + "!")


@pytest.mark.parametrize("source", ["*_shell", "(", "[a", "((a{999}){999}){999}", "a" * 10_001])
def test_a_bad_pattern_is_refused(source):
    with pytest.raises(BadPattern):
        compile_pattern(source)
