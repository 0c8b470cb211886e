"""Highlighted code."""

from functools import cache, lru_cache
from typing import Any

from rich.text import Text

from ferrule.tui.lines import BAD, GOOD, Lines, hang, safe

_MOST_HIGHLIGHTED = 50_000
"""Characters. Longer code is shown plain, since some lexers are slow."""

_PIECE_LINES = 100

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


@lru_cache(64)
def code_lines(code: str, language: str, width: int) -> Lines:
    """The result is shared, since a streaming reply asks for the same code in every frame."""
    text = highlighted(safe(code), language)
    return [part for line in text.split(allow_blank=True) for part in hang(line, width)]


def highlighted(text: Text, language: str) -> Text:
    """Styles the text in place. `language` may be a file name's suffix."""
    if language not in ("", "text") and len(text) <= _MOST_HIGHLIGHTED and _lexer(language):
        start = 0
        for _, kind, token in _lexer(language).get_tokens_unprocessed(text.plain + "\n"):
            if style := _style(str(kind)):
                text.stylize(style, start, start + len(token))
            start += len(token)
    return text


def unfinished_lines(code: str, language: str, width: int) -> Lines:
    """Code that still grows is highlighted in pieces, so that only the last is done again."""
    rows = code.split("\n")
    pieces = ("\n".join(rows[at : at + _PIECE_LINES]) for at in range(0, len(rows), _PIECE_LINES))
    return [line for piece in pieces for line in code_lines(piece, language, width)]


@lru_cache(64)
def _lexer(language: str) -> Any:
    from rich.syntax import Syntax

    return Syntax("", language).lexer


@cache
def _style(kind: str) -> str:
    name = kind.removeprefix("Token.")
    return next((style for prefix, style in _STYLES.items() if name.startswith(prefix)), "")
