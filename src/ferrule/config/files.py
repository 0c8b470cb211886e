"""Reading the files that people write."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json

S = TypeVar("S", bound=msgspec.Struct)

Warn = Callable[[str], None]

MAX_BYTES = 1 << 20
MAX_DEPTH = 64


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """UTF-8 with or without a BOM, and any line ends, as text with `\\n`."""
    try:
        if path.exists() and not path.is_file():
            raise FerruleError(f"{path}: not a regular file.")
        if path.stat().st_size > limit:
            raise FerruleError(f"{path}: larger than the limit of {limit:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FerruleError(f"{path}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise FerruleError(f"{path}: {error.strerror}.") from None


def parse_json(text: str, origin: object) -> Json:
    """A JSON object that may hold comments and trailing commas. A blank text is `{}`."""
    import pyjson5

    if not text.strip():
        return {}
    try:
        value = pyjson5.decode(text, maxdepth=MAX_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise FerruleError(f"{origin}: nested deeper than {MAX_DEPTH} levels.") from None
    except pyjson5.Json5DecoderException as error:
        raise FerruleError(_json_fault(text, origin, str(error.message))) from None
    if not isinstance(value, dict):
        raise FerruleError(f"{origin}, line 1: expected a JSON object in {{ }}.")
    return value


def _json_fault(text: str, origin: object, message: str) -> str:
    near = re.search(r" near (\d+)", message)
    line = text.count("\n", 0, max(int(near[1]) - 1, 0) if near else len(text)) + 1
    cause = re.sub(r" near \d+", "", message)
    cause = re.sub(r"U\+([0-9a-fA-F]{4,6})", lambda code: repr(chr(int(code[1], 16))), cause)
    cause = re.sub(r"\bb'([^']+)'", r"\1", cause)
    return f"{origin}, line {line}: not valid JSON: {cause}."


def read_json(path: Path) -> Json:
    """`parse_json` of a file. A missing file is `{}`."""
    return parse_json(read_text(path), path) if path.exists() else {}


def unknown_key(key: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(key, list(known), n=1)
    return f"unknown key {key!r} is ignored." + (f" Did you mean {close[0]!r}?" if close else "")


def convert_entry(raw: Any, kind: type[S], where: str, warn: Warn) -> S | None:
    """One entry of a hand-written file. A bad one is reported and spares the rest."""
    known = kind.__struct_encode_fields__
    for key in raw if isinstance(raw, dict) else ():
        if key not in known:
            warn(f"{where}: {unknown_key(key, known)}")
    try:
        return msgspec.convert(raw, kind, strict=False)
    except msgspec.ValidationError as error:
        warn(f"{where} is skipped: {error}.")
        return None
