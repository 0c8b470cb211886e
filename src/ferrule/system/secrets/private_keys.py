"""Finds the lines of a private key in text, whatever stands around each of them.

A key is rarely shown whole: a search gives single lines, a page starts in the middle, and
`cat -n`, a diff or a string literal wraps each line in something else. So a line counts by its own
look, by a marker before or after it, or by its neighbour.
"""

import re
import string
from collections.abc import Iterable

_ALPHABET = string.ascii_letters + string.digits + "+/="
_TO_SHAPE = bytes(ord("a" if chr(byte) in _ALPHABET else " ") for byte in range(256))
_WIDTHS = (64, 70)
"""Of a full line, as OpenSSL and OpenSSH write it."""
_LONG = 40
_MOST_HEADER_LINES = 5

_BREAK = r"""(\n|\\n(?!["'`]))"""
_RUN = r"[A-Za-z0-9+/]{16,}+={0,2}"
_MARKER = r"(BEGIN|END) ([A-Z0-9 ]{1,40})-{4}"
_CLOSERS = r"""(?:\\[rn]|\^M|["'`] ?[+.&]|[\s"'`,;)\\$|]){0,12}$"""


class KeyLines:
    """Call it with consecutive stretches of one text. It keeps every line break."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._patience = 0
        """For how many more lines without a key's text a BEGIN marker holds."""
        self._public = False
        """Within a certificate or a public key, whose lines look the same."""
        self._lead: str | None = None
        """The letters before the key's text on the last line, if it had any such text."""

    def __call__(self, text: str) -> str:
        if not (self._patience or self._lead is not None or _may_hold_key(text)):
            self._public = False
            return text
        parts = re.split(_BREAK, text)
        lines = parts[::2]
        unfinished = len(lines) if lines[-1] else len(lines) - 1
        for index in range(unfinished):
            self._take(lines, index)
        parts[::2] = lines
        return "".join(parts)

    def _take(self, lines: list[str], index: int) -> None:
        line, lead, self._lead = lines[index], self._lead, None
        if "----" in line and re.search(_MARKER, line):
            self._take_markers(lines, index)
        elif runs := _key_runs(line, self._patience > 0, self._public):
            lines[index], self._lead = self._hidden(line, runs), _letters(line[: runs[0][0]])
            if self._patience:
                self._patience = 2
            elif lead is None and index:
                lines[index - 1] = self._without_remnant(lines[index - 1], self._lead)
        else:
            self._patience = max(self._patience - 1, 0)
            self._public = self._public and bool(re.search(_RUN, line))
            if lead is not None:
                lines[index] = self._without_remnant(line, lead)

    def _take_markers(self, lines: list[str], index: int) -> None:
        line, runs, position = lines[index], [], 0
        for marker in re.finditer(_MARKER, line):
            private, begins = "PRIVATE KEY" in marker[2], marker[1] == "BEGIN"
            if private and not begins:
                runs += _joined_lines(line, position, marker.start())
                if not self._patience and not position:
                    self._take_back(lines, index)
            self._patience = _MOST_HEADER_LINES if private and begins else 0
            self._public, position = begins and not private, marker.end()
        if self._patience:
            runs += _joined_lines(line, position, len(line))
        lines[index] = self._hidden(line, runs)

    def _take_back(self, lines: list[str], end: int) -> None:
        """The lines before an END marker whose BEGIN was not shown."""
        for index in reversed(range(end)):
            if runs := _key_runs(lines[index], inside=True, public=False):
                lines[index] = self._hidden(lines[index], runs)
            elif index == end - 1:
                lead = _letters(lines[end].partition("----")[0])
                lines[index] = self._without_remnant(lines[index], lead)
            else:
                return

    def _without_remnant(self, line: str, lead: str) -> str:
        """A key's short last line, or one that was cut, is known by starting like its neighbour."""
        before, run = _last_run(line)
        is_word = run.isalpha() and (run.islower() or run.isupper() or run.istitle())
        if len(run) < 4 or is_word or run.isdigit() or _letters(before) != lead:
            return line
        return self._hidden(line, [(len(before), len(before) + len(run))])

    def _hidden(self, line: str, runs: Iterable[tuple[int, int]]) -> str:
        pieces, position = [], 0
        for start, end in runs:
            pieces.append(line[position:start])
            position = end
        return self._mark.join([*pieces, line[position:]])


def _may_hold_key(text: str) -> bool:
    """Twenty times as fast as a pattern."""
    if "PRIVATE KEY" in text:
        return True
    return b"a" * min(_WIDTHS) in text.encode("ascii", "replace").translate(_TO_SHAPE)


def _key_runs(line: str, inside: bool, public: bool) -> list[tuple[int, int]]:
    if public or len(line) < (16 if inside else min(_WIDTHS)):
        return []
    return [
        run.span()
        for run in re.finditer(_RUN, line)
        if _is_full_line(run) or (inside and _is_body(run))
    ]


def _is_full_line(run: re.Match[str]) -> bool:
    text = run[0]
    if len(text) not in _WIDTHS and not (text[0] == "+" and len(text) - 1 in _WIDTHS):
        return False
    if run.string.endswith(("sha384-", "sha384:"), 0, run.start()):
        return False  # A lockfile's digest has the same length.
    # Random text has about 26 capitals, which tells it from a path or a long name.
    return sum(map(str.isupper, text)) >= 12 and text != text.upper() and not text.isalpha()


def _is_body(run: re.Match[str]) -> bool:
    """Spares the long names of source code that only mentions a marker."""
    if len(run[0]) >= _LONG:
        return True
    if len(run.string) - run.end() > 12 or not re.match(_CLOSERS, run.string[run.end() :]):
        return False
    return not run[0].isalpha() or not _letters(run.string[: run.start()])


def _joined_lines(line: str, start: int, end: int) -> list[tuple[int, int]]:
    """A key on one line, as `echo $KEY` prints it."""
    body = line[start:end].strip("- \t\r")
    if re.match(_RUN, body) and (found := re.match(r"[A-Za-z0-9+/= \t\r]+", body)):
        start = line.index(body, start)
        return [(start, start + len(found[0].rstrip()))]
    runs = re.compile(_RUN).finditer(line, start, end)
    return [run.span() for run in runs if len(run[0]) >= _LONG]


def _last_run(line: str) -> tuple[str, str]:
    closers = re.compile(_CLOSERS).search(line, max(len(line) - 24, 0))
    bare = line[: closers.start()] if closers else line
    before = bare.rstrip(_ALPHABET)
    return before, bare[len(before) :]


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text[-200:]))
