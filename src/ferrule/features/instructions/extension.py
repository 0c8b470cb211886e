"""Puts the instructions in the system prompt. That is fixed, so a later change goes in a note."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.events import Notice, Recorded
from ferrule.contracts.extension import Extension, Finding, SessionContext
from ferrule.contracts.messages import Note
from ferrule.contracts.operations import Prompt
from ferrule.features.instructions.files import read_guidance

_KEY = "instructions"
_CHANGED = "The project instructions have changed. These replace all earlier ones."
_REMOVED = "The project instructions have been removed. The earlier ones no longer hold."


class Instructions(Extension):
    def __init__(
        self,
        session: SessionContext,
        places: Places,
        is_secret: Callable[[Path], bool],
        redact: Callable[[str], str],
    ) -> None:
        self._session = session
        self._places = places
        self._is_secret = is_secret
        self._redact = redact

    def user_instructions(self) -> Mapping[str, str]:
        return {"AGENTS.md": self._read(self._session.notify)}

    def findings(self) -> Sequence[Finding]:
        faults: list[str] = []
        self._read(faults.append)
        return [Finding("config", "warning", fault) for fault in faults]

    async def on_input(self, prompt: Prompt) -> None:
        session, text = self._session, self._read(self._session.notify)
        record = {"digest": hashlib.sha256(text.encode()).hexdigest()[:16] if text else ""}
        past = session.recorded(_KEY)
        if record == (past[-1] if past else {"digest": ""}):
            return
        session.emit(Recorded(_KEY, record))
        system = session.system_prompt
        is_known = system is None or (not past and text in system)
        if not is_known or _KEY in session.pinned_notes():
            session.note(Note(f"{_CHANGED}\n{text}" if text else _REMOVED, _KEY))
            session.emit(Notice("The project's instructions have changed. The model is told."))

    def _read(self, warn: Callable[[str], None]) -> str:
        limit = self._session.model.share(0.25)
        return self._redact(read_guidance(self._places, limit, self._is_secret, warn))
