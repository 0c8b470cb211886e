"""A session's events: numbered, stored, and read by any number of readers at their own pace."""

import asyncio
import bisect
import time
from collections.abc import AsyncGenerator, Sequence

import msgspec
from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.errors import StorageError
from ferrule.contracts.text import all_encodable
from ferrule.core.history import History
from ferrule.journal import Journal

_FOR_PEOPLE = (ev.Notice, ev.Shown, ev.Answered, ev.TurnEnded)
"""Delivered even if they cannot be stored, since they are how a full disk gets reported."""

_UNSTORED_IDS = 1_000_000
"""Readers have seen ids of events that were never stored. A resume must not use them again."""


class EventLog:
    def __init__(self, journal: Journal | None, past: Sequence[ev.Event] = ()) -> None:
        self.history = History()
        self.statuses: dict[str, ev.Status] = {}
        self.last_id = max((event.id for event in past), default=0)
        self.resumed_after = self.last_id
        """Events with a greater id were made since the session was opened."""
        self._journal = journal
        self._events = list(past)
        self._settled = len(past)
        self._unwritten: list[ev.Event] | None = None if past else []
        """A session in which nothing ever happens leaves no journal."""
        self._changed = asyncio.Event()
        self._closed = False
        for event in past:
            self.history.apply(event)
        if past:
            self.last_id += _UNSTORED_IDS

    def emit(self, event: ev.Event) -> None:
        """An event that changes the history takes effect only once it is stored."""
        event = replace(_encodable(event), id=self.last_id + 1, time=round(time.time(), 3))
        if event.stored:
            self._store(event)
            self.history.apply(event)
        elif isinstance(event, ev.Status):
            self.statuses[event.key] = event
        if isinstance(event, ev.TurnStarted):
            self._forget_deltas()
        self.last_id = event.id
        self._events.append(event)
        self._wake()

    def past(self) -> Sequence[ev.Event]:
        return self._events

    def follow(self, after: int | None) -> AsyncGenerator[ev.Event, None]:
        return self._follow(self.last_id if after is None else min(after, self.last_id))

    def close(self) -> None:
        self._closed = True
        self._wake()
        if self._journal:
            self._journal.close()

    async def _follow(self, after: int) -> AsyncGenerator[ev.Event, None]:
        while True:
            start = bisect.bisect_right(self._events, after, key=lambda event: event.id)
            if start < len(self._events):
                for event in self._events[start : start + 256]:
                    after = event.id
                    yield event
            elif self._closed:
                return
            else:
                await self._changed.wait()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _store(self, event: ev.Event) -> None:
        if self._journal is None or self._closed:
            return
        if self._unwritten is not None and not isinstance(event, ev.TurnStarted):
            self._unwritten.append(event)
            return
        try:
            self._journal.append(*(self._unwritten or ()), event)
        except StorageError:
            if not isinstance(event, _FOR_PEOPLE):
                raise
        self._unwritten = None
        if isinstance(event, ev.TurnEnded):
            self._journal.sync()

    def _forget_deltas(self) -> None:
        """Stored events say all that an earlier turn's deltas did, so memory need not keep both."""
        self._events[self._settled :] = [
            event
            for event in self._events[self._settled :]
            if event.stored or (isinstance(event, ev.Status) and self.statuses[event.key] is event)
        ]
        self._settled = len(self._events)


def _encodable(event: ev.Event) -> ev.Event:
    """Every front end sends events as JSON, and a file's name can bring in a lone surrogate."""
    try:
        msgspec.json.encode(event)
    except UnicodeEncodeError:
        return msgspec.convert(all_encodable(msgspec.to_builtins(event)), type(event))
    return event
