"""The three output formats. Stdout holds the result alone, and all else goes to stderr."""

import json
from collections.abc import Sequence

import msgspec

from ferrule.contracts import events as ev
from ferrule.contracts.messages import Usage
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.text import encodable, printable
from ferrule.headless.progress import ProgressLine


def failure_json(error: str) -> str:
    """The `json` result of a run that never got to a turn."""
    return _result(ev.TurnEnded("blocked", "", Usage(), error=encodable(error)), None)


def _result(
    end: ev.TurnEnded,
    session_id: str | None,
    unavailable: Sequence[LeftOut] = (),
    *,
    stdin_left_out: bool = False,
) -> str:
    result = {
        "ok": end.stopped == "finished",
        "text": end.text,
        "stopped": end.stopped,
        "session_id": session_id,
        "usage": end.usage,
        "cost_usd": end.usage.cost_usd,
        "denied": end.denied,
        "unavailable": unavailable,
        "error": end.error,
        "output": end.output,
        "stdin_left_out": stdin_left_out,
    }
    return msgspec.json.encode(result).decode()


class Report:
    def __init__(self, output_format: str) -> None:
        self._format = output_format
        self._line = ProgressLine()

    def show(self, event: ev.Event) -> None:
        if self._format == "stream-json":
            print(msgspec.json.encode(event).decode(), flush=True)
        match event:
            case ev.Notice(text=text, level=level):
                self._line.say(text if level == "info" else f"{level}: {text}")
            case ev.ToolFinished(denial=ev.Denial() as denial):
                self._line.say(f"denied: {denial.explain(event.title)}")
            case ev.ToolStarted() if self._line.is_terminal:
                self._line.say(f"· {event.tool} {event.title}")
            case ev.Progress():
                self._line.show(event)

    def finish(
        self,
        end: ev.TurnEnded,
        session_id: str,
        unavailable: Sequence[LeftOut],
        *,
        stdin_left_out: bool,
    ) -> None:
        if end.error or end.stopped == "interrupted":
            self._line.say(f"error: {end.error}" if end.error else "Interrupted.")
        self._line.clear()
        if self._format == "json":
            print(_result(end, session_id, unavailable, stdin_left_out=stdin_left_out), flush=True)
        elif self._format == "text" and end.output is not None:
            print(json.dumps(end.output), flush=True)
        elif self._format == "text" and end.text:
            print(printable(end.text), flush=True)
