"""Tells a match that can be acted on unasked from one that merely ranks first."""

from msgspec import Struct

from ferrule.search.ranking import Collection, query_terms
from ferrule.search.words import Analyser, is_common


class Match(Struct, frozen=True):
    position: int
    clear: bool


def match(collection: Collection, text: str, limit: int) -> list[Match]:
    terms = query_terms(text)
    hits, weights = collection.rank(terms, limit + 1)
    analyser = Analyser()
    found = []
    for hit in hits[:limit]:
        entry = collection.entries[hit.position]
        shared = analyser.count(f"{entry.name} {entry.description}").keys() & terms.keys()
        if not all(map(is_common, shared)):
            found.append(Match(hit.position, hit.score > 0.2 * sum(weights.values())))
    return found
