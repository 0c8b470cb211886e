"""`--add-dir` and `/add-dir`: more folders that count as part of the workspace."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ferrule.config import Config
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.events import Recorded
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Note
from ferrule.system.protected import real

_KEY = "folders"


class AddedFolders(Extension):
    def __init__(self, session: SessionContext, config: Config, added: list[Path]) -> None:
        """`added` is the list that the policy and the sandbox read."""
        self._session = session
        self._places = config.places
        self._added = added
        for name in config.settings.add_dir:
            self._add(name)

    def restore(self) -> None:
        for record in self._session.recorded(_KEY):
            # A command may since have put a link in the folder's place.
            with suppress(FerruleError):
                if str(real(record["path"])) == record["path"]:
                    self._add(record["path"])

    def commands(self) -> Sequence[SlashCommand]:
        text = "Make another folder part of the workspace"
        return (SlashCommand("add-dir", text, self._command, "[DIR]"),)

    async def before_step(self) -> None:
        note = Note(f"[Also part of the workspace: {self._names()}]", _KEY)
        if self._added and self._session.pinned_notes().get(_KEY) != note:
            self._session.note(note)

    async def _command(self, name: str) -> Sequence[Block]:
        if name:
            folder = self._add(name.strip("'\""))
            self._session.emit(Recorded(_KEY, {"path": str(folder)}, lasting=True))
        return (TextBlock(f"Also part of the workspace: {self._names() or 'nothing'}."),)

    def _add(self, name: str) -> Path:
        folder = real(self._places.resolve(name))
        if not folder.is_dir():
            raise FerruleError(f"{name} is not a folder, so it cannot be added to the workspace.")
        if real(self._places.home).is_relative_to(folder):
            raise FerruleError(f"{name} holds your whole home folder. Add a folder inside it.")
        if folder not in self._added and not folder.is_relative_to(self._places.workspace):
            self._added.append(folder)
        return folder

    def _names(self) -> str:
        return ", ".join(map(str, self._added))
