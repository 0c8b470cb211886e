"""Tools for a model whose template has none: described in the prompt, and parsed from the text.

The form is the one that SmolLM2 and the Hermes family were trained on.
"""

import json
import re
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from ferrule.contracts.events import Replied, StreamReset, TextDelta
from ferrule.contracts.messages import (
    Message,
    Note,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from ferrule.contracts.models import BYTES_PER_TOKEN, Request, StreamEvent
from ferrule.contracts.text import encodable, one_line
from ferrule.contracts.tools import ToolSpec, parameters
from ferrule.providers.history import described, words
from ferrule.providers.http import decode
from ferrule.providers.target import ModelTarget
from ferrule.providers.text_calls import salvaged
from ferrule.providers.text_calls.pieces import json_at
from ferrule.providers.text_calls.stream import CallFilter, resolver

Events = AsyncGenerator[StreamEvent, None]

REPLY = ToolSpec("reply", "Give the final answer to the user.", parameters("text", text="string"))
"""A small model that has begun to call tools keeps calling them, so answering is a tool too."""

_TOOLS = (
    "You have access to the following tools:\n<tools>{tools}</tools>\n\n"
    "{rule}\n"
    '<tool_call>[{{"name": "tool_name", "arguments": {{"argument": "value"}}}}]</tool_call>'
)
_ALWAYS_CALL = "The output MUST strictly adhere to the following format, with NO other text."
_MAY_CALL = "To call a tool, answer in the following format."
_RESTATED = "Task: {task}\nIf this is done, call reply with the answer. If not, call the next tool."
_TASK_LENGTH = 600


def as_prompt(request: Request, *, aids: bool) -> Request:
    """The same request, with no tools and only user and assistant messages."""
    replies = aids and _may_reply(request)
    system = request.system
    if request.tools:
        tools = [*request.tools, REPLY] if replies else request.tools
        listed = _dumps([described(tool) for tool in tools])
        rule = _ALWAYS_CALL if replies else _MAY_CALL
        system = f"{system}\n\n{_TOOLS.format(tools=listed, rule=rule)}".lstrip()
    messages = tuple(_rewritten(request.messages, replies))
    return replace(request, system=system, messages=messages, tools=())


def _may_reply(request: Request) -> bool:
    return bool(request.tools) and all(tool.name != REPLY.name for tool in request.tools)


def _rewritten(messages: tuple[Message, ...], replies: bool) -> Iterator[Message]:
    task = ""
    parts: list[Part] = []
    for message, after in zip(messages, (*messages[1:], None), strict=False):
        following = after.role if after else "assistant"
        if message.role == "assistant":
            yield replace(message, parts=(Text(_as_written(message, replies)),))
            continue
        if message.role == "user" and (message.source != "ferrule" or not task):
            task = one_line(message.text, _TASK_LENGTH)
        for part in message.parts:
            tagged = (
                isinstance(part, ToolResult) and f"<tool_response>\n{part.text}\n</tool_response>"
            )
            parts.append(Text(tagged) if tagged else part)
        if replies and message.role == "tool" and following != "tool":
            parts.append(Note(_RESTATED.format(task=task)))
        if following == "assistant":
            yield Message("user", message.source, tuple(parts))
            parts = []


def _as_written(message: Message, replies: bool) -> str:
    calls = [{"name": call.name, "arguments": decode(call.arguments)} for call in message.calls]
    if calls:
        return f"{message.text}\n<tool_call>{_dumps(calls)}</tool_call>".lstrip()
    answer = [{"name": REPLY.name, "arguments": {"text": message.text}}]
    return f"<tool_call>{_dumps(answer)}</tool_call>" if replies else words(message)


def prompted(send: Callable[[Request], Events], request: Request, target: ModelTarget) -> Events:
    aids = target.settings.aids
    sent = as_prompt(request, aids=aids)
    if not aids:
        return _exactly(send(sent))
    if not _may_reply(request):
        return salvaged(send(sent), request)
    return _with_reply(send(sent), replace(request, tools=(*request.tools, REPLY)), sent, target)


async def _exactly(events: Events) -> Events:
    """Takes only calls in the very form that was asked for."""
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Replied):
                text, _, rest = event.message.text.partition("<tool_call>")
                entries = decode(rest.partition("</tool_call>")[0])
                try:
                    calls = [ToolCall("", str(e["name"]), _dumps(e["arguments"])) for e in entries]
                except (KeyError, TypeError):
                    calls = []
                if calls:
                    event = _with_parts(event, [Text(text), *calls] if text else [*calls])
            yield event


