from ferrule.api import Session, open_session
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import (
    Asked,
    Event,
    Notice,
    Question,
    TextDelta,
    ToolFinished,
    ToolStarted,
    TurnEnded,
)

__version__: str
__all__ = [
    "Asked",
    "Event",
    "FerruleError",
    "Notice",
    "Question",
    "Session",
    "TextDelta",
    "ToolFinished",
    "ToolStarted",
    "TurnEnded",
    "open_session",
]
