"""Reads the records of version 1 as today's. The file keeps them as they were written."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ferrule.contracts import events as ev
from ferrule.contracts.messages import Json


def upgraded(events: Iterable[ev.Event]) -> Iterator[ev.Event]:
    version, model, boundary = 1, "", 0
    steps: dict[int, list[int]] = {}
    for event in events:
        if isinstance(event, ev.Opened):
            version = event.version
        if version > 1:
            yield event
            continue
        match event:
            case ev.Noted():
                # A note was stored only at the moment when it was sent.
                yield event
                yield ev.NotesSent(id=event.id, time=event.time)
            case ev.ToolsOffered():
                yield replace(event, model=model)
            case ev.Prompted():
                yield replace(event, after=boundary)
            case ev.Recorded(feature="undo"):
                yield replace(event, data=_file_history(event, steps), lasting=True)
            case _:
                yield event
        if isinstance(event, ev.Instructed):
            model = event.model
        elif isinstance(event, ev.TurnStarted | ev.Prompted | ev.Replied | ev.ToolFinished):
            boundary = event.id


def _file_history(event: ev.Recorded, steps: dict[int, list[int]]) -> Json:
    """Each write had a record, and `/undo` named a turn. `steps` collects each turn's writes."""
    old = event.data
    if "undone" in old:
        return {"opaque": {"undone": [[step, []] for step in steps.get(old["undone"], ())]}}
    from urllib.parse import quote

    steps.setdefault(old["turn"], []).append(event.id)
    before = f"file:{old['before']}" if old["before"] else ""
    change = [quote(old["path"]), before, f"file:{old['after']}"]
    return {"opaque": {"step": {"id": event.id, "turn": old["turn"], "changes": [change]}}}
