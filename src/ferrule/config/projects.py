"""The projects that the daemon serves, and whether a daemon is running."""

import os
from pathlib import Path

from msgspec import Struct

from ferrule.config.files import Warn
from ferrule.contracts.errors import Conflict
from ferrule.system.files import locked, make_private, try_lock
from ferrule.system.stored import load_stored, save_stored

VERSION = 1


class Registered(Struct, frozen=True):
    id: str
    path: str


class _Store(Struct):
    projects: list[Registered]


class Registry:
    def __init__(self, state: Path, warn: Warn) -> None:
        self._path = state / "projects.json"
        self._warn = warn

    def projects(self) -> list[Registered]:
        store = load_stored(self._path, _Store, VERSION, self._warn)
        return store.projects if store else []

    def register(self, workspace: Path) -> Registered:
        """Takes a real path. Registering it again changes nothing."""
        import hashlib

        entry = Registered(hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16], str(workspace))
        with locked(self._path):
            if entry not in (projects := self.projects()):
                save_stored(self._path, _Store([*projects, entry]), VERSION)
        return entry

    def claim_daemon(self) -> int:
        """Marks this process as the user's daemon, until the descriptor is closed."""
        descriptor = try_lock(make_private(self._path.parent) / "daemon.lock", create=True)
        if descriptor is None:
            raise Conflict("A daemon is already running for this user. Use it, or stop it first.")
        return descriptor

    def daemon_is_running(self) -> bool:
        try:
            os.close(self.claim_daemon())
        except Conflict:
            return True
        return False
