"""What a server wrote beside its code is its project's. It goes wherever the server goes.

Files are linked, never moved, and before the transaction commits. So a kill leaves the old folder
whole, and a server that is still running writes to the same file.
"""

import os
import re
import shutil
import stat
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.folders.installed_files import (
    installed_marks,
    is_data_file,
    is_intact,
    server_files,
    survey,
)
from ferrule.catalog.folders.layout import folders_of, kept_data_of
from ferrule.catalog.folders.tree import files_in
from ferrule.catalog.types.descriptor import Package, Preset, Source, package_name
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.system.disk.files import make_private


class Install(Struct, frozen=True):
    id: str
    source: Source
    folder: str
    files_hash: str
    project: str = ""
    """Its key. Empty for data that no project had when the catalog was migrated."""

    @property
    def package(self) -> str:
        """With no version. Data never passes to another package that takes the same id."""
        if isinstance(self.source, Package):
            return re.sub(r"[^\w.-]", "_", package_name(self.source).lstrip("@"))[:100]
        return self.source.preset if isinstance(self.source, Preset) else "plugin"


class Handover:
    """The data of the servers that one transaction replaces, adds or removes."""

    def __init__(self, places: Places) -> None:
        self._notes: list[str] = []
        self._places = places
        self._restored: list[Path] = []

    def replace(self, old: Install | None, new: Install | None) -> None:
        try:
            if old and new and old.package == new.package:
                self._carry(old, new)
                return
            if old:
                self._keep(old)
            if new:
                self._restore(new)
        except OSError as error:
            raise FerruleError(
                f"The server's data cannot be kept ({error.filename}: {error.strerror}), so "
                "nothing was changed."
            ) from None

    def keep_edits(self, old: Install, kind: str) -> None:
        """Sets a skill's or plugin's files aside if they were edited since the install."""
        folder = self._folder(old)
        if kind != "mcp" and folder.is_dir() and not is_intact(folder, kind, old.files_hash):
            link_all(folder / kind, files_in(folder / kind), spare := self._spare(old))
            self._notes.append(f"The edited files of {old.id} are set aside in {spare}.")

    def take_notes(self) -> list[str]:
        """For the user: where data has gone."""
        notes, self._notes = self._notes, []
        return notes

    def finish(self) -> None:
        """After the commit."""
        for folder in self._restored:
            shutil.rmtree(folder, ignore_errors=True)

    def _carry(self, old: Install, new: Install) -> None:
        found = survey(folder := self._folder(old), old.files_hash)
        self._set_aside(old, folder, [*self._move_in(folder, found.data, new), *found.altered])

    def _keep(self, old: Install) -> None:
        found = survey(folder := self._folder(old), old.files_hash)
        if found.data:
            if (kept := self._kept(old)).exists():
                kept.rename(self._spare(old))
            link_all(folder, found.data, kept)
            self._notes.append(f"The data of {old.id} is kept in {kept}, for when it comes back.")
        self._set_aside(old, folder, found.altered)

    def _restore(self, new: Install) -> None:
        own, unclaimed = self._kept(new), self._kept(replace(new, project=""))
        kept = own if own.exists() or unclaimed in self._restored else unclaimed
        if names := files_in(kept):
            self._set_aside(new, kept, self._move_in(kept, names, new))
            self._restored.append(kept)
            self._notes.append(f"{new.id} has its earlier data again.")

    def _move_in(self, source: Path, names: Iterable[str], new: Install) -> list[str]:
        """Gives those that have no place, because the new version has code there."""
        folder, names = self._folder(new), list(names)
        code = installed_marks(folder, new.files_hash) or {}
        # A journal from the trial start would spoil the database that is about to arrive.
        for name in server_files(folder).keys() - code.keys() if names else ():
            (folder / name).unlink()
        python = next((it.name for it in folder.glob("venv/lib/python3*")), "python")
        homeless = []
        for name in names:
            target = re.sub(r"^venv/lib/python3[^/]*", f"venv/lib/{python}", name)
            path = folder / target
            in_the_way = path.is_dir() or any(str(up) in code for up in Path(target).parents)
            if in_the_way or (target in code and not is_data_file(target)):
                homeless.append(name)
            else:
                path.unlink(missing_ok=True)
                _link(source / name, path)
        return homeless

    def _set_aside(self, install: Install, source: Path, names: Iterable[str]) -> None:
        if names := list(names):
            link_all(source, names, spare := self._spare(install))
            self._notes.append(f"Files that {install.id} no longer uses are in {spare}.")

    def _folder(self, install: Install) -> Path:
        return folders_of(self._places) / install.folder

    def _kept(self, install: Install) -> Path:
        return kept_data_of(self._places) / install.id / install.project / install.package

    def _spare(self, install: Install) -> Path:
        name = f"set-aside-{time.strftime('%Y%m%d')}-{os.urandom(3).hex()}"
        return kept_data_of(self._places) / install.id / name


def link_all(source: Path, names: Iterable[str], target: Path) -> None:
    for name in names:
        _link(source / name, target / name)


def _link(source: Path, target: Path) -> None:
    mode = source.lstat().st_mode
    make_private(target.parent)
    if stat.S_ISLNK(mode):
        target.symlink_to(source.readlink())
    elif stat.S_ISREG(mode):
        try:
            os.link(source, target)
        except OSError:  # Not every file system has hard links.
            shutil.copy2(source, target)
