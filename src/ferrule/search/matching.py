"""Tells a match that can be acted on unasked from one that merely ranks first.

Some document ranks first for almost any text, and the more documents there are, the better that
chance match looks. The weights here were fitted to the prompts that bench/retrieval.py scores.
"""

import math
import re
from collections.abc import Set

from msgspec import Struct

from ferrule.search.ranking import Collection, Hit, query_terms
from ferrule.search.words import Analyser, is_common, is_upkeep

WINNER = 4.3
"""The evidence, with that of its lead, at which one document is the clear winner."""
CLEAR = 1.8
"""The evidence of a clear match, where several may be right at once."""
PLAUSIBLE = 0.5
NEAR_BEST = 0.5
"""A further candidate has at least this share of the best score."""
TIE = 0.03
BRIEF = 13
"""In a name and description of up to so many terms, a single one says much of the subject."""

SHORT_TEXT = 25
"""A text of more terms than this holds enough to be judged by its score alone."""

_COMPLAINT = r"(?i)\b(not|never|no longer)\b|n['’]t\b"
_TOOL_NAME = r"\bmcp(?:__|:)[\w:.-]+"


class Match(Struct, frozen=True):
    position: int
    clear: bool
    """It is the one winner."""
    score: float = 0
    """It takes `WINNER` to win. One that is only near in meaning has none."""
    words: tuple[str, ...] = ()
    """The terms that the text shares with its name and description."""
    doubt: str = ""
    """Why those may be chance, whatever the score."""


class _Candidate(Struct, frozen=True):
    position: int
    evidence: float
    """From its own words."""
    lead: float
    """From its distance to the runner-up. Only the first has any."""
    words: tuple[str, ...]
    doubt: str

    def as_match(self) -> Match:
        score = self.evidence + self.lead
        wins = self.lead > 0 and score >= WINNER and not self.doubt
        return Match(self.position, wins, score, self.words, self.doubt)


def match(collection: Collection, text: str, limit: int) -> list[Match]:
    """The plausible candidates, best first."""
    text = _without_tool_names(text)
    matches = (each.as_match() for each in _candidates(collection, text, limit))
    found = {each.position: each for each in matches if each.score >= PLAUSIBLE}
    for position in collection.alike(text, limit):
        found.setdefault(position, Match(position, False))
    return list(found.values())[:limit]


def also_ran(collection: Collection, text: str, limit: int) -> list[Match]:
    """All that share a word with the text, best first, however poorly they fit."""
    found = _candidates(collection, _without_tool_names(text), limit, even_unfit=True)
    return [each.as_match() for each in found]


def clear_matches(collection: Collection, text: str, limit: int) -> list[int]:
    clear = (
        each.position
        for each in _candidates(collection, text, limit)
        if each.evidence >= CLEAR or each.evidence + each.lead >= WINNER
    )
    return list(dict.fromkeys([*clear, *collection.alike(text, limit)]))[:limit]


def _without_tool_names(text: str) -> str:
    """A text that names an MCP tool wants that tool, and is about neither MCP nor its words."""
    return re.sub(_TOOL_NAME, " ", text)


def _candidates(
    collection: Collection, text: str, limit: int, *, even_unfit: bool = False
) -> list[_Candidate]:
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
        if even_unfit or ((telling or echoed) and hit.score >= NEAR_BEST * hits[0].score):
            chance = 0.3 * math.log(len(collection.entries))
            evidence = 2 * math.log(hit.score) + 2 * of_text + 5 * of_document - chance
            lead = _lead(hits, telling) if hit is hits[0] else 0
            words = tuple(term for term in rarities if term in shared)
            doubt = _doubt(entry.name, own.keys(), rarities.keys(), text)
            candidates.append(_Candidate(hit.position, evidence, lead, words, doubt))
    return candidates


def _doubt(name: str, own: Set[str], said: Set[str], text: str) -> str:
    """Why the shared terms may be chance. Names are made of words that code is full of."""
    shared = own & said
    telling = sum(not is_common(term) for term in shared)
    if len(own) <= BRIEF or len(said) > SHORT_TEXT or len(shared) > 3 or telling > 2:
        return ""
    is_named = Analyser().count(name).keys() <= said
    if telling < 2 and len(shared) < 3 and not is_named:
        return "one shared word may be chance"
    if any(map(is_upkeep, said - own)) or re.search(_COMPLAINT, text):
        return "the prompt reads as everyday work on code"
    return ""


def _lead(hits: list[Hit], telling: int) -> float:
    """To stand alone on one word may be chance. On several it seldom is."""
    margin = 1 - hits[1].score / hits[0].score if len(hits) > 1 else 1
    return 0 if margin < TIE else margin * (5 if telling > 1 else 3)
