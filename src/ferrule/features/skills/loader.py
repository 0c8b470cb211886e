"""Brings a body into one conversation once, and tells the user how it came."""

from pathlib import Path

from ferrule.contracts.details import SkillBody
from ferrule.contracts.events import Notice
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.messages import Note
from ferrule.features.skills import served
from ferrule.features.skills.content import first_page, instructions, page
from ferrule.features.skills.snapshot import Skill
from ferrule.skillfile import read_skill
from ferrule.skillfile.prompts import argument_names

BODY_SHARE = 0.2
MAX_BODY_BYTES = 100_000
UNASKED_SHARE = 0.3
"""Bodies outlive compaction, so none is loaded unasked once they fill this much of the window."""

_KEY = "skill:"


class Loader:
    def __init__(self, session: SessionContext) -> None:
        self._session = session
        self._given: dict[str, str] = {}
        """The bodies that were filled in, as they are written."""
        self._sent: dict[str, str] = {}

    def forget(self) -> None:
        self._given.clear()
        self._sent.clear()

    def has(self, skill: Skill) -> bool:
        return _KEY + skill.id in self._session.pinned_notes()

    def sizes(self) -> dict[str, int]:
        """The bytes of each skill that is loaded, by its id."""
        notes = (
            (key, it) for key, it in self._session.pinned_notes().items() if key.startswith(_KEY)
        )
        return {key.removeprefix(_KEY): len(note.text.encode()) for key, note in notes}

    def has_room(self) -> bool:
        return sum(self.sizes().values()) < self._session.model.share(UNASKED_SHARE)

    async def note(self, skill: Skill, way: str) -> Note | None:
        """The note to add, or None if the model has this very text. May raise `FerruleError`."""
        if skill.served:
            if self.has(skill) and self._given.get(skill.id) == skill.served.digest:
                return None
            text = page(await served.text_of(skill.served), self._size(), skill.id)
            self._given[skill.id] = skill.served.digest
        else:
            text = first_page(skill, self._size())
        return None if self._is_known(skill, text) else self._note(skill, text, way)

    async def filled_note(self, skill: Skill, way: str, arguments: str | None) -> Note | None:
        """For a skill that somebody asked for, which also gets its commands and files."""
        from ferrule.skillfile.filling import fill

        if skill.served:
            return await self.note(skill, way)
        written = first_page(skill, self._size())
        if arguments is None and self.has(skill) and self._given.get(skill.id) == written:
            return None
        text, _ = await fill(
            self._session,
            written,
            arguments,
            names=argument_names(read_skill(Path(skill.file.path))),
            variables={},
            folder=Path(skill.file.folder) if skill.file.folder else None,
        )
        kept = self._session.pinned_notes().get(_KEY + skill.id)
        is_known = kept and (text in kept.text or (text == written and self._is_known(skill, text)))
        note = None if is_known else self._note(skill, text, way)
        self._given[skill.id] = written
        return note

    def _size(self) -> int:
        return min(self._session.model.share(BODY_SHARE), MAX_BODY_BYTES)

    def _is_known(self, skill: Skill, text: str) -> bool:
        """What is kept may have been filled in, or have had a secret redacted."""
        from ferrule.skillfile.placeholders import fixed_texts

        kept = self._session.pinned_notes().get(_KEY + skill.id)
        return kept is not None and (
            text in (self._given.get(skill.id), self._sent.get(skill.id))
            or all(piece in kept.text for piece in fixed_texts(text))
        )

    def _note(self, skill: Skill, text: str, way: str) -> Note:
        self._sent[skill.id] = text
        part = ", in part: the model can page through the rest" if "\n[Lines 1 to " in text else ""
        self._session.emit(Notice(f"Loaded skill {skill.id} ({way}){part}."))
        if skill.served:
            whole = served.instructions(skill.served, text, self._size())
        else:
            whole = instructions(skill, text, self._size())
        start = max(whole.find(text), 0)
        return Note(whole, _KEY + skill.id, SkillBody(start, start + len(text)))
