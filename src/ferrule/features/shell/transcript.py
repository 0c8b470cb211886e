"""A command's output: both ends in memory, and the rest redacted in a file."""

import asyncio
import codecs
from pathlib import Path

from ferrule.contracts.errors import in_words
from ferrule.system.capture import Capture
from ferrule.system.files import make_private
from ferrule.system.redact import Redactor

MOST_SAVED = 64 << 20

_CHUNK = 1 << 16


class Transcript:
    def __init__(self, path: Path, redactor: Redactor, kept: int) -> None:
        """`kept` bytes stay in memory, as they came."""
        self.path = path
        self.ends = Capture(kept)
        self.fault = ""
        """Why the file could not be written."""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redacting = redactor.stream()
        self._room = MOST_SAVED

    async def drain(self, stream: asyncio.StreamReader, *, saved_above: int = 0) -> None:
        """No file is made for output of at most `saved_above` bytes."""
        waiting = b""
        while data := await stream.read(_CHUNK):
            self.ends.add(data)
            waiting += data
            if self.ends.size > saved_above:
                self._save(waiting)
                waiting = b""
            await asyncio.sleep(0)  # A full buffer is read without a pause for others.
        if self.ends.size > saved_above:
            self._save(b"")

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

    def _save(self, data: bytes) -> None:
        if self._room <= 0 or self.fault:
            return
        text = self._redacting.feed(self._decoder.decode(data, final=not data), final=not data)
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
