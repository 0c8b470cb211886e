"""What the user has approved of each MCP server. Nothing else writes or compares that.

A grant is kept by scope and server, whether the server is from the catalog or from a file.
"""

import os
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.folders.layout import database_stamp
from ferrule.catalog.storage.database import transaction
from ferrule.catalog.storage.migration import old_approval_path, read_old_approval
from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.contracts.blocks import Block
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.reach import Reach
from ferrule.mcpclient import Definitions, OfferedItem, Permission, ServerEntry, describe_changes


class Held(Struct, frozen=True):
    """How a server's offer goes beyond what was approved."""

    before: Definitions = Definitions()
    after: Definitions = Definitions()
    items: tuple[OfferedItem, ...] = ()
    """Those that an approval would release."""
    ungranted: tuple[str, ...] = ()
    """Tools added to a catalog server, which need a new grant."""

    def __bool__(self) -> bool:
        return bool(self.items or self.ungranted)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return describe_changes(self.before, self.after)


class Grant(Struct, frozen=True, kw_only=True):
    entry: str = ""
    """The digest of the server's entry when this was last written by a connection."""
    allow: dict[str, Permission] | None = None
    """A catalog server's granted tools. None for another, whose entry says which are allowed."""
    explicit: bool = False
    """`allow` is an `allowTools` list, not what a server offered at some moment."""
    approved: Definitions | None = None
    """What the user saw. For a catalog server, that includes the tools that were not granted."""
    let_through: Definitions | None = None
    """A catalog server's changes that only a variable approved. They stay out of the lockfile."""
    seen: Definitions | None = None
    """What the server last offered, if some of that was held."""
    revision: str = ""
    reach: Reach | None = None
    """None for a remote server, and for one that was set up before servers were confined."""
    awaited: dict[str, str] | None = None
    """The locked hashes of a server that `sync` could not start. They approve it later."""

    @property
    def tools(self) -> dict[str, Permission]:
        return self.allow or {}

    @property
    def in_force(self) -> Definitions | None:
        """None before the first approval."""
        return self.let_through or (self.approved and self.approved.only(self.allow))

    def unlike_awaited(self, offered: Definitions) -> list[str]:
        """What a server offers otherwise than it was locked."""
        have, locked = offered.only(self.allow).digests(), self.awaited or {}
        return sorted(it for it in {*have, *locked} if have.get(it) != locked.get(it))

    def for_entry(self, entry: ServerEntry) -> "Grant":
        """An edited entry voids an approval. A catalog grant outlasts an update of its server."""
        if self.entry == (digest := entry.digest):
            return self
        if self.allow is None:
            return Grant(entry=digest, reach=self.reach)
        return replace(self, entry=digest, let_through=None, seen=None, revision="")

    def repeats(self, other: "Grant") -> bool:
        mine = (self.allow, self.explicit, self.approved, self.reach, self.awaited)
        return mine == (other.allow, other.explicit, other.approved, other.reach, other.awaited)

    def held(self, entry: ServerEntry, live: Definitions | None = None) -> Held:
        """Of what the server offers now, or else of what it offered last."""
        before = self.in_force or Definitions()
        if (offered := live or self.seen) is None:
            return Held(before, before)
        after = offered.only(entry.allow_tools if self.allow is None else self.allow)
        old = before.items()
        items = tuple(item for item, mark in after.items().items() if old.get(item) != mark)
        known = offered if self.allow is None else self.approved or Definitions()
        return Held(before, after, items, tuple(n for n in offered.tools if n not in known.tools))

    def drift(self, offered: Definitions, tools: Iterable[str]) -> tuple[Block, ...]:
        """How these tools, and the instructions and prompts, have changed since the grant."""
        if self.approved is None:
            return ()
        known = self.approved.tools.keys() & tools
        return describe_changes(self.approved.only(known), offered.only(known))


def catalog_scope(workspace: Path) -> str:
    return f"catalog {workspace}"


