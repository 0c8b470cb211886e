"""Keeps both ends of a stream that may never stop."""

import asyncio


class Capture:
    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    async def drain(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(1 << 18):
            self.add(data)

    def text(self) -> str:
        left_out = self._size - len(self._head) - len(self._tail)
        gap = f"\n[… {left_out:,} bytes left out …]\n".encode() if left_out else b""
        return (self._head + gap + self._tail).decode(errors="replace")


def shortened(text: str, limit: int) -> str:
    """The head and the tail of a text, `limit` bytes in all."""
    capture = Capture(limit)
    capture.add(text.encode(errors="replace"))
    return capture.text()
