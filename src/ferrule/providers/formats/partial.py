"""A reply while it is still arriving."""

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
News = TextDelta | ReasoningDelta | Progress | Notice

MAX_BYTES = 8 << 20
MAX_EVENTS = 500_000
MAX_PIECES = 1_000
"""No model writes as much as any of these, so a reply that passes one would never end."""

_MEASURED_EVERY = 1 << 20
_PASSED_SINGLY = 20_000
_GROUP = 50
"""A session keeps a turn's deltas, so those of a very long reply are joined."""


class Piece(Struct):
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
        self.pieces: dict[Hashable, Piece] = {}
        self.usage = Usage()
        self.stop: Literal["stop", "length", "swallowed"] | None = None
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

    def piece(self, kind: Kind, key: Hashable = None) -> Piece:
        if (kind, key) not in self.pieces:
            self.pieces[kind, key] = Piece(kind)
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
        # The server chose these values, and the journal has to read them back.
        written = encode(msgspec.to_builtins(Replied(message, self.usage, self.stop or "stop")))
        return msgspec.json.decode(written, type=Replied)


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
