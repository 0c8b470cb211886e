"""Saves a result that is too long for the model, in a form that its tools can page and search."""

import os
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from ferrule.system.disk.files import write_atomic

MOST_SAVED = 64 << 20

_LONG_LINE = 10_000
_WIDTH = 1_000
_MOST_GROWTH = 4
"""Indenting deeply nested JSON would multiply its size."""


def save_output(data: bytes, scratch: Path) -> str:
    """Returns a sentence that says where it is."""
    path = scratch / f"output-{os.urandom(3).hex()}.txt"
    kept = data[:MOST_SAVED]
    shaped = re.sub(rb"(?m)^.{%d,}" % _LONG_LINE, lambda it: _in_lines(it[0]), kept)
    try:
        write_atomic(path, shaped, private=True)
    except OSError as error:
        return f"It could not be saved: {error.strerror}"
    part = "The first 64 MiB are" if len(data) > MOST_SAVED else "All of it is"
    how = "" if shaped == kept else ", with its long lines split"
    return f"{part} saved in {path} for read_file and grep_files{how}"


def _in_lines(line: bytes) -> bytes:
    """JSON gets one value on each line, and stays valid unless a single text in it is very long."""
    with suppress(msgspec.DecodeError, RecursionError):
        if _indenting_is_cheap(line):
            line = msgspec.json.format(line, indent=1)
    return b"\n".join(it if len(it) < _LONG_LINE else _folded(it) for it in line.split(b"\n"))


def _indenting_is_cheap(line: bytes) -> bool:
    depth = indents = 0
    for token in re.finditer(rb'"(?:[^"\\]++|\\.)*+"?|([\[{])|([\]}])|(,)', line):
        depth += bool(token[1]) - bool(token[2])
        indents += depth if token.lastindex else 0
    return line.lstrip()[:1] in (b"[", b"{") and indents <= _MOST_GROWTH * len(line)


def _folded(line: bytes) -> bytes:
    """Breaks it after escaped line ends and objects, or else after a word. It drops nothing."""
    piece = rb"(?s).{1,%d}?(?:\\n|\},)|.{1,%d}\Z|.{1,%d}[ ,;]|[^ ,;]++.?|." % (
        _WIDTH,
        _WIDTH,
        _WIDTH,
    )
    return b"\n".join(re.findall(piece, line))
