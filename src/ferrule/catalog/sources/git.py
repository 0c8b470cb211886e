"""Files from git. Nothing is checked out, so no hook, filter or submodule can act."""

import asyncio
import posixpath
import re
import stat
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from msgspec.structs import replace

from ferrule.catalog.folders.tree import LEFT_BEHIND, Tree
from ferrule.catalog.sources.origin import Origin, OriginItem
from ferrule.catalog.sources.programs import run_program
from ferrule.catalog.types.descriptor import Git
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.system.spawner import Child, Spawner

_PROTOCOLS = ("https", "http", "ssh", "git", "file")
_GIT = ("git", "--git-dir=git", "-c", "core.hooksPath=/dev/null", "-c", "gc.auto=0")
_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": ":".join(_PROTOCOLS)}
_REF = r"[\w][\w./@+-]{0,249}"
_LISTED = r"(\d+) blob (\w+) +(\d+)\t([^\0]+)\0"


class GitOrigin(Origin):
    def __init__(self, commit: str, listed: str, folder: Path, spawner: Spawner) -> None:
        super().__init__()
        self._turn = asyncio.Lock()
        self.commit = commit
        self._folder = folder
        self._spawner = spawner
        self._reader: Child | None = None
        self._files = {
            name: (OriginItem(int(mode, 8), int(size)), blob)
            for mode, blob, size, name in re.findall(_LISTED, listed)
            if "node_modules" not in name or LEFT_BEHIND.isdisjoint(name.split("/"))
        }
        self._submodules = re.findall(r"160000 commit \w+ +-\t([^\0]+)\0", listed)
        self._paths = sorted(self._files)
        self._names = defaultdict[str, set[str]](set)
        for path in self._paths:
            while path and (parts := posixpath.split(path))[1] not in self._names[parts[0]]:
                self._names[parts[0]].add(parts[1])
                path = parts[0]

    def item(self, path: str) -> OriginItem | None:
        if path in self._files:
            return self._files[path][0]
        return OriginItem(stat.S_IFDIR, 0) if path in self._names else None

    def names(self, folder: str) -> list[str]:
        return sorted(self._names.get(folder, ()))

    def below(self, folder: str) -> Iterator[tuple[str, OriginItem]]:
        prefix = f"{folder}/" if folder else ""
        for path in self._paths[bisect_left(self._paths, prefix) :]:
            if not path.startswith(prefix):
                return
            yield path.removeprefix(prefix), self._files[path][0]

    async def submodules(self) -> list[str]:
        return self._submodules

    async def read(self, path: str) -> bytes:
        found: list[bytes] = []
        await self._each([path], lambda _, data: found.append(data))
        return found[0]

    async def copy(self, paths: Mapping[str, str], tree: Tree) -> None:
        names = iter(paths)
        await self._each(
            list(paths.values()), lambda it, data: tree.write(next(names), it.mode, [data])
        )

    async def aclose(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            await reader.end()

    async def _each(self, paths: Sequence[str], take: Callable[[OriginItem, bytes], None]) -> None:
        """One process serves a whole collection, so its callers take turns."""
        async with self._turn:
            await self._read_each(paths, take)

    async def _read_each(
        self, paths: Sequence[str], take: Callable[[OriginItem, bytes], None]
    ) -> None:
        reader = self._reader = self._reader or await self._spawner.spawn(
            [*_GIT, "cat-file", "--batch"], access=None, cwd=self._folder, env=_ENV
        )
        try:
            reader.stdin.write("".join(f"{self._files[it][1]}\n" for it in paths).encode())
            for item, _ in map(self._files.__getitem__, paths):
                await reader.stdout.readline()
                take(item, await reader.stdout.readexactly(item.size))
                await reader.stdout.readexactly(1)
        except BaseException as error:
            await self.aclose()  # What it has yet to send would be taken for the next file.
            if isinstance(error, asyncio.IncompleteReadError):
                raise FerruleError("git ended before it had given all of the files.") from None
            raise


def host_of(repository: str) -> str | None:
    """None for a local path."""
    if scp := re.match(r"(?:[\w.-]+@)?([\w.-]+):(?![/:][/]|:)", repository):
        return scp[1]
    try:
        return urlsplit(repository).hostname
    except ValueError:
        raise FerruleError(f"source.repository: {repository!r} is not a URL.") from None


def checked(source: Git, places: Places) -> Git:
    repository = source.repository.strip()
    scheme = re.match(r"([\w+.-]+)(::|://)", repository)
    if not repository or repository.startswith("-"):
        raise FerruleError("source.repository: it may not be empty or start with `-`.")
    if scheme and (scheme[2] == "::" or scheme[1] not in _PROTOCOLS):
        raise FerruleError(f"source.repository: {scheme[0]} is not one of {', '.join(_PROTOCOLS)}.")
    if re.match(r"https?://[^/]*@|\w+://[^/]*:[^/]*@", repository):
        raise FerruleError(
            "source.repository: credentials in the URL would be stored. "
            "Leave them out, and let git's credential helper or SSH give them."
        )
    if not scheme and host_of(repository) is None:
        repository = str(places.resolve(repository).resolve())
    for field, value in (("ref", source.ref), ("commit", source.commit)):
        if value is not None and not re.fullmatch(_REF, value):
            raise FerruleError(f"source.{field}: {value[:80]!r} is not a branch, tag or commit.")
    folder = PurePosixPath(source.subdirectory or "")
    if folder.is_absolute() or ".." in folder.parts:
        raise FerruleError(f"source.subdirectory: {folder} leaves the repository.")
    return replace(source, repository=repository, subdirectory="/".join(folder.parts) or None)


async def with_whole_ref(source: Git, folder: Path, spawner: Spawner) -> Git:
    """A page's address does not say where a branch with a slash ends and the folder begins."""
    if not (source.ref and source.subdirectory) or source.commit:
        return source
    listed = await run_program(spawner, [*_GIT, "ls-remote", "--", source.repository], folder, _ENV)
    path = f"{source.ref}/{source.subdirectory}/"
    for ref in re.findall(r"(?m)\trefs/(?:heads|tags)/(.+)$", listed):
        if path.startswith(f"{ref}/"):
            return replace(source, ref=ref, subdirectory=path[len(ref) :].strip("/") or None)
    return source


async def fetch_commit(source: Git, folder: Path, spawner: Spawner) -> GitOrigin:
    """Takes a `checked` source, and an empty folder to keep its objects in."""

    async def git(*words: str) -> str:
        return await run_program(spawner, [*_GIT, *words], folder, _ENV)

    await git("init", "--quiet", "--bare", "--template=")
    wanted = source.commit or source.ref or "HEAD"
    fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
    try:
        await git(*fetch, "--depth=1", "--", source.repository, wanted)
        wanted = "FETCH_HEAD"
    except FerruleError:
        # Not every server gives a commit by its hash, and none by a short one.
        if not re.fullmatch(r"[0-9a-f]{7,64}", wanted):
            raise
        await git(*fetch, "--", source.repository, "+refs/*:refs/all/*")
    commit = (await git("rev-parse", "--verify", f"{wanted}^{{commit}}")).strip()
    return GitOrigin(commit, await git("ls-tree", "-r", "-l", "-z", commit), folder, spawner)
