"""Bounds a server's messages as their bytes arrive, before any parser holds them whole."""

import re
from collections.abc import Iterator

from ferrule.contracts.errors import FerruleError

MAX_MESSAGE_BYTES = 64 << 20
MAX_STRING_BYTES = 7 << 20
"""It has room for the largest image, in base64."""
MAX_KEPT_BYTES = 10 << 20
"""Of one message. Parsed text can take four times its size, and is copied on its way."""
MAX_VALUES = 300_000
"""In one message. Each takes hundreds of bytes once it is parsed, however short it is."""
MAX_NESTING = 200
"""Deeper values would overflow the stack of whatever walks them later."""

_STEP = 1 << 16
_ROOM_AFTER_CUTS = 2 << 20
_BETWEEN_CHARACTERS = rb"(?s)\x01|\\(?=...)(?!u[dD][c-fC-F])|(?<=[^\\\x01]{5})[^\\\x80-\xbf]"
_CUT = " [… {:,} more bytes were cut]"


class MessageTooLarge(FerruleError):
    def __init__(self, limit: str = f"{MAX_MESSAGE_BYTES >> 20} MiB") -> None:
        super().__init__(f"it sent a message above the limit of {limit}.")


def was_cut(text: str) -> bool:
    return text.endswith(_CUT.partition("}")[2])


class Trimmer:
    """Passes JSON on with its long strings cut, or raises `MessageTooLarge`.

    `ends` are the byte strings that end a message. With none, the whole stream is one.
    """

    def __init__(self, *ends: bytes) -> None:
        self._ends = ends
        self._before = b""
        self._backslash = b""
        self._in_string = False
        self._length = 0
        """Of the open string."""
        self._dropped: int | None = None
        """How much of the open string is cut, once that has begun."""
        self._read = self._kept = self._values = 0

    def feed(self, data: bytes) -> bytes:
        return b"".join(self._steps(data))

    def message_ended(self) -> None:
        self._read = self._kept = self._values = 0

    def _steps(self, data: bytes) -> Iterator[bytes]:
        for start in range(0, len(data), _STEP):
            step = self._backslash + data[start : start + _STEP]
            masked = _masked(step)
            self._backslash = b"\\" if masked.endswith(b"\\") else b""
            if self._backslash:
                step, masked = step[:-1], masked[:-1]
            kept = self._trim(step, masked) if self._in_string else step
            self._count(masked, len(kept))
            yield kept

    def _trim(self, step: bytes, masked: bytes) -> bytes:
        """Only a string that is open when a step begins can be a long one."""
        close = re.search(rb'["\n]', masked)
        end = close.start() if close else len(step)
        keep = end if self._dropped is None else 0
        too_long = self._length > MAX_STRING_BYTES or (
            self._kept > MAX_KEPT_BYTES - _ROOM_AFTER_CUTS and self._length > _STEP
        )
        if keep and too_long and (safe := re.search(_BETWEEN_CHARACTERS, masked[:end])):
            keep, self._dropped = safe.start(), 0
        if self._dropped is None:
            return step
        self._dropped += end - keep
        if not close:
            return step[:keep]
        mark, self._dropped = _CUT.format(self._dropped).encode(), None
        return step[:keep] + mark + step[end:]

    def _count(self, masked: bytes, kept: int) -> None:
        self._read += len(masked)
        self._kept += kept
        # No string holds a line break, so a stray quote in a log line is forgotten at the next.
        lines, newline, last = masked.rpartition(b"\n")
        self._values += _values(lines, self._in_string)
        if newline:
            self._in_string = False
        self._values += _values(last, self._in_string)
        self._in_string ^= last.count(b'"') % 2 == 1
        opened = max(masked.rfind(b'"'), masked.rfind(b"\n"))
        self._length = self._length + len(masked) if opened < 0 else len(masked) - opened
        if self._read > MAX_MESSAGE_BYTES:
            raise MessageTooLarge
        if self._kept > MAX_KEPT_BYTES:
            raise MessageTooLarge(f"{MAX_KEPT_BYTES >> 20} MiB, even with its long texts cut")
        if self._values > MAX_VALUES:
            raise MessageTooLarge(f"{MAX_VALUES:,} JSON values")
        seen, self._before = self._before + masked, (self._before + masked)[-3:]
        if any(end in seen[max(len(seen) - len(masked) - len(end) + 1, 0) :] for end in self._ends):
            self.message_ended()


def is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING):
        level = [
            member
            for it in level
            if isinstance(it, dict | list)
            for member in (it.values() if isinstance(it, dict) else it)
            if type(member) is dict or type(member) is list
        ]
        if not level:
            return False
    return True


def count_values(json: bytes) -> int:
    return _values(_masked(json), False)


def _masked(json: bytes) -> bytes:
    """As long as before, but each quote that is left opens or closes a string."""
    return json.replace(b"\\\\", b"\x01_").replace(b'\\"', b"\x01_")


def _values(masked: bytes, in_string: bool) -> int:
    outside = b"".join(masked.split(b'"')[1 if in_string else 0 :: 2])
    return sum(map(outside.count, (b",", b"{", b"[")))
