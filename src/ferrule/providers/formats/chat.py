"""Chat Completions, as OpenAI defined it and as many servers bend it."""

from typing import Any

from ferrule.contracts.events import Notice, Progress
from ferrule.contracts.messages import Image, Json, Message, Reasoning, ToolResult, Usage
from ferrule.contracts.models import Request
from ferrule.providers.formats.partial import PartialReply, Piece
from ferrule.providers.history import alternating, function_tools, once, words
from ferrule.providers.http import decode, encode
from ferrule.providers.http.client import HttpStatusError
from ferrule.providers.target import Target

PATH = "/chat/completions"


def body(target: Target, request: Request) -> Json:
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
        fields["max_tokens"] = request.max_tokens
    if target.facts.llamacpp:
        fields["return_progress"] = True
    return fields | target.sampling | target.reasoning


def _message(message: Message, target: Target) -> Json:
    entry: Json = {"role": message.role, "content": words(message)}
    images = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            entry["tool_call_id"] = part.call_id
        elif isinstance(part, Image):
            url = f"data:{part.media_type};base64,{part.data}"
            images.append({"type": "image_url", "image_url": {"url": url}})
        elif isinstance(part, Reasoning) and part.opaque:
            if details := part.opaque.get("details"):
                entry["reasoning_details"] = details
            else:
                entry[part.opaque["field"]] = part.text
    if images:
        entry["content"] = [{"type": "text", "text": entry["content"]}, *images]
    if message.role == "assistant" and (calls := message.calls):
        entry["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
                **(call.opaque or target.service.unsigned_call or {}),
            }
            for call in calls
        ]
    return entry


def read(event: Json, draft: PartialReply) -> None:
    if usage := event.get("usage") or event.get("x_groq", {}).get("usage"):
        details = usage.get("prompt_tokens_details") or {}
        draft.usage = Usage(
            usage.get("prompt_tokens") or 0,
            usage.get("completion_tokens") or 0,
            details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        )
    if progress := event.get("prompt_progress"):
        done, total = (
            int(float(progress[key] - progress["cache"])) for key in ("processed", "total")
        )
        draft.news.append(Progress("prompt", "Reading the prompt", done, total, done >= total))
    for choice in (event.get("choices") or ())[:1]:
        _read_delta(choice.get("delta") or choice.get("message") or {}, draft)
        reason = choice.get("finish_reason")
        if reason == "error":
            raise HttpStatusError(500, choice)
        if reason == "content_filter":
            draft.news.append(Notice("The provider's content filter ended the reply.", "warning"))
        if reason:
            cut = reason in ("length", "model_length", "content_filter") or draft.stop == "length"
            draft.stop = "length" if cut else "stop"


def _read_delta(delta: Json, draft: PartialReply) -> None:
    for field in ("reasoning_content", "reasoning"):
        if delta.get(field):
            draft.write("reasoning", delta[field])
            draft.piece("reasoning").opaque["field"] = field
            break
    for detail in delta.get("reasoning_details") or ():
        _add_detail(draft.piece("reasoning").opaque.setdefault("details", []), detail)
    content = delta.get("content") or delta.get("refusal")
    if isinstance(content, list):
        for chunk in content:
            draft.write("reasoning", "".join(part["text"] for part in chunk.get("thinking", ())))
            draft.write("text", chunk.get("text"))
    else:
        draft.write("text", content)
    for entry in delta.get("tool_calls") or ():
        function = entry.get("function") or {}
        call = _call_for(entry, function.get("name") or "", draft)
        call.id = call.id or str(entry.get("id") or "")
        if entry.get("extra_content"):
            call.opaque = {"extra_content": entry["extra_content"]}
        if arguments := function.get("arguments"):
            call.chunks.append(_as_text(arguments))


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


def _call_for(entry: Json, name: str, draft: PartialReply) -> Piece:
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
