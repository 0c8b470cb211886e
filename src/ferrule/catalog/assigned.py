"""What is live in one project. Each step reads it, which costs a `stat` until it changes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError

if TYPE_CHECKING:
    from ferrule.mcpclient import AssignedServer

SKILL_FOLDER = "skill"
"""Within a capability's own folder."""

LOCKFILE = "capabilities.lock"


def database_of(places: Places) -> Path:
    return places.data / "catalog" / "catalog.db"


class Assigned:
    def __init__(self, config: Config, warn: Warn) -> None:
        self._config = config
        self._warn = warn
        self._database = database_of(config.places)
        self._seen: object = None
        self._skills: Sequence[tuple[str, Path]] = ()
        self._servers: Sequence[AssignedServer] = ()

    def skills(self) -> Sequence[tuple[str, Path]]:
        self._refresh()
        return self._skills

    def servers(self) -> Sequence["AssignedServer"]:
        self._refresh()
        return self._servers

    def _refresh(self) -> None:
        try:
            status = self._database.stat()
            seen: object = (status.st_ino, status.st_size, status.st_mtime_ns)
        except OSError:
            seen = None
        if seen == self._seen or self._config.settings.bare:
            return
        self._seen, self._skills, self._servers = seen, (), ()
        try:
            self._load()
        except FerruleError as error:
            self._warn(str(error))

    def _load(self) -> None:
        from ferrule.catalog.store import CatalogStore

        store = CatalogStore(self._database, self._config.places.workspace)
        with store.open() as tables:
            live = [pair for pair in tables.assigned() if pair[0].enabled]
        self._skills = tuple(
            (entry.id, store.folders / entry.folder / SKILL_FOLDER)
            for entry, _ in live
            if entry.kind == "skill"
        )
        self._servers = tuple(filter(None, (entry.as_assigned(given) for entry, given in live)))
