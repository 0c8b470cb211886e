"""The files of a folder or of a commit, which can be looked over before any is copied."""

import asyncio
import os
import posixpath
import re
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ferrule.catalog.folders.tree import Tree, chunks_of, walk
from ferrule.config.files import decode_text
from ferrule.contracts.errors import FerruleError

SUBMODULE = "it is a git submodule, whose files are in another repository. Install that too"
_MOST_LINKS = 40


class OriginItem(NamedTuple):
    mode: int
    size: int


def join(*names: str) -> str:
    return "/".join(filter(None, names))


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


class Origin(ABC):
    """Paths are relative, with "" for the top. Only `resolve` and `text` follow links."""

    commit: str | None = None

    def __init__(self) -> None:
        self.parsed: dict[str, object] = {}
        """What was made of a file that many plugins or skills ask for, by its path."""

    @abstractmethod
    def item(self, path: str) -> OriginItem | None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]: ...

    @abstractmethod
    def below(self, folder: str) -> Iterator[tuple[str, OriginItem]]:
        """All at any depth, by its path from that folder."""

    @abstractmethod
    async def read(self, path: str) -> bytes:
        """A file's content, or a link's target."""

    @abstractmethod
    async def copy(self, paths: Mapping[str, str], tree: Tree) -> None:
        """Writes admitted files. `paths` has each one's own path, by its name in the tree."""

    async def submodules(self) -> list[str]:
        """The paths of those whose files are not here."""
        paths = re.findall(
            r"(?m)^\s*path\s*=\s*(.+?)\s*$", await self.text(".gitmodules", "") or ""
        )
        return [it for it in paths if not self.names(it)]

    async def absent(self, folder: str) -> dict[str, str]:
        """What belongs to a folder but is not copied with it, by its name there, with the cause."""
        inner = (it for it in await self.submodules() if is_within(it, folder))
        return {it[len(folder) :].strip("/") or ".": SUBMODULE for it in inner}

    async def resolve(self, path: str, within: str) -> str | None:
        """Where a path leads. None if that is nothing, or the way leaves the folder `within`."""
        done, pending, links = within, path[len(within) :].split("/")[::-1], 0
        while pending:
            if (name := pending.pop()) in ("", "."):
                continue
            if name == "..":
                if done == within:
                    return None
                done = posixpath.dirname(done)
            elif name.lower() == ".git" or (item := self.item(join(done, name))) is None:
                return None
            elif stat.S_ISLNK(item.mode):
                links += 1
                target = os.fsdecode(await self.read(join(done, name))) if item.size < 4096 else "/"
                if target.startswith("/") or links > _MOST_LINKS:
                    return None
                pending += target.split("/")[::-1]
            else:
                done = join(done, name)
        return done

    async def text(self, path: str, within: str, limit: int = 1 << 20) -> str | None:
        """None if it is no file."""
        real = await self.resolve(path, within)
        if real is None or not ((item := self.item(real)) and stat.S_ISREG(item.mode)):
            return None
        if item.size > limit:
            raise FerruleError(f"{path}: larger than the limit of {limit:,} bytes.")
        return decode_text(await self.read(real), path)


class LocalOrigin(Origin):
    def __init__(self, top: Path) -> None:
        super().__init__()
        self._top = top

    def item(self, path: str) -> OriginItem | None:
        try:
            status = (self._top / path).lstat()
        except (OSError, ValueError):
            return None
        return OriginItem(status.st_mode, status.st_size)

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self._top / folder))  # noqa: PTH208
        except OSError:
            return []

    def below(self, folder: str) -> Iterator[tuple[str, OriginItem]]:
        return ((name, OriginItem(it.st_mode, it.st_size)) for name, it in walk(self._top / folder))

    async def read(self, path: str) -> bytes:
        file = self._top / path
        return os.fsencode(file.readlink()) if file.is_symlink() else file.read_bytes()

    async def copy(self, paths: Mapping[str, str], tree: Tree) -> None:
        await asyncio.to_thread(self._copy, paths, tree)

    def _copy(self, paths: Mapping[str, str], tree: Tree) -> None:
        for name, path in paths.items():
            # The flags refuse a file that has become a link or a pipe since it was admitted.
            descriptor = os.open(self._top / path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with os.fdopen(descriptor, "rb") as file:
                tree.write(name, os.fstat(descriptor).st_mode, chunks_of(file))
