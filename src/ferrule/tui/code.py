"""Highlighted code, and diffs with line numbers."""

import re
from functools import cache, lru_cache
from typing import Any

from rich.text import Text

from ferrule.tui.lines import BAD, GOOD, MUTED, Lines, indent, safe, wrap

_MOST_HIGHLIGHTED = 50_000
"""Characters. Longer code is shown plain, since some lexers are slow."""

_STYLES = {
    "Comment": "dim italic",
    "Keyword": "magenta",
    "Operator.Word": "magenta",
    "Literal.String": "green",
    "Literal.Number": "cyan",
    "Name.Builtin": "cyan",
    "Name.Function": "blue",
    "Name.Class": "bold blue",
    "Name.Decorator": "blue",
    "Name.Tag": "blue",
    "Name.Attribute": "cyan",
    "Name.Variable": "cyan",
    "Generic.Inserted": GOOD,
    "Generic.Deleted": BAD,
    "Generic.Heading": "bold",
    "Generic.Subheading": "bold",
}


def code_lines(code: str, language: str, width: int) -> Lines:
    text = safe(code)
    if language not in ("", "text") and len(text) <= _MOST_HIGHLIGHTED and _lexer(language):
        start = 0
        for _, kind, token in _lexer(language).get_tokens_unprocessed(text.plain + "\n"):
            if style := _style(str(kind)):
                text.stylize(style, start, start + len(token))
            start += len(token)
    return wrap(text, width)


def diff_lines(diff: str, width: int) -> Lines:
    rows: list[tuple[str, str]] = []
    old = new = 1
    for line in diff.split("\n"):
        if hunk := re.match(r"@@ -(\d{1,9})\S* \+(\d{1,9})", line):
            old, new = int(hunk[1]), int(hunk[2])
            rows += [("⋮", "")] if rows else []
            continue
        rows.append((str(old if line.startswith("-") else new), line))
        old += not line.startswith("+")
        new += not line.startswith("-")
    digits = max((len(number) for number, _ in rows), default=0)
    lines = Lines()
    for number, line in rows:
        style = {"+": GOOD, "-": BAD}.get(line[:1])
        sign, text = (line[:1], line[1:]) if style else (" ", line.removeprefix(" "))
        gutter = Text.assemble((f"{number:>{digits}} ", MUTED), (f"{sign} ", style or ""))
        lines += indent(wrap(safe(text, style or ""), width - len(gutter)), gutter)
    return lines


def diff_size(diff: str) -> Text:
    signs = [line[:1] for line in diff.split("\n")]
    return Text.assemble((f"+{signs.count('+')}", GOOD), " ", (f"-{signs.count('-')}", BAD))


@lru_cache(64)
def _lexer(language: str) -> Any:
    from rich.syntax import Syntax

    return Syntax("", language).lexer


@cache
def _style(kind: str) -> str:
    name = kind.removeprefix("Token.")
    return next((style for prefix, style in _STYLES.items() if name.startswith(prefix)), "")
