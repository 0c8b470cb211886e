"""Replacing a passage. It works on bytes, so nothing outside the passage can change."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ferrule.contracts.errors import ToolError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import encodable
from ferrule.features.files import encoding, notebook
from ferrule.system.secrets.redact import MARK

_LINE_END = rb"\r\n|\r|\n"
_MOST_LISTED = 20
_MOST_COMPARED = 20_000


class Edit(Struct, frozen=True):
    old: str
    new: str
    everywhere: bool


def edits_in(arguments: Json) -> list[Edit]:
    single = {"old_string", "new_string"} & arguments.keys()
    if len(single) == 1 or not (single or arguments.get("edits")):
        raise ToolError("Give both old_string and new_string, or a list of edits.")
    everywhere = arguments.get("replace_all", False)
    return [
        Edit(
            encodable(it["old_string"]),
            encodable(it["new_string"]),
            bool(it.get("replace_all", everywhere)),
        )
        for it in (*([arguments] if single else []), *arguments.get("edits", ()))
    ]


def apply_edits(name: str, content: bytes, edits: Sequence[Edit]) -> tuple[bytes, int]:
    """Each edit works on the outcome of the one before."""
    total = 0
    for number, one in enumerate(edits, 1):
        try:
            encoding.check_edit(name, content, one.old, one.new)
            in_cells = _edit_cells(content, one) if name.endswith(".ipynb") else None
            content, places = in_cells or edit(content, one.old, one.new, one.everywhere)
        except ToolError as error:
            which = f"Edit {number} of {len(edits)} failed, so none was made: "
            raise ToolError(f"{which}{error}" if len(edits) > 1 else str(error)) from None
        total += places
    return content, total


def _edit_cells(content: bytes, one: Edit) -> tuple[bytes, int] | None:
    """None if no cell holds the text, which may then be the notebook's JSON."""
    cells = [encodable(it).encode() for it in notebook.sources(content)]
    found = [at for at, cell in enumerate(cells) if one.old and _loose(cell, one.old.encode())]
    if len(found) > 1 and not one.everywhere:
        numbers = ", ".join(str(at + 1) for at in found[:_MOST_LISTED])
        raise ToolError(f"old_string is in cells {numbers}. Give more text, or set replace_all.")
    edited = {at: edit(cells[at], one.old, one.new, one.everywhere) for at in found}
    if not edited:
        return None
    sources = {at: source.decode() for at, (source, _) in edited.items()}
    return notebook.with_sources(content, sources), sum(it for _, it in edited.values())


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
    pieces, done, ending, line_end = [], 0, b"", -1
    for start, end in spans:
        if len(new_lines) > 1 and start > line_end:
            ending, line_end = _line_end_at(content, start)
        pieces += [content[done:start], ending.join(new_lines)]
        done = end
    return b"".join([*pieces, content[done:]]), len(spans)


def _exact(content: bytes, old: bytes) -> list[tuple[int, int]]:
    """A match may not part a CR from its LF."""
    before, after = rb"(?<!\r)" * old.startswith(b"\n"), rb"(?!\n)" * old.endswith(b"\r")
    return [match.span() for match in re.finditer(before + re.escape(old) + after, content)]


def _loose(content: bytes, old: bytes) -> list[tuple[int, int]]:
    """Ignores the style of line ends, and spaces before them."""
    *lines, last = re.split(_LINE_END, old)
    pattern = b"".join(re.escape(line.rstrip()) + rb"[ \t]*+(?>\r\n|\r|\n)" for line in lines)
    if last.strip() and last != last.rstrip():
        pattern += re.escape(last.rstrip()) + rb"[ \t]*+(?=[\r\n]|\Z)"
    else:
        pattern += re.escape(last)
    return [match.span() for match in re.finditer(pattern, content)]


def _line_end_at(content: bytes, position: int) -> tuple[bytes, int]:
    """How the line at this place ends, and where. The last line goes by the file's first."""
    ending = re.compile(_LINE_END)
    if found := ending.search(content, position):
        return found[0], found.start()
    return (first[0] if (first := ending.search(content)) else b"\n"), len(content)


def _not_found(content: bytes, old: str) -> str:
    import difflib

    if re.match(r"\d+→", old):
        return "old_string was not found. Leave out the line numbers, which are not in the file."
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
