"""Finds what the body of a command or a skill leaves to be filled in, and fills in arguments.

The body is read once, so nothing in an argument or in a command's output is ever filled in.
"""

import itertools
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec import Struct

MOST_PLACES = 500
"""In one stretch of prose, of code, or in one command."""

_PIECES = (
    r"(?ms)^[ \t]*```![ \t]*\n(?P<script>.*?)^[ \t]*```[ \t]*$"
    r"|(?P<code>^[ \t]*(?P<fence>```+|~~~+)[^`\n]*\n.*?(?:^[ \t]*(?P=fence)[ \t]*$|\Z)"
    r"|``[^\n]{1,2000}?``|`[^`\n]*`|'[^'\n]{0,200}\{[^{}\n]*\}[^'\n]{0,200}')"
    r"|(?<!\S)!`(?P<command>[^`\n]+)`"
    r"|(?<![^\s(])@(?P<file>[\w.~/$](?:[^\s`'\"(),;]*[\w/\]}])?)"
)
_HOLES = r"(\\?)\$(?:ARGUMENTS\[(\d{1,4})\]|(ARGUMENTS)\b|(\d)(?!\w)|\{(\w+)\}|([A-Za-z_]\w*))"
_PRICE_AFTER = (
    r"(?i)[.,]\d|\+|/(h|hr|hour|day|mo|month|yr|year|user|seat|[0-9]*[km]\w{0,3})\b|\s?[-–]\s?\$?\d"
    r"|\s(per|each|an? (hour|day|week|month|year)|off|[mb]illion|usd|dollars?|fee|bill)\b"
)
_PRICE_BEFORE = (
    r"(?i)(\b(costs?|priced?|prices|pa(y|ys|id)|fees?|charge[sd]?|worth|spen[dt]s?|budget)\b"
    r"\W*(\w+\W+){0,2}|\$[\d.,]+\s?[-–]\s?)\Z"
)


class TemplatePiece(Struct, frozen=True):
    kind: Literal["prose", "code", "command", "file"]
    text: str
    written: str


def pieces(body: str) -> Iterator[TemplatePiece]:
    position = 0
    for found in re.finditer(_PIECES, body):
        prose, position = body[position : found.start()], found.end()
        yield TemplatePiece("prose", prose, prose)
        if command := found["command"] or found["script"]:
            yield TemplatePiece("command", command.strip(), found[0])
        else:
            yield TemplatePiece(
                "file" if found["file"] else "code", found["file"] or found[0], found[0]
            )
    yield TemplatePiece("prose", body[position:], body[position:])


def fixed_texts(body: str) -> list[str]:
    """The stretches that filling leaves as they are."""
    plain = (it.text for it in pieces(body) if it.kind in ("prose", "code"))
    return [stretch for text in plain for stretch in re.split(r"\\?\$[\w{}\[\]]+", text)]


class Arguments:
    def __init__(
        self, body: str, typed: str | None, names: Sequence[str], variables: Mapping[str, str]
    ) -> None:
        """`typed` is None where nobody gave any, and their places are to stay as written."""
        self._typed = typed
        self._names = list(names)
        self._variables = variables
        self._takes_digits = "$ARGUMENTS" not in body
        self._used: set[int] = set()
        lexer = shlex.shlex(typed or "", posix=True)
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
        try:
            self._words = list(lexer)
        except ValueError:
            self._words = (typed or "").split()
        digits = {int(it[4]) for piece in pieces(body) for it in self._holes(piece) if it[4]}
        # Files from before `$0` existed count from 1. They would get nothing for their last place.
        self._first = int(0 not in digits and max(digits, default=0) >= len(self._words))

    @property
    def is_used_up(self) -> bool:
        return len(self._used) == len(self._words)

    def fill(self, piece: TemplatePiece) -> str:
        text, position = "", 0
        for hole in self._holes(piece):
            if (words := self._value(hole)) is not None:
                whole = self._typed if hole[3] and self._typed else " ".join(words)
                text += piece.text[position : hole.start()]
                text += _for_shell(words, whole, text) if piece.kind == "command" else whole
                position = hole.end()
        return text + piece.text[position:]

    def _holes(self, piece: TemplatePiece) -> Iterator[re.Match[str]]:
        for hole in itertools.islice(re.finditer(_HOLES, piece.text), MOST_PLACES):
            if not hole[1] and (not hole[4] or self._is_place(piece, hole)):
                yield hole

    def _is_place(self, piece: TemplatePiece, digit: re.Match[str]) -> bool:
        before, after = piece.text[: digit.start()], piece.text[digit.end() : digit.end() + 20]
        if not self._takes_digits or piece.kind == "code":
            return False
        if piece.kind == "command":
            return _open_quote(before) != "'"
        line = before[-60:].rpartition("\n")[2]
        is_indented_code = before[-400:].rpartition("\n")[2].startswith("    ") and "{" in line
        return not (
            re.match(_PRICE_AFTER, after) or re.search(_PRICE_BEFORE, line) or is_indented_code
        )

    def _value(self, hole: re.Match[str]) -> list[str] | None:
        _, index, whole, digit, braced, name = hole.groups()
        if braced in self._variables:
            return [self._variables[braced]]
        if self._typed is None or not (index or whole or digit or name in self._names):
            return None
        if whole:
            self._used.update(range(len(self._words)))
            return self._words
        at = int(index) if index else int(digit) - self._first if digit else self._names.index(name)
        if at >= len(self._words):
            return None if digit else []
        self._used.add(at)
        return [self._words[at]]


def _for_shell(words: list[str], whole: str, before: str) -> str:
    """An argument stays text, whatever quotes stand around its place."""
    match _open_quote(before):
        case "'":
            return whole.replace("'", "'\\''")
        case '"':
            return re.sub(r'[\\"$`]', r"\\\g<0>", whole)
    return shlex.join(words)


def _open_quote(line: str) -> str:
    rest = re.sub(r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\])*"|(['"]).*""", lambda it: it[1] or "", line)
    return rest[-1] if rest.endswith(("'", '"')) else ""
