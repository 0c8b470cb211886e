"""Progress and remarks on stderr."""

import sys
import time

from ferrule.contracts.events import Progress
from ferrule.contracts.text import printable

_SECONDS_BETWEEN_LOG_LINES = 10
_BAR = 20


class ProgressLine:
    def __init__(self) -> None:
        self.is_terminal = sys.stderr.isatty()
        self._is_shown = False
        self._logged: dict[str, float] = {}

    def say(self, text: str) -> None:
        self.clear()
        print(printable(text), file=sys.stderr, flush=True)

    def show(self, event: Progress) -> None:
        """One line that is rewritten on a terminal, and an occasional line in a log."""
        share = min(event.done / event.total, 1) if event.total else None
        text = event.label + ("" if share is None else f" {share:.0%}")
        now = time.monotonic()
        if event.finished:
            self.clear()
        elif self.is_terminal:
            self.clear()
            bar = "" if share is None else f"{'━' * round(share * _BAR):·<{_BAR}} "
            print(printable(bar + text)[:79], end="", file=sys.stderr, flush=True)
            self._is_shown = True
        elif now - self._logged.setdefault(event.key, now) > _SECONDS_BETWEEN_LOG_LINES:
            self._logged[event.key] = now
            self.say(text)

    def clear(self) -> None:
        if self._is_shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_shown = False
