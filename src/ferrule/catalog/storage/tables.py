"""One transaction on the catalog, as one project sees it.

Each project has a row of its own for each id: `assigned`, only `installed`, or `left` after a
removal, which keeps its version and grant for the next `assign`. A personal layer and the user's
are stored like further projects. Rows with the same content share a folder, unless
a server may write there.
A plugin's granted server has a row too, `PLUGIN:NAME`, which goes when the plugin does.
"""

import os
import sqlite3
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.catalog.folders.installed_files import is_intact
from ferrule.catalog.folders.layout import folders_of
from ferrule.catalog.folders.server_data import Handover, Install
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.grants import Grant, GrantTable, catalog_scope
from ferrule.catalog.storage.projects import holding, is_present, switches_in, switching
from ferrule.catalog.types import layers
from ferrule.catalog.types.descriptor import origin_of
from ferrule.catalog.types.parts import Switches, plugin_of
from ferrule.config.places import Places, key_of
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import Conflict, NotFound
from ferrule.contracts.text import encodable, one_line

_DECODE = msgspec.json.Decoder(CatalogEntry).decode
_ENTRIES = "SELECT data, substr(id, 1, instr(id || ':', ':') - 1) IN enabled FROM installs"


class ProjectTransaction:
    def __init__(
        self, database: sqlite3.Connection, places: Places, project: Path, handover: Handover
    ) -> None:
        """A `project` is a folder or a layer's key. Any other path stands for none at all."""
        self.project = project
        self.handover = handover
        self._database = database
        self._places = places
        self._run = database.execute
        self._key = os.fsencode(project)
        self._grants = GrantTable(database, catalog_scope(project))
        self._left = GrantTable(database, f"left {project}")
        """Apart from those in force, so that a running session loses a grant at once."""

    # Other projects.

    def at(self, project: Path) -> "ProjectTransaction":
        return ProjectTransaction(self._database, self._places, project, self.handover)

    def holder(self, name: str, layer: layers.Layer | None = None) -> "ProjectTransaction":
        """The one whose assignment of an id holds here, or else this one. `layer` narrows that."""
        found = (it for it in self.holders(name) if layer in (None, layers.layer_of(it)))
        key = next(found, None)
        return self.at(key) if key else self.in_layer(layer) if layer else self

    def holders(self, name: str) -> list[Path]:
        """The keys that have assigned an id to the workspace. The first wins."""
        users = self._users(plugin_of(name), "assigned")
        return [it for it in holding(self._places) if it in users]

    def in_layer(self, layer: layers.Layer) -> "ProjectTransaction":
        return self.at(layers.key_in(layer, layers.folder_of(self.project, self._places.identity)))

    def projects(self, name: str) -> list[Path]:
        """Those that use an id, in any version. One whose folder is gone no longer does."""
        return list(filter(is_present, self._users(name, "assigned")))

    def owner(self, entry: CatalogEntry) -> Path:
        query = "SELECT project FROM installs WHERE id = ? AND folder = ? ORDER BY rowid DESC"
        return Path(os.fsdecode(self._run(query, (entry.id, entry.folder)).fetchone()[0]))

    @property
    def layer(self) -> layers.Layer:
        return layers.layer_of(self.project)

    @property
    def where(self) -> str:
        """For messages."""
        is_here = layers.without_layer(self.project) == self._places.shared(self._places.workspace)
        place = "this project" if is_here else layers.in_words(self.project)
        return f"{place}, for you alone" if self.layer == "personal" else place

    # Reading.

    def ids(self) -> list[str]:
        rows = self._run("SELECT DISTINCT id FROM installs ORDER BY id")
        return [name for (name,) in rows if ":" not in name]

    def parts(self, name: str) -> list[CatalogEntry]:
        """The servers of a plugin that this project has come to grant."""
        return self._entries("id > ? AND id < ? AND project = ?", f"{name}:", f"{name};", self._key)

    def own(self, name: str) -> CatalogEntry | None:
        found = self._entries("project = ? AND id = ?", self._key, encodable(name))
        return found[0] if found else None

    def versions(self, name: str) -> list[CatalogEntry]:
        """Of every project, the newest first."""
        return self._entries("id = ? ORDER BY rowid DESC", encodable(name))

    def entry(self, name: str) -> CatalogEntry:
        """This project's version, or else the one that it would get."""
        if found := self.own(name) or next(iter(self.versions(name)), None):
            return found
        hint = advice(" `ferrule capability list` shows what is.", web="", terminal="")
        raise NotFound(f"id: {one_line(name, 60)!r} is not installed.{hint}")

    def assignment(self, name: str) -> Assignment | None:
        query = "SELECT state, hooks FROM installs WHERE project = ? AND id = ? AND state != 'left'"
        if not (row := self._run(query, (self._key, encodable(name))).fetchone()):
            return None
        grant = self._grants.get(name) or Grant()
        return Assignment(active=row[0] == "assigned", grant=grant, hooks=row[1])

    def remembered(self, name: str) -> Assignment | None:
        """The grant that a removal has left behind, as an assignment that is not active."""
        grant = self._left.get(name)
        return Assignment(active=False, grant=grant) if grant else None

    def switches(self, name: str) -> Switches:
        """This layer's own."""
        return switches_in(self._database, name, [self.project])

    def switching(self) -> list[Path]:
        """The keys whose switches apply to this one's entries."""
        return switching(self.project, holding(self._places))

    def switches_in_force(self, name: str) -> Switches:
        return switches_in(self._database, name, self.switching())

    def assigned(self) -> list[tuple[CatalogEntry, Assignment]]:
        """This project's own, enabled or not."""
        entries = self._entries("project = ? AND state = 'assigned' ORDER BY id", self._key)
        return [(entry, self.assignment(entry.id) or Assignment()) for entry in entries]

    def folders(self) -> set[str]:
        return {folder for (folder,) in self._run("SELECT folder FROM installs")}

    # Writing.

    def put(self, entry: CatalogEntry) -> None:
        """Makes it this project's version. A server's data follows."""
        if not (folders_of(self._places) / entry.folder).is_dir() and entry.kind != "mcp":
            raise Conflict(f"id: {entry.id} has just lost its files. Install it again.")
        old = self.own(entry.id)
        if old is None or old.folder != entry.folder:
            entry = self._sharing(entry)
            self._drop_unused(entry)
            self._hand_over(old, entry)
        data = msgspec.json.encode(replace(entry, enabled=False))
        query = "SELECT state, hooks FROM installs WHERE project = ? AND id = ?"
        state = self._run(query, (self._key, entry.id)).fetchone() or ("left", "")
        row = (self._key, entry.id, entry.folder, *state, data)
        self._run("INSERT OR REPLACE INTO installs VALUES (?, ?, ?, ?, ?, ?)", row)

    def assign(self, name: str, assignment: Assignment) -> None:
        """Call it after `put`."""
        self._set(name, "assigned" if assignment.active else "installed", assignment.hooks)
        self._grants.put(name, assignment.grant if assignment.grant.approved else None)
        self._left.put(name, None)

    def unassign(self, name: str) -> None:
        """Keeps the version and its grants, and a plugin's servers with theirs."""
        if ":" in name:
            self.delete(name)
        else:
            for it in (name, *(part.id for part in self.parts(name))):
                self._set(it, "left", "")
                self._left.put(it, self._grants.get(it) or self._left.get(it))
                self._grants.put(it, None)

    def settle_parts(self, name: str, *, revive: bool) -> None:
        """Brings back, or deletes, the servers that went when their plugin was unassigned."""
        for part in (it for it in self.parts(name) if self.assignment(it.id) is None):
            if revive:
                self.assign(part.id, Assignment(grant=self._left.get(part.id) or Grant()))
            else:
                self.delete(part.id)

    def set_switches(self, name: str, switches: Switches) -> None:
        self._run("DELETE FROM switches WHERE project = ? AND id = ?", (self._key, name))
        if switches != Switches():
            row = (self._key, name, msgspec.json.encode(switches))
            self._run("INSERT INTO switches VALUES (?, ?, ?)", row)

    def move(self, name: str, to: "ProjectTransaction") -> None:
        """To the project's other layer, with its grants, data and switches."""
        to.set_switches(name, to.switches(name).plus(self.switches(name)))
        self.set_switches(name, Switches())
        to.delete(name)
        for it in (name, *(part.id for part in self.parts(name))):
            query = "UPDATE installs SET project = ? WHERE project = ? AND id = ?"
            self._run(query, (to._key, self._key, it))
            for source, target in ((self._grants, to._grants), (self._left, to._left)):
                target.put(it, source.get(it))
                source.put(it, None)

    def set_enabled(self, name: str, enabled: bool) -> None:
        self._run("DELETE FROM enabled WHERE id = ?", (plugin_of(name),))
        if enabled:
            self._run("INSERT INTO enabled VALUES (?)", (plugin_of(name),))

    def delete_parts(self, name: str) -> None:
        for part in self.parts(name):
            self.delete(part.id)

    def delete(self, name: str) -> None:
        """This project's version. A server's data is kept."""
        self.delete_parts(name)
        self._hand_over(self.own(name), None)
        self._grants.put(name, None)
        self._left.put(name, None)
        self._run("DELETE FROM installs WHERE project = ? AND id = ?", (self._key, name))

    def uninstall(self, name: str) -> None:
        for project in self._users(name, "assigned", "installed", "left"):
            self.at(project).delete(name)
        self.set_enabled(name, False)
        self._run("DELETE FROM switches WHERE id = ?", (name,))

    def _drop_unused(self, new: CatalogEntry) -> None:
        """Earlier versions whose project is gone."""
        left = self._users(new.id, "left")
        for project in self._users(new.id, "assigned", "installed", "left"):
            if project != self.project and not is_present(project):
                old = (other := self.at(project)).entry(new.id)
                superseded = project in left or old.hash != new.hash
                if superseded and origin_of(old.source) == origin_of(new.source):
                    other.delete(new.id)

    def _sharing(self, entry: CatalogEntry) -> CatalogEntry:
        """In the folder that already holds the same files, if there is one."""
        twins = {it.folder for it in self.versions(entry.id) if it.files_hash == entry.files_hash}
        for folder in () if entry.kind == "mcp" or entry.folder in twins else twins:
            if is_intact(folders_of(self._places) / folder, entry.kind, entry.files_hash):
                return replace(entry, folder=folder)
        return entry

    def _hand_over(self, old: CatalogEntry | None, new: CatalogEntry | None) -> None:
        if old and not (new and new.folder == old.folder):
            self.handover.keep_edits(
                Install(old.id, old.source, old.folder, old.files_hash), old.kind
            )
        self.handover.replace(self._install(old), self._install(new))

    def _install(self, entry: CatalogEntry | None) -> Install | None:
        """None for what runs no code of its own folder."""
        if entry is None or not entry.is_private:
            return None
        key = key_of(layers.without_layer(self.project)) if self.project.parts else ""
        return Install(entry.id, entry.source, entry.folder, entry.files_hash, key)

    def _set(self, name: str, state: str, hooks: str) -> None:
        query = "UPDATE installs SET state = ?, hooks = ? WHERE project = ? AND id = ?"
        self._run(query, (state, hooks, self._key, name))

    def _users(self, name: str, *states: str) -> list[Path]:
        rows = self._run("SELECT project, state FROM installs WHERE id = ?", (encodable(name),))
        return sorted(Path(os.fsdecode(project)) for project, state in rows if state in states)

    def _entries(self, condition: str, *values: object) -> list[CatalogEntry]:
        rows = self._run(f"{_ENTRIES} WHERE {condition}", values)
        return [replace(_DECODE(data), enabled=bool(enabled)) for data, enabled in rows]
