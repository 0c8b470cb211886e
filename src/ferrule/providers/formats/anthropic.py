"""Anthropic's Messages API."""

from collections.abc import Iterator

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
from ferrule.contracts.tools import ToolSpec
from ferrule.providers.efforts import level_for, thinks_on_budget
from ferrule.providers.formats.partial import PartialReply
from ferrule.providers.history import once, words
from ferrule.providers.http import decode, encode
from ferrule.providers.layout import added_by, defers_tools
from ferrule.providers.memo import has_reasoning
from ferrule.providers.target import ModelTarget

PATH = "/messages"

_CACHE = {"cache_control": {"type": "ephemeral"}}
_LONGEST_REPLY = 32_000
_LONGEST_AT_TOP_EFFORT = 64_000
_LEAST_THINKING = 1_024
_BUDGETS = {"low": 2_048, "medium": 8_192}
_SEARCH = "search_tools"
_PLACEHOLDER = ToolSpec("reserved", "Never call this.", {"type": "object", "properties": {}})
"""The first deferred tool lengthens the server's own preamble, so there is one from the start."""


def body(target: ModelTarget, request: Request) -> Json:
    level = level_for(target, request.effort)
    usual = _LONGEST_AT_TOP_EFFORT if level in ("xhigh", "max") else _LONGEST_REPLY
    limit = min(request.max_tokens or usual, target.facts.longest_reply or usual, usual)
    fields: Json = {"model": target.model, "max_tokens": limit, "stream": True}
    if request.system:
        fields["system"] = [{"type": "text", "text": request.system, **_CACHE}]
    fields["messages"] = _messages(target, request.messages)
    if request.tools:
        fields["tools"] = [_tool(tool) for tool in request.tools]
        if defers_tools(target, request):
            added = (tool for message in request.messages for tool in added_by(message, target))
            fields["tools"] += [
                _tool(it) | {"defer_loading": True} for it in (_PLACEHOLDER, *added)
            ]
        if target.serial:
            fields["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}
    return fields | _thinking(target, request, level, limit) | target.sampling


def _tool(tool: ToolSpec) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.schema}


def _thinking(target: ModelTarget, request: Request, level: str | None, limit: int) -> Json:
    if level is None or level == "off":
        return {"thinking": {"type": "disabled"}} if level else {}
    if not thinks_on_budget(target, level):
        adaptive = {"thinking": {"type": "adaptive", "display": "summarized"}}
        return adaptive if level == "on" else adaptive | {"output_config": {"effort": level}}
    budget = min(_BUDGETS.get(level, limit), limit // 2)
    if budget < _LEAST_THINKING or _began_without_thinking(request.messages):
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _began_without_thinking(messages: tuple[Message, ...]) -> bool:
    """Thinking on a budget cannot start in the middle of a turn."""
    first = None
    for message in reversed(messages):
        if message.role == "assistant" and not message.calls:
            break
        first = message if message.role == "assistant" else first
    return first is not None and not has_reasoning(first)


def _messages(target: ModelTarget, messages: tuple[Message, ...]) -> list[Json]:
    entries: list[Json] = []
    for message in messages:
        if added := added_by(message, target):
            _load(added, entries)
            continue
        role = "assistant" if message.role == "assistant" else "user"
        if not entries or entries[-1]["role"] != role:
            entries.append({"role": role, "content": []})
        entries[-1]["content"] += once(target, _blocks, message)
    # The last marker writes the cache. The one before reads what the previous request wrote,
    # even if many blocks have come between.
    for entry in [entry for entry in entries if entry["role"] == "user"][-2:]:
        entry["content"][-1] = entry["content"][-1] | _CACHE
    return entries


def _load(tools: tuple[ToolSpec, ...], entries: list[Json]) -> None:
    """Only a result can refer to a deferred tool, and that result may hold nothing else."""
    references = [{"type": "tool_reference", "tool_name": tool.name} for tool in tools]
    said = entries[-2]["content"] if len(entries) > 1 else ()
    searches = [block["id"] for block in said if block.get("name") == _SEARCH]
    heard = entries[-1]["content"]
    for at, block in enumerate(heard):
        if block.get("tool_use_id") in searches and not block.get("is_error"):
            heard[at] = block | {"content": references}
            heard += [{"type": "text", "text": f"[From {_SEARCH}:]"}, *block["content"]]
            return
    call_id, query = f"toolu_added_{len(entries)}", " ".join(tool.name for tool in tools)
    call = {"type": "tool_use", "id": call_id, "name": _SEARCH, "input": {"query": query}}
    result = {"type": "tool_result", "tool_use_id": call_id, "content": references}
    entries += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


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
        details = event["delta"].get("stop_details") or {}
        if reason := event["delta"].get("stop_reason"):
            draft.stop_for(reason, details.get("explanation") or details.get("category") or "")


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
    written = usage.get("cache_creation_input_tokens") or 0
    draft.usage = Usage(
        max((usage.get("input_tokens") or 0) + written + cached, draft.usage.input_tokens),
        usage.get("output_tokens") or draft.usage.output_tokens,
        cached or draft.usage.cached_tokens,
        written or draft.usage.cache_write_tokens,
    )
