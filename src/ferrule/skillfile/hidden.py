"""Finds characters that a model reads and a person does not see."""

import re

_HIDDEN = (
    "[\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff\x1b\U000e0000-\U000e007f"
    "\U000e0100-\U000e01ef]|(?<=[ -~])[\u200c\u200d]|[\ufe00-\ufe0f]{2}"
)


def first_hidden(text: str) -> tuple[int, str] | None:
    """Its line and its code point."""
    found = (not text.isascii() or "\x1b" in text) and re.search(_HIDDEN, text)
    return (text.count("\n", 0, found.start()) + 1, f"U+{ord(found[0][0]):04X}") if found else None
