"""Inverts a batch of documents: for each term, the documents that hold it and how strongly.

The strength is BM25F's, with fixed typical lengths in place of a corpus's averages. So it does not
depend on other documents, and a batch can be written once and shared by every project.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from struct import pack

from msgspec import Struct

from ferrule.search.words import Analyser

FULL_STRENGTH = 10_000
MAX_CHARACTERS = 100_000
"""How much of one field is indexed."""

SATURATION = 1.6
LENGTH_PENALTY = 0.7
NAME = (3.0, 3, 12)
DESCRIPTION = (1.0, 20, 60)
BODY = (0.2, 150, 10_000)

Postings = dict[str, bytes]
"""For each term, 16-bit pairs of a document's slot in its batch and the strength."""


class Document(Struct, frozen=True):
    name: str
    description: str
    body: str = ""
    extra: bytes = b""
    """The caller's own data, kept with the entry so that the source need not be read again."""


class IndexEntry(Struct, frozen=True, gc=False):
    """An indexed document."""

    name: str
    description: str
    extra: bytes
    batch: int
    slot: int


def invert(documents: Iterable[Document], batch: int) -> tuple[list[IndexEntry], Postings]:
    analyser = Analyser()
    entries = []
    postings: defaultdict[str, bytearray] = defaultdict(bytearray)
    for slot, document in enumerate(documents):
        entries.append(IndexEntry(document.name, document.description, document.extra, batch, slot))
        frequencies = _frequencies(document, analyser)
        pairs = {
            frequency: pack("HH", slot, int(FULL_STRENGTH * frequency / (frequency + SATURATION)))
            for frequency in set(frequencies.values())
        }
        for term, frequency in frequencies.items():
            postings[term].extend(pairs[frequency])
    return entries, {term: bytes(found) for term, found in postings.items()}


def _frequencies(document: Document, analyser: Analyser) -> dict[str, float]:
    frequencies = _weighted(analyser.count(document.body[:MAX_CHARACTERS]), *BODY)
    for text, field in ((document.name, NAME), (document.description, DESCRIPTION)):
        for term, frequency in _weighted(analyser.count(text[:MAX_CHARACTERS]), *field).items():
            frequencies[term] = frequencies.get(term, 0) + frequency
    return frequencies


def _weighted(counts: Counter[str], weight: float, typical: int, longest: int) -> dict[str, float]:
    """`typical` and `longest` are numbers of terms. Length past the latter costs no more."""
    length = min(counts.total(), longest)
    unit = weight / (1 - LENGTH_PENALTY + LENGTH_PENALTY * length / typical)
    return {term: unit * times for term, times in counts.items()}
