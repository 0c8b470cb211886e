"""An edit made by writing a passage out again, which a small model does better than a call."""

import difflib
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import zip_longest

from msgspec import Struct

from ferrule.contracts.messages import Json
from ferrule.features.guided.anchors import Anchors
from ferrule.search.words import Analyser

WHOLE = 800
"""A file of at most so many characters is one passage."""

_AROUND = 4
_MOST_ASKED = 6
_ALIKE = 0.75

Change = tuple[str, str | None]
"""An old line and what takes its place. An added line has no old one, and a lost one no new."""


class Passage(Struct, frozen=True):
    lines: list[str]
    """All of the file that has been read."""
    start: int
    end: int

    @property
    def text(self) -> str:
        return "\n".join(self.lines[self.start : self.end])

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.end >= len(self.lines)


def passage_for(task: str, content: str, size: int = WHOLE, around: int = _AROUND) -> Passage:
    """All of a short file. Of a longer one, the lines around the one that is most like the task."""
    lines = content.removesuffix("\n").split("\n")
    if len(content) <= size:
        return Passage(lines, 0, len(lines))
    words = Analyser()
    said = words.count(task).keys()
    shared = [words.count(line).keys() & said for line in lines]
    spread = Counter(term for terms in shared for term in terms)
    scores = [sum(1 / spread[term] for term in terms) for terms in shared]
    best = scores.index(max(scores))
    while around and len("".join(lines[max(best - around, 0) : best + around + 1])) > size:
        around -= 1
    return Passage(lines, max(best - around, 0), best + around + 1)


def fenced(reply: str) -> str:
    """The text of a reply's code block, or else all of it."""
    found = re.search(r"(?ms)^(`{3,})[^\n`]*\n(.*?)(^\1[ \t]*$|\Z)", reply)
    return (found[2] if found else reply).strip("\n")


def is_a_rewrite(passage: Passage, text: str, path: str) -> bool:
    """False for a script that would make the change, or other text that is unlike the passage."""
    if path in text and path not in passage.text:
        return False
    old, new = passage.text.split("\n"), text.split("\n")
    unlike = (
        [it for it in one if it.strip() and not difflib.get_close_matches(it, other, 1, 0.5)]
        for one, other in ((old, new), (new, old))
    )
    return min(map(len, unlike)) <= 1


async def merged(
    passage: Passage,
    text: str,
    anchors: Anchors,
    may_remove: Callable[[str], Awaitable[bool]] | None,
) -> list[str]:
    """The file's new lines. Only a line that the request points to can lose any of its text.

    Without `may_remove`, the request only adds, and no line can.
    """
    old, new = passage.lines[passage.start : passage.end], text.split("\n") if text else []
    if may_remove and sorted(map(str.casefold, old)) == sorted(map(str.casefold, new)):
        lines = new  # Only their order or their case differs.
    else:
        lines = await _allowed(_in_place(_changes(old, new)), anchors, may_remove)
    return [*passage.lines[: passage.start], *lines, *passage.lines[passage.end :]]


async def _allowed(
    changes: list[Change], anchors: Anchors, may_remove: Callable[[str], Awaitable[bool]] | None
) -> list[str]:
    old = [line for line, _ in changes if line]
    meant = anchors.meant(old) | _only_candidate(changes, anchors) if may_remove else set()
    lines, asked, known = list[str](), 0, anchors.of("\n".join(old))
    for line, new in changes:
        if new is not None and (line in meant or _only_grows(line, new)):
            lines.append(new)
        elif new is None and may_remove and line in meant and (asked := asked + 1) <= _MOST_ASKED:
            lines += [] if await may_remove(line) else [line]
        else:
            # What the model wrote over a line may be the very line that was to be added.
            lines += [line, new] if new and not may_remove and anchors.of(new) - known else [line]
    return lines


