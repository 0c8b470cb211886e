"""A session's events: numbered, stored, and read by any number of readers at their own pace."""

import asyncio
import bisect
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.errors import StorageError
from ferrule.contracts.messages import Json, Message, Text, ToolCall, Usage
from ferrule.contracts.text import all_encodable, one_line
from ferrule.core.history import OUTCOME_UNKNOWN, History, error_result
from ferrule.core.lasting import SessionTotals
from ferrule.journal import Journal

_FOR_PEOPLE = (ev.Notice, ev.Shown, ev.Answered, ev.TurnEnded)
"""Delivered even if they cannot be stored, since they are how a full disk gets reported."""

_UNSTORED_IDS = 1_000_000
"""Readers have seen ids of events that were never stored. A resume must not use them again."""


class EventLog:
    def __init__(self, journal: Journal | None, past: Sequence[ev.Event] = ()) -> None:
        self.history = _history_of(past)
        """Replaced by a rewind."""
        self.lasting = SessionTotals()
        self.statuses: dict[str, ev.Status] = {}
        self.last_id = max((event.id for event in past), default=0)
        self.resumed_after = self.last_id
        """Events with a greater id were made since the session was opened."""
        self.listener: Callable[[ev.Event], None] | None = None
        """If it is set, it gets each event in place of all readers."""
        self._journal = journal
        self._events = list(past)
        self._settled = len(past)
        self._unwritten: list[ev.Event] | None = []
        """A session that is only opened leaves no journal, and changes none."""
        self._streamed: list[str] = []
        self._stream_is_void = False
        self._changed = asyncio.Event()
        self._closed = False
        for event in past:
            self.lasting.apply(event)
        if past:
            self.last_id += _UNSTORED_IDS

    @property
    def is_stored(self) -> bool:
        return self._unwritten is None or self.resumed_after > 0

    def emit(self, event: ev.Event) -> None:
        """An event that changes the history takes effect only once it is stored."""
        event = self._stamped(event)
        if event.stored:
            self._store(event)
            self.lasting.apply(event)
            if isinstance(event, ev.Rewound | ev.Redone):
                self.history = _history_of([*self._events, event])
            else:
                self.history.apply(event)
        self._track(event)
        self._publish(event)

    def announce(self, event: ev.Event) -> None:
        """Shows front ends an event that is neither stored nor takes effect."""
        self._publish(self._stamped(event))

    def flush(self) -> None:
        """Writes the buffered events to the journal, and ends buffering."""
        if self._journal and self._unwritten is not None and not self._closed:
            self._journal.append(*self._unwritten)
            self._unwritten = None

    def past(self) -> Sequence[ev.Event]:
        return self._events

    def follow(self, after: int | None) -> AsyncGenerator[ev.Event, None]:
        return self._follow(self.last_id if after is None else min(after, self.last_id))

    def keep_streamed(self, mark: str) -> None:
        """Makes a reply of the text that was streamed, if no whole reply followed it."""
        if text := "".join(self._streamed).strip():
            parts = (Text(f"{text}\n\n[{mark}]"),)
            self.emit(ev.Replied(Message("assistant", "model", parts), Usage()))
        self.drop_streamed()

    def drop_streamed(self) -> None:
        if self._streamed and self._journal:
            self._journal.partial.clear()
        self._streamed, self._stream_is_void = [], False

    def close_open_ends(self) -> None:
        """Closes what a crashed process left open."""
        questions: set[str] = set()
        titles: dict[str, str] = {}
        in_turn, last_reply = False, 0
        for event in self._events:
            if isinstance(event, ev.Asked):
                questions.add(event.question_id)
            elif isinstance(event, ev.Answered):
                questions.discard(event.question_id)
            elif isinstance(event, ev.TurnStarted | ev.TurnEnded):
                in_turn = isinstance(event, ev.TurnStarted)
            elif isinstance(event, ev.Replied):
                last_reply = event.id
            elif isinstance(event, ev.ToolStarted):
                titles[event.call_id] = event.title
        for question_id in sorted(questions):
            self.emit(ev.Answered(question_id, ""))
        for call in self.history.open_calls:
            # It may have run, so it is never run again.
            result, title = error_result(call, OUTCOME_UNKNOWN), titles.get(call.id) or _gist(call)
            self.emit(ev.Called(call.id, "model", call.name, "", "interrupted", 0.0, 0))
            self.emit(ev.ToolFinished(call.id, call.name, title, "interrupted", result))
        if in_turn and self._journal:
            self._streamed = [self._journal.partial.read(after=last_reply)]
            self.keep_streamed("broken off")
            self.emit(ev.TurnEnded("interrupted", "", Usage()))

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

    def _stamped(self, event: ev.Event) -> ev.Event:
        return replace(_encodable(event), id=self.last_id + 1, time=round(time.time(), 3))

    def _publish(self, event: ev.Event) -> None:
        self.last_id = event.id
        if self.listener:
            self.listener(event)
        else:
            self._events.append(event)
            self._wake()

    def _wake(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _store(self, event: ev.Event) -> None:
        if self._journal is None or self._closed:
            return
        if self._unwritten is not None and not self._is_worth_keeping(event):
            self._unwritten.append(event)
            return
        try:
            self._journal.append(*(self._unwritten or ()), event)
        except StorageError:
            if not isinstance(event, _FOR_PEOPLE):
                raise
        else:
            self._unwritten = None
        if isinstance(event, ev.TurnEnded | ev.Rewound | ev.Redone):
            self._journal.sync()

    def _is_worth_keeping(self, event: ev.Event) -> bool:
        if self.resumed_after:
            return not isinstance(event, ev.Opened | ev.Notice)
        return isinstance(event, ev.TurnStarted | ev.Queued | ev.Called)

    def _track(self, event: ev.Event) -> None:
        match event:
            case ev.TextDelta():
                if self._stream_is_void:
                    self.drop_streamed()
                self._streamed.append(event.text)
                if self._journal and not self._closed:
                    self._journal.partial.append(event.text, event.id)
            case ev.StreamReset():
                # The next try may get nothing at all, and then this text is all that there is.
                self._stream_is_void = True
            case ev.Replied():
                self.drop_streamed()
            case ev.Status():
                self.statuses[event.key] = event
            case ev.TurnStarted():
                self._forget_deltas()

    def _forget_deltas(self) -> None:
        """Stored events say all that an earlier turn's deltas did, so memory need not keep both."""
        self._events[self._settled :] = [
            event
            for event in self._events[self._settled :]
            if event.stored or (isinstance(event, ev.Status) and self.statuses[event.key] is event)
        ]
        self._settled = len(self._events)


def _history_of(events: Iterable[ev.Event]) -> History:
    history = History()
    for event in ev.without_rewound(events):
        history.apply(event)
    return history


def _encodable(event: ev.Event) -> ev.Event:
    """Every front end sends events as JSON, and a file's name can bring in a lone surrogate."""
    try:
        msgspec.json.encode(event)
    except UnicodeEncodeError:
        return msgspec.convert(all_encodable(msgspec.to_builtins(event)), type(event))
    return event


def _gist(call: ToolCall) -> str:
    """The first text among the arguments of a call that was never prepared."""
    try:
        arguments = msgspec.json.decode(call.arguments, type=Json)
    except (msgspec.DecodeError, RecursionError):
        return ""
    return one_line(next((it for it in arguments.values() if isinstance(it, str)), ""))
