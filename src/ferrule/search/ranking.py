"""Ranks the documents that one session can see. No other document affects a score."""

import heapq
import math
from collections.abc import Callable, Container, Iterable, Sequence

from msgspec import Struct

from ferrule.search.index import BATCH_SIZE, Index, Stale
from ferrule.search.postings import FULL_STRENGTH, IndexEntry
from ferrule.search.words import Analyser, is_common

MAX_QUERY_CHARACTERS = 20_000
MAX_QUERY_TERMS = 300

PRIOR_DOCUMENTS = 50
"""A term's frequency is judged as if this many ordinary documents were there as well."""
COMMON_SHARE = 0.15
COMMON_WEIGHT = 0.6
OPENING_TERMS = 15
SHORTLIST = 50
"""This many hits are ranked again, by their names."""

WORDS_WEIGHT = 0.2
"""What the best match by words adds to a likeness in meaning, which runs from 0 to 1."""
UNRELATED = 0.22
ALIKE = 0.45
NEAR_BEST = 0.4
MOST_NEW = 2_000
"""A search waits for at most so many documents to be indexed by meaning."""

_UNSEEN = -1


class Hit(Struct, frozen=True):
    position: int
    """In the collection."""
    score: float


class Collection:
    """`load` gives the same documents' entries each time, and is called again after damage."""

    def __init__(self, index: Index, load: Callable[[], Sequence[IndexEntry]]) -> None:
        self._index = index
        self._load = load
        self._entries: Sequence[IndexEntry] | None = None
        self._positions: dict[int, list[int]] = {}

    @property
    def entries(self) -> Sequence[IndexEntry]:
        if self._entries is None:
            entries = self._load()
            positions: dict[int, list[int]] = {}
            for position, entry in enumerate(entries):
                if entry.batch not in positions:
                    positions[entry.batch] = [_UNSEEN] * BATCH_SIZE
                positions[entry.batch][entry.slot] = position
            self._positions, self._entries = positions, entries
        return self._entries

    def search(self, query: str, limit: int) -> list[Hit]:
        """The best matches first, by words and by meaning. It may take seconds: use a thread."""
        terms = query_terms(query)
        hits = self.rank(terms, max(limit, SHORTLIST))[0]
        scores = self._index.likeness(self.entries, query, MOST_NEW)
        if not scores or (not hits and max(scores) < UNRELATED):
            return hits[:limit]
        # Somebody who gives a word or two means those very words.
        weight = WORDS_WEIGHT + 1 / max(len(terms), 1) ** 2 / 2
        for hit in hits:
            scores[hit.position] += weight * hit.score / hits[0].score
        best = heapq.nlargest(limit, range(len(scores)), scores.__getitem__)
        worded, least = {hit.position for hit in hits}, NEAR_BEST * max(scores)
        return [Hit(it, scores[it]) for it in best if it in worded or scores[it] >= least]

    def search_words(self, query: str, limit: int) -> list[Hit]:
        """The best matches first. Equal ones keep their order."""
        return self.rank(query_terms(query), limit)[0]

    def alike(self, text: str, limit: int) -> list[int]:
        """The positions of those that mean much the same, if a search has loaded the model."""
        if not self._index.meaning.is_loaded:
            return []
        scores = self._index.likeness(self.entries, text, 0)
        best = heapq.nlargest(limit, range(len(scores)), scores.__getitem__)
        return [it for it in best if scores[it] >= ALIKE]

    def rank(self, terms: dict[str, int], limit: int) -> tuple[list[Hit], dict[str, float]]:
        """The hits, and how telling each term is."""
        matches = self._matches(list(terms))
        rarities = {term: self._rarity(term, found[0]) for term, found in matches.items()}
        scores = [0.0] * (len(self.entries) + 1)  # The last one takes what is unseen.
        for place, (term, (positions, strengths)) in enumerate(matches.items()):
            unit = rarities[term] * _emphasis(place, terms[term]) / FULL_STRENGTH
            for position, strength in zip(positions, strengths, strict=True):
                scores[position] += unit * strength
        best = heapq.nlargest(max(limit, SHORTLIST), range(len(self.entries)), scores.__getitem__)
        analyser = Analyser()
        hits = [
            Hit(position, scores[position] * _name_boost(analyser.count(name), terms))
            for position, name in ((p, self.entries[p].name) for p in best if scores[p])
        ]
        return sorted(hits, key=lambda hit: -hit.score)[:limit], rarities

    def _rarity(self, term: str, positions: list[int]) -> float:
        common = is_common(term)
        prior = PRIOR_DOCUMENTS * COMMON_SHARE if common else 0.5
        holders = len(positions) - positions.count(_UNSEEN) + prior
        rarity = math.log((len(self.entries) + PRIOR_DOCUMENTS) / holders)
        return rarity * COMMON_WEIGHT if common else rarity

    def _matches(self, terms: list[str]) -> dict[str, tuple[list[int], list[int]]]:
        matches: dict[str, tuple[list[int], list[int]]] = {term: ([], []) for term in terms}
        for term, batch, data in self._postings(terms):
            pairs = memoryview(data).cast("H")
            positions, strengths = matches[term]
            positions += map(self._positions[batch].__getitem__, pairs[::2])
            strengths += pairs[1::2]
        return matches

    def _postings(self, terms: list[str], retries: int = 2) -> list[tuple[str, int, bytes]]:
        try:
            return self._index.postings(terms, self._positions) if self.entries else []
        except Stale:
            if not retries:
                self._index.use_memory("it is damaged again and again")
            self._entries = None
            return self._postings(terms, retries - 1)


def query_terms(query: str) -> dict[str, int]:
    """The terms of a request. Of a very long one, those of its start and its end."""
    half = MAX_QUERY_CHARACTERS // 2
    if len(query) > MAX_QUERY_CHARACTERS:
        query = f"{query[:half]} {query[-half:]}"
    terms = list(Analyser().count(query.replace("://", " url ")).items())
    half = MAX_QUERY_TERMS // 2
    return dict(terms[:half] + terms[-half:])


def _emphasis(place: int, times: int) -> float:
    """A request tends to state its subject first and to repeat it. Details follow."""
    return (0.4 + 0.6 / (1 + place / OPENING_TERMS)) * 2 * times / (times + 1)


def _name_boost(name: Iterable[str], terms: Container[str]) -> float:
    """Up to double for a name that the query holds whole, and more so the longer it is."""
    weights = {term: 0.4 if is_common(term) else 1.0 for term in name}
    said = sum(weight for term, weight in weights.items() if term in terms)
    return 1 + (said / (sum(weights.values()) + 0.5)) ** 2
