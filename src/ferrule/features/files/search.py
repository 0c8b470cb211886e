"""`glob_files` and `grep_files`."""

import asyncio
import itertools
import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from ferrule.config.places import Places
from ferrule.contracts.errors import ToolError
from ferrule.contracts.text import count
from ferrule.contracts.tools import Output
from ferrule.features.files.paths import shown
from ferrule.system.spawner import Finished, Spawner

Hit = tuple[str, str, str, str]
"""The file, the line's number, the column and the line."""

_RG_FLAGS = ("--no-config", "--hidden", "--no-require-git", "--glob=!.git", "--null")
_SECONDS = 30
_MOST_FILES = 500_000
_MOST_SHOWN = 200
_AROUND = 150


class Search:
    def __init__(
        self,
        places: Places,
        spawner: Spawner,
        is_secret: Callable[[Path], bool],
        redact: Callable[[str], str],
    ) -> None:
        self._places = places
        self._spawner = spawner
        self._is_secret = is_secret
        self._redact = redact
        # It runs unconfined, so a program that the workspace supplies will not do.
        found = shutil.which("rg", path=spawner.env.get("PATH", ""))
        ours = found and Path(found).resolve().is_relative_to(places.repository)
        self._rg = found if found and Path(found).is_absolute() and not ours else None

    async def glob(self, pattern: str, root: Path) -> Output:
        from wcmatch import glob

        pattern = pattern.removeprefix(f"{root}/").removeprefix("./")
        flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.MATCHBASE
        names = await asyncio.to_thread(
            glob.globfilter, await self._files(root), pattern, flags=flags
        )
        found = [shown(self._places, root / name) for name in sorted(names)]
        return Output(_listing(found, len(found), "file") or f"No file matches {pattern}")

    async def grep(self, pattern: str, root: Path) -> Output:
        if not (root.is_dir() or root.is_file()):
            raise ToolError(f"{root} is neither a file nor a folder.")
        hits, heading = await self._hits(pattern, root), ""
        if not hits and (hits := await self._hits(f"(?i){pattern}", root)):
            heading = f"No line matches {pattern} exactly. Ignoring case:\n"
        return Output(heading + await asyncio.to_thread(self._matches, hits, pattern, root))

    async def _hits(self, pattern: str, root: Path) -> list[Hit]:
        if self._rg:
            form = ("--with-filename", "--line-number", "--column", "--no-heading", "--crlf")
            argv = [self._rg, *_RG_FLAGS, *form, "--sort=path", f"--regexp={pattern}", "--"]
        else:
            argv = [
                sys.executable,
                "-I",
                str(Path(__file__).parents[2] / "system/walk.py"),
                pattern,
            ]
        finished = await self._run([*argv, str(root)])
        if finished.code == 2 and not finished.stdout and "regex" in finished.stderr:
            raise ToolError(f"The pattern is not a valid regular expression. {finished.stderr}")
        return await asyncio.to_thread(self._outside_secrets, finished.stdout, root)

    def _outside_secrets(self, printed: str, root: Path) -> list[Hit]:
        hits = re.findall(r"(?m)^([^\0\n]+)\0(\d+):(\d+):(.*)$", printed)
        files = {hit[0] for hit in hits} - {str(root)}
        secret = {file for file in files if self._is_secret(Path(file))}
        return [hit for hit in hits if hit[0] not in secret]

    def _matches(self, hits: list[Hit], pattern: str, root: Path) -> str:
        lines = [
            f"{shown(self._places, Path(file))}:{number}: {self._excerpt(text, int(column))}"
            for file, number, column, text in hits[:_MOST_SHOWN]
        ]
        listing = _listing(lines, len(hits), "line") or f"No line matches {pattern}"
        # Said whether or not one matched, or the note itself would give their content away.
        return listing + "\n[Secret files, such as .env, are skipped.]" * (
            not hits and root.is_dir()
        )

    def _excerpt(self, line: str, column: int) -> str:
        """Of a long line, the stretch around the match. Redacted first, so no secret is halved."""
        data = line.rstrip("\r").encode()
        if len(data) <= 4 * _AROUND:
            return data.decode()
        before, after = data[max(column - 1 - 4_000, 0) : column - 1], data[column - 1 :][:4_000]
        stretch = (before + after).decode(errors="ignore")
        clean = self._redact(stretch)
        start = min(len(before.decode(errors="ignore")), len(clean))
        return f"…{clean[max(start - _AROUND, 0) : start + 2 * _AROUND]}… [column {column:,}]"

    async def _files(self, root: Path) -> list[str]:
        if not root.is_dir():
            raise ToolError(f"{root} is not a folder.")
        if self._rg:
            printed = (await self._run([self._rg, *_RG_FLAGS, "--files", "--", str(root)])).stdout
            return [name.removeprefix(f"{root}{os.sep}") for name in printed.split("\0") if name]
        from ferrule.system.walk import walk

        return await asyncio.to_thread(lambda: list(itertools.islice(walk(root), _MOST_FILES)))

    async def _run(self, argv: list[str]) -> Finished:
        finished = await self._spawner.run(
            argv, timeout=_SECONDS, limit=80 << 20, access=None, minimal_env=True
        )
        if finished.code is None:
            raise ToolError(f"The search took over {_SECONDS} s. Narrow the pattern or the path.")
        return finished


def _listing(lines: list[str], total: int, noun: str) -> str:
    more = f"\n[{_MOST_SHOWN} of {count(total, noun)}. Narrow the pattern or the path.]"
    return "\n".join(lines[:_MOST_SHOWN]) + more * (total > _MOST_SHOWN)
