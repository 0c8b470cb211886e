"""Shrinks a long history to a summary, the user's own words and a recent tail."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from ferrule.contracts.errors import ContextOverflow, ModelError
from ferrule.contracts.events import Compacted, Notice, Progress, Replied, Spent
from ferrule.contracts.messages import Message, Note, Part, Text, ToolCall, ToolResult
from ferrule.contracts.models import Request
from ferrule.core.history import size_of

if TYPE_CHECKING:
    from ferrule.core.session import Session

_SYSTEM = "You summarise an agent's conversation so that it can go on from your summary alone."
_ASK = (
    "Write a summary of the conversation above: the goal, what was done, the facts, paths and "
    "values that were found, and what is left to do. Be brief and exact."
)


def is_near_end(session: "Session") -> bool:
    window = session.model.window
    return session.window_used > window - min(window // 5, 32_000)


async def compact(session: "Session", *, forced: bool = False) -> bool:
    """False if there is nothing to shorten. A `ModelError` leaves the history as it was.

    When `forced`, the window is not to be believed or the user wants room now, so the budgets
    follow the history's own size.
    """
    history = session.history
    room = session.model.share(1.0)
    start = _tail_start(history.messages, min(room // 5, history.size // 4 if forced else room))
    old, tail = history.messages[:start], history.messages[start:]
    if not any(message.role == "assistant" for message in old) and len(old) < 2 - forced:
        return False
    session.emit(Progress("compaction", "Summarising the conversation"))
    try:
        summary = await _summarise(session, old, room // 2)
    finally:
        session.emit(Progress("compaction", "Summarising the conversation", finished=True))
    in_tail = {message.text for message in tail if message.role == "user"}
    words = _own_words([text for text in history.said if text not in in_tail], room // 8)
    parts: tuple[Part, ...] = (
        Text(f"[Earlier in this conversation, the user said:]\n{words}"),
        Note(f"[A summary of the work so far:]\n{_clip(summary, room // 6)}"),
        *_surviving_notes(session, tail, room // 3),
    )
    before = session.window_used
    session.emit(Compacted(Message("user", "ferrule", parts), len(tail)))
    session.tools.drop_unused(call.name for message in old + tail for call in message.calls)
    session.emit(Notice(f"Compacted from about {before:,} to {session.window_used:,} tokens."))
    return True


def _tail_start(messages: Sequence[Message], budget: int) -> int:
    """The tail never starts with a result, and always holds a prompt that awaits its reply."""
    start = len(messages) - (bool(messages) and messages[-1].role == "user")
    for index in range(len(messages) - 1, 0, -1):
        budget -= size_of(messages[index])
        if budget < 0:
            break
        if messages[index].role != "tool":
            start = index
    return start


async def _summarise(session: "Session", messages: Sequence[Message], budget: int) -> str:
    lines = [line for message in messages for line in _transcript(message)]
    for attempts_left in (2, 1, 0):
        transcript = _fit(lines, budget)
        asking = Message("user", "ferrule", (Text(f"{transcript}\n\n{_ASK}"),))
        request = Request(_SYSTEM, (asking,), max_tokens=min(session.model.window // 8, 4_000))
        try:
            async with aclosing(session.provider.stream(request)) as stream:
                replies = [event async for event in stream if isinstance(event, Replied)]
        except ContextOverflow:
            if not attempts_left:
                raise
            budget = len(transcript.encode()) // 2
            continue
        session.emit(Spent(replies[-1].usage))
        if summary := replies[-1].message.text.strip():
            return summary
        break
    raise ModelError("The model gave no summary, so the conversation is unchanged.")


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


def _surviving_notes(session: "Session", tail: Sequence[Message], budget: int) -> list[Note]:
    """Loaded skills and open tasks. Only what would fill the window again is let go."""
    in_tail = {part.key for message in tail for part in message.parts if isinstance(part, Note)}
    notes = [note for key, note in session.history.pinned.items() if key not in in_tail]
    while sum(len(note.text.encode()) for note in notes) > budget and len(notes) > 1:
        dropped = max(notes, key=lambda note: len(note.text))
        notes.remove(dropped)
        session.notify(f"{dropped.key} no longer fits the window. Load it again if it is needed.")
    return notes
