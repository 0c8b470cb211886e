"""Brings a body into one conversation once, and tells the user how it came."""

from ferrule.contracts.events import Notice
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Note
from ferrule.features.skills.content import ARGUMENTS, instructions
from ferrule.features.skills.snapshot import Skill

BODY_SHARE = 0.2
MAX_BODY_BYTES = 100_000
UNASKED_SHARE = 0.3
"""Bodies outlive compaction, so none is loaded unasked once they fill this much of the window."""

_KEY = "skill:"


class Loader:
    def __init__(self, session: SessionContext) -> None:
        self._session = session
        self._given: dict[str, str] = {}

    def forget(self) -> None:
        self._given.clear()

    def has(self, skill: Skill) -> bool:
        return _KEY + skill.id in self._session.pinned_notes()

    def has_room(self) -> bool:
        notes = [note for key, note in self._session.pinned_notes().items() if key.startswith(_KEY)]
        used = sum(len(note.text.encode()) for note in notes)
        return used < self._session.model.share(UNASKED_SHARE)

    def note(self, skill: Skill, way: str, arguments: str | None = None) -> Note | None:
        """The note to add, or None if the model has this very text. May raise `FerruleError`."""
        size = min(self._session.model.share(BODY_SHARE), MAX_BODY_BYTES)
        text = instructions(skill, size, arguments)
        kept = self._session.pinned_notes().get(_KEY + skill.id)
        # What is kept may have had its arguments filled in, or a secret redacted.
        if kept and (
            self._given.get(skill.id) == text
            or all(piece in kept.text for piece in text.split(ARGUMENTS))
        ):
            return None
        self._given[skill.id] = text
        part = ", in part: the model can page through the rest" if "\n[Lines 1 to " in text else ""
        self._session.emit(Notice(f"Loaded skill {skill.id} ({way}){part}."))
        return Note(text, _KEY + skill.id)
