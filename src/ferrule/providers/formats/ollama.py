"""Ollama's own API. Its OpenAI-like one cannot set the window, and cuts long prompts silently."""

from ferrule.contracts.messages import Image, Json, Message, Reasoning, ToolResult, Usage
from ferrule.contracts.models import Request
from ferrule.providers.efforts import effort_fields
from ferrule.providers.formats.partial import PartialReply
from ferrule.providers.history import alternating, function_tools, once, words
from ferrule.providers.http import decode, encode
from ferrule.providers.target import ModelTarget

PATH = "/api/chat"


def body(target: ModelTarget, request: Request) -> Json:
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += [once(target, _message, it) for it in alternating(request.messages)]
    options = {"num_ctx": target.window, **target.sampling_for(request)}
    if request.max_tokens:
        options["num_predict"] = request.max_tokens
    fields: Json = {"model": target.model, "messages": messages, "stream": True}
    fields |= {"truncate": False, "shift": False, "options": options}
    if request.shape:
        fields["format"] = request.shape
    if request.tools:
        fields["tools"] = function_tools(request.tools)
    return fields | effort_fields(target, request.effort)


def _message(message: Message) -> Json:
    entry: Json = {"role": message.role, "content": words(message)}
    for part in message.parts:
        if isinstance(part, ToolResult):
            entry |= {"tool_name": part.name, "tool_call_id": part.call_id}
        elif isinstance(part, Image):
            entry.setdefault("images", []).append(part.data)
        elif isinstance(part, Reasoning):
            entry["thinking"] = part.text
    if calls := message.calls:
        entry["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": decode(call.arguments)}}
            for call in calls
        ]
    return entry


def read(event: Json, draft: PartialReply) -> None:
    message = event.get("message") or {}
    draft.write("reasoning", message.get("thinking"))
    draft.write("text", message.get("content"))
    for entry in message.get("tool_calls") or ():
        call = draft.piece("call", len(draft.pieces))
        call.id, call.name = entry.get("id") or "", entry["function"].get("name") or ""
        arguments = entry["function"].get("arguments") or {}
        call.chunks.append(arguments if isinstance(arguments, str) else encode(arguments).decode())
    if event.get("done"):
        draft.ended = True
        written = event.get("eval_count") or 0
        cached = event.get("prompt_eval_cached_count") or 0
        draft.usage = Usage(event.get("prompt_eval_count") or 0, written, cached)
        draft.stop_for(event.get("done_reason") or "stop")
        # One token is the end of the reply itself. More, with nothing to show, were a call.
        silent = all(piece.kind == "reasoning" for piece in draft.pieces.values())
        if draft.stop == "stop" and silent and written > 1:
            draft.stop = "swallowed"
