"""Going back: `/rewind`, `/undo`, `/redo` and `/diff`, and the file changes behind them."""

from ferrule.features.rewind.commands import Rewind
from ferrule.features.rewind.recorder import ChangeRecorder, forget_snapshot

__all__ = ["ChangeRecorder", "Rewind", "forget_snapshot"]
