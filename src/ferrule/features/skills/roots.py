"""The folders that skills come from, in the order in which they win."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from ferrule.catalog.storage.assigned import AssignedSkills
from ferrule.config import Config
from ferrule.config.places import with_nullray_fallback

Source = Literal["workspace", "catalog", "config", "home", "installation", "extra"]

_CONVENTIONAL = (".agents/skills", ".agents", ".claude/skills")


class Root(Protocol):
    """A place that skills come from. It must be hashable, and equal to itself until it moves."""

    @property
    def path(self) -> str: ...

    @property
    def source(self) -> Source: ...

    @property
    def assigned(self) -> AssignedSkills | None: ...

    def stamp(self) -> int | None:
        """Changes when a skill comes or goes, and costs at most a `stat`. None if it is absent."""

    def listed(self) -> Sequence[tuple[str, str]] | None:
        """Each skill's id and real folder. None has `path` searched for them."""


class FolderRoot(Struct, frozen=True):
    path: str
    source: Source
    assigned: None = None

    def stamp(self) -> int | None:
        try:
            return os.stat(self.path).st_mtime_ns  # noqa: PTH116 (at every step)
        except OSError:
            return None

    def listed(self) -> None:
        return None


class CatalogRoot(Struct, frozen=True):
    path: str
    assigned: AssignedSkills
    source: Source = "catalog"

    def stamp(self) -> int:
        return 0  # What the catalog has installed changes only by taking another path.

    def listed(self) -> Sequence[tuple[str, str]]:
        return self.assigned.folders


def configured_roots(config: Config) -> list[Root]:
    """All but the catalog's. They need not exist."""
    places = config.places
    home = Path(os.path.realpath(places.home))
    folders = [places.workspace, *places.workspace.parents]
    roots: list[Root] = [
        FolderRoot(f"{folder}/{name}", "workspace")
        for folder in folders[: folders.index(places.repository) + 1]
        # A home folder under git, or used as the workspace, is still the user's own.
        if folder != home or (config.settings.bare and folder == places.workspace)
        for name in _CONVENTIONAL
    ]
    if not config.settings.bare:
        shared = with_nullray_fallback(
            lambda brand: f"{sys.prefix}/share/{brand}/skills", os.path.exists
        )
        roots.append(FolderRoot(str(places.user_file("skills")), "config"))
        roots += [FolderRoot(f"{places.home}/{name}", "home") for name in _CONVENTIONAL]
        roots.append(FolderRoot(shared, "installation"))
    return roots + [FolderRoot(str(path), "extra") for path in _extra(config)]


def with_catalog(roots: Sequence[Root], assigned: Sequence[AssignedSkills]) -> list[Root]:
    own = [root for root in roots if root.source == "workspace"]
    return [*own, *(CatalogRoot(it.tree, it) for it in assigned), *roots[len(own) :]]


def _extra(config: Config) -> Iterator[Path]:
    """A relative path starts at the current folder, as a shell has it, else at the workspace."""
    for given in config.settings.skills:
        yield Path(given).absolute() if os.path.lexists(given) else config.places.resolve(given)
