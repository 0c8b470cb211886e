"""Finds the lines of one file that match, holding only a block of it at a time."""

import codecs
import os
import re
import threading
from collections.abc import Callable, Iterator

from msgspec import Struct

from ferrule.features.files.encoding import is_binary
from ferrule.system.patterns import Pattern

_BLOCK = 1 << 18
_OVERLAP = 1 << 14
"""A line longer than a block is searched in stretches, which share this much."""
_CONTEXT = 4_000
_AROUND = 150


class LineMatch(Struct, frozen=True):
    number: int
    block: bytes
    line: tuple[int, int]
    """Where its line starts and ends in the block."""
    at: int
    earlier: int = 0
    """The bytes of its line that came before the block."""

    def excerpt(self, redact: Callable[[str], str]) -> str:
        """Of a long line, the stretch around the match. Redacted first, so no secret is halved."""
        (start, end), block = self.line, self.block
        if end - start > 4 * _AROUND or self.earlier:
            before = block[max(self.at - _CONTEXT, start) : self.at]
            stretch = before + block[self.at : min(self.at + _CONTEXT, end)]
            clean = redact(stretch.decode(errors="ignore"))
            place = min(len(redact(before.decode(errors="ignore"))), len(clean))
            column = self.earlier + self.at - start + 1
            return f"…{clean[max(place - _AROUND, 0) : place + 2 * _AROUND]}… [column {column:,}]"
        first = max(start - _CONTEXT, 0)
        if b"PRIVATE KEY" in (around := block[first : end + _CONTEXT]):
            # A short line of a key is known only by the lines around it.
            lines = redact(around.decode(errors="replace")).split("\n")
            return lines[block.count(b"\n", first, start)]
        return block[start:end].decode(errors="replace")

    def around(self, lines: int, redact: Callable[[str], str]) -> dict[int, str]:
        """The lines near it by number, as far as its block goes."""
        start, end = self.line
        first = self.block.rfind(b"\n", 0, max(start - _CONTEXT, 0)) + 1
        last = self.block.find(b"\n", end + _CONTEXT)
        text = self.block[first : last if last > 0 else None].decode(errors="replace")
        number = self.number - self.block.count(b"\n", first, start)
        return {
            at: f"{line[: 2 * _AROUND]}…" if len(line) > 2 * _AROUND else line
            for at, line in enumerate(redact(text).removesuffix("\n").split("\n"), number)
            if 0 < abs(at - self.number) <= lines
        }


class Grep:
    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        # These would mean something else in a block than in a line.
        self._by_line = not pattern.is_linear or bool(
            re.search(r"\\[AZz]|\(\?\w*-", pattern.source)
        )

    def hits(self, path: str, stop: threading.Event) -> Iterator[LineMatch]:
        """None from a binary file. Raises `OSError`."""
        with open(path, "rb", opener=_without_waiting) as file:
            read: Callable[[int], bytes] = file.read
            head = file.peek(4)
            if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                read = codecs.EncodedFile(file, "utf-8", "utf-16", "replace").read
            elif is_binary(head):
                return
            elif head.startswith(codecs.BOM_UTF8):
                file.read(len(codecs.BOM_UTF8))
            yield from self._in_blocks(read, stop)

    def _in_blocks(
        self, read: Callable[[int], bytes], stop: threading.Event
    ) -> Iterator[LineMatch]:
        number, earlier, last_hit = 1, 0, 0
        data = read(_BLOCK)
        while data and not stop.is_set():
            more = read(_BLOCK)
            end = data.rfind(b"\n") + 1 if more else len(data)
            block = data[: end or None]
            block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
            counted, line = 0, number
            for start, line_end, span in self._lines(block, 1 if earlier else 0, stop):
                line, counted = line + block.count(b"\n", counted, start), start
                # At the edge of a stretch, the next one decides.
                is_cut = not end and span[1] == len(block) and span[0] > len(block) - _OVERLAP
                if line > last_hit and not is_cut:
                    last_hit = line
                    yield LineMatch(
                        line, block, (start, line_end), span[0], 0 if start else earlier
                    )
            if not more:
                return
            if end:
                number, earlier, data = number + block.count(b"\n"), 0, data[end:] + more
            else:
                earlier, data = earlier + len(data[:-_OVERLAP]), data[-_OVERLAP:] + more

    def _lines(
        self, block: bytes, skip: int, stop: threading.Event
    ) -> Iterator[tuple[int, int, tuple[int, int]]]:
        """Each matching line's start, end and match. No match begins in the first `skip` bytes."""
        search, by_line, start = self._pattern.search, self._by_line, 0
        while start < len(block) and not stop.is_set():
            if not by_line:
                if (span := search(block, max(start, skip))) is None:
                    return
                start = block.rfind(b"\n", 0, span[0]) + 1
                if start == len(block):
                    return
            end = block.find(b"\n", start)
            end = len(block) if end < 0 else end
            if found := search(block[start:end], 0 if start else skip):
                yield start, end, (start + found[0], start + found[1])
            else:
                by_line = True  # The match ran over a line's end, and so may every later one.
            start = end + 1


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
