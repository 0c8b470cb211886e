"""Keeps the head of a request the same while tools come and go.

A server's cache holds only up to the first change, and Claude's thinking is signed together with
all that came before it. So, where the format allows, a new tool is declared at the point of the
history at which it came, and a tool that goes stays declared. If the head has to change after
all, the thinking that was signed for the old one is left out.
"""

import hashlib
import re

import msgspec
from msgspec.structs import replace

from ferrule.contracts.messages import Image, Message, Note, ToolResult
from ferrule.contracts.models import Request
from ferrule.contracts.tools import ToolSpec
from ferrule.providers.efforts import level_for, thinks_on_budget
from ferrule.providers.history import once, words
from ferrule.providers.http import encode
from ferrule.providers.memo import Memo, memo_of, without_reasoning
from ferrule.providers.target import ModelTarget

DEFERRED = "deferred tools"
MOST_GONE = 40
"""With more tools that are declared and may not be called, a fresh head is worth its price."""


def defers_tools(target: ModelTarget, request: Request) -> bool:
    if not request.tools or target.prompted or target.guided or DEFERRED in target.quirks.without:
        return False
    if target.service.wire not in ("anthropic", "responses"):
        return False
    if target.profile.defer_tools is not None:
        return target.profile.defer_tools
    if target.service.wire == "responses":
        return target.is_openai
    # Thinking on a budget stops for a whole turn that begins with a call that it did not make.
    on_budget = thinks_on_budget(target, level_for(target, request.effort))
    return target.is_claude and not on_budget and not re.search(r"claude-3", target.model)


def added_by(message: Message, target: ModelTarget) -> tuple[ToolSpec, ...]:
    """The tools that a message stands for, if it is one that `lay_out` has put in."""
    return memo_of(message, target).added if not message.parts else ()


def lay_out(request: Request, target: ModelTarget, memo: Memo) -> tuple[Request, Memo]:
    """The request to send, and the memo for its reply."""
    defers = defers_tools(target, request)
    if not (defers or target.is_claude):
        return request, memo
    head = (request.system, None if defers else request.tools)
    prefix, valid = _valid_memos(request.messages, target, _digest(encode(head)))
    memo, tools = replace(memo, prefix=prefix), request.tools
    if defers:
        if changes := _changes(list(valid.values()), tools, memo):
            memo, tools = changes, next(iter(valid.values())).base or ()
        else:
            memo, valid = replace(memo, base=tools), {}
    messages: list[Message] = []
    for at, message in enumerate(request.messages):
        if at in valid:
            messages += once(target, _news_before, message, target)
        elif target.is_claude:
            message = once(target, without_reasoning, message)
        messages.append(message)
    return replace(request, messages=(*messages, *_news(memo)), tools=tools), memo


def _valid_memos(
    messages: tuple[Message, ...], target: ModelTarget, prefix: str
) -> tuple[str, dict[int, Memo]]:
    """The digest of all, and the memos of replies to what still precedes them, by position."""
    valid: dict[int, Memo] = {}
    for at, message in enumerate(messages):
        if (memo := memo_of(message, target)).prefix == prefix:
            valid = {} if memo.base is not None else valid
            valid[at] = memo
        prefix = _digest((prefix + once(target, _content_digest, message)).encode())
    return prefix, valid


def _changes(earlier: list[Memo], tools: tuple[ToolSpec, ...], memo: Memo) -> Memo | None:
    """The memo with what this request has to add, or None if the head cannot stay."""
    if not earlier or earlier[0].base is None:
        return None
    declared = {tool.name: tool for it in earlier for tool in (*(it.base or ()), *it.added)}
    names = {tool.name for tool in tools}
    gone = tuple(name for name in declared if name not in names)
    if len(gone) > MOST_GONE or any(_differ(declared.get(it.name, it), it) for it in tools):
        return None
    told = next((it.gone for it in reversed(earlier) if it.gone is not None), ())
    added = tuple(tool for tool in tools if tool.name not in declared)
    return replace(memo, added=added, gone=None if gone == told else gone)


def _differ(stored: ToolSpec, tool: ToolSpec) -> bool:
    """A tuple in a schema comes back from the journal as a list."""
    return stored != tool and encode(stored) != encode(tool)


def _news_before(reply: Message, target: ModelTarget) -> list[Message]:
    return _news(memo_of(reply, target))


def _news(memo: Memo) -> list[Message]:
    news = []
    if memo.added:
        opaque = {"added": msgspec.json.decode(encode(memo.added))}
        news.append(Message("user", "ferrule", (), opaque=opaque))
    if memo.gone is not None:
        text = f"[These tools are not on offer for now: {', '.join(memo.gone)}.]"
        note = Note(text if memo.gone else "[All of your tools are on offer again.]")
        news.append(Message("user", "ferrule", (note,)))
    return news


def _content_digest(message: Message) -> str:
    calls = [(call.id, call.name, call.arguments) for call in message.calls]
    images = [part.data for part in message.parts if isinstance(part, Image)]
    results = [(it.call_id, it.is_error) for it in message.parts if isinstance(it, ToolResult)]
    return _digest(encode([message.role, words(message), calls, images, results]))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
