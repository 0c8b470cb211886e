"""Knows where a project's secret files and configuration are, however large the project is.

A folder is listed again only if its time has changed, so a later look costs one `stat` a folder.
Every look pauses often, and can be cancelled without losing what it has found.
"""

import asyncio
import errno
import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ferrule.system.git.git_safety import config_files, text_of
from ferrule.system.secrets.redact import Redactor
from ferrule.system.secrets.secret_values import URL_PASSWORD
from ferrule.system.tree.listing import GIT, SKILLS, FolderFacts, Place

Signatures = dict[str, tuple[int, int, int]]

_PAUSE_EVERY = 0.02
_MANY_SKILLS = 2_000
"""Files. Above this they are looked at once for a command, and not twice."""
_MOST_CATCH_UP = 3
_DEPENDENCIES = ("/node_modules/", "/site-packages/")
"""Their key files are others' test data."""
_NOT_FILES = ("/proc", "/sys", "/dev")


class ConfigSnapshot(Struct, frozen=True):
    """Enough about every file of configuration to tell later whether one has changed."""

    files: Signatures
    skills: Signatures
    skills_are_older: bool = False
    """They are as they were after the last command."""


class SensitiveFiles:
    def __init__(
        self, root: Path, git: Callable[[], Iterable[Path]], skipped: Iterable[Path]
    ) -> None:
        """`git` gives the root's git folders, which may lie elsewhere."""
        self._root = str(root)
        self._git = git
        self._skipped = {*map(str, skipped), *_NOT_FILES}
        self._listings: dict[Place, FolderFacts] = {}
        self._skills: Signatures = {}
        self._taught: Signatures = {}
        self._lock = asyncio.Lock()
        self._fresh_until = 0.0
        self._pause_at = 0.0
        self.secrets: Signatures = {}
        """The real path of each secret file as of the last look, under each of its hard links."""
        self.first_settings: list[Path] | None = None
        """The settings that the first whole look found, shallow ones first."""
        self.is_complete = True
        """False if some folder lies deeper than a path can reach."""

    def named(self) -> list[str]:
        """What is configuration because a link or a setting of git points to it."""
        return [path for listing in self._listings.values() for path in listing.named]

    def repositories(self) -> list[Path]:
        return [Path(it) for listing in self._listings.values() for it in listing.repositories]

    async def look(self, *, skills: bool = True) -> None:
        async with self._lock:
            started = time.monotonic()
            try:
                await self._walk(skills)
            finally:
                self.secrets = self._secrets()
                self._fresh_until = time.monotonic() + 20 * (time.monotonic() - started)

    async def glance(self) -> None:
        """Finds the secret files near the top, without making a first prompt wait for the rest."""
        if not self._listings:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PAUSE_EVERY):
                    await self.look()
            self._fresh_until = 0.0

    async def catch_up(self) -> None:
        """A look for redaction alone, which takes at most a twentieth of the time."""
        if time.monotonic() < self._fresh_until:
            self.secrets = dict(_signatures(self.secrets))
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_MOST_CATCH_UP):
                await self.look(skills=self.first_settings is None)

    async def teach(self, redactor: Redactor) -> None:
        """Has the values in new and changed secret files redacted, and remotes' passwords."""
        configs = (str(file) for folder in self._git() for file in config_files(folder))
        for path, signature in _signatures(configs):
            if self._taught.get(path) != signature:
                self._taught[path] = signature
                for password in re.findall(URL_PASSWORD, text_of(Path(path))):
                    redactor.add(password)
        for path, signature in self.secrets.items():
            if self._taught.get(path) != signature and not is_dependency(path):
                self._taught[path] = signature
                text = text_of(Path(path)).removeprefix("\ufeff")
                redactor.add_file(path.rpartition("/")[2].lower(), text)
                await self._pause()

    async def before(self) -> ConfigSnapshot:
        if len(self._skills) <= _MANY_SKILLS:
            return await self.after()
        await self.look(skills=False)
        return ConfigSnapshot(
            await self._watched(skills=False), self._skills, skills_are_older=True
        )

    async def after(self) -> ConfigSnapshot:
        await self.look()
        self._skills = await self._watched(skills=True)
        return ConfigSnapshot(await self._watched(skills=False), self._skills)

    async def _walk(self, skills: bool) -> None:
        git = [str(it) for it in self._git()]
        bounds = tuple(f"{it.rstrip('/')}/" for it in (self._root, *git))
        pending: list[Place] = [(self._root, 0), *((it, GIT) for it in git)]
        listings, lstat, complete = self._listings, os.lstat, True
        seen: dict[Place, FolderFacts] = {}
        for count, place in enumerate(pending):
            if place in seen or (not skills and place[1] & SKILLS):
                continue
            try:
                status = lstat(place[0])
            except OSError as error:
                complete = complete and error.errno != errno.ENAMETOOLONG
                continue
            listing = listings.get(place)
            if listing is None or listing.stamp != (status.st_ino, status.st_ctime_ns):
                if not stat.S_ISDIR(status.st_mode) or place[0] in self._skipped:
                    continue
                listing = listings[place] = FolderFacts(place, status, bounds)
                await self._pause()
            elif not count % 1_000:
                await self._pause()
            seen[place] = listing
            pending += listing.folders
        if not skills:
            seen |= {place: it for place, it in listings.items() if place[1] & SKILLS}
        self._listings, self.is_complete = seen, complete
        if self.first_settings is None:
            found = (path for listing in seen.values() for path in listing.settings)
            self.first_settings = [Path(it) for it in found if not is_dependency(it)]

    def _secrets(self) -> Signatures:
        names = [name for it in self._listings.values() if it.secrets for name in it.secrets]
        found = dict(_signatures(map(os.path.realpath, names), regular=True))
        linked = {it[0] for path, it in found.items() if not is_dependency(path) and _links(path)}
        if linked:
            found |= _signatures(self._names_of(linked))
        return found

    def _names_of(self, inodes: set[int]) -> Iterator[str]:
        for (folder, _), listing in self._listings.items():
            if not inodes.isdisjoint(listing.inodes):
                with suppress(OSError), os.scandir(folder) as entries:
                    yield from [it.path for it in entries if it.inode() in inodes]

    async def _watched(self, *, skills: bool) -> Signatures:
        paths = [
            path
            for (_, within), listing in self._listings.items()
            if bool(within & SKILLS) == skills
            for path in listing.watched
        ]
        found: Signatures = {}
        for start in range(0, len(paths), 2_000):
            found.update(_signatures(paths[start : start + 2_000]))
            await self._pause()
        return found

    async def _pause(self) -> None:
        if time.monotonic() > self._pause_at:
            await asyncio.sleep(0)
            self._pause_at = time.monotonic() + _PAUSE_EVERY


def changes(before: Signatures, after: Signatures) -> list[str]:
    if before == after:
        return []
    return sorted(file for file in before | after if before.get(file) != after.get(file))


def _signatures(
    paths: Iterable[str], *, regular: bool = False
) -> Iterator[tuple[str, tuple[int, int, int]]]:
    for path in paths:
        try:
            status = os.lstat(path)
        except OSError:
            continue
        if not regular or stat.S_ISREG(status.st_mode):
            yield path, (status.st_ino, status.st_size, status.st_ctime_ns)


def _links(path: str) -> bool:
    with suppress(OSError):
        return os.lstat(path).st_nlink > 1
    return False


def is_dependency(path: str) -> bool:
    return any(it in path for it in _DEPENDENCIES)
