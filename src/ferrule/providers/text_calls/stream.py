"""Salvage on a stream. Text is shown as it comes, up to the first thing that may be a call."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from msgspec.structs import replace

from ferrule.contracts.events import ReasoningDelta, Replied, StreamReset, TextDelta
from ferrule.contracts.messages import Part, Reasoning, Text, ToolCall
from ferrule.contracts.models import Request, StreamEvent
from ferrule.providers.text_calls.openings import Resolve, next_opening

_THINK, _THOUGHT = "<think>", "</think>"


def resolver(request: Request) -> Resolve:
    sent = {tool.name: tool for tool in request.tools}
    return lambda name: (sent.get(name) or request.resolve(name)) if name else None


async def salvaged(
    events: AsyncGenerator[StreamEvent, None], request: Request
) -> AsyncGenerator[StreamEvent, None]:
    calls = bool(request.tools) or request.find_calls
    sieve = CallFilter(resolver(request), calls=calls)
    async with aclosing(events):
        async for event in events:
            if isinstance(event, TextDelta):
                for delta in sieve.feed(event.text):
                    yield delta
                continue
            if isinstance(event, StreamReset):
                sieve = CallFilter(resolver(request), calls=calls)
            elif isinstance(event, Replied):
                if _ends_thinking_alone(event.message.text):
                    # The chat template wrote the opening tag, so reasoning was shown as the answer.
                    sieve, event = CallFilter(resolver(request), calls=calls), _opened(event)
                    for again in (StreamReset(), *sieve.feed(event.message.text)):
                        yield again
                event = sieve.finish(event)
                if rest := sieve.unshown(event.message.text):
                    yield TextDelta(rest)
            yield event


def _ends_thinking_alone(text: str) -> bool:
    """Whether a reply holds `</think>` with no opening tag, and does not merely speak of it."""
    before, found, after = text.partition(_THOUGHT)
    is_quoted = before.count("`") % 2 or (before[-1:] == " " and after[:1] in (" ", ".", ","))
    return bool(found) and _THINK not in before and not is_quoted


def _opened(reply: Replied) -> Replied:
    others = (it for it in reply.message.parts if not isinstance(it, Text))
    parts = (Text(_THINK + reply.message.text), *others)
    return replace(reply, message=replace(reply.message, parts=parts))


class CallFilter:
    def __init__(self, resolve: Resolve, *, calls: bool = True) -> None:
        self._resolve = resolve
        self._calls = calls
        self._opening: str | None = ""
        """The reply's first characters, until it is clear whether they are `<think>`."""
        self._thinking = False
        self._chunks: list[str] = []
        self._window = ""
        """The last three characters that were shown, and all that follows them."""
        self._from = 0
        self._held = False

    def feed(self, text: str) -> Iterator[TextDelta | ReasoningDelta]:
        if self._opening is not None:
            thought, text = self._split_thinking(self._opening + text)
            if thought:
                yield ReasoningDelta(thought)
        if self._held or not text:
            return
        window = self._window + text
        found = next_opening(window, self._from, self._resolve) if self._calls else None
        end, undecided = found or (len(window), True)
        self._held = not undecided
        if shown := window[self._from : end]:
            self._chunks.append(shown)
            yield TextDelta(shown)
        self._window, self._from = window[max(end - 3, 0) :], min(end, 3)

    def _split_thinking(self, text: str) -> tuple[str, str]:
        """Servers with no reasoning parser leave the tags in the text."""
        if not self._thinking and text.lstrip().startswith(_THINK):
            self._thinking, text = True, text.lstrip().removeprefix(_THINK)
        if not self._thinking:
            self._opening = text if _THINK.startswith(text.lstrip()) else None
            return "", text if self._opening is None else ""
        thought, closed, rest = text.partition(_THOUGHT)
        if closed:
            self._opening = None if rest.strip() else closed
            return thought, rest.lstrip()
        kept = next((n for n in range(len(_THOUGHT), 0, -1) if text.endswith(_THOUGHT[:n])), 0)
        self._opening = text[len(text) - kept :]
        return text[: len(text) - kept], ""

    def unshown(self, text: str) -> str:
        shown = "".join(self._chunks)
        return text.removeprefix(shown) if text.startswith(shown) else ""

    def finish(self, reply: Replied) -> Replied:
        message = reply.message
        text = message.text
        parts: list[Part] = [part for part in message.parts if isinstance(part, Reasoning)]
        calls = list(message.calls)
        if self._thinking:
            thought, _, text = text.lstrip().removeprefix(_THINK).partition(_THOUGHT)
            parts.append(Reasoning(thought.strip()))
            text = text.lstrip()
        if self._calls and (self._held or not (calls or text.strip())):
            text, written = self._written(text, parts, cut=reply.stop == "length")
            # A server that parsed the calls may also have left their text behind.
            calls = calls or written
        if text == message.text and len(calls) == len(message.calls):
            return reply
        parts += [Text(text), *calls] if text else calls
        stop = "stop" if calls and reply.stop in ("swallowed", "malformed") else reply.stop
        return replace(reply, message=replace(message, parts=tuple(parts)), stop=stop)

    def _written(self, text: str, parts: list[Part], *, cut: bool) -> tuple[str, list[ToolCall]]:
        from ferrule.providers.text_calls.extract import extract, final_calls

        if text.strip():
            return extract(text, self._resolve, cut=cut)
        thought = "".join(part.text for part in parts if isinstance(part, Reasoning))
        return text, [] if cut else final_calls(thought, self._resolve)
