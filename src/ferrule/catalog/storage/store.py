"""The catalog's transactions and folders.

A capability is built in a locked folder that no row names yet, and published by the transaction
that adds its row. So a kill at any point leaves at most a folder, which the next look sweeps up.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ferrule.catalog.folders.layout import database_of, folders_of, new_folder_name
from ferrule.catalog.folders.server_data import Handover
from ferrule.catalog.folders.skill_trees import sweep_trees
from ferrule.catalog.storage.database import transaction
from ferrule.catalog.storage.projects import project_of
from ferrule.catalog.storage.tables import ProjectTransaction
from ferrule.config.places import Places
from ferrule.system.disk.files import make_private, try_lock

NewFolder = Callable[[], Path]

_DOOMED = ".gone"


class CatalogStore:
    def __init__(self, places: Places, key: Path | None = None) -> None:
        """With the `key` of a personal or the user's layer, changes go there."""
        self._key = key
        self.folders = folders_of(places)
        self._places = places

    @contextmanager
    def open(self, *, write: bool = False) -> Iterator[ProjectTransaction]:
        handover = Handover(self._places)
        with transaction(self._places, write=write) as database:
            project = self._key or project_of(database, self._places)
            yield ProjectTransaction(database, self._places, project, handover)
        handover.finish()

    @contextmanager
    def stages(self) -> Iterator[NewFolder]:
        """Makes new folders. Those that no row names by the end are removed.

        The first one's lock guards them all, since a collection needs more than a process may open.
        """
        with self.open(write=True):
            first = make_private(self.folders / new_folder_name())
            lock = try_lock(first)
        numbers = count()

        def new_folder() -> Path:
            number = next(numbers)
            return make_private(first.with_name(f"{first.name}-{number}")) if number else first

        try:
            yield new_folder
        finally:
            if lock is not None:
                os.close(lock)
            self.sweep()

    def sweep(self) -> None:
        """Removes the folders that no row names and no running install holds."""
        if not (database_of(self._places).exists() and self.folders.is_dir()):
            return
        with self.open(write=True) as tables:
            used = tables.folders()
            stray = [folder for folder in self.folders.iterdir() if folder.name not in used]
            # Renamed under the write lock, so that no row can come to name a half-removed one.
            doomed = [
                folder if folder.suffix == _DOOMED else folder.rename(f"{folder}{_DOOMED}")
                for folder in stray
                if not _is_held(folder.with_name(folder.name.partition("-")[0] or folder.name))
            ]
        sweep_trees(self.folders, used)
        for folder in doomed:
            shutil.rmtree(folder, ignore_errors=True)


def _is_held(folder: Path) -> bool:
    try:
        lock = try_lock(folder)
    except FileNotFoundError:
        return False
    if lock is not None:
        os.close(lock)
    return lock is None
