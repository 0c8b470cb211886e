"""Path patterns as in `.gitignore`. They are matched name by name, so no pattern is slow."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ferrule.contracts.errors import FerruleError
from ferrule.system.protected import real

MOST_ALTERNATIVES = 100

States = frozenset[int]
"""How many of a pattern's names may have been used up so far."""


class PathGlob:
    def __init__(self, base: Path, names: list[str], *, any_case: bool, below: bool) -> None:
        """With `below`, all that lies in a matching folder matches too."""
        self.base = base
        self.names = names
        self._below = below
        self._prefix = f"{base}/".replace("//", "/")
        self._any_case = any_case
        self._fold = str.lower if any_case else str
        self._tests = [re.compile(_expression(it), re.I if any_case else 0) for it in names]
        self.start = self._widened({0})
        self._last = ("", self.start)

    def moved_to(self, base: Path) -> "PathGlob":
        return PathGlob(base, self.names, any_case=self._any_case, below=self._below)

    def step(self, states: States, name: str) -> States:
        following = set()
        for at in states:
            if at == len(self.names):
                following |= {at} if self._below else set()
            elif self.names[at] == "**":
                following.add(at)
            elif self._tests[at].match(name):
                following.add(at + 1)
        return self._widened(following)

    def is_match(self, states: States) -> bool:
        return len(self.names) in states

    def states_at(self, path: str) -> States:
        """`path` is absolute and normal. Searches ask about one folder's files in a row."""
        if not self._fold(f"{path}/").startswith(self._fold(self._prefix)):
            return frozenset()
        folder, _, name = path[len(self._prefix) :].rpartition("/")
        known, states = self._last
        if folder != known:
            states = self.start
            for above in filter(None, folder.split("/")):
                states = self.step(states, above)
            self._last = folder, states
        return self.step(states, name) if name else states

    def matches(self, path: str) -> bool:
        return self.is_match(self.states_at(path))

    @property
    def example(self) -> Path:
        """A path that has only what the pattern spells out."""
        return self.base.joinpath(*(it.replace("*", "") or "x" for it in self.names))

    def _widened(self, states: set[int]) -> States:
        for at, name in enumerate(self.names):
            if name == "**" and at in states:
                states.add(at + 1)
        return frozenset(states)


def path_globs(
    anchor: Path, pattern: str, *, anchored: bool, restricts: bool, below: bool = True
) -> Iterator[PathGlob]:
    """Compiles a pattern to a glob for each of its alternatives.

    A restriction reaches further: any case, `name/**` at any depth, and where links lead.
    """
    for text in _alternatives(pattern):
        names = [name for name in text.split("/") if name not in ("", ".")]
        is_folder = names[-1:] == ["**"] or text.endswith("/")
        stem = names[:-1] if names[-1:] == ["**"] else names
        floats = not anchored and len(stem if restricts else names) == 1 and stem != [".."]
        fixed = next((at for at, it in enumerate(stem) if re.search(r"[*?\[\\]", it)), len(stem))
        base = Path(os.path.normpath(anchor.joinpath(*stem[:fixed])))
        options = {"any_case": restricts, "below": below or is_folder}
        if floats:
            yield PathGlob(anchor, ["**", *stem], **options)
        else:
            yield PathGlob(base, stem[fixed:], **options)
        if restricts and real(base) != base:
            yield PathGlob(real(base), stem[fixed:], **options)


def matcher(folder: Path, patterns: Iterable[str], *, below: bool = True) -> Callable[[str], bool]:
    """Tests absolute paths against a list. What a pattern with a leading `!` fits is left out."""
    wanted, refused = list[PathGlob](), list[PathGlob]()
    for pattern in patterns:
        text = pattern.removeprefix("!")
        globs = path_globs(folder, text, anchored=text[:1] == "/", restricts=False, below=below)
        (wanted if text == pattern else refused).extend(globs)
    return lambda path: (
        any(it.matches(path) for it in wanted) and not any(it.matches(path) for it in refused)
    )


def _alternatives(pattern: str) -> Iterable[str]:
    """The pattern itself, and what its braces stand for."""
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        expanded = bracex.expand(pattern, keep_escapes=True, limit=MOST_ALTERNATIVES)
    except (bracex.ExpansionLimitException, RecursionError):
        raise FerruleError(f"its braces give over {MOST_ALTERNATIVES} alternatives") from None
    return dict.fromkeys([pattern, *expanded])


def _expression(name: str) -> str:
    """Brackets are a set of characters, or else themselves, as in a route named `[id].tsx`."""
    forms = (re.sub(r"(?<!\\)\[\^", "[!", name), re.sub(r"(?<!\\)\[", r"\\[", name))
    return "|".join(fnmatch.translate(_unescaped(form)) for form in dict.fromkeys(forms))


def _unescaped(name: str) -> str:
    return re.sub(r"\\(.)", lambda it: f"[{it[1]}]" if it[1] in "*?[" else it[1], name)
