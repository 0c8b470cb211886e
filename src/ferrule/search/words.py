"""Turns text into terms. Documents and queries take the same path, so no text is ever syntax."""

import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain, groupby, pairwise
from typing import Any

from ferrule.search.english import COMMON, STOP, UPKEEP

MAX_WORD = 40
"""Longer runs of letters are hashes or encoded data."""

_SEPARATORS = bytes(
    byte if byte > 127 or chr(byte).isalnum() or chr(byte) in "+#" else 32 for byte in range(256)
)
_UNSPACED = (
    ("\u0e00", "\u109f"),  # Thai, Lao, Tibetan, Myanmar
    ("\u1780", "\u17ff"),  # Khmer
    ("\u3005", "\u9fff"),  # Kana, Han
    ("\uac00", "\ud7af"),  # Hangul, whose particles are written with their noun
    ("\U00020000", "\U0003ffff"),  # Rare Han
)


class Analyser(dict[bytes, list[str]]):
    """Remembers each word's terms, since a library repeats few words many times."""

    def __init__(self) -> None:
        self._stem = _stemmer().stemWord
        self._stemming = threading.Lock()  # A stemmer holds the word that it works on.

    def count(self, text: str) -> Counter[str]:
        """How often each term occurs, in the order of first occurrence."""
        chunks = text.encode(errors="replace").translate(_SEPARATORS).split()
        return Counter(chain.from_iterable(map(self.__getitem__, chunks)))

    def __missing__(self, chunk: bytes) -> list[str]:
        stop, text = _stop_words(), chunk.decode()
        words = _ascii_words(text) if text.isascii() else _unicode_words(text)
        with self._stemming:
            self[chunk] = [self._stem(w) for w in words if w not in stop and len(w) <= MAX_WORD]
        return self[chunk]


def is_common(term: str) -> bool:
    """Whether a term is likely in text on any subject. Lone characters and numbers are."""
    return len(term) == 1 or term.isdigit() or term in _stems(COMMON)


def is_upkeep(term: str) -> bool:
    """Whether a term names a part of a program, or a fault in one."""
    return term in _stems(UPKEEP)


def _ascii_words(chunk: str) -> Iterator[str]:
    """`getHTTPStatus` gives itself and its three parts. `C++` and `C#` stay whole."""
    if chunk.isalpha() and (chunk[1:].islower() or chunk.isupper()):
        yield chunk.lower()
        return
    for word in re.findall(r"\b[A-Za-z](?:\+\+|#)(?![A-Za-z])|[A-Za-z0-9]+", chunk):
        yield word.lower()
        parts = re.findall(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+", word)
        if parts != [word] and len(word) <= MAX_WORD:
            yield from (part.lower() for part in parts if len(part) > 1)
        elif word[-1] == "s" and word[:-1].isupper():
            yield word[:-1].lower()  # The stemmer leaves `PDFs` alone, as it has no vowel.


def _unicode_words(chunk: str) -> Iterator[str]:
    """Scripts without spaces give each character and each pair of neighbours."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", chunk))
    for kind, characters in groupby(unicodedata.normalize("NFC", plain), _kind):
        run = "".join(characters)
        if kind == "unspaced":
            yield from run
            yield from map("".join, pairwise(run))
        elif kind == "spaced":
            yield from _ascii_words(run) if run.isascii() else (run.casefold(),)


@cache
def _kind(character: str) -> str:
    if unicodedata.category(character)[0] not in "LMN" and character not in "+#":
        return ""
    return "unspaced" if any(low <= character <= high for low, high in _UNSPACED) else "spaced"


@cache
def _stop_words() -> frozenset[str]:
    return frozenset(STOP.split())


@cache
def _stems(words: str) -> frozenset[str]:
    return frozenset(_stemmer().stemWords(words.split()))


def _stemmer() -> Any:
    """PyStemmer's where that is installed, else the same algorithm in Python."""
    import snowballstemmer

    stemmer = snowballstemmer.stemmer("english")
    stemmer.maxCacheSize = 0
    return stemmer
