"""Opens each source once for a request, however many plugins or skills come from it."""

import asyncio
import os
import stat
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.folders import tree
from ferrule.catalog.sources.git import GitOrigin, checked, fetch_commit, with_whole_ref
from ferrule.catalog.sources.origin import LocalOrigin, Origin, join
from ferrule.catalog.types.descriptor import Git, Local, describe
from ferrule.config import Config
from ferrule.contracts.errors import FerruleError
from ferrule.system.disk.files import git_root
from ferrule.system.spawner import Spawner

_LEVELS_OUTSIDE_GIT = 3
"""How far above a folder its licence is looked for."""


class Place(Struct, frozen=True):
    """A folder in a source."""

    origin: Origin
    folder: str
    source: Local | Git
    """Names this folder, pinned."""
    name: str
    is_archive: bool = False

    def down(self, inner: str) -> "Place":
        if not inner:
            return self
        folder, source = join(self.folder, inner), self.source
        if isinstance(source, Git):
            source = replace(source, subdirectory=folder)
        elif not self.is_archive:
            source = replace(source, path=f"{source.path}/{inner}")
        return replace(self, folder=folder, source=source, name=inner.rpartition("/")[2])

    def has(self, name: str) -> bool:
        return self.origin.item(join(self.folder, name)) is not None

    def names(self, inner: str = "") -> list[str]:
        return self.origin.names(join(self.folder, inner))


class Origins:
    def __init__(self, config: Config, spawner: Spawner, new_folder: Callable[[], Path]) -> None:
        self._config = config
        self._spawner = spawner
        self._new_folder = new_folder
        self._commits: dict[tuple[str, str | None], GitOrigin | FerruleError] = {}
        self._fetching = defaultdict[object, asyncio.Lock](asyncio.Lock)
        self._local: dict[Path, LocalOrigin] = {}

    async def open(self, source: Local | Git) -> Place:
        return await (self._git(source) if isinstance(source, Git) else self._folder(source))

    def path_of(self, source: Local) -> Path:
        path = Path(os.path.normpath(self._config.places.resolve(source.path)))
        if not os.path.exists(path):  # noqa: PTH110 (unlike Path.exists, it takes any text)
            raise FerruleError(f"source.path: {path} does not exist.")
        return path.parent if path.name.lower() == "skill.md" and not path.is_dir() else path

    def is_one_file(self, source: Local | Git) -> bool:
        """A flat skill."""
        path = self.path_of(source) if isinstance(source, Local) else None
        return path is not None and path.suffix.lower() == ".md" and not path.is_dir()

    async def read_file(self, source: Local | Git, limit: int) -> tuple[Local | Git, bytes]:
        """The content of a source that is one file, and the source pinned."""
        origin: Origin
        if isinstance(source, Git):
            place = await self._git(source)
            origin, name, source = place.origin, place.folder, place.source
        else:
            source = replace(source, path=str(self.path_of(source)))
            real = Path(os.path.realpath(source.path))
            origin, name = LocalOrigin(real.parent), real.name
        if not ((item := origin.item(name)) and stat.S_ISREG(item.mode) and item.size <= limit):
            raise tree.FileRefused(
                describe(source), f"it must be a file of up to {limit >> 20} MiB"
            )
        return source, await origin.read(name)

    async def aclose(self) -> None:
        for origin in {it for it in self._commits.values() if isinstance(it, GitOrigin)}:
            await origin.aclose()

    async def _git(self, source: Git) -> Place:
        source = checked(source, self._config.places)
        try:
            return await self._at_ref(source)
        except FerruleError as error:
            if "remote ref" not in str(error):
                raise
        return await self._at_ref(await with_whole_ref(source, self._new_folder(), self._spawner))

    async def _at_ref(self, source: Git) -> Place:
        key = (source.repository, source.commit or source.ref)
        async with self._fetching[key]:
            if key not in self._commits:
                try:
                    found = await fetch_commit(source, self._new_folder(), self._spawner)
                    self._commits[key] = self._commits.setdefault((key[0], found.commit), found)
                except FerruleError as error:
                    self._commits[key] = error
        if isinstance(origin := self._commits[key], FerruleError):
            raise origin
        folder = source.subdirectory or ""
        name = PurePosixPath(folder or source.repository.replace(":", "/").removesuffix("/.git"))
        return Place(
            origin, folder, replace(source, commit=origin.commit), name.name.removesuffix(".git")
        )

    async def _folder(self, source: Local) -> Place:
        path = self.path_of(source)
        source, real = replace(source, path=str(path)), Path(os.path.realpath(path))
        if not path.is_dir():
            return await self._archive(source, real, path.stem)
        home = Path(os.path.realpath(self._config.places.home))
        above = [it for it in real.parents if not home.is_relative_to(it)]
        if (top := git_root(real)) is None or top not in (real, *above):
            top = [real, *above[:_LEVELS_OUTSIDE_GIT]][-1]
        origin = self._local.setdefault(top, LocalOrigin(top))
        return Place(origin, "/".join(real.relative_to(top).parts), source, path.name)

    async def _archive(self, source: Local, path: Path, name: str) -> Place:
        if not (source.path.lower().endswith(tree.ARCHIVES) and path.is_file()):
            raise tree.FileRefused(source.path, "a source is a folder, a .md file or a ZIP archive")
        if path not in self._local:
            with path.open("rb") as archive:
                await asyncio.to_thread(tree.extract_zip, archive, folder := self._new_folder())
            self._local[path] = LocalOrigin(folder)
        origin = self._local[path]
        # Archives often wrap their content in one folder.
        names = [it for it in origin.names("") if it not in ("__MACOSX", ".DS_Store")]
        wrapper = names[0] if len(names) == 1 and origin.names(names[0]) else ""
        is_part = wrapper in ("skills", "commands", "agents", "hooks") or wrapper.startswith(".")
        return Place(origin, "" if is_part else wrapper, source, name, True)