def _only_candidate(changes: list[Change], anchors: Anchors) -> set[str]:
    """A request in other words than the file's may alter one line, if it points to no other."""
    altered = [(line, new) for line, new in changes if line and new and new != line]
    if len(altered) != 1:
        return set()
    ((line, new),) = altered
    elsewhere = anchors.of("\n".join(it for it, _ in changes if it != line)) - anchors.of(new)
    is_alike = difflib.SequenceMatcher(None, line, new).ratio() >= 0.4 or anchors.cover(new)
    return {line} if is_alike and not any(map(str.isalpha, elsewhere)) else set()


def _only_grows(line: str, new: str) -> bool:
    """Whether each word of a line is still there, in its order."""
    words = iter(re.findall(r"\w+", new))
    has_marks = re.findall(r"\[.\]", line) == re.findall(r"\[.\]", new) or not line
    return has_marks and all(word in words for word in re.findall(r"\w+", line))


def _changes(old: list[str], new: list[str]) -> list[Change]:
    one, other = ([line.rstrip() for line in it] for it in (old, new))
    matcher = difflib.SequenceMatcher(a=one, b=other, autojunk=False)
    changes = list[Change]()
    for action, first, last, start, end in matcher.get_opcodes():
        before, after = old[first:last], new[start:end]
        is_kept = action == "equal" or not "".join(before + after).strip()
        changes += zip(before, before, strict=True) if is_kept else _paired(before, after)
    return changes


def _in_place(changes: list[Change]) -> list[Change]:
    """A line that the model has changed and also moved goes back to where it was."""
    lost = [line for line, replacement in changes if replacement is None and line.strip()]
    moved = {
        origin: replacement
        for line, replacement in changes
        if replacement and not line and replacement not in lost
        for origin in difflib.get_close_matches(replacement, lost, 1, _ALIKE)
    }
    return [
        (line, moved.get(line) if replacement is None else replacement)
        for line, replacement in changes
        if line or replacement not in moved.values()
    ]


def repaired(passage: Passage, code: str) -> list[str]:
    """The file's new lines. The model gives only the part that it has mended, so the rest stays."""
    old, new = passage.lines[passage.start : passage.end], code.split("\n")
    steps = difflib.SequenceMatcher(a=old, b=new, autojunk=False).get_opcodes()
    lines = list[str]()
    for step in steps:
        before, after = old[step[1] : step[2]], new[step[3] : step[4]]
        is_edge = step in (steps[0], steps[-1]) and len(before) > len(after)
        if step is steps[-1] and is_edge:
            after += before[_end_of_block(before) :]
        lines += before if is_edge and not after else after
    return [*passage.lines[: passage.start], *lines, *passage.lines[passage.end :]]


def _end_of_block(lines: list[str]) -> int:
    """Where the indented lines end, with the blank ones after them left for what follows."""
    end = next((at for at, it in enumerate(lines) if it[:1].strip()), len(lines))
    while end and not lines[end - 1].strip():
        end -= 1
    return end


def _paired(before: list[str], after: list[str]) -> list[Change]:
    """Each new line, in order with the old lines for which there is none."""
    lost = len(before) - len(after)
    if lost <= 0:
        return list(zip_longest(before, after, fillvalue=""))

    def likeness(at: int) -> float:
        ratios = (difflib.SequenceMatcher(None, before[at], it).ratio() for it in after)
        return max(ratios, default=0)

    gone, rest = set(sorted(range(len(before)), key=likeness)[:lost]), iter(after)
    return [(line, None if at in gone else next(rest)) for at, line in enumerate(before)]


def edit_between(path: str, old: list[str], new: list[str]) -> Json:
    """The arguments of `edit_file`: the lines that differ, and enough others to place them."""
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    whole = "\n".join(old)
    while True:
        before, after = ("\n".join(it[head : len(it) - tail]) for it in (old, new))
        is_unique = before.strip() and whole.find(before) == whole.rfind(before)
        if (after and is_unique) or not (head or tail):
            return {"path": path, "old_string": before, "new_string": after}
        head, tail = max(head - 1, 0), max(tail - 1, 0)


def _alike(one: list[str], other: list[str]) -> int:
    """How many lines both begin with."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))
