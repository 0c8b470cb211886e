"""Small pure helpers for text that came from somebody else."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

SWITCHES = dict.fromkeys(("1", "true", "on", "yes"), True) | dict.fromkeys(
    ("0", "false", "off", "no"), False
)
"""The ways in which people write yes and no, in lower case."""


@cache
def _unsafe() -> re.Pattern[str]:
    return re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out control characters, so that a terminal shows an escape and does not obey it."""
    text = text.replace("\r\n", "\n")
    return _unsafe().sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def encodable(text: str) -> str:
    """Replaces lone surrogates, which file names and JSON may hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def map_texts(change: Callable[[str], str], value: Any) -> Any:
    """Applies a function to each text in a value that is made of JSON's types."""
    if isinstance(value, dict):
        return {map_texts(change, key): map_texts(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_texts(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


all_encodable = partial(map_texts, encodable)


def one_line(text: str, limit: int = 100) -> str:
    line = " ".join(text[: limit * 8].split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def dollars(amount: float) -> str:
    return f"${amount:,.{4 if 0 < amount < 0.1 else 2}f}"
