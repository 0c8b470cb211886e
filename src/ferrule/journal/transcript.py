"""A session's events as Markdown."""

from collections.abc import Iterable, Iterator

from ferrule.contracts import events as ev
from ferrule.contracts.messages import ToolResult


def transcript(events: Iterable[ev.Event], *, results: bool) -> str:
    """With `results`, what each call gave is included."""
    kept = ev.without_rewound(events)
    titles = [f"# {event.title}" for event in kept if isinstance(event, ev.Renamed)]
    return "\n\n".join([*titles[-1:], *_paragraphs(kept, results)])


def _paragraphs(events: Iterable[ev.Event], results: bool) -> Iterator[str]:
    for event in events:
        match event:
            case ev.Prompted(message=message):
                yield f"## {message.source.capitalize()}\n\n{message.text}"
            case ev.Replied(message=message) if message.text.strip():
                yield f"## Assistant\n\n{message.text}"
            case ev.ToolFinished():
                yield f"- {event.tool} {event.title} ({event.state})"
                if results and isinstance(result := event.message.parts[0], ToolResult):
                    yield "\n".join(f"      {line}" for line in result.text.splitlines())
            case ev.Compacted():
                yield "(The conversation was compacted here.)"
            case ev.Rewound():
                yield "(The conversation was rewound to here.)"
            case ev.TurnEnded() if event.stopped != "finished":
                yield f"(Stopped: {event.error or event.stopped})"
