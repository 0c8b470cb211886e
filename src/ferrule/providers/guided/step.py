"""One step: a call if the task needs one and the model gives one, or else the answer."""

import json
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.contracts.events import Replied, StreamReset, TextDelta
from ferrule.contracts.messages import Message, ToolCall, Usage
from ferrule.contracts.models import BYTES_PER_TOKEN, Request, StreamEvent
from ferrule.contracts.text import encodable
from ferrule.providers.guided.progress import Turn, next_choices, turns_of
from ferrule.providers.guided.wording import answering, calling, start_of_call
from ferrule.providers.salvage.forms import json_at

Events = AsyncGenerator[StreamEvent, None]

_TAG = "<tool_call>"


def first_request(request: Request) -> Request:
    turns = turns_of(request.messages) or [Turn("")]
    choice = next(next_choices(turns[-1], request), None)
    if choice is None:
        return answering(request, turns)
    return calling(request, turns, choice, start_of_call(choice, turns[-1]))


async def guided(send: Callable[[Request], Events], request: Request, model: str) -> Events:
    turns, spent = turns_of(request.messages), Usage()
    for choice in next_choices(turns[-1], request):
        start = start_of_call(choice, turns[-1])
        sent, text, cut = calling(request, turns, choice, start), "", False
        async with aclosing(send(sent)) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    text += event.text
                    if _is_settled(_whole(start, text)):
                        break
                elif isinstance(event, StreamReset):
                    text = ""
                elif isinstance(event, Replied):
                    cut = event.stop == "length"
                else:
                    yield event
        # The server reports usage only at the end of a stream, which is seldom waited for.
        size = len(sent.system) + sum(len(message.text) for message in sent.messages)
        spent += Usage(int(size / BYTES_PER_TOKEN), int(len(text) / BYTES_PER_TOKEN))
        if call := _first_call(_whole(start, text)):
            message = Message("assistant", "model", (call,), model)
            yield Replied(message, spent, "length" if cut else "stop")
            return
    async with aclosing(send(answering(request, turns))) as events:
        async for event in events:
            if isinstance(event, Replied):
                event = replace(event, usage=event.usage + Usage(0, spent.output_tokens))
            yield event


def _whole(start: str, text: str) -> str:
    """Some servers repeat the words that they were given to go on from, and some do not."""
    return text if text.startswith(_TAG) or start.startswith(text) else start + text


def _is_settled(text: str) -> bool:
    """The first call is whole, or there will be none. Later ones would guess at its result."""
    text = text.lstrip()
    if not text.startswith(_TAG):
        return not _TAG.startswith(text)
    return (
        "{" in text and text.rstrip(" \n,]").endswith("}") and bool(json_at(text, text.find("{")))
    )


def _first_call(text: str) -> ToolCall | None:
    if not text.lstrip().startswith(_TAG) or "{" not in text:
        return None
    found = json_at(text, text.find("{"))
    if found:
        arguments = json.dumps(found[0].get("arguments", {}), ensure_ascii=False)
        return ToolCall("", encodable(str(found[0].get("name", ""))), encodable(arguments))
    parts = re.search(
        r'(?s)"name":\s*"([^"]*)",\s*"arguments":\s*(.*?)(\}\s*\]\s*</tool_call>|$)', text
    )
    return ToolCall("", parts[1], parts[2]) if parts else None
