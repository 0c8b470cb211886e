"""The text of the reply that is streaming, kept beside the journal in case the process dies."""

import os
from contextlib import suppress
from pathlib import Path

from ferrule.contracts.text import encodable


class PartialText:
    """The file's first line is the id of the first delta. A failure to write is not reported,
    since the journal's own next write meets it too."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: int | None = None

    def append(self, text: str, event_id: int) -> None:
        with suppress(OSError):
            if self._file is None:
                self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
                text = f"{event_id}\n{text}"
            os.write(self._file, encodable(text).encode())

    def read(self, after: int) -> str:
        """The text, if it began after that event."""
        with suppress(OSError, ValueError):
            first, _, text = self._path.read_bytes().decode(errors="ignore").partition("\n")
            if int(first) > after:
                return text
        return ""

    def clear(self) -> None:
        self.close()
        with suppress(OSError):
            self._path.unlink()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None
