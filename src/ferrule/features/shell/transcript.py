"""A command's output as a terminal shows it: both ends in memory, the rest redacted in a file."""

import asyncio
from pathlib import Path

from ferrule.contracts.errors import in_words
from ferrule.features.shell.screen import Screen
from ferrule.system.disk.files import make_private
from ferrule.system.processes.capture import Capture
from ferrule.system.secrets.redact import Redactor

MOST_SAVED = 64 << 20

_CHUNK = 1 << 16
_LAST_LINES = 10
_LAST_CHARACTERS = 1_500


class OutputLog:
    def __init__(self, path: Path, redactor: Redactor, kept: int, saved_above: int = 0) -> None:
        """`kept` bytes stay in memory. No file is made for at most `saved_above` bytes."""
        self.path = path
        self.ends = Capture(kept)
        self.fault = ""
        """Why the file could not be written."""
        self._screen = Screen()
        self._redactor = redactor
        self._redacting = redactor.stream()
        self._saved_above = saved_above
        self._unsaved = ""
        self._room = MOST_SAVED
        self._is_finished = False

    async def drain(self, stream: asyncio.StreamReader, *, at_once: bool = False) -> None:
        """With `at_once`, each whole line is in the file as soon as it is printed."""
        while (data := await stream.read(_CHUNK)) and not self._is_finished:
            self._add(self._screen.feed(data))
            if at_once and data.endswith(b"\n"):
                self._add(self._screen.flush())
            await asyncio.sleep(0)  # A full buffer is read without a pause for others.
        self.finish()

    def finish(self) -> None:
        if not self._is_finished:
            self._is_finished = True
            self._add(self._screen.feed(b""))

    def last_lines(self) -> str:
        """Redacted. A word that is still being printed waits, since it may be half a secret."""
        text = self._screen.open_text()
        whole = max(map(text.rfind, " \n")) + 1
        lines = self._redactor(text[:whole]).rstrip().split("\n")
        return "\n".join(lines[-_LAST_LINES:])[-_LAST_CHARACTERS:]

    def text(self, whole: int, preview: int) -> str:
        """Up to `whole` bytes all of it, or else its ends and where the rest is. Not redacted."""
        if self.ends.size <= whole:
            return self.ends.text()
        if self.fault:
            place = f"It could not be saved: {self.fault}"
        else:
            part = "All of it is" if self._room > 0 else "The first 64 MiB are"
            place = f"{part} saved in {self.path} for read_file and grep_files"
        head, left_out, tail = self.ends.parts(max(preview - len(place) - 100, 200))
        return (
            f"{head}\n[… {left_out:,} of {self.ends.size:,} bytes are left out. {place} …]\n{tail}"
        )

    def _add(self, text: str) -> None:
        self.ends.add(text.encode())
        self._unsaved += text
        if self.ends.size > self._saved_above:
            unsaved, self._unsaved = self._unsaved, ""
            self._save(unsaved)

    def _save(self, unsaved: str) -> None:
        if self._room <= 0 or self.fault:
            return
        text = self._redacting.feed(unsaved, final=self._is_finished)
        try:
            if self._room == MOST_SAVED:
                make_private(self.path.parent)
                self.path.touch(0o600)
            with self.path.open("ab") as file:
                self._room -= file.write(text.encode())
                if self._room <= 0:
                    file.write(b"\n[This file has reached its limit of 64 MiB.]\n")
        except OSError as error:
            self.fault = in_words(error)
