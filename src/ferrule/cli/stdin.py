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
_PROCESSES = Path("/proc/self/fd")
"""Without it, as on macOS, nothing tells who holds the other end of a pipe."""


def whole_prompt(given: str) -> tuple[str, bool]:
    """The prompt, and whether stdin was left out although something may yet come."""
    is_terminal, is_left_out = sys.stdin is None or sys.stdin.isatty(), False
    if given == "-" or not (given or is_terminal):
        text = read_stdin()
    elif is_terminal or (not _is_ready() and _only_waits_for_us()):
        text = given
    elif _is_ready() or _has_producer() or _is_ready(_PATIENCE_SECONDS):
        text = "\n\n".join(part for part in (given, read_stdin()) if part.strip())
    else:
        text, is_left_out = given, True
        print(
            f"warning: stdin stayed silent for {_PATIENCE_SECONDS} s and is left out. "
            "Use `-p -` to wait for it, or `</dev/null` not to.",
            file=sys.stderr,
        )
    if not text.strip():
        raise FerruleError("The prompt is empty. Give one with -p 'PROMPT'.")
    if (clean := encodable(text)) != text:
        print("warning: the prompt is not all UTF-8. Each other byte became ?.", file=sys.stderr)
    return clean, is_left_out


def has_late_input() -> bool:
    return _is_ready() and bool(os.read(sys.stdin.fileno(), 1))


def _is_ready(seconds: float = 0) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


def _writers() -> list[Path]:
    """The descriptors, as `/proc/PID/fd/N`, through which our stdin can be written."""
    ours = os.fstat(sys.stdin.fileno())
    found = []
    for folder in Path("/proc").glob("[0-9]*/fd") if stat.S_ISFIFO(ours.st_mode) else ():
        with suppress(OSError):
            for link in folder.iterdir():
                with suppress(OSError):
                    is_ours = link.readlink().name == f"pipe:[{ours.st_ino}]" or (
                        link.name == "1" and os.path.samestat(link.stat(), ours)
                    )
                    found += [link] if is_ours and link.lstat().st_mode & stat.S_IWUSR else []
    return found


def _has_producer() -> bool:
    """Whether stdin is a running command's output, and not a pipe that a parent has left open."""
    if not _PROCESSES.is_dir() and stat.S_ISFIFO(os.fstat(sys.stdin.fileno()).st_mode):
        print("Waiting for what is piped in. Use `</dev/null` not to.", file=sys.stderr)
        return True
    if any(link.name == "1" for link in _writers()):
        print("Waiting for the command that is piped in.", file=sys.stderr)
        return True
    return False


def _only_waits_for_us() -> bool:
    """Whether our parent alone could write, and does nothing but wait for our end."""
    parent = Path("/proc", str(os.getppid()))
    with suppress(OSError):
        if {link.parents[1] for link in _writers()} == {parent}:
            return [
                ((task / "wchan").read_text(), (task / "children").read_text().split())
                for task in parent.glob("task/*")
            ] == [("do_wait", [str(os.getpid())])]
    return False


def read_stdin() -> str:
    data = sys.stdin.buffer.read(_MOST_BYTES + 1) if sys.stdin else b""
    if len(data) > _MOST_BYTES:
        raise FerruleError("stdin is above the limit of 16 MiB. Name a file in the prompt instead.")
    return data.decode("utf-8-sig", errors="surrogateescape").rstrip("\r\n")