async def _with_reply(
    events: Events, request: Request, sent: Request, target: ModelTarget
) -> Events:
    sieve, watch = CallFilter(resolver(request)), _Watch()
    reply = None
    async with aclosing(events):
        async for event in events:
            if isinstance(event, TextDelta):
                for delta in sieve.feed(event.text):
                    yield delta
                if spoken := watch.feed(event.text):
                    yield TextDelta(spoken)
                if watch.rambling:
                    reply = _cut_short(watch.settled, sent, target.name)
                    break
            elif isinstance(event, Replied):
                reply = event
            else:
                if isinstance(event, StreamReset):
                    sieve, watch = CallFilter(resolver(request)), _Watch()
                yield event
    assert reply
    reply = _answered(sieve.finish(reply), watch.spoken)
    text = reply.message.text
    if rest := sieve.unshown(text) if not watch.spoken else text.partition(watch.spoken)[2]:
        yield TextDelta(rest)
    yield reply


def _cut_short(text: str, sent: Request, model: str) -> Replied:
    """The server reports usage only at the end of a stream, so here it is estimated."""
    size = len(sent.system) + sum(len(words(message)) for message in sent.messages)
    usage = Usage(int(size / BYTES_PER_TOKEN), int(len(text) / BYTES_PER_TOKEN))
    return Replied(Message("assistant", "model", (Text(text),), model), usage)


def _answered(reply: Replied, spoken: str) -> Replied:
    """`reply` becomes plain text. After other calls it is a guess at their results, and goes."""
    message = reply.message
    calls: dict[tuple[str, str], ToolCall] = {}
    text = message.text
    for call in message.calls:
        if call.name == REPLY.name:
            if not calls:
                answer = spoken if reply.stop == "length" else _answer_in(call.arguments)
                text = f"{text}\n\n{answer}".strip()
            break
        calls.setdefault((call.name, call.arguments), call)
    parts: list[Part] = [part for part in message.parts if isinstance(part, Reasoning)]
    return _with_parts(reply, [*parts, *([Text(text)] if text else []), *calls.values()])


def _answer_in(arguments: str) -> str:
    value = decode(arguments)
    if isinstance(value, dict):
        value = value.get("text", next(iter(value.values()), ""))
    return encodable(
        arguments if value is None else value if isinstance(value, str) else _dumps(value)
    )


class _Watch:
    """Follows a list of calls as it is written, to stream a `reply` and to stop a model early."""

    def __init__(self) -> None:
        self.spoken = ""
        self.rambling = False
        """What comes now would be ignored: more after `reply`, a repeat, or an invented result."""
        self._text = ""
        self._end = 0
        self._entries: list[Any] = []

    @property
    def settled(self) -> str:
        return f"{self._text[: self._end]}]</tool_call>"

    def feed(self, text: str) -> str:
        """The new words of a `reply`."""
        self._text += text
        if not (opening := re.match(r"\s*<tool_call>\s*\[", self._text)):
            return ""
        self._end = self._end or opening.end()
        while "}" in text and self._take_entry():
            pass
        tail = self._text[self._end :]
        if self._entries:
            replied = self._entries[-1].get("name") == REPLY.name
            late = re.match(
                r'[\s,]*\{\s*"name"\s*:\s*"reply"|\s*\]\s*</tool_call>\s*<tool_res', tail
            )
            repeated = self._entries[-1] in self._entries[:-1]
            self.rambling = bool(late or repeated or (replied and "{" in tail))
        return self._newly_spoken(opening.end())

    def _take_entry(self) -> bool:
        gap = re.compile(r"[\s,]*(?=\{)").match(self._text, self._end)
        found = json_at(self._text, gap.end()) if gap else None
        if found:
            self._entries.append(found[0])
            self._end = found[1]
        return bool(found)

    def _newly_spoken(self, start: int) -> str:
        pattern = (
            r'\s*\{\s*"name":\s*"reply",\s*"arguments":\s*\{\s*"text":\s*"'
            r'((?:[^"\\]|\\[^u]|\\u[dD][89abAB]..\\u....|\\u(?![dD][89abAB])....)*)'
        )
        match = re.compile(pattern).match(self._text, start)
        whole = decode(f'"{match[1]}"') if match else None
        if not whole:
            return ""
        new, self.spoken = whole[len(self.spoken) :], whole
        return encodable(new)


def _with_parts(reply: Replied, parts: list[Part]) -> Replied:
    return replace(reply, message=replace(reply.message, parts=tuple(parts)))


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
