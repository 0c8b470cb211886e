"""The answers under a question: which there are, their order, and the one that is marked."""

from collections.abc import Sequence

from ferrule.contracts.events import Question
from ferrule.tui import lines as ln

OWN_WORDS = "r"
"""The key that declines with a text for the model."""

_OWN_WORDS = {
    "permission": "No, and say why",
    "plan": "Say what to change",
    "choice": "Write your own answer",
}
_INVITATION = ("tab", "to answer:")
_SHORT_LABEL = 20


class Answers:
    def __init__(self, question: Question) -> None:
        self.keys = {choice.key for choice in question.choices}
        self.marked = ""
        """None is at first, so that an Enter which was meant for the editor answers nothing."""
        self._is_listed = question.kind == "choice"
        self._pairs = [(choice.key, choice.label) for choice in question.choices]
        is_heard = not (question.form or (self._is_listed and question.user_only))
        self.takes_words = is_heard and question.kind in _OWN_WORDS and OWN_WORDS not in self.keys
        if self.takes_words:
            self._pairs.append((OWN_WORDS, _OWN_WORDS[question.kind]))
        if not self._is_listed:
            # The short answers stay together after the first, and long ones follow them.
            self._pairs[1:] = sorted(self._pairs[1:], key=lambda it: len(it[1]) > _SHORT_LABEL)

    def move(self, step: int) -> None:
        order = [key for key, _ in self._pairs]
        index = (order.index(self.marked) if self.marked else -1) + step
        if 0 <= index < len(order):
            self.marked = order[index]

    def waiting_lines(self, width: int) -> ln.Lines:
        return self._draw([_INVITATION, *self._pairs], width, ln.MUTED, "")

    def lines(self, width: int, more: Sequence[tuple[str, str]] = ()) -> ln.Lines:
        return self._draw([*self._pairs, *more], width, "", self.marked)

    def _draw(self, pairs: list[tuple[str, str]], width: int, style: str, marked: str) -> ln.Lines:
        rows = [[pair] for pair in pairs] if self._is_listed else [pairs]
        return [line for row in rows for line in ln.keys(row, width, style, marked)]
