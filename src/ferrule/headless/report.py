"""The three output formats. Stdout holds the result alone, and all else goes to stderr."""

import json
import sys
import time

import msgspec

from ferrule.contracts import events as ev
from ferrule.contracts.messages import Usage
from ferrule.contracts.text import encodable, printable

_SECONDS_BETWEEN_LOG_LINES = 10


def failure_json(error: str) -> str:
    """The `json` result of a run that never got to a turn."""
    return _result(ev.TurnEnded("blocked", "", Usage(), error=encodable(error)), None)


def _result(end: ev.TurnEnded, session_id: str | None, *, stdin_left_out: bool = False) -> str:
    result = {
        "ok": end.stopped == "finished",
        "text": end.text,
        "stopped": end.stopped,
        "session_id": session_id,
        "usage": end.usage,
        "cost_usd": end.usage.cost_usd,
        "denied": end.denied,
        "error": end.error,
        "output": end.output,
        "stdin_left_out": stdin_left_out,
    }
    return msgspec.json.encode(result).decode()


class Report:
    def __init__(self, output_format: str) -> None:
        self._format = output_format
        self._terminal = sys.stderr.isatty()
        self._progress_shown = False
        self._logged: dict[str, float] = {}

    def show(self, event: ev.Event) -> None:
        if self._format == "stream-json":
            print(msgspec.json.encode(event).decode(), flush=True)
        match event:
            case ev.Notice(text=text, level=level):
                self._say(text if level == "info" else f"{level}: {text}")
            case ev.ToolFinished(denial=ev.Denial() as denial):
                self._say(f"denied: {denial.explain(event.title)}")
            case ev.ToolStarted() if self._terminal:
                self._say(f"· {event.tool} {event.title}")
            case ev.Progress():
                self._progress(event)

    def finish(self, end: ev.TurnEnded, session_id: str, *, stdin_left_out: bool) -> None:
        if end.error or end.stopped == "interrupted":
            self._say(f"error: {end.error}" if end.error else "Interrupted.")
        self._clear_progress()
        if self._format == "json":
            print(_result(end, session_id, stdin_left_out=stdin_left_out), flush=True)
        elif self._format == "text" and end.output is not None:
            print(json.dumps(end.output), flush=True)
        elif self._format == "text" and end.text:
            print(printable(end.text), flush=True)

    def _say(self, text: str) -> None:
        self._clear_progress()
        print(printable(text), file=sys.stderr, flush=True)

    def _progress(self, event: ev.Progress) -> None:
        """One line that is rewritten on a terminal, and an occasional line in a log."""
        text = event.label + (f" {event.done / event.total:.0%}" if event.total else "")
        now = time.monotonic()
        if event.finished:
            self._clear_progress()
        elif self._terminal:
            self._clear_progress()
            print(printable(text)[:79], end="", file=sys.stderr, flush=True)
            self._progress_shown = True
        elif now - self._logged.setdefault(event.key, now) > _SECONDS_BETWEEN_LOG_LINES:
            self._logged[event.key] = now
            self._say(text)

    def _clear_progress(self) -> None:
        if self._progress_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._progress_shown = False
