"""The names of the files below a folder, a batch at a time, however many there are."""

import asyncio
import itertools
import os
import shutil
import threading
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from pathlib import Path

from ferrule.config.places import Places
from ferrule.policy.book import RuleBook
from ferrule.system.disk.files import git_root
from ferrule.system.git.own_git import OwnGit
from ferrule.system.protected import real
from ferrule.system.spawner import Spawner

_RG_FLAGS = (
    *("--no-config", "--hidden", "--no-require-git", "--no-ignore-dot", "--no-ignore-global"),
    *("--glob=!.git", "--null", "--no-messages"),
)
_RG_SEARCH = ("--files-with-matches", "--binary", "--ignore-case", "--fixed-strings")
_BATCH = 500

Visit = Callable[[str, threading.Event], bool]
"""Takes a file's name, and says whether to go on. It should return soon once the event is set."""


class SearchTree:
    def __init__(self, places: Places, spawner: Spawner, rules: RuleBook) -> None:
        self._rules = rules
        self._spawner = spawner
        self._git = OwnGit(spawner.env, places.repository)
        # It runs unconfined, so a program that the workspace supplies will not do.
        found = shutil.which("rg", path=spawner.env.get("PATH", ""))
        ours = found and Path(found).resolve().is_relative_to(places.repository)
        self._listed: dict[tuple[Path, tuple[str, ...]], list[str]] = {}
        self._rg = found if found and Path(found).is_absolute() and not ours else None

    async def visit(
        self, root: Path, visit: Visit, seconds: float, holding: Sequence[str] = ()
    ) -> bool:
        """Visits in a thread each file that git tracks or does not ignore. False if time ran out.

        Names are relative to `root`. If that is a file, its name is empty. Files that hold none of
        the texts in `holding` may be left out, which `rg` does far faster than a visit can.
        """
        stop, skipped = threading.Event(), self.skipped_below(root)

        def visit_all(names: list[str]) -> bool:
            return all(not stop.is_set() and (skipped(it) or visit(it, stop)) for it in names)

        try:
            async with (
                asyncio.timeout(seconds),
                aclosing(self._batches(root, tuple(holding))) as batches,
            ):
                async for names in batches:
                    if not await asyncio.to_thread(visit_all, names):
                        break
        except TimeoutError:
            return False
        finally:
            stop.set()
        return True

    def skipped_below(self, root: Path) -> Callable[[str], bool]:
        return self._rules.skipped_below(root)

    async def _batches(
        self, root: Path, holding: tuple[str, ...]
    ) -> AsyncGenerator[list[str], None]:
        """Shallow files come first, in the same order with `rg` as without it."""
        if not root.is_dir():
            yield [""]
            return
        asking_git = asyncio.create_task(asyncio.to_thread(self._tracked_though_ignored, root))
        if self._rg:
            names = iter(await self._listed_by(self._rg, root, holding))
        else:
            from ferrule.system.tree.walk import walk

            names = walk(root)
        also = await asking_git
        while batch := await asyncio.to_thread(list, itertools.islice(names, _BATCH)):
            also.difference_update(batch)
            yield batch
        yield sorted(also)

    def _tracked_though_ignored(self, root: Path) -> set[str]:
        words = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
        names = self._git.names(root, *words) if git_root(root) else None
        # Git goes by its index, and a link may have taken the place of any part of a name.
        top = root.resolve()
        return {it for it in names or () if (top / it).is_file() and real(top / it) == top / it}

    async def _listed_by(self, rg: str, root: Path, holding: tuple[str, ...]) -> list[str]:
        if (root, holding) not in self._listed:
            texts = (f"--regexp={it}" for it in holding)
            argv = [rg, *_RG_FLAGS, *((*_RG_SEARCH, *texts, ".") if holding else ("--files",))]
            child = await self._spawner.spawn(
                argv, access=None, minimal_env=True, cwd=root, stdin=False
            )
            try:
                names = os.fsdecode(await child.stdout.read()).split("\0")[:-1]
            finally:
                child.stop()
            self._listed[root, holding] = sorted(
                (it.removeprefix("./") for it in names),
                key=lambda it: (it.count("/"), it.replace("/", "\0")),
            )
        return self._listed[root, holding]
