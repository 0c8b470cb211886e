"""Inverts a batch of documents: for each term, the documents that hold it and how strongly.

The strength is BM25F's, with fixed typical lengths in place of a corpus's averages. So it does not
depend on other documents, and a batch can be written once and shared by every project.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from ferrule.search.words import Analyser

FULL_STRENGTH = 10_000
MAX_CHARACTERS = 100_000
"""How much of one field is indexed."""

SATURATION = 1.6
LENGTH_PENALTY = 0.7
FIELDS = ((3.0, 3, 12), (1.0, 20, 60), (0.2, 150, 10_000))
"""For a name, a description and a body: the weight, the typical number of terms, and the number
past which length is penalised no further."""

Postings = dict[str, bytes]
"""For each term, 16-bit pairs of a document's slot in its batch and the strength."""


class Document(Struct, frozen=True):
    name: str
    description: str
    body: str = ""
    extra: bytes = b""
    """The caller's own data, kept with the entry so that the source need not be read again."""


class Entry(Struct, frozen=True, gc=False):
    """An indexed document."""

    name: str
    description: str
    extra: bytes
    batch: int
    slot: int


def invert(documents: Iterable[Document], batch: int) -> tuple[list[Entry], Postings]:
    analyser = Analyser()
    entries = []
    pairs: defaultdict[str, array[int]] = defaultdict(lambda: array("H"))
    for slot, document in enumerate(documents):
        entries.append(Entry(document.name, document.description, document.extra, batch, slot))
        for term, frequency in _frequencies(document, analyser).items():
            found = pairs[term]
            found.append(slot)
            found.append(int(FULL_STRENGTH * frequency / (frequency + SATURATION)))
    return entries, {term: found.tobytes() for term, found in pairs.items()}


def _frequencies(document: Document, analyser: Analyser) -> dict[str, float]:
    frequencies: dict[str, float] = {}
    texts = (document.name, document.description, document.body)
    for text, (weight, typical, longest) in zip(texts, FIELDS, strict=True):
        counts = analyser.count(text[:MAX_CHARACTERS])
        length = min(sum(counts.values()), longest)
        unit = weight / (1 - LENGTH_PENALTY + LENGTH_PENALTY * length / typical)
        for term, times in counts.items():
            frequencies[term] = frequencies.get(term, 0) + unit * times
    return frequencies
