"""A reply while it is still arriving."""

import re
from collections.abc import Hashable
from itertools import groupby
from typing import Literal

import msgspec
from msgspec import Struct

from ferrule.contracts.errors import ModelError
from ferrule.contracts.events import Notice, Progress, ReasoningDelta, Replied, TextDelta
from ferrule.contracts.messages import Json, Message, Part, Reasoning, Text, ToolCall, Usage
from ferrule.contracts.text import encodable
from ferrule.providers.http import encode

Kind = Literal["text", "reasoning", "call"]
Stop = Literal["stop", "length", "swallowed", "malformed", "declined", "unknown"]
News = TextDelta | ReasoningDelta | Progress | Notice

MAX_BYTES = 8 << 20
MAX_EVENTS = 500_000
MAX_PIECES = 1_000
"""No model writes as much as any of these, so a reply that passes one would never end."""

_STOPS: dict[Stop, str] = {
    "stop": r"stop|stop_sequence|end_turn|eos|eos_token|tool_calls?|tool_use|function_call",
    "length": r"(model_)?length|max_(output_)?tokens|model_context_window_exceeded",
    "malformed": r".*(malformed_\w+|unexpected_tool_call)|schema_enforcement_failed",
    "declined": r"refusal|content_filter.*|(image_)?(safety|recitation|prohibited_content)"
    r"|blocklist|spii|sensitive|guardrail_intervened",
}
_MEASURED_EVERY = 1 << 20
_PASSED_SINGLY = 20_000
_GROUP = 50
"""A session keeps a turn's deltas, so those of a very long reply are joined."""


class ReplyPiece(Struct):
    kind: Kind
    chunks: list[str] = []
    """Its text, or a call's arguments."""
    id: str = ""
    name: str = ""
    index: object = None
    opaque: Json = {}

    @property
    def text(self) -> str:
        text = "".join(self.chunks)
        if text.isascii():
            return text
        # A server may split an emoji's surrogate pair between two events.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def measure(self) -> int:
        """Its size in bytes. Its chunks are joined meanwhile, since each costs 50 bytes more."""
        self.chunks = ["".join(self.chunks)] if self.chunks else []
        size = sum(len(chunk.encode(errors="replace")) for chunk in self.chunks)
        return size + len(encode([self.id, self.name, self.index, self.opaque]))

    def part(self) -> Part:
        opaque = self.opaque or None
        if self.kind == "call":
            return ToolCall(self.id, self.name, self.text.strip() or "{}", opaque)
        return (Text if self.kind == "text" else Reasoning)(self.text, opaque)


class PartialReply:
    def __init__(self) -> None:
        self.pieces: dict[Hashable, ReplyPiece] = {}
        self.usage = Usage()
        self.stop: Stop | None = None
        self.reason = ""
        """Why it stopped, in the provider's words."""
        self.ended = False
        """The format's last event has come."""
        self.news: list[News] = []
        self._events = 0
        self._unmeasured = 0

    def count(self, size: int) -> None:
        """Takes note of an event of so many bytes, and ends a reply that passes a limit."""
        self._events += 1
        self._unmeasured += size
        if self._events > MAX_EVENTS:
            raise _endless(f"{MAX_EVENTS:,} events")
        if len(self.pieces) > MAX_PIECES:
            raise _endless(f"{MAX_PIECES:,} calls and blocks")
        if self._unmeasured > _MEASURED_EVERY:
            self._unmeasured = 0
            if sum(piece.measure() for piece in self.pieces.values()) > MAX_BYTES:
                raise _endless(f"{MAX_BYTES >> 20} MiB")

    def stop_for(self, reason: str, explanation: str = "") -> None:
        """Some servers give a second reason, which never takes a fault back."""
        if self.stop in (None, "stop"):
            self.stop, self.reason = stop_of(reason), explanation or reason

    def piece(self, kind: Kind, key: Hashable = None) -> ReplyPiece:
        if (kind, key) not in self.pieces:
            self.pieces[kind, key] = ReplyPiece(kind)
        return self.pieces[kind, key]

    def write(self, kind: Kind, text: str | None, key: Hashable = None) -> None:
        if not text:
            return
        self.piece(kind, key).chunks.append(text)
        if kind != "call":
            self.news.append((TextDelta if kind == "text" else ReasoningDelta)(encodable(text)))

    def take_news(self, *, last: bool = False) -> list[News]:
        is_long = self._events > _PASSED_SINGLY
        if is_long and len(self.news) < _GROUP and not last:
            return []
        news, self.news = self.news, []
        return _joined(news) if is_long else news

    def finish(self, model: str) -> Replied:
        parts = tuple(piece.part() for piece in self.pieces.values())
        message = Message("assistant", "model", parts, model)
        stop = self.stop if self.stop in ("length", "swallowed", "malformed") else "stop"
        # The server chose these values, and the journal has to read them back.
        written = encode(msgspec.to_builtins(Replied(message, self.usage, stop)))
        reply = msgspec.json.decode(written, type=Replied)
        counts = msgspec.structs.astuple(reply.usage)
        if not all(0 <= (count or 0) < 1 << 40 for count in counts):
            raise ValueError("no count of tokens")
        return reply


def stop_of(reason: str) -> Stop:
    found = (stop for stop, words in _STOPS.items() if re.fullmatch(words, reason.lower()))
    return next(found, "unknown")


def output_tokens(usage: Json, given: int, written: int, details: Json | None) -> int:
    """xAI and Gemini count reasoning apart from the reply, and the others as a part of it."""
    if total := usage.get("total_tokens"):
        return int(max(written, total - given)) if given else written
    reasoning = (details or {}).get("reasoning_tokens") or 0
    return written + reasoning if reasoning > written else written


def _joined(news: list[News]) -> list[News]:
    joined: list[News] = []
    for _, run in groupby(news, type):
        *earlier, last = run
        if isinstance(last, TextDelta | ReasoningDelta):
            texts = (it.text for it in earlier if isinstance(it, TextDelta | ReasoningDelta))
            last = type(last)("".join(texts) + last.text)
        joined.append(last)
    return joined


def _endless(limit: str) -> ModelError:
    return ModelError(f"The server's reply passed the limit of {limit}.")
