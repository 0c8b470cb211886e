"""Replacing a passage. It works on bytes, so nothing outside the passage can change."""

import re

from ferrule.contracts.errors import ToolError
from ferrule.system.redact import MARK

_LINE_END = rb"\r\n|\r|\n"
_MOST_LISTED = 20
_MOST_COMPARED = 20_000


def edit(content: bytes, old: str, new: str, replace_all: bool) -> tuple[bytes, int]:
    """The new content, and the number of places that were changed."""
    if not old:
        if content:
            raise ToolError("old_string is empty. Give the text to replace, or use write_file.")
        return new.encode(), 1
    spans = _exact(content, old.encode()) or _loose(content, old.encode())
    if not spans:
        raise ToolError(_not_found(content, old))
    if len(spans) > 1 and not replace_all:
        lines = [len(content[: start + 1].splitlines()) for start, _ in spans[:_MOST_LISTED]]
        raise ToolError(
            f"old_string matches {len(spans)} places, at lines {', '.join(map(str, lines))}. "
            "Include more of the surrounding text, or set replace_all."
        )
    new_lines = re.split(_LINE_END, new.encode())
    pieces, done = [], 0
    for start, end in spans:
        ending = _line_end_at(content, start) if len(new_lines) > 1 else b""
        pieces += [content[done:start], ending.join(new_lines)]
        done = end
    return b"".join([*pieces, content[done:]]), len(spans)


def _exact(content: bytes, old: bytes) -> list[tuple[int, int]]:
    """A match may not part a CR from its LF."""
    return [
        match.span()
        for match in re.finditer(re.escape(old), content)
        if not any(content[max(at - 1, 0) : at + 1] == b"\r\n" for at in match.span())
    ]


def _loose(content: bytes, old: bytes) -> list[tuple[int, int]]:
    """Ignores the style of line ends, and spaces before them."""
    *lines, last = re.split(_LINE_END, old)
    pattern = b"".join(re.escape(line.rstrip()) + rb"[ \t]*+(?>\r\n|\r|\n)" for line in lines)
    if last.strip() and last != last.rstrip():
        pattern += re.escape(last.rstrip()) + rb"[ \t]*+(?=[\r\n]|\Z)"
    else:
        pattern += re.escape(last)
    return [match.span() for match in re.finditer(pattern, content)]


def _line_end_at(content: bytes, position: int) -> bytes:
    """That of the line at this place, else the file's first, since files may mix them."""
    ending = re.compile(_LINE_END)
    found = ending.search(content, position) or ending.search(content)
    return found[0] if found else b"\n"


def _not_found(content: bytes, old: str) -> str:
    import difflib

    if MARK in old:
        return "old_string holds the redaction mark, which hides a value. Match the text around it."
    lines = [line.decode(errors="replace") for line in content.splitlines()[:_MOST_COMPARED]]
    wanted = old.strip("\r\n").splitlines() or [old]
    anchor = max(range(len(wanted)), key=lambda index: len(wanted[index].strip()))
    stripped = [line.strip()[:200] for line in lines]
    close = difflib.get_close_matches(wanted[anchor].strip()[:200], set(stripped), n=1, cutoff=0)
    if not close:
        return "old_string was not found: the file is empty."
    first = max(stripped.index(close[0]) - anchor, 0)
    passage = "\n".join(line[:500] for line in lines[first : first + min(len(wanted), 40)])
    return f"old_string was not found. The nearest passage, at line {first + 1}, is:\n{passage}"
