"""What is live in one project. Each step reads it, which costs a `stat` until it changes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.catalog.layout import SKILL_FOLDER, database_stamp
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError

if TYPE_CHECKING:
    from ferrule.mcpclient import AssignedServer


class Assigned:
    def __init__(self, config: Config, warn: Warn) -> None:
        self._config = config
        self._warn = warn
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
        seen = database_stamp(self._config.places)
        if seen == self._seen or self._config.settings.bare:
            return
        self._seen, self._skills, self._servers = seen, (), ()
        try:
            self._load()
        except FerruleError as error:
            self._warn(str(error))

    def _load(self) -> None:
        from ferrule.catalog.store import CatalogStore

        store = CatalogStore(self._config.places)
        with store.open() as tables:
            live = [pair for pair in tables.assigned() if pair[0].enabled]
        self._skills = tuple(
            (entry.id, store.folders / entry.folder / SKILL_FOLDER)
            for entry, _ in live
            if entry.kind == "skill"
        )
        self._servers = tuple(filter(None, (entry.as_assigned(given) for entry, given in live)))
