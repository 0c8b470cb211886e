"""Where Claude Code's settings files are. They are read in place, and never written."""

import os
from pathlib import Path

from msgspec import Struct

from ferrule.config.places import Places, joined


class SettingsFile(Struct, frozen=True):
    path: Path
    project: Path | None
    """The folder that it belongs to. None for the user's own, which needs no trust."""


def settings_files(places: Places) -> list[SettingsFile]:
    """Those that exist: the user's, then the project's, the nearest last."""
    files = [SettingsFile(joined(places.claude, "settings.json"), None)]
    files += [
        SettingsFile(places.borrowed(joined(folder, name)), folder)
        for folder in places.project_folders()
        for name in (".claude/settings.json", ".claude/settings.local.json")
    ]
    return [file for file in files if os.access(file.path, os.F_OK)]
