"""An edit made by writing a passage out again, which a small model does better than a call."""

import json
import re
from collections import Counter

from msgspec import Struct

from ferrule.contracts.messages import ToolCall
from ferrule.contracts.text import encodable
from ferrule.search.words import Analyser

FENCE = "```"
WHOLE = 400
"""A file of at most so many characters is one passage."""

_LONGEST = 1_200
_AROUND = 4
_FOOTER = r"(\n\[(Lines \d|The file is not).*\])+\Z"
_REMOVING = r"(?i)\b(remove|delete|drop|strip|rid|out|off|merge|join)\b"


class Passage(Struct, frozen=True):
    file: str
    lines: list[str]
    """All of the file that has been read."""
    start: int
    end: int

    @property
    def text(self) -> str:
        return "\n".join(self.lines[self.start : self.end])


def passage_for(task: str, file: str, content: str) -> Passage | None:
    """All of a short file. Of a longer one, the lines around the one that is most like the task."""
    lines = re.sub(_FOOTER, "", content).rstrip("\n").split("\n")
    found = Passage(file, lines, 0, len(lines))
    if len(content) > WHOLE:
        words = Analyser()
        said = words.count(task.replace(file, "")).keys()
        shared = [words.count(line).keys() & said for line in lines]
        spread = Counter(term for terms in shared for term in terms)
        scores = [sum(1 / spread[term] for term in terms) for terms in shared]
        best = scores.index(max(scores))
        if spread:
            found = Passage(file, lines, max(best - _AROUND, 0), best + _AROUND + 1)
    return found if 0 < len(found.text) <= _LONGEST and FENCE not in found.text else None


def edit_from(reply: str, passage: Passage, task: str) -> ToolCall | None:
    """None if the reply is unfinished, changes nothing, or loses lines that were to stay."""
    text, fence, _ = reply.partition(FENCE)
    old, new = passage.lines, text.strip("\n").split("\n")
    loses = _filled(new) < _filled(passage.text.split("\n")) and not re.search(_REMOVING, task)
    new = [*old[: passage.start], *new, *old[passage.end :]]
    if not fence or not text.strip() or loses or new == old:
        return None
    before, after = _difference(old, new)
    arguments = {"path": passage.file, "old_string": before, "new_string": after}
    return ToolCall("", "edit_file", encodable(json.dumps(arguments, ensure_ascii=False)))


def _filled(lines: list[str]) -> int:
    return sum(bool(line.strip()) for line in lines)


def _difference(old: list[str], new: list[str]) -> tuple[str, str]:
    """The lines that differ, with as many others as it takes to tell their place."""
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    whole = "\n".join(old)
    while True:
        before, after = ("\n".join(it[head : len(it) - tail]) for it in (old, new))
        is_unique = before.strip() and whole.find(before) == whole.rfind(before)
        if (after and is_unique) or not (head or tail):
            return before, after
        head, tail = max(head - 1, 0), max(tail - 1, 0)


def _alike(one: list[str], other: list[str]) -> int:
    """How many lines both begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
