"""Going back in a git folder, whose files only make sense together.

Objects are brought back and never removed. Branches, `HEAD`, the stash and the index go back all
at once or not at all, and only if every object that they name is there.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from ferrule.features.rewind.copies import Copies
from ferrule.features.rewind.other_checkouts import done_elsewhere
from ferrule.features.rewind.states import ABSENT, digest_of, is_folder
from ferrule.features.rewind.steps import Chains, RecordedChange, quoted
from ferrule.system.git.own_git import OwnGit

Part = Literal["object", "index", "ref", "log", "other"]

_FOLDER = re.compile(r"(.*?\.git)(?:/(.*)|$)", re.DOTALL)
_PART = re.compile(
    r"(?:modules/.+?/)?(?:worktrees/[^/]+/)?(?:(?P<object>(?:objects|lfs)(?:/|$))|(?P<index>index$)|"
    r"(?P<ref>refs/|reftable/|rebase-|logs/refs/stash$|(?:packed-refs|HEAD|MERGE_HEAD)$)|"
    r"(?P<log>logs/))"
)
_PARTS: tuple[Part, ...] = ("object", "index", "ref", "log")
_KNOWN_AS = {"stash": "the stash", "index": "the index", "packed-refs": "branches"}
_BY_PRODUCTS = ("FETCH_HEAD", "COMMIT_EDITMSG")


def place_of(name: str) -> tuple[str, Part] | None:
    """The git folder that a path lies in, and which part of it the path is."""
    found = _FOLDER.fullmatch(name) if ".git" in name else None
    if not found or (found[2] is None and not name.endswith("/.git") and name != ".git"):
        return None
    kind = _PART.match(found[2] or "")
    return found[1], next((it for it in _PARTS if kind and kind[it]), "other")


def part_of(name: str) -> Part | None:
    return place[1] if (place := place_of(name)) else None


def with_heads(
    changes: Mapping[str, RecordedChange], state_of: Callable[[str], str]
) -> Iterator[RecordedChange]:
    """Adds how `HEAD` stood beside each changed index, since an index belongs to its branch."""
    yield from changes.values()
    for path in changes:
        if path.endswith("/index") and part_of(path) == "index":
            head = f"{path.removesuffix('index')}HEAD"
            if head not in changes and (state := state_of(head)):
                yield RecordedChange(quoted(head), state, state)


class GitState:
    def __init__(self, workspace: Path, git: OwnGit, copies: Copies) -> None:
        self._workspace = workspace
        self._git = git
        self._copies = copies

    def relevant(self, chains: Chains) -> Chains:
        """Leaves out what git only added or refreshed, in a repository that was and is there.

        It also leaves out the work of the repository's other checkouts.
        """
        tops = {it: chains[it] for it in chains if it.endswith((".git/HEAD", "/.git"))}
        ends = (name for name, it in tops.items() if ABSENT in (it[0].before, it[-1].after))
        whole = {*_new_repositories(chains), *(it.removesuffix("/HEAD") for it in ends)}
        in_git = any(map(place_of, chains))
        theirs = done_elsewhere(self._workspace, chains, self._copies) if in_git else set()
        found = {}
        for name, chain in chains.items():
            if (place := place_of(name)) and place[0] not in whole:
                chain = self._relevant(name, place, chain)
            if chain and name not in theirs:
                found[name] = chain
        return found

    def is_same_index(self, name: str, state: str) -> bool:
        """Whether an index holds what it did. Even `git status` rewrites its bytes."""
        folder = self._workspace / name.rpartition("/")[0]
        staged = self._staged(folder, state)
        return staged is not None and staged == self._list_index(folder, folder / "index")

    def used_since(self, chains: Chains) -> set[str]:
        """The repositories that going back would remove, and that have got more files since."""
        found = set()
        for folder in _new_repositories(chains):
            for top, _, names in os.walk(self._workspace / folder):
                inner = folder + top.removeprefix(str(self._workspace / folder))
                others = (name for it in names if (name := f"{inner}/{it}") not in chains)
                if any(part_of(name) in ("object", "ref") for name in others):
                    found.add(folder)
        return found

    def lacking_objects(self, folder: str, targets: Mapping[str, str]) -> list[str]:
        """Those of a repository's paths whose target states name an object that is gone."""
        named: dict[str, set[str]] = {}
        for name, state in targets.items():
            if digest_of(state) and not name.startswith(f"{folder}/modules/"):
                named[name] = set(self._objects_in(name, state))
        if not (wanted := set().union(*named.values())):
            return []
        words = (f"--git-dir={self._workspace / folder}", "cat-file", "--batch-check")
        answers = self._git.output(Path("/"), *words, given="\n".join(wanted) + "\n") or ""
        missing = set(re.findall(r"(\w+) missing", answers))
        return [name for name, objects in named.items() if objects & missing]

    def _relevant(
        self, name: str, place: tuple[str, Part], chain: Sequence[RecordedChange]
    ) -> Sequence[RecordedChange]:
        first, last = chain[0].before, chain[-1].after
        if place[1] == "object":
            return next((chain[at:] for at, it in enumerate(chain) if digest_of(it.before)), ())
        if name.endswith(_BY_PRODUCTS) or (is_folder(last) and first == ABSENT):
            return ()
        if place[1] == "log" and digest_of(first) and digest_of(last):
            # The log is how the user can still find a commit that was taken back.
            old, new = (self._copies.read(digest_of(it)) for it in (first, last))
            return () if old is None or (new or b"").startswith(old) else chain
        if place[1] == "index" and digest_of(first) and digest_of(last):
            folder = self._workspace / name.rpartition("/")[0]
            staged = self._staged(folder, first)
            return () if staged is not None and staged == self._staged(folder, last) else chain
        return chain

    def _objects_in(self, name: str, state: str) -> Iterable[str]:
        if name.endswith("/index"):
            staged = self._staged(self._workspace / name.rpartition("/")[0], state) or ""
            return re.findall(r"(?:^|\0)(?:\S )?1[02]0\d{3} (\w+)", staged)
        text = (self._copies.read(digest_of(state)) or b"").decode(errors="replace")
        found = re.findall(r"(?m)^(?:[\da-f]{40,64} (?=[\da-f]{40}))?([\da-f]{40,64})\b", text)
        return [it for it in found if it.strip("0") and "/rebase-" not in name]

    def _staged(self, folder: Path, state: str) -> str | None:
        digest = digest_of(state)
        is_there = digest and self._copies.has(digest)
        return self._list_index(folder, Path(self._copies.path(digest))) if is_there else None

    def _list_index(self, folder: Path, index: Path) -> str | None:
        words = (f"--git-dir={folder}", "ls-files", "--stage", "-v", "-z", "--full-name", ":/")
        return self._git.output(Path("/"), *words, env={"GIT_INDEX_FILE": str(index)})


def _new_repositories(chains: Chains) -> Iterator[str]:
    for name, chain in chains.items():
        if name.endswith(".git/HEAD") and not digest_of(chain[0].before):
            yield name.removesuffix("/HEAD")


def in_words(folder: str, names: Iterable[str]) -> str:
    """Names a git folder, with the parts of it that people know."""
    parts: dict[str, None] = {}
    for name in names:
        inner = name.removeprefix(f"{folder}/")
        if found := re.fullmatch(r"refs/(heads|tags)/(.+)", inner):
            parts[f"{'branch' if found[1] == 'heads' else 'tag'} {found[2]}"] = None
        elif inner == "HEAD":
            parts["what is checked out"] = None
        elif word := _KNOWN_AS.get(inner.rpartition("/")[2]):
            parts[word] = None
    listed = [*parts][:8] + ["more"] * (len(parts) > 8)
    return f"{folder}/ ({', '.join(listed)})" if parts else f"{folder}/"
