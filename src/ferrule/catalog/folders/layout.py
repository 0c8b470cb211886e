"""Where the catalog keeps what."""

import os
from pathlib import Path

from ferrule.catalog.types.layers import without_layer
from ferrule.config.places import Places, joined, key_of

SKILL_FOLDER = "skill"
PLUGIN_FOLDER = "plugin"
"""Within a capability's own folder."""

LOCKFILE = "capabilities.lock"


def database_of(places: Places) -> Path:
    return joined(places.data, "catalog/catalog.db")


def folders_of(places: Places) -> Path:
    """Holds one folder for each installed version, and for each project's copy of a server."""
    return places.data / "catalog" / "store"


def new_folder_name() -> str:
    return os.urandom(8).hex()


def kept_data_of(places: Places) -> Path:
    """Holds what servers wrote that are no longer installed, apart from all code."""
    return places.data / "kept"


def plugin_data_of(places: Places, project: Path) -> Path:
    """Holds a project's `${CLAUDE_PLUGIN_DATA}` folders. They outlive their plugins."""
    return places.data / "plugin-data" / key_of(without_layer(project))


def database_stamp(places: Places) -> object:
    """Changes with each write. None while there is no catalog."""
    try:
        status = database_of(places).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
