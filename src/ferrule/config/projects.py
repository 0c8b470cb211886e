"""The projects that the daemon serves, and whether a daemon is running."""

import os
from pathlib import Path

from msgspec import Struct

from ferrule.config.files import Warn
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.text import encodable, one_line
from ferrule.system.disk.files import locked, make_private, try_lock
from ferrule.system.disk.stored import load_stored, save_stored

VERSION = 1


class RegisteredProject(Struct, frozen=True):
    id: str
    path: str

    @property
    def missing(self) -> bool:
        return not os.path.isdir(self.path)  # noqa: PTH112 (it never raises)


def folder_fault(path: Path) -> str | None:
    """Why it cannot be a project."""
    shown = one_line(encodable(str(path)), 200)
    if not os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return f"{shown} is not a folder."
    if encodable(str(path)) != str(path):
        return f"{shown} has a name that is not UTF-8. Rename it."
    return None


class _Store(Struct):
    projects: list[RegisteredProject]


class Registry:
    def __init__(self, state: Path, warn: Warn) -> None:
        self._path = state / "projects.json"
        self._warn = warn

    def projects(self) -> list[RegisteredProject]:
        store = load_stored(self._path, _Store, VERSION, self._warn)
        return store.projects if store else []

    def register(self, workspace: Path) -> RegisteredProject:
        """Takes a real path. Registering it again changes nothing."""
        import hashlib

        if fault := folder_fault(workspace):
            raise FerruleError(fault)
        entry = RegisteredProject(
            hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16], str(workspace)
        )
        with locked(self._path):
            if entry not in (projects := self.projects()):
                save_stored(self._path, _Store([*projects, entry]), VERSION)
        return entry

    def remove(self, project_id: str) -> None:
        """Nothing of the project's own is touched, so registering it again brings all back."""
        with locked(self._path):
            others = [entry for entry in self.projects() if entry.id != project_id]
            save_stored(self._path, _Store(others), VERSION)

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
