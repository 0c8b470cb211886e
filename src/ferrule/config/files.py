"""Reading the files that people write."""

import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ferrule.contracts.errors import FerruleError

Warn = Callable[[str], None]

MAX_BYTES = 1 << 20


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """UTF-8 with or without a BOM, and any line ends, as text with `\\n`."""
    try:
        if path.exists() and not path.is_file():
            raise FerruleError(f"{path}: not a regular file.")
        if path.stat().st_size > limit:
            raise FerruleError(f"{path}: larger than the limit of {limit:,} bytes.")
        return decode_text(path.read_bytes(), path)
    except OSError as error:
        raise FerruleError(f"{path}: {error.strerror}.") from None


def decode_text(data: bytes, origin: object) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FerruleError(f"{origin}, line {line}: not UTF-8. Save the file as UTF-8.") from None


def closest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    by_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:100].lower(), by_case, n=1, cutoff=cutoff)
    return by_case[close[0]] if close else None


def unknown_key(key: str, known: Iterable[str]) -> str:
    close = closest(key, known)
    return f"unknown key {key[:100]!r} is ignored." + (f" Did you mean {close!r}?" if close else "")


def merge_fault(text: str, origin: object) -> str | None:
    """For a text that cannot be parsed: where an unresolved merge has left its marker, if so."""
    if not (marker := re.search(r"(?m)^(<{7} |={7}\r?$|>{7} )", text)):
        return None
    line = text.count("\n", 0, marker.start()) + 1
    return f"{origin}, line {line}: it holds the marker of a merge conflict."
