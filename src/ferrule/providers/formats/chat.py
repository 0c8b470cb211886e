"""Chat Completions, as OpenAI defined it and as many servers bend it."""

import json
from typing import Any

from ferrule.contracts.events import Progress
from ferrule.contracts.messages import Image, Json, Message, Reasoning, ToolResult, Usage
from ferrule.contracts.models import Request
from ferrule.providers.efforts import effort_fields
from ferrule.providers.formats.partial import PartialReply, ReplyPiece, output_tokens, stop_of
from ferrule.providers.history import alternating, function_tools, once, words
from ferrule.providers.http import decode, encode
from ferrule.providers.http.client import HttpStatusError
from ferrule.providers.target import ModelTarget

PATH = "/chat/completions"


def body(target: ModelTarget, request: Request) -> Json:
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += [once(target, _message, it, target) for it in alternating(request.messages)]
    fields: Json = {"model": target.model, "messages": messages, "stream": True}
    if target.service.asks_usage:
        fields["stream_options"] = {"include_usage": True}
    if request.tools:
        fields["tools"] = function_tools(request.tools)
        if target.serial:
            fields["parallel_tool_calls"] = False
    if request.max_tokens:
        renamed = "max_completion_tokens" in target.quirks.needs
        fields["max_completion_tokens" if renamed else "max_tokens"] = request.max_tokens
    if target.service.name == "openrouter" and target.is_claude:
        fields["cache_control"] = {"type": "ephemeral"}
    if target.facts.llamacpp:
        fields |= {"return_progress": True} | _constraint(request.shape)
    return fields | target.sampling_for(request) | effort_fields(target, request.effort)


def _constraint(shape: Json | None) -> Json:
    if shape and "enum" in shape:
        texts = (json.dumps(it, ensure_ascii=False) for it in shape["enum"])
        return {"grammar": f"root ::= {' | '.join(texts)}"}
    return {"json_schema": shape} if shape else {}


def _message(message: Message, target: ModelTarget) -> Json:
    entry: Json = {"role": message.role, "content": words(message)}
    if message.role == "assistant" and _needs_reasoning(target):
        entry["reasoning_content"] = ""
    images = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            entry["tool_call_id"] = part.call_id
        elif isinstance(part, Image):
            url = f"data:{part.media_type};base64,{part.data}"
            images.append({"type": "image_url", "image_url": {"url": url}})
        elif isinstance(part, Reasoning) and part.opaque:
            entry |= _reasoning(part.text, part.opaque, message.text)
    if images:
        entry["content"] = [{"type": "text", "text": entry["content"]}, *images]
    if message.role == "assistant" and (calls := message.calls):
        entry["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **(call.opaque or (call is calls[0] and target.service.unsigned_call) or {}),
            }
            for call in calls
        ]
    return entry


def _needs_reasoning(target: ModelTarget) -> bool:
    return target.service.name == "deepseek" or "reasoning_content" in target.quirks.needs


def _reasoning(thought: str, opaque: Json, said: str) -> Json:
    """It goes back in the form in which it came."""
    if details := opaque.get("details"):
        return {"reasoning_details": details}
    if "chunk" in opaque:
        chunk = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
        text = [{"type": "text", "text": said}] if said else []
        return {"content": [chunk | opaque["chunk"], *text]}
    return {opaque["field"]: thought} if "field" in opaque else {}


def read(event: Json, draft: PartialReply) -> None:
    if usage := event.get("usage") or event.get("x_groq", {}).get("usage"):
        draft.usage = _usage(usage)
    if progress := event.get("prompt_progress"):
        done, total = (
            int(float(progress[key] - progress["cache"])) for key in ("processed", "total")
        )
        draft.news.append(Progress("prompt", "Reading the prompt", done, total, done >= total))
    for choice in (event.get("choices") or ())[:1]:
        _read_delta(choice.get("delta") or choice.get("message") or {}, draft)
        reason, native = choice.get("finish_reason"), choice.get("native_finish_reason")
        # OpenRouter has only five reasons of its own, and passes the provider's on beside them.
        if native and stop_of(native) in ("malformed", "declined"):
            reason = native
        if reason in ("error", "insufficient_system_resource"):
            raise HttpStatusError(500, choice.get("error") or reason)
        if reason:
            draft.stop_for(reason)


def _usage(usage: Json) -> Usage:
    details, given = usage.get("prompt_tokens_details") or {}, usage.get("prompt_tokens") or 0
    written, cost = usage.get("completion_tokens") or 0, usage.get("cost")
    if cost is not None and usage.get("is_byok"):
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return Usage(
        given,
        output_tokens(usage, given, written, usage.get("completion_tokens_details")),
        details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        details.get("cache_write_tokens") or usage.get("cache_creation_input_tokens") or 0,
        cost if isinstance(cost, int | float) else None,
    )


def _read_delta(delta: Json, draft: PartialReply) -> None:
    for field in ("reasoning_content", "reasoning"):
        if delta.get(field):
            draft.write("reasoning", delta[field])
            draft.piece("reasoning").opaque["field"] = field
            break
    for detail in delta.get("reasoning_details") or ():
        _add_detail(draft.piece("reasoning").opaque.setdefault("details", []), detail)
    _read_content(delta.get("content"), draft)
    if delta.get("refusal"):
        draft.stop, draft.reason = "declined", (draft.reason + delta["refusal"])[:2_000]
    for entry in delta.get("tool_calls") or ():
        function = entry.get("function") or {}
        call = _call_for(entry, function.get("name") or "", draft)
        call.id = call.id or str(entry.get("id") or "")
        if entry.get("extra_content"):
            call.opaque = {"extra_content": entry["extra_content"]}
        if arguments := function.get("arguments"):
            call.chunks.append(_as_text(arguments))


def _read_content(content: Any, draft: PartialReply) -> None:
    if not isinstance(content, list):
        return draft.write("text", content)
    for chunk in content:
        if "thinking" in chunk:
            draft.write("reasoning", "".join(part["text"] for part in chunk["thinking"]))
            kept = draft.piece("reasoning").opaque.setdefault("chunk", {})
            kept |= {"signature": chunk["signature"]} if chunk.get("signature") else {}
        draft.write("text", chunk.get("text"))
    return None


def _as_text(arguments: Any) -> str:
    return arguments if isinstance(arguments, str) else encode(arguments).decode()


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams a signed block in fragments, and wants it back whole."""
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    if field and all(last.get(key) == detail.get(key) for key in ("type", "index")):
        joined = (last.get(field) or "") + (detail.get(field) or "")
        last.update({key: value for key, value in detail.items() if value}, **{field: joined})
    else:
        details.append(detail)


def _call_for(entry: Json, name: str, draft: PartialReply) -> ReplyPiece:
    """The call that a delta belongs to. Servers leave out, repeat and reuse ids and indexes."""
    index, call_id = entry.get("index"), entry.get("id")
    calls = [piece for piece in draft.pieces.values() if piece.kind == "call"]
    same = [call for call in calls if index in (None, call.index)]
    same = [call for call in same if call_id and call.id == call_id] or same
    if not same and not name and not call_id:
        same = calls
    call = same[-1] if same else None
    if call and name and call.name:
        renamed = call_id and call.id and call_id != call.id
        more = (entry["function"].get("arguments") or call_id != call.id) and decode(call.text)
        if more or more == {} or (renamed and not call.chunks):
            call = None
        elif name != call.name:
            call = None if call.chunks else call
    if call is None:
        call = draft.piece("call", len(calls))
        call.index = index
    if name != call.name:
        call.name += name
    return call
