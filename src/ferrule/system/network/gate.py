"""Decides once about each host that a child tries, and keeps what it was refused."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from ferrule.contracts.errors import Denied, Refusal
from ferrule.contracts.reach import Destination

MOST_HOSTS = 1_000
"""That one call or command may try. Any further one is refused."""


class HostGate:
    """`judge` raises `Refusal` unless a host is allowed. `record` hears of each outcome."""

    def __init__(
        self,
        judge: Callable[[Destination], Awaitable[None]],
        record: Callable[[Destination, bool], None] = lambda to, allowed: None,
    ) -> None:
        self.refused: dict[Destination, Denied] = {}
        self.failures: dict[Destination, str] = {}
        """Why a granted host could not be reached."""
        self._judge = judge
        self._record = record
        self._verdicts: dict[Destination, asyncio.Task[bool]] = {}
        self._open = 0
        self._waited = self._since = 0.0

    @property
    def seconds_waited(self) -> float:
        """For how long, in all, some verdict has been awaited."""
        return self._waited + (time.monotonic() - self._since if self._open else 0)

    async def allows(self, to: Destination) -> bool:
        """Connections to one host share one question."""
        if to not in self._verdicts:
            if len(self._verdicts) >= MOST_HOSTS:
                return False
            self._verdicts[to] = asyncio.create_task(self._decide(to))
        await asyncio.wait([verdict := self._verdicts[to]])
        return not verdict.cancelled() and verdict.result()

    def forget(self) -> None:
        """Has each host judged afresh from now on, unless its question is still open."""
        self._verdicts = {to: task for to, task in self._verdicts.items() if not task.done()}
        self.refused, self.failures = {}, {}

    def withdraw_questions(self) -> None:
        """Their hosts are refused until `forget`."""
        for task in self._verdicts.values():
            task.cancel()

    def report(self) -> str:
        """What the user and the model are told of the connections that were stopped or failed."""
        lines = [refusal_in_words(to, denial) for to, denial in self.refused.items()]
        lines += [f"{to} is allowed, but not reachable: {it}." for to, it in self.failures.items()]
        more = [f"There are {len(lines) - 5:,} more such hosts."] if len(lines) > 5 else []
        return " ".join([*lines[:5], *more])

    async def _decide(self, to: Destination) -> bool:
        self._count_open(1)
        try:
            await self._judge(to)
        except Refusal as refusal:
            self.refused[to] = refusal if isinstance(refusal, Denied) else Denied(str(refusal))
        finally:
            self._count_open(-1)
        self._record(to, to not in self.refused)
        return to not in self.refused

    def _count_open(self, change: int) -> None:
        self._waited, self._since = self.seconds_waited, time.monotonic()
        self._open += change


def refusal_in_words(to: Destination, denial: Denied) -> str:
    fix = f" Allow it with {denial.fix}." if denial.fix else ""
    return f"The sandbox refused a connection to {to.in_words}: {denial}{fix}"
