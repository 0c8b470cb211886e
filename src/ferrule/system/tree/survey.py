"""Knows where the secret files and the configuration of some folders are, however large they are.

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
from operator import itemgetter
from pathlib import Path

from ferrule.system.disk.stamps import stamp_of
from ferrule.system.git.git_safety import config_files, text_of
from ferrule.system.secrets.redact import Redactor
from ferrule.system.secrets.secret_names import has_secret_name
from ferrule.system.secrets.secret_values import URL_PASSWORD
from ferrule.system.secrets.settings_keys import named_secrets_in
from ferrule.system.tree.folder_cache import FolderCache, Names
from ferrule.system.tree.listing import GIT, FolderFacts, Place, Signatures, signatures

_PAUSE_EVERY = 0.02
_MOST_CATCH_UP = 3
_DEPENDENCIES = ("/node_modules/", "/site-packages/")
"""Their key files are others' test data."""
_NOT_FILES = ("/proc", "/sys", "/dev")
_MAY_HOLD_KEYS = (
    *("mcp.json", "settings.json", "settings.local.json", "config.toml", ".claude.json"),
    *("opencode.json", "opencode.jsonc", "crush.json"),
)


class SensitiveFiles:
    def __init__(
        self,
        roots: Callable[[], Iterable[Path]],
        skipped: Iterable[Path],
        git: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        """`git` gives the git folders of the roots, where those lie elsewhere."""
        self._roots = roots
        self._git = git
        self._skipped = {*map(str, skipped), *_NOT_FILES}
        self._folders: FolderCache[Place, FolderFacts] = FolderCache(itemgetter(0), self._read)
        self._bounds: tuple[str, ...] = ()
        self._notable: dict[Place, FolderFacts] = {}
        self._too_deep: set[Place] = set()
        self._git_configs: list[str] | None = None
        """Found again after each look."""
        self._taught = Signatures()
        self._lock = asyncio.Lock()
        self._fresh_until = 0.0
        self.secrets = Signatures()
        """The real path of each secret file as of the last look, under each of its hard links."""
        self.configuration = Signatures()
        """Each file of configuration as of the last look."""
        self.first_settings: list[Path] | None = None
        """The settings that the first whole look found, shallow ones first."""

    @property
    def is_complete(self) -> bool:
        """False if some folder lies deeper than a path can reach."""
        return not self._too_deep

    def named(self) -> list[str]:
        """What is configuration because a link or a setting of git points to it."""
        return [path for facts in self._notable.values() for path in facts.named]

    def repositories(self) -> list[Path]:
        return [Path(it) for facts in self._notable.values() for it in facts.repositories]

    def may_hold_secrets(self, path: str) -> bool:
        """Whether a file is secret, or is a settings file of the kind that keys are put in."""
        is_settings = path.endswith((*_MAY_HOLD_KEYS, "/config"))
        return is_settings or path in self.secrets or has_secret_name(path)

    async def look(self) -> None:
        """Brings all that is known up to date."""
        async with self._lock:
            started = time.monotonic()
            try:
                await self._walk()
            finally:
                self.secrets = self._secrets()
                self._fresh_until = time.monotonic() + 20 * (time.monotonic() - started)

    async def glance(self) -> None:
        """Finds the secret files near the top, without making a first prompt wait for the rest."""
        if not self._folders.entries:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PAUSE_EVERY):
                    await self.look()
            self._fresh_until = 0.0

    async def catch_up(self) -> None:
        """A look for redaction alone, which takes at most a twentieth of the time."""
        if time.monotonic() < self._fresh_until:
            self.secrets = signatures(self.secrets)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_MOST_CATCH_UP):
                await self.look()

    async def teach(self, redactor: Redactor) -> None:
        """Has the values of secret files redacted, and the keys in git's and agents' settings."""
        if self._git_configs is None:
            self._git_configs = [str(it) for folder in self._git() for it in config_files(folder)]
        for _, text in self._untaught(signatures(self._git_configs)):
            for password in re.findall(URL_PASSWORD, text):
                redactor.add(password)
        settings = (it for facts in self._notable.values() for it in _with_keys(facts))
        for _, text in self._untaught(signatures(settings)):
            for value in named_secrets_in(text):
                redactor.add(value)
        for count, (path, text) in enumerate(self._untaught(self.secrets), 1):
            redactor.add_file(path.rpartition("/")[2].lower(), text)
            if not count % 20:
                await asyncio.sleep(0)

    def _untaught(self, files: Signatures) -> Iterator[tuple[str, str]]:
        for path, signature in files.items():
            if self._taught.get(path) != signature and not is_dependency(path):
                self._taught[path] = signature
                yield path, text_of(Path(path)).removeprefix("\ufeff")

    async def _walk(self) -> None:
        starts = [(str(it), 0) for it in self._roots()] + [(str(it), GIT) for it in self._git()]
        self._bounds = tuple(f"{path.rstrip('/')}/" for path, _ in starts)
        self._too_deep.clear()
        self._git_configs = None
        pause_at = time.monotonic() + _PAUSE_EVERY
        for place, old, new in self._folders.refresh(starts):
            self._note(place, old, new)
            if new and time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _PAUSE_EVERY
        if self.first_settings is None:
            found = (path for facts in self._folders.entries.values() for path in facts.settings)
            self.first_settings = [Path(it) for it in found if not is_dependency(it)]

    def _read(self, place: Place, known: FolderFacts | None, _: Names) -> FolderFacts | None:
        try:
            status = os.lstat(place[0])
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                self._too_deep.add(place)
            return None
        if known and known.stamp and known.stamp == stamp_of(status) and not known.named:
            return known
        is_folder = stat.S_ISDIR(status.st_mode) and place[0] not in self._skipped
        return FolderFacts(place, status, self._bounds) if is_folder else None

    def _note(self, place: Place, old: FolderFacts | None, new: FolderFacts | None) -> None:
        for path in old.watched if old else ():
            self.configuration.pop(path, None)
        if new and new.watched:
            self.configuration |= signatures(new.watched)
        if new is not old:
            self._notable.pop(place, None)
            if new and (new.secrets or new.named or new.repositories or _with_keys(new)):
                self._notable[place] = new

    def _secrets(self) -> Signatures:
        names = [name for facts in self._notable.values() for name in facts.secrets]
        found = signatures(map(os.path.realpath, names), regular=True)
        linked = {it[0] for path, it in found.items() if not is_dependency(path) and _links(path)}
        if linked:
            found |= signatures(self._names_of(linked))
        return found

    def _names_of(self, inodes: set[int]) -> Iterator[str]:
        for (folder, _), facts in self._folders.entries.items():
            if not inodes.isdisjoint(facts.inodes):
                with suppress(OSError), os.scandir(folder) as entries:
                    yield from [it.path for it in entries if it.inode() in inodes]


def changes(before: Signatures, after: Signatures) -> list[str]:
    if before == after:
        return []
    return sorted(file for file in before | after if before.get(file) != after.get(file))


def _with_keys(facts: FolderFacts) -> list[str]:
    return [path for path in facts.watched if path.endswith(_MAY_HOLD_KEYS)]


def _links(path: str) -> bool:
    with suppress(OSError):
        return os.lstat(path).st_nlink > 1
    return False


def is_dependency(path: str) -> bool:
    return any(it in path for it in _DEPENDENCIES)
