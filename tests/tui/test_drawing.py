from hypothesis import given
from hypothesis import strategies as st

from ferrule.contracts.blocks import DiffBlock, TableBlock, TextBlock
from ferrule.contracts.text import printable
from ferrule.tui.blocks import block_lines
from ferrule.tui.diff import diff_lines
from ferrule.tui.markdown import StreamingMarkdown, markdown_lines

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
    growing = StreamingMarkdown(40)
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


def test_the_changed_words_of_an_edited_line_stand_out():
    def marked(diff):
        spans = ((line, span) for line in diff_lines(diff, 60) for span in line.spans)
        return [line.plain[it.start : it.end] for line, it in spans if it.style == "reverse"]

    assert marked("-wait(first, 1)\n+wait(second, 1)") == ["first", "second"]
    assert marked("-a = a\n+a = a = a") == [" = a"]
    assert marked("-    one thing\n+    quite another") == []


def test_the_code_around_a_change_is_highlighted_by_the_files_name():
    def styles(path):
        return [{it.style for it in line.spans} for line in diff_lines(" try:\n+try:", 60, path)]

    assert ["magenta" in it for it in styles("src/a.py")] == [True, False]
    assert styles("py") == styles("a.unknown") == styles("")


def test_long_code_goes_on_under_its_indent():
    lines = plain(block_lines([TextBlock("if a:\n    call(first, second, third)", "python")], 24))
    assert [line.rstrip() for line in lines] == ["if a:", "    call(first, second,", "    third)"]


def test_numbers_line_up_on_the_right():
    table = TableBlock(("name", "bytes"), (("a", "7"), ("b", "1,024")))
    assert plain(block_lines([table], 40))[2:] == ["a         7", "b     1,024"]


def test_blank_lines_push_nothing_out_of_a_question():
    command = TextBlock("ls" + "\n " * 40 + "\nrm a", "bash")
    assert plain(block_lines([command], 40, exact=True)) == ["$ ls", "⋮ 40 blank lines", "  rm a"]


def test_long_code_streams_whole_and_is_highlighted_as_one_when_it_ends():
    code = '```python\n"""\n' + "return\n" * 250 + '"""\n'
    growing = StreamingMarkdown(40)
    before, after = growing.lines(code), growing.lines(code + "```")
    assert plain(before) == plain(after) and len(after) == 252
    assert {span.style for line in after for span in line.spans} == {"green"}
