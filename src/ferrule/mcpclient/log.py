"""The end of what a server has written outside the protocol."""

import asyncio
import re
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
        self._earlier = b""
        with suppress(OSError):
            self._earlier = path.read_bytes()
        self._tail = bytearray()
        self._timer: asyncio.TimerHandle | None = None

    def write(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) > 2 * MAX_BYTES:
            self._tail[:] = _end(bytes(self._tail))
        self._timer = self._timer or asyncio.get_running_loop().call_later(_SAVE_SECONDS, self.save)

    def line(self, text: str) -> None:
        self.write(f"{text}\n".encode(errors="replace"))

    def last_words(self) -> str:
        """The line that most likely says why the server ended."""
        lines = [line for line in self._text().splitlines()[-30:] if line.strip()]
        errors = [line for line in lines if re.search(r"(?i)error\b.*\w", line)]
        return one_line((errors or lines or [""])[-1], 300)

    def save(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            with suppress(OSError):  # A full disk must not cost the server too.
                write_atomic(self._path, _end(self._earlier + self._text().encode()), private=True)

    def _text(self) -> str:
        return self._hide(self._tail.decode(errors="replace"))


def _end(data: bytes) -> bytes:
    """Cuts between words, since half a secret would not be recognised."""
    return data if len(data) <= MAX_BYTES else re.sub(rb"\A\S*\s?", b"", data[-MAX_BYTES:])
