"""Reads and searches give the same answer wherever their blocks happen to end."""

import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferrule.contracts.models import ModelInfo
from ferrule.features.files import grep, read, search
from ferrule.system.patterns import compile_pattern
from ferrule.system.secrets.redact import Redactor
from tests.core.test_files import use
from tests.support.needs import program

__all__ = ["use"]

PATTERNS = ["ab", "^a", "b$", "^$", r"a\s+b", "a[^x]b", r"\Ab", r"a(?!\s)", r"\bab\b", "é"]


@given(st.lists(st.text("ab é", max_size=40)), st.sampled_from(["\n", "\r\n"]))
def test_grep_finds_what_a_search_of_each_line_finds(tmp_path, monkeypatch, lines, ending):
    monkeypatch.setattr(grep, "_BLOCK", 16)
    monkeypatch.setattr(grep, "_OVERLAP", 8)
    lines = [re.sub(" +", " ", line).replace("é", "-é-") for line in lines]
    path = tmp_path / "f"
    path.write_bytes("".join(line + ending for line in lines).encode())
    for pattern in PATTERNS:
        hits = grep.Grep(compile_pattern(pattern)).hits(str(path), threading.Event())
        wanted = [number for number, line in enumerate(lines, 1) if re.search(pattern, line)]
        assert [hit.number for hit in hits] == wanted, pattern


@pytest.mark.parametrize("long_line", ["", "é" * 5_000 + "\n", "x" * 5_000])
async def test_the_pages_of_a_file_add_up_to_it(tmp_path, monkeypatch, long_line):
    monkeypatch.setattr(read, "_BLOCK", 100)
    text = "".join(f"line {number}\n" for number in range(900)) + long_line + "the end"
    (path := tmp_path / "f").write_text(text)
    offset, pages = 1, []
    while offset:
        page = read.Page(offset, None, ModelInfo("m", 1_000, "tiny"))
        output = await read.read(path, "f", page, Redactor({}), len)
        pages.append(output.text[: output.details.length])
        offset = output.details.following
    assert "".join(pages).replace("\n", "") == text.replace("\n", "") and len(pages) > 10


async def test_no_count_is_false(user, use, monkeypatch):
    for number in range(250):
        user.write(f"d/{number:03}.txt", "word\n")
    found = (await use("grep_files", pattern="word")).splitlines()
    assert len(found) == 201 and found[-1].startswith("[The first 200 lines. There are more.")
    assert "[200 of 250 files." in await use("glob_files", pattern="*.txt")
    assert "[" not in await use("grep_files", pattern="word", path="d/000.txt")
    monkeypatch.setattr(search, "_SECONDS", 0)
    assert "there may be more" in await use("grep_files", pattern="word")


async def test_patterns_that_would_backtrack_for_ever_end(user, use):
    user.write("a" * 100, "a" * 100)
    assert "No line matches" in await use("grep_files", pattern="(a+)+b")
    assert re.match("No file|The pattern", await use("glob_files", pattern="*a" * 20 + "b"))


@pytest.mark.parametrize("with_rg", [True, False])
async def test_a_missing_file_is_found_behind_thousands(user, use, with_rg):
    user.env["PATH"] = program("rg").removesuffix("/rg") if with_rg else "/nonexistent"
    for number in range(5_100):
        (user.workspace / f"{number}.py").touch()
    user.write("pkg4/mod199/x.py", "")
    assert (await use("read_file", path="src/x.py")).endswith("Did you mean: pkg4/mod199/x.py")
