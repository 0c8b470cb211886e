"""Shrinks a long history to a summary, the user's own words and a recent tail."""

import re
from collections.abc import Callable, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.contracts.errors import ContextOverflow, ModelError
from ferrule.contracts.events import Compacted, Event, Notice, Progress, Replied, Spent, TextDelta
from ferrule.contracts.messages import Message, Note, Text, ToolCall, ToolResult
from ferrule.contracts.models import ModelInfo, Provider, Request
from ferrule.contracts.tools import ToolSpec
from ferrule.core.history import History, size_of

Emit = Callable[[Event], None]

SUMMARISING = Progress("compaction", "Summarising the conversation")

_SHOWN_EVERY = 100
"""Characters."""
_SYSTEM = "You summarise an agent's conversation so that it can go on from your summary alone."
_ASK = (
    "Write a summary of the conversation above: the goal, what was done, the facts, paths and "
    "values that were found, and what is left to do. Be brief and exact."
)


async def compact(
    history: History, provider: Provider, model: ModelInfo, emit: Emit, *, forced: bool, focus: str
) -> Compacted | None:
    """The event to store, or None if the history cannot be made smaller. Or `ModelError`.

    When `forced`, the window is not to be believed or the user wants room now, so the budgets
    follow the history's own size.
    """
    room = model.share(1.0)
    start = _tail_start(history.messages, min(room // 5, history.size // 4 if forced else room))
    old, tail = history.messages[:start], history.messages[start:]
    if not any(message.role == "assistant" for message in old) and len(old) < (1 if forced else 2):
        return None
    ask = f"{_ASK} The user adds: {focus}" if focus else _ASK
    summary = await _summarise(old, ask, provider, model, emit)
    in_tail = {message.text for message in tail if message.role == "user"}
    words = _own_words([text for text in history.said if text not in in_tail], room // 8)
    notes, dropped = _surviving_notes(history, tail, room // 3)
    said = Text(f"[Earlier in this conversation, the user said:]\n{words}")
    done = Note(f"[A summary of the work so far:]\n{summary}")
    head = Message("user", "ferrule", (said, done, *notes))
    if size_of(head) >= sum(map(size_of, old)):
        return None
    for key in dropped:
        emit(Notice(f"{key} no longer fits the window. Load it again if it is needed.", "warning"))
    return Compacted(head, len(tail))


def _tail_start(messages: Sequence[Message], budget: int) -> int:
    """Where the kept messages begin: never at a result, nor after an unanswered prompt."""
    start = len(messages) - (bool(messages) and messages[-1].role == "user")
    for index in range(len(messages) - 1, 0, -1):
        budget -= size_of(messages[index])
        if budget < 0:
            break
        if messages[index].role != "tool":
            start = index
    return start


async def _summarise(
    messages: Sequence[Message], ask: str, provider: Provider, model: ModelInfo, emit: Emit
) -> str:
    """Asks the model for a summary, and once more if that was cut short."""
    lines = [line for message in messages for line in _transcript(message)]
    budget, tokens = model.share(0.5), min(model.window // 8, 4_000)
    overflows, was_cut = 0, False
    while True:
        transcript = _fit(lines, budget)
        asking = Message("user", "ferrule", (Text(f"{transcript}\n\n{ask}"),))
        request = Request(_SYSTEM, (asking,), resolve=_any_tool, max_tokens=tokens, find_calls=True)
        try:
            reply = await _reply(provider, request, emit)
        except ContextOverflow:
            if (overflows := overflows + 1) > 2:
                raise
            budget = len(transcript.encode()) // 2
            continue
        emit(Spent(reply.usage, model.name))
        summary = reply.message.text.strip()
        if reply.message.calls or re.match(r"assistant called \S+ \{", summary):
            summary = ""  # The model has gone on with the work.
        if reply.stop == "stop" and summary:
            return summary
        if reply.stop != "length" or was_cut:
            fault = "The summary was cut short" if was_cut else "The model gave no summary"
            raise ModelError(f"{fault}, so the conversation is unchanged.")
        ask = f"{ask} Use at most {tokens // 4} words."
        was_cut, tokens = True, min(model.window // 4, 16_000)


def _any_tool(name: str) -> ToolSpec:
    return ToolSpec(name, "", {})


async def _reply(provider: Provider, request: Request, emit: Emit) -> Replied:
    """Reads the model's reply, and shows only its growing size."""
    written = shown = 0
    async with aclosing(provider.stream(request)) as stream:
        async for event in stream:
            if isinstance(event, Replied):
                reply = event
            elif isinstance(event, Notice | Spent | Progress):
                emit(event)
            elif isinstance(event, TextDelta) and (written := written + len(event.text)) > shown:
                emit(replace(SUMMARISING, label=f"{SUMMARISING.label}: {written:,} characters"))
                shown = written + _SHOWN_EVERY
    return reply


def _transcript(message: Message) -> list[str]:
    lines = []
    for part in message.parts:
        if isinstance(part, ToolCall):
            lines.append(f"assistant called {part.name} {part.arguments}")
        elif isinstance(part, ToolResult):
            lines.append(f"{part.name} gave: {part.text}")
        elif isinstance(part, Text) or (isinstance(part, Note) and not part.key):
            lines.append(f"{message.role}: {part.text}")
    return lines


def _fit(lines: Sequence[str], budget: int) -> str:
    """Shortens the longest lines first."""
    sizes = [len(line.encode()) for line in lines]
    longest = budget
    while longest > 200 and sum(min(size, longest) + 1 for size in sizes) > budget:
        longest = longest * 3 // 4
    return _clip("\n".join(_clip(line, longest) for line in lines), budget)


def _clip(text: str, limit: int) -> str:
    data = text.encode()
    if len(data) <= limit:
        return text
    return (data[: limit * 2 // 3] + " […] ".encode() + data[-(limit // 3) :]).decode(
        errors="ignore"
    )


def _own_words(prompts: Sequence[str], budget: int) -> str:
    return _fit([f"- {text}" for text in prompts], budget)


def _surviving_notes(
    history: History, tail: Sequence[Message], budget: int
) -> tuple[list[Note], list[str]]:
    """Loaded skills and open tasks, and the keys of those that would fill the window again."""
    in_tail = {part.key for message in tail for part in message.parts if isinstance(part, Note)}
    notes, dropped = [note for key, note in history.pinned.items() if key not in in_tail], []
    while sum(len(note.text.encode()) for note in notes) > budget and len(notes) > 1:
        largest = max(notes, key=lambda note: len(note.text))
        notes.remove(largest)
        dropped.append(largest.key)
    return notes, dropped
