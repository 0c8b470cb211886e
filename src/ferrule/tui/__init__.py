"""The terminal UI. It sends operations to a session and draws the events that come back."""

from ferrule.tui.run import run_tui

__all__ = ["run_tui"]
