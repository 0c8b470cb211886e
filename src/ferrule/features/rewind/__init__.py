"""Going back: `/rewind`, `/undo` and `/diff`, and the history of file changes behind them."""

from ferrule.features.rewind.commands import Rewind
from ferrule.features.rewind.recorder import ChangeRecorder, forget_snapshot

__all__ = ["ChangeRecorder", "Rewind", "forget_snapshot"]
