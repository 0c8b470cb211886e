"""Tells each session whether its lockfile is synced, without reading it while nothing changes."""

from contextlib import suppress

from ferrule import __version__
from ferrule.catalog.folders.layout import LOCKFILE, database_stamp
from ferrule.catalog.storage.projects import enclosing
from ferrule.config.places import Places
from ferrule.system.disk.files import make_private


def unsynced(places: Places) -> list[str]:
    """The ids that differ. Raises `FerruleError` for a lockfile that cannot be read."""
    projects = [it for it in map(places.at, enclosing(places)) if it.has_project_file(LOCKFILE)]
    if not projects:
        return []
    mark, stamp = places.cache / "synced" / places.project_key, ""
    with suppress(OSError):
        files = [it.project_file(LOCKFILE).stat() for it in projects]
        versions = [(it.st_ino, it.st_size, it.st_ctime_ns) for it in files]
        stamp = f"{__version__} {database_stamp(places)} {versions}"
        if mark.read_bytes() == stamp.encode():
            return []
    from ferrule.catalog.storage.lockfile import differences, project_places

    project = project_places(places)
    names = list(differences(project)) if project.has_project_file(LOCKFILE) else []
    if stamp and not names:
        with suppress(OSError):
            make_private(mark.parent)
            mark.write_text(stamp)
    return names