class GrantTable:
    """One scope's grants within a transaction, so that an install stays atomic."""

    def __init__(self, database: sqlite3.Connection, scope: str) -> None:
        self._run = database.execute
        self._scope = os.fsencode(scope)

    def get(self, server: str) -> Grant | None:
        query = "SELECT data FROM grants WHERE scope = ? AND server = ?"
        row = self._run(query, (self._scope, server)).fetchone()
        return msgspec.json.decode(row[0], type=Grant) if row else None

    def put(self, server: str, grant: Grant | None) -> None:
        key = (self._scope, server)
        self._run("DELETE FROM grants WHERE scope = ? AND server = ?", key)
        if grant:
            self._run("INSERT INTO grants VALUES (?, ?, ?)", (*key, msgspec.json.encode(grant)))


class ServerGrant:
    """One server's grant as a session follows it. Other processes may change it too.

    `allow` is what the catalog granted the server when the session took it up.
    """

    def __init__(
        self,
        places: Places,
        scope: str,
        name: str,
        entry: ServerEntry,
        allow: Mapping[str, Permission] | None,
        warn: Warn,
    ) -> None:
        self._places = places
        self._scope = scope
        self._name = name
        self._entry = entry
        self._allow = allow
        self._warn = warn
        self._stamp: object = "unread"
        self.current = self._as_it_holds(None)
        self.outdated = False
        """There is an approval, but for another entry of this name."""
        self.reload()

    def reload(self) -> bool:
        """Whether the grant had changed. It costs a `stat` until the catalog does."""
        if (stamp := database_stamp(self._places)) == self._stamp:
            return False
        try:
            self._adopt_old_file()
            with transaction(self._places) as database:
                stored = GrantTable(database, self._scope).get(self._name)
        except (FerruleError, OSError) as error:
            self._warn(str(error))
            stored = None
        before, self.current, self._stamp = self.current, self._as_it_holds(stored), stamp
        self.outdated = bool(stored and stored.approved and not self.current.approved)
        return self.current != before

    def approve(self, shown: Held) -> None:
        """Approves what the user saw, which the server may have changed again by now."""

        def approved(grant: Grant) -> Grant:
            after = shown.after
            if grant.approved and grant.allow is not None:
                after = replace(after, tools=grant.approved.tools | after.tools)
            return replace(grant, approved=after, let_through=None, seen=None, awaited=None)

        self._change(approved)

    def arrive(self, offered: Definitions) -> None:
        """Ends the wait of a synced server, if it offers just what is locked."""

        def arrived(grant: Grant) -> Grant:
            if grant.awaited is None or grant.unlike_awaited(offered):
                return grant
            return replace(grant, approved=offered, awaited=None)

        self._change(arrived)

    def let_through(self, shown: Held) -> None:
        """Approves on the word of a variable, with nobody looking."""
        if self._allow is None:
            self.approve(shown)
        else:
            self._change(lambda grant: replace(grant, let_through=shown.after, seen=None))

    def remember(self, seen: Definitions | None, revision: str) -> None:
        def remembered(grant: Grant) -> Grant:
            return replace(grant, seen=seen, revision=revision) if grant.approved else grant

        if remembered(self.current) != self.current:
            self._change(remembered)

    def set_reach(self, reach: Reach | None) -> None:
        self._change(lambda grant: replace(grant, reach=reach))

    def revoke(self) -> None:
        self._change(lambda _: None)

    def _change(self, change: Callable[[Grant], Grant | None]) -> None:
        with transaction(self._places, write=True) as database:
            table = GrantTable(database, self._scope)
            stored = table.get(self._name)
            # What the catalog has granted or taken back meanwhile is left alone.
            if (stored.allow if stored else None) == self._allow:
                before = self._as_it_holds(stored)
                if (after := change(before)) != before:
                    table.put(self._name, after)
        self._stamp = "unread"
        self.reload()

    def _as_it_holds(self, stored: Grant | None) -> Grant:
        return (stored or Grant()).for_entry(self._entry)

    def _adopt_old_file(self) -> None:
        path = old_approval_path(self._places.state, self._scope, self._name)
        if self._allow is not None or not path.exists():
            return
        with transaction(self._places, write=True) as database:
            table = GrantTable(database, self._scope)
            if not table.get(self._name) and (old := read_old_approval(path, self._warn)):
                grant = Grant(entry=old.basis, approved=old.approved, seen=old.seen)
                table.put(self._name, replace(grant, revision=old.revision))
        path.unlink(missing_ok=True)
        path.with_name(f"{path.name}.lock").unlink(missing_ok=True)
