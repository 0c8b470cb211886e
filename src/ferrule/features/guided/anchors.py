"""Finds the lines that a request is about, by the words that they share, in any language."""

from collections.abc import Sequence

from ferrule.search.words import Analyser

_SHORTEST_INFLECTED = 4


class Anchors:
    def __init__(self, request: str) -> None:
        self._analyser = Analyser()
        self._said = list(self._analyser.count(request))

    def of(self, text: str) -> frozenset[str]:
        """The request's words that a text holds, perhaps with another ending."""
        terms = self._analyser.count(text)
        return frozenset(it for it in self._said if any(_is_alike(it, term) for term in terms))

    def cover(self, text: str) -> bool:
        """Whether the request has every word of a text."""
        terms = self._analyser.count(text)
        return bool(terms) and all(any(_is_alike(it, term) for it in self._said) for term in terms)

    def meant(self, lines: Sequence[str]) -> set[str]:
        """Those that share words with the request, unless another line shares those and more."""
        shared = {line: words for line in lines if (words := self.of(line))}
        return {it for it, own in shared.items() if not any(own < more for more in shared.values())}


def _is_alike(one: str, other: str) -> bool:
    shorter = min(len(one), len(other))
    if shorter < _SHORTEST_INFLECTED or not one.isalpha() or abs(len(one) - len(other)) > 3:
        return one == other
    return one[: shorter - 1] == other[: shorter - 1]
