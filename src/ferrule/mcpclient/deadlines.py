"""Deadlines that measure a server, and so stand still while it waits for a person."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Deadlines:
    def __init__(self) -> None:
        self._running: dict[asyncio.Timeout, float] = {}
        self._pauses = 0

    def __bool__(self) -> bool:
        """Whether anything is being waited for."""
        return bool(self._running)

    @asynccontextmanager
    async def within(self, seconds: float) -> AsyncIterator[None]:
        async with asyncio.timeout(None if self._pauses else seconds) as timeout:
            self._running[timeout] = seconds
            try:
                yield
            finally:
                del self._running[timeout]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Each deadline starts afresh afterwards."""
        self._pause(1)
        try:
            yield
        finally:
            self._pause(-1)

    def _pause(self, change: int) -> None:
        self._pauses += change
        now = asyncio.get_running_loop().time()
        for timeout, seconds in self._running.items():
            if not timeout.expired():
                timeout.reschedule(None if self._pauses else now + seconds)
