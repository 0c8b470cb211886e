from hypothesis import given
from hypothesis import strategies as st

from ferrule.contracts.blocks import DiffBlock, TableBlock, TextBlock
from ferrule.contracts.text import printable
from ferrule.tui.blocks import block_lines
from ferrule.tui.markdown import Growing, markdown_lines

PIECES = [
    *("word ", "\n", "\n\n", "# ", "- ", "1. ", "> ", "```\n", "```py\n", "**", "`", "    ", "\t"),
    *("| a | b |\n", "|---|---|\n", "---\n", "[a](b)", "![a](b)", "<i>", "漢字", "\x1b[0m", "\r"),
    *("&#x202e;", "\0", "[/]", "@@ -1 +1 @@"),
]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)


def plain(lines):
    return [line.plain for line in lines]


@given(texts)
def test_streaming_ends_in_the_same_lines(text):
    growing = Growing(40)
    for end in range(len(text)):
        growing.lines(text[:end])
    assert plain(growing.lines(text)) == plain(markdown_lines(text, 40))


@given(texts)
def test_every_block_fits_and_holds_no_escape(text):
    blocks = [TextBlock(text, language) for language in ("", "markdown", "bash", text)]
    blocks += [DiffBlock(text, text), TableBlock(("a", text), ((text, text),))]
    for line in block_lines(blocks, 60):
        assert line.cell_len <= 60 and printable(line.plain) == line.plain
        assert "\n" not in line.plain


def test_nothing_is_hidden_by_nesting_or_a_narrow_table():
    assert "deep" in "".join(plain(markdown_lines("> " * 500 + "deep", 80)))
    assert "deep" in "".join(plain(markdown_lines("*a " * 2000 + "deep" + " a*" * 2000, 80)))
    table = TableBlock(tuple("abcdefghij"), (tuple(f"value-{n}" for n in range(10)),))
    assert "j: value-9" in plain(block_lines([table], 40))


def test_code_is_highlighted():
    [line] = markdown_lines("```python\nreturn 'a'\n```", 40)
    styled = {line.plain[span.start : span.end]: span.style for span in line.spans}
    assert styled["return"] != styled["a"]
