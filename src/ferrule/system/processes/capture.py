"""Keeps both ends of a stream that may never stop."""

import asyncio

_LONGEST_WORD = 2_000
_IN_WORDS = bytes(byte for byte in range(33, 127) if byte not in b"\"',")


class Capture:
    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self.size = 0

    def add(self, data: bytes) -> None:
        self.size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    async def drain(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(1 << 18):
            self.add(data)

    def text(self) -> str:
        head, left_out, tail = self.parts(2 * self._half)
        return f"{head}\n[… {left_out:,} bytes left out …]\n{tail}" if left_out else head

    def parts(self, limit: int) -> tuple[str, int, str]:
        """The head, the number of bytes left out, and the tail, within `limit` bytes."""
        whole, half = self._head + self._tail, min(limit // 2, self._half)
        if self.size == len(whole) <= limit:
            return whole.decode(errors="replace"), 0, ""
        head, tail = whole[:half], whole[-half:]
        # A word that the cut has halved goes too: half a token no longer looks like one.
        last, first = head[-_LONGEST_WORD:], tail[:_LONGEST_WORD]
        if kept := len(last.rstrip(_IN_WORDS)):
            head = head[: len(head) - len(last) + kept]
        if kept := len(first.lstrip(_IN_WORDS)):
            tail = tail[len(first) - kept :]
        left_out = self.size - len(head) - len(tail)
        return head.decode(errors="replace"), left_out, tail.decode(errors="replace")


def shortened(text: str, limit: int) -> str:
    """The head and the tail of a text, `limit` bytes in all."""
    capture = Capture(limit)
    capture.add(text.encode(errors="replace"))
    return capture.text()
