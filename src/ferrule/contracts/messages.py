"""The conversation, in a form that belongs to no provider."""

from functools import cached_property
from typing import Any, Literal

from msgspec import Struct

from ferrule.contracts.details import Details

Json = dict[str, Any]

Source = Literal["user", "model", "ferrule", "schedule", "heartbeat", "job", "parent"]
"""Who wrote a message. Only `user` counts as the user's consent."""

ToolState = Literal["ok", "error", "denied", "interrupted"]


class Value(Struct, frozen=True, omit_defaults=True):
    """Base of the immutable, serialisable values."""


class Text(Value, tag="text", frozen=True):
    text: str
    opaque: Json | None = None
    """Provider data, replayed only to the model that made it."""


class Reasoning(Value, tag="reasoning", frozen=True):
    text: str
    opaque: Json | None = None


class Image(Value, tag="image", frozen=True):
    media_type: str
    data: str
    """Base64."""


class ToolCall(Value, tag="tool_call", frozen=True):
    id: str
    name: str
    arguments: str
    """The text that the model wrote, which may not be valid JSON."""
    opaque: Json | None = None


class ToolResult(Value, tag="tool_result", frozen=True):
    call_id: str
    name: str
    text: str
    is_error: bool = False
    state: ToolState | None = None
    details: Details | None = None


class Note(Value, tag="note", frozen=True):
    """News for the model that rides at the end of a user or tool message."""

    text: str
    key: str = ""
    """The newest note of each key survives compaction word for word."""
    details: Details | None = None


Part = Text | Reasoning | Image | ToolCall | ToolResult | Note


class Message(Value, frozen=True, dict=True):
    """A tool message starts with its one `ToolResult`; images and notes may follow."""

    role: Literal["user", "assistant", "tool"]
    source: Source
    parts: tuple[Part, ...]
    model: str = ""
    """For an assistant message, the model that wrote it."""
    opaque: Json | None = None
    """For an assistant message, what the provider has to recall of the request that it answers."""

    @cached_property
    def text(self) -> str:
        """The author's own words, without notes or reasoning."""
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @cached_property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))

    @cached_property
    def forms(self) -> dict[object, Any]:
        """What providers have made of it. This is never stored."""
        return {}


class Usage(Struct, frozen=True):
    """Tokens, and what they cost. `input_tokens` is the whole prompt."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Of the input, those that were read from a cache."""
    cache_write_tokens: int = 0
    """Of the input, those that were written to a cache."""
    cost_usd: float | None = None
    """None if the price of any of the tokens is unknown."""

    @property
    def unpriced(self) -> bool:
        return self.cost_usd is None and bool(self.input_tokens or self.output_tokens)

    def __add__(self, other: "Usage") -> "Usage":
        costs = [it.cost_usd for it in (self, other) if it.cost_usd is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            round(sum(costs), 10) if costs and not (self.unpriced or other.unpriced) else None,
        )
