"""What the stored events add up to. A live session and a resumed one derive it the same way."""

from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.messages import (
    Image,
    Json,
    Message,
    Note,
    ToolCall,
    ToolResult,
    Usage,
)
from ferrule.contracts.models import BYTES_PER_TOKEN

OUTCOME_UNKNOWN = "This call was interrupted, outcome unknown. Check before you repeat it."

_IMAGE_BYTES = 5_000
_WRAPPING_BYTES = 24


def size_of(message: Message) -> int:
    """About how much of a request a message takes. An image counts by its usual token cost."""
    size = 0
    for part in message.parts:
        if isinstance(part, Image):
            size += _IMAGE_BYTES
        else:
            text = part.name + part.arguments if isinstance(part, ToolCall) else part.text
            size += _WRAPPING_BYTES + (len(text) if text.isascii() else len(text.encode()))
    return size


def error_result(call: ToolCall, text: str) -> Message:
    return Message("tool", "ferrule", (ToolResult(call.id, call.name, text, is_error=True),))


class History:
    """`messages` stays valid whichever records were lost: each call has one result, in order."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.said: list[str] = []
        """Every prompt in the user's own words, compacted or not."""
        self.pinned: dict[str, Note] = {}
        self.records: dict[str, list[Json]] = {}
        self.instructed: ev.Instructed | None = None
        self.offered: tuple[str, ...] = ()
        self.usage = Usage()
        self.turns = 0
        self.size = 0
        self._counted = (0, 0)
        """The server's last token count, and `size` at that moment."""
        self._calls: tuple[ToolCall, ...] = ()
        self._results: dict[str, Message] = {}

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self._calls if call.id not in self._results]

    def tokens(self, fixed_bytes: int) -> int:
        """The next request's likely size, given the bytes of its system prompt and schemas."""
        counted, size_then = self._counted
        total = fixed_bytes + self.size
        if not counted:
            return int(total / BYTES_PER_TOKEN)
        # The floor guards against servers that leave cached tokens out of their count.
        return int(max(counted + (self.size - size_then) / BYTES_PER_TOKEN, total / 5))

    def apply(self, event: ev.Event) -> None:
        match event:
            case ev.Prompted(message=message):
                self._add(message)
                if message.source in ("user", "parent", "schedule"):
                    self.said.append(message.text)
            case ev.Replied():
                self._add_reply(event)
            case ev.ToolFinished():
                self._add_result(event)
            case ev.Noted(note=note):
                self._add_note(note)
            case ev.Compacted():
                self._compact(event)
            case ev.Spent(usage=usage):
                self.usage += usage
            case ev.Instructed():
                self.instructed, self._counted = event, (0, 0)
            case ev.ToolsOffered(names=names):
                self.offered = names
            case ev.Recorded():
                self.records.setdefault(event.feature, []).append(event.data)
            case ev.TurnStarted():
                self.turns += 1

    def _add(self, message: Message) -> None:
        self._close_round()
        self.messages.append(message)
        self._account(message)

    def _account(self, message: Message) -> None:
        self.size += size_of(message)
        self.pinned.update((p.key, p) for p in message.parts if isinstance(p, Note) and p.key)

    def _add_reply(self, event: ev.Replied) -> None:
        self.usage += event.usage
        if event.message.calls or event.message.text.strip():
            self._add(event.message)
            self._calls = event.message.calls
        if event.usage.input_tokens:
            self._counted = (event.usage.input_tokens + event.usage.output_tokens, self.size)

    def _add_result(self, event: ev.ToolFinished) -> None:
        if any(call.id == event.call_id for call in self.open_calls):
            self._results[event.call_id] = event.message
            self._account(event.message)
            if not self.open_calls:
                self._close_round()

    def _close_round(self) -> None:
        self.messages += [
            self._results.get(call.id) or error_result(call, OUTCOME_UNKNOWN)
            for call in self._calls
        ]
        self._calls, self._results = (), {}

    def _add_note(self, note: Note) -> None:
        self._close_round()
        if self.messages and self.messages[-1].role != "assistant":
            last = self.messages[-1]
            self.messages[-1] = replace(last, parts=(*last.parts, note))
            self._account(Message("user", "ferrule", (note,)))
        else:
            self._add(Message("user", "ferrule", (note,)))

    def _compact(self, event: ev.Compacted) -> None:
        self._close_round()
        tail = self.messages[-event.kept :] if event.kept else []
        while tail and tail[0].role == "tool":
            del tail[0]
        self.messages = [event.head, *tail]
        self.size, self.pinned, self._counted = 0, {}, (0, 0)
        for message in self.messages:
            self._account(message)
