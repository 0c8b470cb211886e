"""Anthropic's Messages API."""

from collections.abc import Iterator

from ferrule.contracts.events import Notice
from ferrule.contracts.messages import (
    Image,
    Json,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from ferrule.contracts.models import Request
from ferrule.providers.formats.partial import PartialReply
from ferrule.providers.history import once, words
from ferrule.providers.http import decode, encode
from ferrule.providers.target import Target

PATH = "/messages"

_CACHE = {"cache_control": {"type": "ephemeral"}}
_LONGEST_REPLY = 32_000
_LEAST_THINKING = 1_024


def body(target: Target, request: Request) -> Json:
    longest = min(target.facts.longest_reply or _LONGEST_REPLY, _LONGEST_REPLY)
    limit = min(request.max_tokens or longest, longest)
    fields: Json = {"model": target.model, "max_tokens": limit, "stream": True}
    if request.system:
        fields["system"] = [{"type": "text", "text": request.system, **_CACHE}]
    fields["messages"] = _messages(target, request.messages)
    if request.tools:
        fields["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
            for tool in request.tools
        ]
        if target.serial:
            fields["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}
    if target.profile.reasoning == "off":
        fields["thinking"] = {"type": "disabled"}
    elif target.profile.reasoning == "on" and target.facts.thinks:
        fields["thinking"] = {"type": "adaptive", "display": "summarized"}
    elif target.profile.reasoning == "on" and limit // 2 >= _LEAST_THINKING:
        fields["thinking"] = {"type": "enabled", "budget_tokens": limit // 2}
    return fields | target.sampling


def _messages(target: Target, messages: tuple[Message, ...]) -> list[Json]:
    entries: list[Json] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if not entries or entries[-1]["role"] != role:
            entries.append({"role": role, "content": []})
        entries[-1]["content"] += once(target, _blocks, message)
    # The last marker writes the cache. The one before reads what the previous request wrote,
    # even if many blocks have come between.
    for entry in [entry for entry in entries if entry["role"] == "user"][-2:]:
        entry["content"][-1] = entry["content"][-1] | _CACHE
    return entries


def _blocks(message: Message) -> list[Json]:
    """Later requests use these again, so they must not be changed."""
    return list(_said(message)) if message.role == "assistant" else _heard(message)


def _said(message: Message) -> Iterator[Json]:
    for part in message.parts:
        if isinstance(part, Reasoning) and part.opaque:
            if "data" in part.opaque:
                yield {"type": "redacted_thinking", **part.opaque}
            else:
                yield {"type": "thinking", "thinking": part.text, **part.opaque}
        elif isinstance(part, Text) and part.text.strip():
            yield {"type": "text", "text": part.text}
        elif isinstance(part, ToolCall):
            arguments = decode(part.arguments)
            yield {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}


def _heard(message: Message) -> list[Json]:
    text = words(message)
    blocks: list[Json] = [{"type": "text", "text": text if text.strip() else "(empty)"}]
    for part in message.parts:
        if isinstance(part, Image):
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            blocks.append({"type": "image", "source": source})
    if message.parts and isinstance(result := message.parts[0], ToolResult):
        block = {"type": "tool_result", "tool_use_id": result.call_id, "content": blocks}
        return [block | {"is_error": True} if result.is_error else block]
    return blocks


def read(event: Json, draft: PartialReply) -> None:
    kind = event["type"]
    if kind == "message_start":
        _read_usage(event["message"].get("usage") or {}, draft)
    elif kind == "content_block_start":
        _start_block(event["content_block"], event["index"], draft)
    elif kind == "content_block_delta":
        _continue_block(event["delta"], event["index"], draft)
    elif kind == "message_stop":
        draft.ended = True
    elif kind == "message_delta":
        _read_usage(event.get("usage") or {}, draft)
        reason = event["delta"].get("stop_reason")
        if reason == "refusal":
            draft.news.append(Notice("The model declined to go on.", "warning"))
        if reason:
            cut = reason in ("max_tokens", "model_context_window_exceeded", "refusal")
            draft.stop = "length" if cut else "stop"


def _start_block(block: Json, index: int, draft: PartialReply) -> None:
    if block["type"] == "tool_use":
        call = draft.piece("call", index)
        call.id, call.name = block["id"], block["name"]
        if block.get("input"):
            call.chunks.append(encode(block["input"]).decode())
    elif block["type"] == "redacted_thinking":
        draft.piece("reasoning", index).opaque = {"data": block["data"]}
    else:
        _continue_block(block, index, draft)


def _continue_block(delta: Json, index: int, draft: PartialReply) -> None:
    draft.write("text", delta.get("text"), index)
    draft.write("reasoning", delta.get("thinking"), index)
    if ("call", index) in draft.pieces:
        draft.write("call", delta.get("partial_json"), index)
    if signature := delta.get("signature"):
        opaque = draft.piece("reasoning", index).opaque
        opaque["signature"] = opaque.get("signature", "") + signature


def _read_usage(usage: Json, draft: PartialReply) -> None:
    """Its `input_tokens` leaves out what was read from the cache or written to it."""
    cached = usage.get("cache_read_input_tokens") or 0
    fresh = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0)
    draft.usage = Usage(
        max(fresh + cached, draft.usage.input_tokens),
        usage.get("output_tokens") or draft.usage.output_tokens,
        cached or draft.usage.cached_tokens,
    )
