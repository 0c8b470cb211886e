"""The names of the files below a folder, a batch at a time, however many there are."""

import asyncio
import itertools
import os
import shutil
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from pathlib import Path

from ferrule.config.places import Places
from ferrule.policy.book import RuleBook
from ferrule.system.spawner import Spawner

_RG_FLAGS = ("--files", "--no-config", "--hidden", "--no-require-git", "--glob=!.git", "--null")
_BATCH = 500

Visit = Callable[[str, threading.Event], bool]
"""Takes a file's name, and says whether to go on. It should return soon once the event is set."""


class Tree:
    def __init__(self, places: Places, spawner: Spawner, rules: RuleBook) -> None:
        self._rules = rules
        self._spawner = spawner
        # It runs unconfined, so a program that the workspace supplies will not do.
        found = shutil.which("rg", path=spawner.env.get("PATH", ""))
        ours = found and Path(found).resolve().is_relative_to(places.repository)
        self._rg = found if found and Path(found).is_absolute() and not ours else None

    async def visit(self, root: Path, visit: Visit, seconds: float) -> bool:
        """Visits in a thread each file that git does not ignore. False if the time ran out.

        Names are relative to `root`. If that is a file, its name is empty.
        """
        stop, skipped = threading.Event(), self._rules.skipped_below(root)

        def visit_all(names: list[str]) -> bool:
            return all(not stop.is_set() and (skipped(it) or visit(it, stop)) for it in names)

        try:
            async with asyncio.timeout(seconds), aclosing(self._batches(root)) as batches:
                async for names in batches:
                    if not await asyncio.to_thread(visit_all, names):
                        break
        except TimeoutError:
            return False
        finally:
            stop.set()
        return True

    async def _batches(self, root: Path) -> AsyncGenerator[list[str], None]:
        if not root.is_dir():
            yield [""]
        elif self._rg:
            argv = [self._rg, *_RG_FLAGS, "--no-messages", "--sort=path"]
            child = await self._spawner.spawn(
                argv, access=None, minimal_env=True, cwd=root, stdin=False
            )
            try:
                rest = b""
                while data := await child.stdout.read(1 << 16):
                    whole, _, rest = (rest + data).rpartition(b"\0")
                    yield os.fsdecode(whole).split("\0") if whole else []
            finally:
                child.stop()
        else:
            from ferrule.system.walk import walk

            names = walk(root)
            while batch := await asyncio.to_thread(list, itertools.islice(names, _BATCH)):
                yield batch
