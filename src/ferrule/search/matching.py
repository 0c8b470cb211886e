"""Tells a match that can be acted on unasked from one that merely ranks first.

Some document ranks first for almost any text, and the more documents there are, the better that
chance match looks. The weights here were fitted to the prompts that bench/retrieval.py scores.
"""

import math

from msgspec import Struct

from ferrule.search.ranking import Collection, Hit, query_terms
from ferrule.search.words import Analyser, is_common

WINNER = 4.3
"""The evidence, with that of its lead, at which one document is the clear winner."""
CLEAR = 1.8
"""The evidence of a clear match, where several may be right at once."""
PLAUSIBLE = 0.5
NEAR_BEST = 0.5
"""A further candidate has at least this share of the best score."""
TIE = 0.03


class Match(Struct, frozen=True):
    position: int
    clear: bool
    """It is the one winner."""


class _Candidate(Struct, frozen=True):
    position: int
    evidence: float
    """From its own words."""
    lead: float
    """From its distance to the runner-up. Only the first has any."""


def match(collection: Collection, text: str, limit: int) -> list[Match]:
    """The plausible candidates, best first."""
    clear = {
        each.position: each.lead > 0 and each.evidence + each.lead >= WINNER
        for each in _candidates(collection, text, limit)
        if each.evidence + each.lead >= PLAUSIBLE
    }
    found = dict.fromkeys([*clear, *collection.alike(text, limit)])
    return [Match(position, clear.get(position, False)) for position in found][:limit]


def clear_matches(collection: Collection, text: str, limit: int) -> list[int]:
    clear = (
        each.position
        for each in _candidates(collection, text, limit)
        if each.evidence >= CLEAR or each.evidence + each.lead >= WINNER
    )
    return list(dict.fromkeys([*clear, *collection.alike(text, limit)]))[:limit]


def _candidates(collection: Collection, text: str, limit: int) -> list[_Candidate]:
    hits, rarities = collection.rank(query_terms(text), limit + 1)
    candidates = []
    for hit in hits[:limit]:
        entry = collection.entries[hit.position]
        # Only the name and the description say when a document applies.
        own = Analyser().count(f"{entry.name} {entry.description}")
        shared = own.keys() & rarities.keys()
        telling = sum(not is_common(term) for term in shared)
        of_text = sum(rarities[term] for term in shared) / sum(rarities.values())
        of_document = len(shared) / max(len(own), 1)
        echoed = len(shared) > 1 and min(of_text, of_document) >= 0.5
        if (telling or echoed) and hit.score >= NEAR_BEST * hits[0].score:
            chance = 0.3 * math.log(len(collection.entries))
            evidence = 2 * math.log(hit.score) + 2 * of_text + 5 * of_document - chance
            lead = _lead(hits, telling) if hit is hits[0] else 0
            candidates.append(_Candidate(hit.position, evidence, lead))
    return candidates


def _lead(hits: list[Hit], telling: int) -> float:
    """To stand alone on one word may be chance. On several it seldom is."""
    margin = 1 - hits[1].score / hits[0].score if len(hits) > 1 else 1
    return 0 if margin < TIE else margin * (5 if telling > 1 else 3)
