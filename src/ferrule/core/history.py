"""The conversation that the stored events add up to, for a live session as for a resumed one."""

from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.extension import PastPrompt
from ferrule.contracts.messages import (
    Image,
    Json,
    Message,
    Note,
    ToolCall,
    ToolResult,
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
        self.prompts: list[PastPrompt] = []
        self.pinned: dict[str, Note] = {}
        self.waiting_notes: list[Note] = []
        self.records: dict[str, list[Json]] = {}
        self.instructed: ev.Instructed | None = None
        self.offered = ev.ToolsOffered(())
        self.size = 0
        self._workspace = ""
        self._counted = (0, 0)
        """The server's last token count, and `size` at that moment."""
        self._calls: tuple[ToolCall, ...] = ()
        self._results: dict[str, Message] = {}

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self._calls if call.id not in self._results]

    def pinned_notes(self) -> dict[str, Note]:
        return self.pinned | {note.key: note for note in self.waiting_notes if note.key}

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
            case ev.Prompted():
                self._add_prompt(event)
            case ev.Replied():
                self._add_reply(event)
            case ev.ToolFinished():
                self._add_result(event)
            case ev.Noted(note=note):
                others = [old for old in self.waiting_notes if not note.key or old.key != note.key]
                self.waiting_notes = [*others, note]
            case ev.NotesSent():
                self._send_notes()
            case ev.Compacted():
                self._compact(event)
            case ev.Instructed():
                self.instructed, self._counted = event, (0, 0)
            case ev.ToolsOffered():
                self.offered = event
            case ev.Recorded():
                self.records.setdefault(event.feature, []).append(event.data)
            case ev.Opened(workspace=workspace) if workspace != self._workspace:
                # The system prompt names the folder.
                self._workspace, self.instructed = workspace, None

    def _add_prompt(self, event: ev.Prompted) -> None:
        message = event.message
        self._add(message)
        if message.source in ("user", "parent", "schedule"):
            self.said.append(message.text)
        if message.source == "user":
            self.prompts.append(PastPrompt(event.typed or message.text, event.after))

    def _add(self, message: Message) -> None:
        self._close_round()
        self.messages.append(message)
        self._account(message)

    def _account(self, message: Message) -> None:
        self.size += size_of(message)
        self.pinned.update((p.key, p) for p in message.parts if isinstance(p, Note) and p.key)

    def _add_reply(self, event: ev.Replied) -> None:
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

    def _send_notes(self) -> None:
        self._close_round()
        notes = Message("user", "ferrule", tuple(self.waiting_notes))
        self.waiting_notes = []
        if self.messages and self.messages[-1].role != "assistant":
            last = self.messages[-1]
            self.messages[-1] = replace(last, parts=(*last.parts, *notes.parts))
            self._account(notes)
        elif notes.parts:
            self._add(notes)

    def _compact(self, event: ev.Compacted) -> None:
        self._close_round()
        tail = self.messages[-event.kept :] if event.kept else []
        while tail and tail[0].role == "tool":
            del tail[0]
        self.messages = [event.head, *tail]
        self.size, self.pinned, self._counted = 0, {}, (0, 0)
        for message in self.messages:
            self._account(message)
