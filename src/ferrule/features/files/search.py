"""`glob_files` and `grep_files`. Each keeps only what it will show."""

import asyncio
import bisect
import itertools
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from ferrule.contracts.details import Matches
from ferrule.contracts.errors import ToolError
from ferrule.contracts.text import count
from ferrule.contracts.tools import Output
from ferrule.features.files.globbing import every_match, matcher
from ferrule.features.files.grep import Grep, LineMatch
from ferrule.features.files.literals import required_literals
from ferrule.features.files.tree import SearchTree
from ferrule.system.patterns import BadPattern, Pattern, compile_pattern

_SECONDS = 30
_MOST_SHOWN = 200
_MOST_CONTEXT = 20
_FEW = 10
_NARROW = "Narrow the pattern or the path."
_UNFINISHED = f"[The search was stopped after {_SECONDS} s, so there may be more. {_NARROW}]"


class GrepOptions(Struct, frozen=True):
    glob: str = ""
    context: int = 0
    names_only: bool = False


class FileSearch:
    def __init__(
        self,
        name: Callable[[Path], str],
        tree: SearchTree,
        is_secret: Callable[[Path], bool],
        redact: Callable[[str], str],
    ) -> None:
        self._name = name
        self._tree = tree
        self._is_secret = is_secret
        self._redact = redact

    async def glob(self, pattern: str, root: Path) -> Output:
        if not root.is_dir():
            raise ToolError(f"{root} is not a folder.")
        pattern = _relative(pattern, root)
        matches, total = matcher(pattern), 0
        first: list[str] = []

        def visit(name: str, _: threading.Event) -> bool:
            nonlocal total
            if matches(name):
                total += 1
                bisect.insort(first, name)
                del first[_MOST_SHOWN:]
            return True

        finished = await self._tree.visit(root, visit, _SECONDS)
        lines = [self._name(root / name) for name in first]
        if not finished:
            lines.append(_UNFINISHED)
        elif total > _MOST_SHOWN:
            lines.append(f"[{_MOST_SHOWN} of {count(total, 'file')}. {_NARROW}]")
        else:
            lines += await asyncio.to_thread(self._left_out, pattern, root, set(first))
        return Output("\n".join(lines) or f"No file matches {pattern}")

    def _left_out(self, pattern: str, root: Path, listed: set[str]) -> list[str]:
        """Ignored files are listed in full only when they are all that the pattern can mean."""
        most = _FEW if listed else _MOST_SHOWN
        skipped = self._tree.skipped_below(root)
        others = (it for it in every_match(root, pattern) if it not in listed and not skipped(it))
        names = [self._name(root / name) for name in itertools.islice(others, most + 1)]
        if len(names) > most and listed:
            return [f"[Left out: links, and files that git ignores, such as {names[0]}]"]
        more = [f"[There are more. {_NARROW}]"] if len(names) > most else []
        return ["[Links, or ignored by git:]", *sorted(names[:most]), *more] if names else []

    async def grep(self, pattern: str, root: Path, options: GrepOptions) -> Output:
        if not (root.is_dir() or root.is_file()):
            raise ToolError(f"{root} is neither a file nor a folder.")
        if not 0 <= options.context <= _MOST_CONTEXT:
            raise ToolError(f"context is a number of lines from 0 to {_MOST_CONTEXT}.")
        lines, files = await self._lines(_expression(pattern, ignore_case=False), root, options)
        if not lines:
            lines, files = await self._lines(_expression(pattern, ignore_case=True), root, options)
            if files:
                lines.insert(0, f"No line matches {pattern} exactly. Ignoring case:")
        if not lines:
            lines = [f"No line matches {pattern}"]
            # Said whether or not one matched, or the note itself would give their content away.
            if root.is_dir():
                lines.append("[Skipped: files that git ignores, and secret files such as .env.]")
        return Output("\n".join(lines), details=Matches(files))

    async def _lines(
        self, pattern: Pattern, root: Path, options: GrepOptions
    ) -> tuple[list[str], tuple[str, ...]]:
        """The lines to show and their files. It stops at the first hit that would not be shown."""
        grep, base, is_wanted = Grep(pattern), str(root), _file_filter(options.glob, root)
        found: dict[tuple[str, int], str] = {}

        def visit(name: str, stop: threading.Event) -> bool:
            if name and not is_wanted(name):
                return True
            label = ""
            try:
                for hit in grep.hits(f"{base}/{name}" if name else base, stop):
                    if not label and name and self._is_secret(root / name):
                        break
                    label = label or self._name(root / name)
                    self._add(found, label, hit, options)
                    if options.names_only or len(found) > _MOST_SHOWN:
                        break
            except OSError:
                if not name:
                    raise
            return len(found) <= _MOST_SHOWN

        finished = await self._tree.visit(root, visit, _SECONDS, required_literals(pattern.source))
        kept = list(found.items())[:_MOST_SHOWN]
        lines = [line for _, line in kept]
        if not finished:
            lines.append(_UNFINISHED)
        elif len(found) > _MOST_SHOWN:
            lines.append(f"[The first {_MOST_SHOWN} lines. There are more. {_NARROW}]")
        return lines, tuple(dict.fromkeys(file for (file, _), _ in kept))

    def _add(
        self, found: dict[tuple[str, int], str], label: str, hit: LineMatch, options: GrepOptions
    ) -> None:
        if options.names_only:
            found[label, 0] = label
            return
        near = hit.around(options.context, self._redact) if options.context else {}
        for number in sorted({*near, hit.number}):
            if number == hit.number:
                found[label, number] = f"{label}:{number}: {hit.excerpt(self._redact)}"
            else:
                found.setdefault((label, number), f"{label}:{number}- {near[number]}")


def _relative(pattern: str, root: Path) -> str:
    return pattern.removeprefix(f"{root}/").removeprefix("./")


def _file_filter(glob: str, root: Path) -> Callable[[str], bool]:
    """A leading `!` leaves the matching files out, as for `rg`."""
    if not glob:
        return bool
    matches = matcher(_relative(glob.removeprefix("!"), root))
    return lambda name: matches(name) != glob.startswith("!")


def _expression(pattern: str, *, ignore_case: bool) -> Pattern:
    try:
        return compile_pattern(pattern, ignore_case=ignore_case)
    except BadPattern as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None
