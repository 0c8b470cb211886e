"""Finding, listing and deleting stored sessions."""

import itertools
import os
import time
from pathlib import Path

import msgspec

from ferrule.contracts.errors import Conflict, FerruleError, NotFound
from ferrule.contracts.events import Event, Opened, Prompted
from ferrule.contracts.text import one_line
from ferrule.journal.file import NAME, lock_folder

_HEAD_RECORDS = 200


class SessionSummary(msgspec.Struct, frozen=True):
    id: str
    title: str
    """The start of the first prompt."""
    updated: float
    workspace: str
    source: str
    """Who sent the first prompt."""


class SessionStore:
    """One project's sessions, each a folder with a journal and saved output."""

    def __init__(self, state: Path, project_key: str) -> None:
        self._folder = state / "sessions" / project_key

    def new(self) -> Path:
        return self._folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"

    def find(self, wanted: str) -> Path:
        """A session's folder, by its id or an unambiguous start or end of it."""
        folders = [path.parent for path in self._journals()]
        matches = [folder for folder in folders if folder.name == wanted] or [
            folder
            for folder in folders
            if wanted and (folder.name.startswith(wanted) or folder.name.endswith(wanted))
        ]
        if len(matches) > 1:
            raise FerruleError(f"{len(matches)} sessions match {wanted!r}. Give the whole id.")
        if matches:
            return matches[0]
        for path in self._folder.parent.glob(f"*/*/{NAME}"):
            if path.parent.name == wanted:
                where = _summary(path).workspace
                raise NotFound(f"Session {wanted} belongs to {where}. Add --workspace {where}.")
        raise NotFound(f"There is no session {wanted!r}. `ferrule sessions list` shows them.")

    def latest(self) -> Path:
        """The newest session that a person started. One whose prompt was refused comes last."""
        empty = []
        for path in self._journals():
            summary = _summary(path)
            if summary.source == "user" and summary.title:
                return path.parent
            empty += [path.parent] * (summary.source == "user")
        if empty:
            return empty[0]
        raise NotFound("This workspace has no session to continue. Leave out --continue.")

    def summaries(self) -> list[SessionSummary]:
        """Newest first."""
        return [_summary(path) for path in self._journals()]

    def journal(self, wanted: str) -> Path:
        return self.find(wanted) / NAME

    def is_open(self, session_id: str) -> bool:
        """Whether any process is writing this session."""
        try:
            os.close(lock_folder(self.find(session_id)))
        except FerruleError as error:
            return isinstance(error, Conflict)
        return False

    def delete(self, wanted: str) -> str:
        import shutil

        folder = self.find(wanted)
        lock = lock_folder(folder)
        try:
            shutil.rmtree(folder)
        finally:
            os.close(lock)
        return folder.name

    def _journals(self) -> list[Path]:
        paths = self._folder.glob(f"*/{NAME}")
        return sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)


def _summary(path: Path) -> SessionSummary:
    title, workspace, source = "", "", "user"
    with path.open("rb") as file:
        for line in itertools.islice(file, _HEAD_RECORDS):
            try:
                event = msgspec.json.decode(line, type=Event)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
            if isinstance(event, Opened):
                workspace = event.workspace
            elif isinstance(event, Prompted):
                title = one_line(event.message.text, 80) or "(an image)"
                source = event.message.source
                break
    return SessionSummary(path.parent.name, title, path.stat().st_mtime, workspace, source)
