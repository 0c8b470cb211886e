"""The one way to run a regular expression that a user, a model or a server wrote.

RE2 takes linear time, but lacks lookaround and backreferences. A pattern with those goes to a
backtracking engine, where each search has a deadline. Both let other threads run meanwhile.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable, one_line

MAX_LENGTH = 10_000
SECONDS = 0.5
"""For one search by the backtracking engine."""

_MAX_SIZE = 200_000
"""With its repeats written out, as the backtracking engine does when it compiles."""
_TOKEN = r"(?s)\\[pPx]\{\w*\}|\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*+\]?|\{\d*,?\d*\}|."
_UNICODE = {r"\w": r"\pL\pN_", r"\d": r"\p{Nd}", r"\s": r"\s\v\pZ"}
"""RE2's own classes hold only ASCII."""


class BadPattern(FerruleError):
    """The text is the cause alone, such as `missing ) at position 3`."""


class PatternTooSlow(FerruleError):
    def __init__(self, source: str) -> None:
        super().__init__(
            f"The pattern `{one_line(source, 80)}` took over {SECONDS:g} s on one text. "
            "Simplify it, or leave out its lookaround and backreferences."
        )


class Pattern:
    """`^` and `$` match at each line. A search may raise `PatternTooSlow` unless `is_linear`."""

    def __init__(self, source: str, ignore_case: bool) -> None:
        if len(source) > MAX_LENGTH:
            raise BadPattern(f"it is longer than {MAX_LENGTH:,} characters")
        self.source = source = encodable(source)
        linear = _linear(source, ignore_case)
        self.is_linear = linear is not None
        self._engine = linear or _backtracking(source, ignore_case)
        self._limits = {} if linear else {"timeout": SECONDS, "concurrent": True}

    def search(self, text: str | bytes, start: int = 0) -> tuple[int, int] | None:
        """Where the first match starts and ends. Bytes are UTF-8, and give offsets in bytes."""
        if isinstance(text, bytes) and not self.is_linear:
            decoded = text.decode(errors="surrogateescape")
            skipped = len(text[:start].decode(errors="surrogateescape"))
            if (span := self._first(decoded, skipped)) is None:
                return None
            start, end = (len(decoded[:at].encode(errors="surrogateescape")) for at in span)
            return start, end
        return self._first(text if isinstance(text, bytes) else encodable(text), start)

    def fullmatch(self, text: str) -> bool:
        with self._in_time():
            return self._engine.fullmatch(encodable(text), **self._limits) is not None

    def _first(self, text: str | bytes, start: int) -> tuple[int, int] | None:
        with self._in_time():
            found = self._engine.search(text, start, **self._limits)
        return found.span() if found else None

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        try:
            yield
        except (TimeoutError, MemoryError):
            raise PatternTooSlow(self.source) from None


@lru_cache(maxsize=64)
def compile_pattern(source: str, *, ignore_case: bool = False) -> Pattern:
    """Takes Python's syntax and POSIX classes, or raises `BadPattern`."""
    return Pattern(source, ignore_case)


def _linear(source: str, ignore_case: bool) -> Any:
    """None if RE2 cannot give the pattern its usual meaning, or is not installed."""
    try:
        import re2
    except ImportError:
        return None

    tokens = re.findall(_TOKEN, source)
    if not source.isascii() and not {r"\b", r"\B"}.isdisjoint(tokens):
        return None  # RE2 sees a word's edge inside `café`.
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    options.case_sensitive = not ignore_case
    try:
        return re2.compile("(?m)" + "".join(map(_for_re2, tokens)), options)
    except re2.error:
        return None


def _for_re2(token: str) -> str:
    if token.startswith("["):
        return re.sub(r"(?s)\\.", lambda escape: _UNICODE.get(escape[0], escape[0]), token)
    if members := _UNICODE.get(token.lower()):
        return f"[{members}]" if token.islower() else f"[^{members}]"
    if token.startswith("{,"):
        return "{0" + token[1:]
    return r"\z" if token == r"\Z" else token


def _backtracking(source: str, ignore_case: bool) -> Any:
    import regex

    if _size(source) > _MAX_SIZE:
        raise BadPattern("its repeat counts are too large")
    try:
        return regex.compile(source, regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0))
    except (regex.error, ValueError, KeyError) as error:
        raise BadPattern(str(error)) from None
    except RecursionError:
        raise BadPattern("it is nested too deeply") from None


def _size(source: str) -> int:
    groups, last = [0], 0
    for token in re.findall(_TOKEN, source):
        if token == "(":
            groups.append(0)
            continue
        if token == ")" and len(groups) > 1:
            last = groups.pop()
        elif least := re.match(r"\{(\d{1,12})", token):
            last *= max(int(least[1]), 1)
        else:
            last = 1
        groups[-1] += last
    return sum(groups)
