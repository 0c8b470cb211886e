"""Carries an approval of a server's changes over to its grant, and so to the lockfile."""

from msgspec.structs import replace

from ferrule.catalog import lockfile
from ferrule.catalog.assigned import database_of
from ferrule.catalog.store import CatalogStore
from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.mcpclient import AssignedServer, Definitions


def repin(places: Places, server: AssignedServer, approved: Definitions, warn: Warn) -> None:
    """`approved` has only granted tools. A grant that has changed meanwhile is left alone."""
    with CatalogStore(database_of(places), places.workspace).open(write=True) as tables:
        entry, given = tables.find(server.name), tables.assignment(server.name)
        if not (entry and given and entry.as_assigned(given) == server):
            return
        pinned = replace(approved, tools=server.pinned.tools | approved.tools)
        tables.assign(server.name, replace(given, pinned=pinned))
    lockfile.keep_current(places, server.name, warn)
