"""Finds the files that a request is about, by their names and their text, and reads them."""

import asyncio
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath

from ferrule.contracts.details import FilePage, Matches
from ferrule.features.guided.stage import GuidedStage
from ferrule.search.words import Analyser, is_common
from ferrule.system.tree.walk import walk

_MOST_FILES = 5_000
_MOST_NAMED = 4
_MOST_WORDS = 4
_MOST_PAGES = 5
_MOST_OFFERED = 14
_NAME = r"(?a)(?<![\w@/:.-])((?:[\w.-]*/)*(?:[\w-]+(?:\.[\w-]+)*)?\.[A-Za-z]\w{0,11})(?![\w@/(])"


class WorkspaceFiles:
    def __init__(
        self, stage: GuidedStage, workspace: Path, is_closed: Callable[[Path], bool]
    ) -> None:
        self.paths: list[str] = []
        self.texts: dict[str, str] = {}
        """Of those that have been read."""
        self.partly_read: set[str] = set()
        self.faults: list[str] = []
        self._stage = stage
        self._workspace = workspace
        self._is_closed = is_closed

    async def survey(self) -> None:
        names = await asyncio.to_thread(list, itertools.islice(walk(self._workspace), _MOST_FILES))
        self.paths = [it for it in names if it.isprintable() and not re.match(r"\.\w+/", it)]

    def named_in(self, text: str) -> Sequence[str]:
        """The files whose path or name stands in a text, in its order."""
        found: dict[str, int] = {}
        for token in re.finditer(r"[\w./~-]*\w", text):
            # In scripts that use no spaces, a name runs into the words around it.
            for word in dict.fromkeys([token[0], *re.findall(_NAME, token[0])]):
                if path := self._meant_by(word):
                    found.setdefault(path, token.start())
        found |= {it: text.index(it) for it in self.paths if " " in it and it in text}
        return sorted(found, key=found.__getitem__)[:_MOST_NAMED]

    def missing_in(self, text: str) -> Sequence[str]:
        """What looks like the name of a file, where there is none."""
        spaced = " ".join(it for it in self.named_in(text) if " " in it)
        names = (it for it in re.findall(_NAME, text) if not re.fullmatch(r"\w\.\w", it))
        return [it for it in dict.fromkeys(names) if not self._meant_by(it) and it not in spaced]

    def places_of_names(self, text: str) -> list[tuple[int, int]]:
        """Where the names of files, old or new, start and end in a text."""
        return [it.span() for it in re.finditer(_NAME, text)]

    def without_names(self, text: str) -> str:
        return re.sub(_NAME, " ", text)

    async def candidates(self, text: str) -> dict[str, str]:
        """The likeliest files, each with the words of the text that it holds."""
        analyser = Analyser()
        words = [
            word
            for word in dict.fromkeys(re.findall(r"\w{3,}", text.lower()))
            if not all(map(is_common, analyser.count(word)))
        ]
        words = sorted(words, key=len, reverse=True)[: _MOST_WORDS if self.paths else 0]
        searches = [("grep_files", {"pattern": f"(?i){it}", "names_only": True}) for it in words]
        holds, score = defaultdict[str, list[str]](list), defaultdict[str, float](float)
        for word, result in zip(words, await self._stage.call(*searches), strict=True):
            files = result.details.files if isinstance(result.details, Matches) else ()
            for file in files:
                holds[file].append(word)
                score[file] += 1 / len(files)
        terms = {term for term in analyser.count(text) if not is_common(term)}
        for path in self.paths:
            score[path] += len(terms & analyser.count(path).keys())
        ranked = sorted(self.paths, key=lambda path: -score[path])
        offered = (it for it in ranked if not self._is_closed(self._workspace / it))
        return {it: ", ".join(holds[it]) for it in itertools.islice(offered, _MOST_OFFERED)}

    async def read(self, paths: Sequence[str]) -> None:
        wanted = {path: 1 for path in paths if path not in self.texts}
        for _ in range(_MOST_PAGES):
            reads = [("read_file", {"path": it} | _from(line)) for it, line in wanted.items()]
            results, following = await self._stage.call(*reads), dict[str, int]()
            for path, result in zip(wanted, results, strict=True):
                if isinstance(page := result.details, FilePage):
                    text = result.text[: page.length] + ("\n" if page.following else "")
                    self.texts[path] = self.texts.get(path, "") + text
                    following |= {path: page.following} if page.following else {}
                elif result.is_error:
                    self.faults.append(f"I could not read {path}. {result.text}")
                else:
                    self.faults.append(f"I cannot look at {path}, which is not text.")
            wanted = following
        self.partly_read.update(wanted)

    def _meant_by(self, word: str) -> str | None:
        if not re.search(r"[./]|^[A-Z]", word):
            return None  # "test" and "build" are words before they are names.
        path = self._workspace / word
        if len(word) < 250 and not word.startswith("~") and path.is_file():
            return word.removeprefix("./").removeprefix(f"{self._workspace}/")
        lower = word.lower()
        return next(
            (
                it
                for it in self.paths
                if f"/{it.lower()}".endswith(f"/{lower}")
                or (word.isupper() and PurePath(it).stem == word)
            ),
            None,
        )


def _from(line: int) -> dict[str, int]:
    return {"offset": line} if line > 1 else {}
