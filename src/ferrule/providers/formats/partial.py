"""A reply while it is still arriving."""

from collections.abc import Hashable
from typing import Literal

import msgspec
from msgspec import Struct

from ferrule.contracts.events import Notice, Progress, ReasoningDelta, Replied, TextDelta
from ferrule.contracts.messages import Json, Message, Part, Reasoning, Text, ToolCall, Usage
from ferrule.contracts.text import encodable
from ferrule.providers.http import encode

Kind = Literal["text", "reasoning", "call"]
News = TextDelta | ReasoningDelta | Progress | Notice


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
        self.news: list[News] = []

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

    def take_news(self) -> list[News]:
        news, self.news = self.news, []
        return news

    def finish(self, model: str) -> Replied:
        parts = tuple(piece.part() for piece in self.pieces.values())
        message = Message("assistant", "model", parts, model)
        # The server chose these values, and the journal has to read them back.
        written = encode(msgspec.to_builtins(Replied(message, self.usage, self.stop or "stop")))
        return msgspec.json.decode(written, type=Replied)
