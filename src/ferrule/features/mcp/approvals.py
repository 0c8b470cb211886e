"""What the user has approved of each server, and what has changed since."""

from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.contracts.blocks import Block
from ferrule.features.mcp.sources import Source, of_catalog
from ferrule.mcpclient import AssignedServer, Definitions, describe_changes
from ferrule.mcpclient.definitions import digest
from ferrule.mcpclient.paths import record_path
from ferrule.system.files import locked
from ferrule.system.stored import load_stored, save_stored

VERSION = 1


class Record(Struct, frozen=True):
    basis: str
    """A hash of the entry, and of a catalog server's grant. With another, the record is void."""
    approved: Definitions | None = None
    seen: Definitions | None = None
    """What the server last offered, if some of that was held."""
    revision: str = ""


class Held(Struct, frozen=True):
    """How a server's offer goes beyond what was approved."""

    before: Definitions
    after: Definitions
    items: tuple[str, ...] = ()
    """Those that an approval would release, such as `tool search` or `instructions`."""
    ungranted: tuple[str, ...] = ()
    """Tools added to a catalog server, which need a new grant."""

    def __bool__(self) -> bool:
        return bool(self.items or self.ungranted)

    @property
    def blocks(self) -> tuple[Block, ...]:
        return describe_changes(self.before, self.after)


def compare(source: Source, approved: Definitions, live: Definitions) -> Held:
    within = live.only(source.allow)
    old = approved.digests()
    items = tuple(item for item, mark in within.digests().items() if old.get(item) != mark)
    ungranted: tuple[str, ...] = ()
    if source.assigned:
        known = source.assigned.pinned.tools
        ungranted = tuple(name for name in live.tools if name not in known)
    return Held(approved, within, items, ungranted)


def held_changes(places: Places, assigned: AssignedServer, warn: Warn = lambda _: None) -> Held:
    """A catalog server's held changes as they were last seen. It connects to nothing."""
    source = of_catalog(assigned, places.workspace)
    approvals = Approvals(places, source, warn)
    approved = approvals.approved or Definitions()
    seen = approvals.record.seen
    return compare(source, approved, seen) if seen else Held(approved, approved)


class Approvals:
    """One server's record, which other processes may change too."""

    def __init__(self, places: Places, source: Source, warn: Warn) -> None:
        self._path = record_path(places.state, source.name, source.scope)
        self._source = source
        self._warn = warn
        self._stamp: object = None
        basis, grant = source.entry.digest, source.assigned
        if grant:
            basis = digest([basis, grant.pinned.digests(), dict(grant.allow)])
        self.record = self._blank = Record(basis)
        self.outdated = False
        """There is an approval, but for another entry of this name."""
        self.reload()

    @property
    def approved(self) -> Definitions | None:
        grant = self._source.assigned
        return self.record.approved or (grant.pinned.only(grant.allow) if grant else None)

    def reload(self) -> bool:
        """Whether the file had changed."""
        stamp = self._current_stamp()
        if stamp == self._stamp:
            return False
        stored = load_stored(self._path, Record, VERSION, self._warn)
        valid = stored is not None and stored.basis == self._blank.basis
        self._stamp, self.record = stamp, stored if stored and valid else self._blank
        self.outdated = bool(stored and stored.approved and not valid)
        return True

    def update(self, **changes: Any) -> None:
        if replace(self.record, **changes) != self.record:
            with locked(self._path):
                self.reload()
                self.record = replace(self.record, **changes)
                save_stored(self._path, self.record, VERSION)
                self._stamp, self.outdated = self._current_stamp(), False

    def revoke(self) -> None:
        self._path.unlink(missing_ok=True)
        self.reload()

    def _current_stamp(self) -> object:
        with suppress(FileNotFoundError):
            status = self._path.stat()
            return status.st_ino, status.st_mtime_ns
        return None
