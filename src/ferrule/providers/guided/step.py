"""One step: a call if the task needs one and the model gives one, or else the answer."""

import json
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial

from msgspec.structs import replace

from ferrule.contracts.events import Replied, StreamReset, TextDelta
from ferrule.contracts.messages import Message, ToolCall, Usage
from ferrule.contracts.models import BYTES_PER_TOKEN, Request, StreamEvent
from ferrule.contracts.text import encodable
from ferrule.providers.guided.progress import Choice, next_choices
from ferrule.providers.guided.rewrite import FENCE, edit_from
from ferrule.providers.guided.turns import Turn, turns_of
from ferrule.providers.guided.wording import answering, calling, rewriting, start_of_call
from ferrule.providers.http import decode
from ferrule.providers.text_calls.forms import json_at

Events = AsyncGenerator[StreamEvent, None]

_TAG = "<tool_call>"


def first_request(request: Request) -> Request:
    turns = turns_of(request.messages) or [Turn("")]
    choice = next(next_choices(turns[-1], request), None)
    if choice is None:
        return answering(request, turns)
    return calling(request, turns, choice, start_of_call(choice, turns[-1]))


async def guided(send: Callable[[Request], Events], request: Request, model: str) -> Events:
    turns, ask = turns_of(request.messages), _Asker(send)
    turn = turns[-1]
    for choice in next_choices(turn, request):
        if choice.passage:
            async for event in ask(
                rewriting(request, turn, choice.passage), lambda it: FENCE in it
            ):
                yield event
            call = edit_from(ask.text, choice.passage, turn.task)
        else:
            start = start_of_call(choice, turn)
            sent = calling(request, turns, choice, start)
            async for event in ask(sent, partial(_is_settled, start)):
                yield event
            call = _first_call(_whole(start, ask.text))
        if call and not _replaces_unasked(call, choice, turns):
            message = Message("assistant", "model", (call,), model)
            yield Replied(message, ask.spent, "length" if ask.cut else "stop")
            return
    async with aclosing(send(answering(request, turns))) as events:
        async for event in events:
            if isinstance(event, Replied):
                event = replace(event, usage=event.usage + Usage(0, ask.spent.output_tokens))
            yield event


def _replaces_unasked(call: ToolCall, choice: Choice, turns: list[Turn]) -> bool:
    """`write_file` itself refuses a file that the model has not met. This covers the others."""
    arguments = decode(call.arguments)
    if not isinstance(arguments, dict):
        return False
    is_offered = any(tool.name == call.name for tool in choice.tools)
    if call.name != "write_file" and (is_offered or "content" not in arguments):
        return False
    names = {_name(value) for value in arguments.values()}
    if choice.aim and choice.aim.may_replace and arguments.get("path") == choice.aim.file:
        return False
    worked = (done for turn in turns for done in turn.done if not done.result.is_error)
    return any(_name(it.arguments["path"]) in names for it in worked if "path" in it.arguments)


def _name(path: object) -> str:
    return str(path).rpartition("/")[2].lower()


class _Asker:
    """Sends requests whose replies are not shown, and passes on all events but their text."""

    def __init__(self, send: Callable[[Request], Events]) -> None:
        self._send = send
        self.text = ""
        """The last reply, after the words that it was begun with."""
        self.cut = False
        self.spent = Usage()

    async def __call__(self, request: Request, is_enough: Callable[[str], bool]) -> Events:
        last, heard = request.messages[-1], ""
        start = last.text if last.role == "assistant" else ""
        self.text, self.cut = "", False
        async with aclosing(self._send(request)) as events:
            async for event in events:
                if isinstance(event, TextDelta | StreamReset):
                    heard = heard + event.text if isinstance(event, TextDelta) else ""
                    # Some servers repeat the words that they were given, and some do not.
                    self.text = "" if start.startswith(heard) else heard.removeprefix(start)
                    if is_enough(self.text):
                        break
                elif isinstance(event, Replied):
                    self.cut = event.stop == "length"
                else:
                    yield event
        # The server reports usage only at the end of a stream, which is seldom waited for.
        size = len(request.system) + sum(len(message.text) for message in request.messages)
        self.spent += Usage(int(size / BYTES_PER_TOKEN), int(len(self.text) / BYTES_PER_TOKEN))


def _whole(start: str, text: str) -> str:
    """A server that takes no words to go on from gives a call from its beginning."""
    return text if text.startswith(_TAG) else start + text


def _is_settled(start: str, text: str) -> bool:
    """The first call is whole, or there will be none. Later ones would guess at its result."""
    text = _whole(start, text).lstrip()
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
