"""Explains what a prompt would load or name. It asks no model."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ferrule.contracts.blocks import Block, TableBlock, TextBlock
from ferrule.features.skills.choosing import CANDIDATES, named_in
from ferrule.features.skills.snapshot import SkillSnapshot
from ferrule.search.matching import WINNER, Match, also_ran, match
from ferrule.search.words import Analyser

_MOST_ROWS = 8


class Reason(Struct, frozen=True):
    id: str
    score: float
    loaded: bool
    named: bool
    """The model is told of it, and may load it."""
    words: tuple[str, ...]
    reason: str


def reasons(snapshot: SkillSnapshot, prompt: str) -> list[Reason]:
    """What happens, best first, and then those that share a word and lose."""
    typed = prompt if prompt.startswith("/") else ""
    if asked := named_in(snapshot, prompt, typed, by_user=True):
        return [Reason(it.id, 0, True, False, (), "the prompt names it") for it, _ in asked]
    visible, analyser = snapshot.for_model, Analyser()
    offered = {it.position: it for it in match(visible.collection, prompt, CANDIDATES)}
    rest = also_ran(visible.collection, prompt, _MOST_ROWS)
    found = [*offered.values(), *(it for it in rest if it.position not in offered and it.words)]
    written = {t: word for word in re.findall(r"\w+", prompt)[::-1] for t in analyser.count(word)}

    def why(it: Match) -> str:
        if it.clear:
            return "it clearly fits"
        if it is not found[0]:
            return f"{visible.ordered[found[0].position].id} fits better"
        return (
            it.doubt if it.score >= WINNER and it.doubt else f"it takes a clear lead and {WINNER}"
        )

    rows = [
        Reason(
            visible.ordered[it.position].id,
            round(it.score, 2),
            it.clear,
            it.position in offered and not it.clear,
            tuple(dict.fromkeys(written.get(term, term) for term in it.words)),
            why(it),
        )
        for it in found
    ]
    if visible is not snapshot.all:
        best = (
            snapshot.all.ordered[it.position] for it in match(snapshot.all.collection, prompt, 3)
        )
        hidden = (it.id for it in best if it.id not in visible.skills)
        rows += [Reason(it, 0, False, False, (), "it is hidden from the model") for it in hidden]
    return rows


def blocks(rows: Sequence[Reason]) -> list[Block]:
    if not rows:
        return [TextBlock("Nothing is loaded or named: no name or description shares a word.")]
    cells = tuple(
        (
            it.id,
            f"{it.score:.1f}",
            "loaded" if it.loaded else "named" if it.named else "no",
            ", ".join(it.words),
            it.reason,
        )
        for it in rows
    )
    return [TableBlock(("id", "score", "result", "words", "why"), cells)]
