"""The prompt of `-p`, with whatever was piped in."""

import os
import select
import stat
import sys
from contextlib import suppress
from pathlib import Path

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable

_PATIENCE_SECONDS = 3
_MOST_BYTES = 16 << 20


def whole_prompt(given: str) -> str:
    if given == "-":
        text = read_stdin()
    elif sys.stdin is None or sys.stdin.isatty():
        text = given
    elif select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0] or _has_producer():
        text = "\n\n".join(part for part in (given, read_stdin()) if part.strip())
    else:
        text = given
        print(
            f"warning: stdin stayed silent for {_PATIENCE_SECONDS} s and is left out. "
            "Use `-p -` to wait for it, or `</dev/null` not to.",
            file=sys.stderr,
        )
    if not text.strip():
        raise FerruleError("The prompt is empty. Give one with -p 'PROMPT'.")
    if (clean := encodable(text)) != text:
        print("warning: the prompt is not all UTF-8. Each other byte became ?.", file=sys.stderr)
    return clean


def _has_producer() -> bool:
    """Whether stdin is a running command's output, and not a pipe that a parent has left open."""
    ours = os.fstat(sys.stdin.fileno())
    if not stat.S_ISFIFO(ours.st_mode):
        return False
    for output in Path("/proc").glob("[0-9]*/fd"):
        with suppress(OSError):
            if os.path.samestat((output / "1").stat(), ours):
                print("Waiting for the command that is piped in.", file=sys.stderr)
                return True
    return bool(select.select([sys.stdin], [], [], 0)[0])


def read_stdin() -> str:
    data = sys.stdin.buffer.read(_MOST_BYTES + 1) if sys.stdin else b""
    if len(data) > _MOST_BYTES:
        raise FerruleError("stdin is above the limit of 16 MiB. Name a file in the prompt instead.")
    return data.decode("utf-8-sig", errors="surrogateescape").rstrip("\r\n")
