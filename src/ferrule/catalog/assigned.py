"""What is live in one project. Each step reads it, which costs a `stat` until it changes."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ferrule.catalog.layout import SKILL_FOLDER, database_stamp, folders_of
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import FerruleError

if TYPE_CHECKING:
    from ferrule.mcpclient import AssignedServer


class _Row(msgspec.Struct):
    """As much of an entry as a session needs. The whole type would import the MCP client."""

    id: str
    kind: str
    folder: str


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
        from ferrule.catalog.database import transaction
        from ferrule.catalog.projects import live_rows

        places, skills, servers = self._config.places, [], []
        with transaction(places) as database:
            for project, data, _ in live_rows(database, places):
                row = msgspec.json.decode(data, type=_Row)
                if row.kind == "skill":
                    skills.append((row.id, folders_of(places) / row.folder / SKILL_FOLDER))
                    continue
                from ferrule.catalog.entry import CatalogEntry
                from ferrule.catalog.grants import GrantTable, catalog_scope

                if grant := GrantTable(database, catalog_scope(project)).get(row.id):
                    entry = msgspec.json.decode(data, type=CatalogEntry)
                    servers.append(entry.as_assigned(grant, project))
        self._skills, self._servers = tuple(skills), tuple(filter(None, servers))
