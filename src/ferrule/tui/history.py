"""What the user sent earlier in this project, for the up arrow."""

from msgspec import Struct

from ferrule.app import Project
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable
from ferrule.system.stored import load_stored, save_stored

VERSION = 1
MOST_ENTRIES = 200
MOST_STORED_CHARACTERS = 20_000
"""A longer entry is remembered only until Ferrule exits."""


class _Stored(Struct):
    entries: list[str]


class History:
    def __init__(self, project: Project) -> None:
        places = project.config.places
        self._project = project
        self._path = places.state / "history" / f"{places.project_key}.json"
        self._entries: list[str] | None = None
        self._back = 0
        self._draft = ""

    def add(self, text: str) -> None:
        self._entries, self._back = _with(self._all(), text), 0
        if len(text) <= MOST_STORED_CHARACTERS:
            # Read again, since another terminal may have added to it.
            entries = _with(self._read(), self._project.redactor(encodable(text)))
            try:
                save_stored(self._path, _Stored(entries), VERSION)
            except OSError as error:
                self._project.warn(f"The prompt history was not saved: {error}")

    def step(self, back: int, current: str) -> str | None:
        """The entry before or after the one that is shown. The newest is the unsent draft."""
        entries = self._all()
        if not 0 <= self._back + back <= len(entries):
            return None
        if self._back == 0:
            self._draft = current
        self._back += back
        return entries[-self._back] if self._back else self._draft

    def _all(self) -> list[str]:
        if self._entries is None:
            self._entries = self._read()
        return self._entries

    def _read(self) -> list[str]:
        try:
            stored = load_stored(self._path, _Stored, VERSION, self._project.warn)
        except (FerruleError, OSError) as error:
            self._project.warn(f"The prompt history was not read: {error}")
            return []
        return stored.entries if stored else []


def _with(entries: list[str], text: str) -> list[str]:
    return [*(entry for entry in entries if entry != text), text][-MOST_ENTRIES:]
