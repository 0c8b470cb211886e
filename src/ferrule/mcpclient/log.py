"""The end of what a server has written outside the protocol, with the time of each line."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ferrule.contracts.text import one_line
from ferrule.system.disk.files import write_atomic

MAX_BYTES = 64 << 10
_SAVE_SECONDS = 0.5


class ServerLog:
    """Held in memory and saved now and then, so that a flood costs no disk."""

    def __init__(self, path: Path, hide: Callable[[str], str]) -> None:
        self._path = path
        self._hide = hide
        self._dated = b""
        with suppress(OSError):
            self._dated = path.read_bytes()
        self._fresh = bytearray()
        """What is not dated yet. A line waits here until it is whole, with any secret in it."""
        self._since = 0.0
        self._recent: list[str] = []
        self._timer: asyncio.TimerHandle | None = None

    def write(self, data: bytes) -> None:
        self._fresh += data
        if len(self._fresh) > 2 * MAX_BYTES:
            self._fresh[:] = _end(bytes(self._fresh))
        if self._timer is None:
            self._since = time.time()
            self._timer = asyncio.get_running_loop().call_later(_SAVE_SECONDS, self.save)

    def line(self, text: str) -> None:
        self.write(f"{text}\n".encode(errors="replace"))

    def last_lines(self) -> list[str]:
        """Of this run alone, and without their times."""
        return [line for line in (self._recent + self._lines(self._fresh))[-30:] if line.strip()]

    def last_words(self) -> str:
        """The line that most likely says why the server ended."""
        lines = self.last_lines()
        errors = [line for line in lines if re.search(r"(?i)error\b.*\w", line)]
        return one_line((errors or lines or [""])[-1], 300)

    def save(self) -> None:
        if self._timer is None:
            return
        self._timer.cancel()
        self._timer = None
        whole, _, self._fresh = self._fresh.rpartition(b"\n")
        lines = self._lines(whole)
        self._recent = (self._recent + lines)[-30:]
        self._dated = _end(self._dated + self._with_time(lines))
        unfinished = self._with_time(self._lines(self._fresh))
        with suppress(OSError):  # A full disk must not cost the server too.
            write_atomic(self._path, _end(self._dated + unfinished), private=True)

    def _lines(self, data: bytearray) -> list[str]:
        return self._hide(data.decode(errors="replace")).splitlines()

    def _with_time(self, lines: list[str]) -> bytes:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(self._since))
        return "".join(f"{stamp} {line}\n" for line in lines).encode()


def _end(data: bytes) -> bytes:
    """Cuts between lines, or else between words, since half a secret would not be recognised."""
    if len(data) <= MAX_BYTES:
        return data
    return re.sub(rb"\A(?:[^\n]*+\n(?!\Z)|\S*\s?)", b"", data[-MAX_BYTES:])
