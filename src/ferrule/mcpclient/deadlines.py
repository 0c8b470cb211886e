"""Deadlines that measure a server, and so stand still while it waits for a person."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

CEILING_SECONDS = 3_600
"""Progress keeps a request alive for this long in all, unless its own time is longer."""


class Deadline:
    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self.seconds = seconds
        self.at_ceiling = False
        """Progress could not move it any further."""
        self._timeout = timeout
        self._ceiling: float | None = None

    def restart(self) -> None:
        """Gives it its whole time again, up to the ceiling."""
        if self._ceiling is not None and not self._timeout.expired():
            wanted = asyncio.get_running_loop().time() + self.seconds
            self.at_ceiling = wanted > self._ceiling
            self._timeout.reschedule(min(wanted, self._ceiling))

    def run(self, running: bool) -> None:
        """Starts it afresh, or stops it."""
        if not self._timeout.expired():
            now = asyncio.get_running_loop().time()
            self._ceiling = now + max(CEILING_SECONDS, self.seconds) if running else None
            self._timeout.reschedule(now + self.seconds if running else None)


class Deadlines:
    def __init__(self) -> None:
        self._running: set[Deadline] = set()
        self._pauses = 0

    def __bool__(self) -> bool:
        """Whether anything is being waited for."""
        return bool(self._running)

    @asynccontextmanager
    async def within(self, seconds: float) -> AsyncIterator[Deadline]:
        async with asyncio.timeout(None) as timeout:
            deadline = Deadline(timeout, seconds)
            deadline.run(not self._pauses)
            self._running.add(deadline)
            try:
                yield deadline
            finally:
                self._running.remove(deadline)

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
        for deadline in self._running:
            deadline.run(not self._pauses)
