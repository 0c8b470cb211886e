"""What is live in one project. Each step reads it, which costs a `stat` until it changes."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from ferrule.catalog.folders.layout import (
    PLUGIN_FOLDER,
    SKILL_FOLDER,
    database_stamp,
    folders_of,
    plugin_data_of,
)
from ferrule.catalog.types.parts import Contents, Switches, usable
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import FerruleError, in_words
from ferrule.contracts.messages import Json
from ferrule.contracts.setup import Bundle

if TYPE_CHECKING:
    from ferrule.mcpclient import AssignedServer

_MOST_APART = 64


class AssignedSkills(Struct, frozen=True, cache_hash=True):
    """A lone skill, or those of a plugin. Paths are real."""

    id: str
    tree: str
    """All that they may read."""
    folders: tuple[tuple[str, str], ...]
    """Each one's id and folder."""
    data: str = ""
    """Only a plugin has a data folder."""
    other_prefix: str = ""
    """The name that a plugin has in its own manifest."""
    commands: frozenset[str] = frozenset()
    """The plugin's. A skill of the same name leaves the slash to the command."""
    explicit: tuple[str, ...] = ()

    def is_explicit(self, skill_id: str) -> bool:
        return skill_id in self.explicit or self.id in self.explicit


class _Row(Struct):
    """As much of an entry as a session needs. The whole type would import the MCP client."""

    id: str
    kind: str
    folder: str
    hash: str
    source: Json
    links_out: bool = False
    contents: Contents = Contents()
    switches: Switches = Switches()
    """Not stored with the entry."""


class _Live:
    """One reading of the catalog."""

    def __init__(self, config: Config, warn: Warn) -> None:
        self._places = config.places
        self._warn = warn
        self._lone: list[_Row] = []
        self._plugins: list[tuple[_Row, str, bool]] = []
        """Each with its data folder, and whether its hooks are accepted."""
        self.servers: list[AssignedServer] = []

    def load(self) -> None:
        from ferrule.catalog.storage.database import transaction
        from ferrule.catalog.storage.projects import holding, live_rows, switches_in, switching

        decode = msgspec.json.Decoder(_Row).decode
        with transaction(self._places) as database:
            keys = holding(self._places)
            switched = {name for (name,) in database.execute("SELECT id FROM switches")}
            for project, data, hooks in live_rows(database, self._places):
                if (row := decode(data)).id in switched:
                    row.switches = switches_in(database, row.id, switching(project, keys))
                if row.kind == "skill":
                    self._lone.append(row)
                elif row.kind == "plugin":
                    folder = plugin_data_of(self._places, project) / row.id
                    self._plugins.append((row, str(folder), hooks == row.hash))
                else:
                    from ferrule.catalog.storage.entry import assigned_server

                    server = assigned_server(database, self._places, project, data)
                    self.servers += [server] if server else []

    @cached_property
    def skills(self) -> Sequence[AssignedSkills]:
        found = self._lone_skills() if self._lone else []
        for row, data, _ in self._plugins:
            root = f"{self._store}/{row.folder}/{PLUGIN_FOLDER}"
            parts = [it for it in row.contents.parts if it.label not in row.switches.off]
            folders = tuple(
                (f"{row.id}:{it.name}", root if it.path == "." else f"{root}/{it.path}")
                for it in usable(parts, "skill")
            )
            commands = frozenset(f"{row.id}:{it.name}" for it in usable(parts, "command"))
            names = (row.contents.name, commands, row.switches.explicit)
            found.append(AssignedSkills(row.id, root, folders, data, *names))
        return found

    @cached_property
    def bundles(self) -> Sequence[Bundle]:
        return [self._bundle(*it) for it in self._plugins]

    @cached_property
    def hooked(self) -> Sequence[Bundle]:
        return [self._bundle(*it) for it in self._plugins if it[2]]

    @cached_property
    def _store(self) -> str:
        return os.path.realpath(folders_of(self._places))

    def _lone_skills(self) -> list[AssignedSkills]:
        placed, keys = {}, [("", "", "")] * len(self._lone)
        # A sandbox takes long to grant many folders, and a tree is only one.
        is_many = len(self._lone) > _MOST_APART
        if linking := {row.folder for row in self._lone if row.links_out or is_many}:
            from ferrule.catalog.folders.skill_trees import position_of, side_by_side

            keys = [(*position_of(row.source), row.folder) for row in self._lone]
            try:
                placed = side_by_side(Path(self._store), keys, linking)
            except OSError as error:
                self._warn(f"Links between installed skills will not work. {in_words(error)}")
        found = []
        for row, key in zip(self._lone, keys, strict=True):
            own = f"{self._store}/{row.folder}/{SKILL_FOLDER}"
            tree, folder = map(str, placed.get(key, (own, own)))
            found.append(
                AssignedSkills(row.id, tree, ((row.id, folder),), explicit=row.switches.explicit)
            )
        return found

    def _bundle(self, row: _Row, data: str, accepted: bool) -> Bundle:
        root, contents = Path(self._store, row.folder, PLUGIN_FOLDER), row.contents
        hooks = contents.hooks if accepted else ()
        off = [it for it in contents.parts if it.label in row.switches.off]
        return Bundle(
            name=row.id,
            root=root,
            data=Path(data),
            commands=tuple(root / it for it in contents.commands),
            agents=tuple(root / it for it in contents.agents),
            hooks=tuple((root / path, text) for path, text in hooks),
            files_off=frozenset(root / it.path for it in off if it.kind in ("command", "agent")),
            hooks_off=frozenset(it.name for it in off if it.kind == "hook"),
            held=self._held.get(row.id, ""),
        )

    @cached_property
    def _held(self) -> dict[str, str]:
        """A warning for each plugin whose files have changed since its hooks were accepted."""
        from ferrule.catalog.folders.installed_files import is_intact

        held = {}
        for row, _, accepted in self._plugins:
            if accepted and not is_intact(Path(self._store, row.folder), "plugin", row.hash):
                held[row.id] = (
                    f"The hooks of the plugin {row.id} are held: its files have changed since they "
                    f"were accepted. {Fix('capability', 'update', row.id)} restores them."
                )
                self._warn(held[row.id])
        return held


class Assigned:
    def __init__(self, config: Config, warn: Warn) -> None:
        self._config = config
        self._warn = warn
        self._seen: object = None
        self._live = _Live(config, warn)

    def skills(self) -> Sequence[AssignedSkills]:
        return self._current().skills

    def servers(self) -> Sequence["AssignedServer"]:
        return self._current().servers

    def bundles(self) -> Sequence[Bundle]:
        return self._current().bundles

    def hooked_bundles(self) -> Sequence[Bundle]:
        """Only those with accepted hooks, which every turn asks for."""
        return self._current().hooked

    def _current(self) -> _Live:
        seen = database_stamp(self._config.places)
        if seen != self._seen and not self._config.settings.bare:
            live = _Live(self._config, self._warn)
            try:
                live.load()
            except FerruleError as error:
                self._warn(str(error))
            self._seen, self._live = seen, live
        return self._live
