"""OpenAI's Responses API, used without storing anything at OpenAI."""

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
from ferrule.providers.efforts import effort_fields
from ferrule.providers.formats.partial import Kind, PartialReply, output_tokens
from ferrule.providers.history import alternating, described, once, words
from ferrule.providers.http.client import HttpStatusError
from ferrule.providers.layout import added_by
from ferrule.providers.target import ModelTarget

PATH = "/responses"

_DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}
_WITHOUT_REASONING = ("gpt-3", "gpt-4", "chatgpt")


def body(target: ModelTarget, request: Request) -> Json:
    fields: Json = {"model": target.model, "stream": True, "store": False}
    if request.system:
        fields["instructions"] = request.system
    # Only OpenAI's own models are known to take an image in a result.
    messages = request.messages if target.is_openai else alternating(request.messages)
    fields["input"] = [item for it in messages for item in once(target, _items, it, target)]
    if request.conversation:
        fields["prompt_cache_key"] = request.conversation
    if not target.model.startswith(_WITHOUT_REASONING):
        fields["include"] = ["reasoning.encrypted_content"]
    if request.tools:
        fields["tools"] = _tools(request.tools)
        if target.serial:
            fields["parallel_tool_calls"] = False
    if request.max_tokens:
        fields["max_output_tokens"] = max(request.max_tokens, 16)
    return fields | target.sampling | effort_fields(target, request.effort)


def _tools(tools: tuple[ToolSpec, ...]) -> list[Json]:
    """Strict mode is the default here, and would make every optional argument required."""
    return [{"type": "function", **described(tool), "strict": False} for tool in tools]


def _items(message: Message, target: ModelTarget) -> list[Json]:
    if added := added_by(message, target):
        return [{"type": "additional_tools", "role": "developer", "tools": _tools(added)}]
    if message.role == "assistant":
        return list(_said(message))
    content = _content(message)
    if message.parts and isinstance(result := message.parts[0], ToolResult):
        return [{"type": "function_call_output", "call_id": result.call_id, "output": content}]
    return [{"role": "user", "content": content}]


def _said(message: Message) -> Iterator[Json]:
    for part in message.parts:
        if isinstance(part, Reasoning) and part.opaque and "type" in part.opaque:
            yield part.opaque
        elif isinstance(part, Text) and part.text:
            # OpenAI needs no `type` here, and llama.cpp does.
            said = {"type": "message", "role": "assistant", "content": part.text}
            yield said | (part.opaque or {})
        elif isinstance(part, ToolCall):
            call = {"call_id": part.id, "name": part.name, "arguments": part.arguments}
            yield {"type": "function_call", **call, **(part.opaque or {})}


def _content(message: Message) -> str | list[Json]:
    urls = [f"data:{p.media_type};base64,{p.data}" for p in message.parts if isinstance(p, Image)]
    images = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]
    return [{"type": "input_text", "text": words(message)}, *images] if images else words(message)


def read(event: Json, draft: PartialReply) -> None:
    kind = event["type"]
    if kind in _DELTAS:
        draft.write(_DELTAS[kind], event["delta"], event.get("output_index"))
    elif kind == "response.reasoning_summary_part.added" and event.get("summary_index"):
        draft.write("reasoning", "\n\n", event.get("output_index"))
    elif kind == "response.output_item.done":
        _read_item(event["item"], event.get("output_index"), draft)
    elif kind in ("response.completed", "response.incomplete"):
        _read_end(event["response"], draft, whole=kind == "response.completed")
    elif kind in ("response.failed", "error"):
        raise HttpStatusError(200, event.get("response", {}).get("error") or event)


def _read_item(item: Json, index: int | None, draft: PartialReply) -> None:
    if item["type"] == "function_call":
        call = draft.piece("call", index if index is not None else len(draft.pieces))
        call.id, call.name, call.chunks = item["call_id"], item["name"], [item["arguments"]]
        if item.get("namespace"):
            call.opaque = {"namespace": item["namespace"]}
    elif item["type"] == "reasoning" and item.get("encrypted_content"):
        kept = ("type", "id", "summary", "encrypted_content")
        draft.piece("reasoning", index).opaque = {key: item[key] for key in kept if key in item}
    elif item["type"] == "message":
        streamed = ("text", index) in draft.pieces
        for part in item.get("content") or ():
            if part.get("refusal"):
                draft.stop_for("refusal", part["refusal"])
            elif not streamed:
                draft.write("text", part.get("text"), index)
        if item.get("phase"):
            draft.piece("text", index).opaque = {"phase": item["phase"]}


def _read_end(response: Json, draft: PartialReply, *, whole: bool) -> None:
    usage = response.get("usage") or {}
    details, given = usage.get("input_tokens_details") or {}, usage.get("input_tokens") or 0
    written = usage.get("output_tokens") or 0
    draft.usage = Usage(
        given,
        output_tokens(usage, given, written, usage.get("output_tokens_details")),
        details.get("cached_tokens") or 0,
        details.get("cache_write_tokens") or 0,
    )
    draft.ended = True
    if whole and response.get("status") in (None, "completed"):
        draft.stop_for("stop")
    else:
        reason = (response.get("incomplete_details") or {}).get("reason")
        draft.stop_for(reason or response.get("status") or "incomplete")
