"""Measures and cuts the text that names search results, as a request's body counts it."""

from bisect import bisect_right

import msgspec


def wire_size(text: str) -> int:
    """Bytes of UTF-8 within a JSON string."""
    return len(msgspec.json.encode(text)) - 2


def shortened(text: str, size: int) -> str:
    if wire_size(text) <= size:
        return text
    fits = bisect_right(range(1, size), size, key=lambda end: wire_size(text[:end] + "…"))
    return text[:fits].rstrip() + "…" if fits else ""
