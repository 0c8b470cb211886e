"""What the user sent earlier in this project, for the up arrow and ctrl+r."""

from msgspec import Struct

from ferrule.app import Project
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.operations import Command, Prompt
from ferrule.contracts.text import encodable
from ferrule.system.disk.stored import load_stored, save_stored

VERSION = 1
MOST_ENTRIES = 200
MOST_STORED_CHARACTERS = 20_000
"""A longer entry is remembered only until Ferrule exits."""

Sent = Prompt | Command


class _Stored(Struct):
    entries: list[str]
    commands: list[str] = []
    """Those of the entries whose `!` was typed. Any other comes back as a message."""


class PromptHistory:
    def __init__(self, project: Project) -> None:
        places = project.config.places
        self._project = project
        self._path = places.state / "history" / f"{places.project_key}.json"
        self._entries: list[Sent] | None = None
        self._back = 0
        self._draft: Sent = Prompt("")

    def add(self, sent: Sent) -> None:
        self._entries, self._back = _with(self._all(), sent), 0
        if len(sent.text) > MOST_STORED_CHARACTERS:
            return
        # With a value hidden, it is no longer the command that was typed.
        text = self._project.redactor(encodable(sent.text))
        # Read again, since another terminal may have added to it.
        entries = _with(self._read(), sent if text == sent.text else Prompt(text))
        commands = [it.text for it in entries if isinstance(it, Command)]
        try:
            save_stored(self._path, _Stored([it.text for it in entries], commands), VERSION)
        except OSError as error:
            self._project.warn(f"The prompt history was not saved: {error}")

    def step(self, back: int, current: Sent) -> Sent | None:
        """The entry before or after the one that is shown. The newest is the unsent draft."""
        entries = self._all()
        if not 0 <= self._back + back <= len(entries):
            return None
        if self._back == 0:
            self._draft = current
        self._back += back
        return entries[-self._back] if self._back else self._draft

    def search(self, words: str) -> list[Sent]:
        """Those that hold every word, in any case. Newest first."""
        wanted = words.casefold().split()
        texts = ((it, it.text.casefold()) for it in reversed(self._all()))
        return [it for it, text in texts if all(word in text for word in wanted)]

    def _all(self) -> list[Sent]:
        if self._entries is None:
            self._entries = self._read()
        return self._entries

    def _read(self) -> list[Sent]:
        try:
            stored = load_stored(self._path, _Stored, VERSION, self._project.warn) or _Stored([])
        except (FerruleError, OSError) as error:
            self._project.warn(f"The prompt history was not read: {error}")
            return []
        return [Command(it) if it in stored.commands else Prompt(it) for it in stored.entries]


def _with(entries: list[Sent], sent: Sent) -> list[Sent]:
    return [*(entry for entry in entries if entry.text != sent.text), sent][-MOST_ENTRIES:]
