"""Adapts history to what servers accept. Only the copy on the wire changes.

Each rule looks at one message and its neighbours, so a request still extends the one before.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from ferrule.contracts.messages import (
    Image,
    Json,
    Message,
    Note,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)
from ferrule.contracts.tools import ToolSpec
from ferrule.providers.http import decode, encode
from ferrule.providers.target import ModelTarget

T = TypeVar("T")

_IMAGE_SIDE = 5_000
_CLAUDE_IMAGE_SIDE = 2_000
"""It takes 8,000 only up to the twentieth image, and scaling one later would change the history."""
_BRIDGE = Message("assistant", "ferrule", (Text("I have the results."),))


def words(message: Message) -> str:
    """All the text of a message: its own, then the notes that ride on it."""
    if message.role == "assistant":
        return message.text
    said = (part.text for part in message.parts if isinstance(part, Text | ToolResult | Note))
    return "\n\n".join(filter(None, said)) or "(empty)"


def function_tools(tools: Iterable[ToolSpec]) -> list[Json]:
    return [{"type": "function", "function": described(tool)} for tool in tools]


def described(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.schema}


def adapt(messages: tuple[Message, ...], target: ModelTarget) -> tuple[Message, ...]:
    """Makes every part legal for this model, drops empty replies, and joins twin roles."""
    failed = {
        part.call_id
        for message in messages
        if isinstance(part := next(iter(message.parts), None), ToolResult) and part.is_error
    }
    return joined(once(target, _legal, message, target, failed) for message in messages)


def joined(messages: Iterable[Message]) -> tuple[Message, ...]:
    kept: list[Message] = []
    for message in messages:
        _append(kept, message)
    return tuple(kept)


def once(target: ModelTarget, convert: Callable[..., T], message: Message, *more: object) -> T:
    """Every request sends the whole history, but a message is converted only for a new target."""
    known: tuple[ModelTarget, T] | None = message.forms.get(convert)
    if known is None or known[0] is not target:
        known = message.forms[convert] = target, convert(message, *more)
    return known[1]


def _legal(message: Message, target: ModelTarget, failed: set[str]) -> Message:
    short = target.service.short_ids
    parts: list[Part] = []
    for part in message.parts:
        if message.model != target.name and isinstance(part, Reasoning | Text | ToolCall):
            if isinstance(part, Reasoning):
                continue
            part = replace(part, opaque=None) if part.opaque else part
        if isinstance(part, ToolCall):
            arguments = _legal_arguments(part.arguments, part.id not in failed)
            part = ToolCall(
                _legal_id(part.id, short), _legal_name(part.name), arguments, part.opaque
            )
        elif isinstance(part, ToolResult):
            part = replace(part, call_id=_legal_id(part.call_id, short))
        elif isinstance(part, Image) and not target.info.images:
            part = Note("[An image is left out: this model cannot see images.]")
        elif isinstance(part, Image):
            from ferrule.providers.images import fitted

            part = fitted(part, _CLAUDE_IMAGE_SIDE if target.is_claude else _IMAGE_SIDE)
        parts.append(part)
    opaque = message.opaque if message.model == target.name else None
    return Message(message.role, message.source, tuple(parts), message.model, opaque)


def _append(messages: list[Message], message: Message) -> None:
    if message.role == "assistant" and not message.calls and not message.text.strip():
        return
    if messages and messages[-1].role == message.role != "tool":
        gap = (Text("\n\n"),) if message.role == "assistant" and message.text else ()
        messages[-1] = replace(messages[-1], parts=messages[-1].parts + gap + message.parts)
    else:
        messages.append(message)


def alternating(messages: tuple[Message, ...]) -> Iterator[Message]:
    """For chat templates, which take no image in a result and no user message after one."""
    images: list[Part] = []
    for message, after in zip(messages, (*messages[1:], None), strict=False):
        if message.role == "tool":
            if shown := [part for part in message.parts if isinstance(part, Image)]:
                images += shown
                message = replace(message, parts=tuple(p for p in message.parts if p not in shown))
        elif images:
            message, images = replace(message, parts=(*images, *message.parts)), []
        yield message
        following = after.role if after else "assistant"
        if message.role == "tool" and (following == "user" or (images and following != "tool")):
            yield _BRIDGE
            if following != "user":
                yield Message("user", "ferrule", (Text("The images of those results:"), *images))
                images = []


def _legal_id(call_id: str, short: bool) -> str:
    if re.fullmatch(r"[A-Za-z0-9]{9}" if short else r"[A-Za-z0-9_-]{1,40}", call_id):
        return call_id
    import hashlib

    return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]


def _legal_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def _legal_arguments(text: str, ran: bool) -> str:
    """Always an object. A call that ran on mended arguments is shown mended, as a good example."""
    value = decode(text)
    if isinstance(value, dict):
        # The lenient decoder also takes raw line ends in strings, which servers do not.
        return text if text.isprintable() else encode(value).decode()
    if ran and not isinstance(value, str):
        import json_repair

        value = json_repair.loads(text)
    value = decode(value) if isinstance(value, str) else value
    return encode(value).decode() if isinstance(value, dict) else "{}"
