"""`glob_files` and `grep_files`. Each keeps only what it will show."""

import bisect
import threading
from collections.abc import Callable
from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.details import Matches
from ferrule.contracts.errors import ToolError
from ferrule.contracts.text import count
from ferrule.contracts.tools import Output
from ferrule.features.files.grep import Grep
from ferrule.features.files.paths import shown
from ferrule.features.files.tree import Tree
from ferrule.system.patterns import BadPattern, Pattern, compile_pattern

_SECONDS = 30
_MOST_SHOWN = 200
_NARROW = "Narrow the pattern or the path."
_UNFINISHED = f"[The search was stopped after {_SECONDS} s, so there may be more. {_NARROW}]"


class Search:
    def __init__(
        self,
        places: Places,
        tree: Tree,
        is_secret: Callable[[Path], bool],
        redact: Callable[[str], str],
    ) -> None:
        self._places = places
        self._tree = tree
        self._is_secret = is_secret
        self._redact = redact

    async def glob(self, pattern: str, root: Path) -> Output:
        if not root.is_dir():
            raise ToolError(f"{root} is not a folder.")
        pattern = pattern.removeprefix(f"{root}/").removeprefix("./")
        alternatives, total = _globs(pattern), 0
        first: list[str] = []

        def visit(name: str, _: threading.Event) -> bool:
            nonlocal total
            if any(it.fullmatch(name) for it in alternatives):
                total += 1
                bisect.insort(first, name)
                del first[_MOST_SHOWN:]
            return True

        finished = await self._tree.visit(root, visit, _SECONDS)
        lines = [shown(self._places, root / name) for name in first[:_MOST_SHOWN]]
        if not finished:
            lines.append(_UNFINISHED)
        elif total > _MOST_SHOWN:
            lines.append(f"[{_MOST_SHOWN} of {count(total, 'file')}. {_NARROW}]")
        return Output("\n".join(lines) or f"No file matches {pattern}")

    async def grep(self, pattern: str, root: Path) -> Output:
        if not (root.is_dir() or root.is_file()):
            raise ToolError(f"{root} is neither a file nor a folder.")
        lines, files = await self._lines(_expression(pattern, ignore_case=False), root)
        if not lines:
            lines, files = await self._lines(_expression(pattern, ignore_case=True), root)
            if files:
                lines.insert(0, f"No line matches {pattern} exactly. Ignoring case:")
        if not lines:
            lines = [f"No line matches {pattern}"]
            # Said whether or not one matched, or the note itself would give their content away.
            if root.is_dir():
                lines.append("[Secret files, such as .env, are skipped.]")
        return Output("\n".join(lines), details=Matches(files))

    async def _lines(self, pattern: Pattern, root: Path) -> tuple[list[str], tuple[str, ...]]:
        """The lines to show and their files. It stops at the first hit that would not be shown."""
        grep, base = Grep(pattern), str(root)
        found: list[tuple[str, str]] = []

        def visit(name: str, stop: threading.Event) -> bool:
            label = ""
            try:
                for hit in grep.hits(f"{base}/{name}" if name else base, stop):
                    if not label and name and self._is_secret(root / name):
                        break
                    label = label or shown(self._places, root / name)
                    found.append((label, f"{label}:{hit.number}: {hit.excerpt(self._redact)}"))
                    if len(found) > _MOST_SHOWN:
                        return False
            except OSError:
                if not name:
                    raise
            return True

        finished = await self._tree.visit(root, visit, _SECONDS)
        kept = found[:_MOST_SHOWN]
        lines = [line for _, line in kept]
        if not finished:
            lines.append(_UNFINISHED)
        elif len(found) > _MOST_SHOWN:
            lines.append(f"[The first {_MOST_SHOWN} lines. There are more. {_NARROW}]")
        return lines, tuple(dict.fromkeys(file for file, _ in kept))


def _expression(pattern: str, *, ignore_case: bool) -> Pattern:
    try:
        return compile_pattern(pattern, ignore_case=ignore_case)
    except BadPattern as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None


def _globs(pattern: str) -> list[Pattern]:
    from wcmatch import glob
    from wcmatch._wcparse import PatternLimitException

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE
    try:
        return [compile_pattern(it) for it in glob.translate(pattern, flags=flags, limit=100)[0]]
    except PatternLimitException:
        raise ToolError("The pattern's braces give over 100 alternatives. Use fewer.") from None
    except BadPattern as error:
        raise ToolError(f"The pattern cannot be used: {error}.") from None
