"""The folders that skills come from, in the order in which they win."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct

from ferrule.catalog.storage.assigned import AssignedSkills
from ferrule.config import Config
from ferrule.config.places import with_nullray_fallback

Source = Literal["workspace", "catalog", "config", "home", "installation", "extra"]

_CONVENTIONAL = (".agents/skills", ".agents", ".claude/skills")


class Root(Struct, frozen=True):
    path: str
    source: Source
    assigned: AssignedSkills | None = None
    """For a catalog entry, which lists its skills. Its path is real."""

    @property
    def mixed(self) -> bool:
        """Whether other programs keep their own files here."""
        return self.path.endswith("/.agents")


def configured_roots(config: Config) -> list[Root]:
    """All but the catalog's. They need not exist."""
    places = config.places
    home = Path(os.path.realpath(places.home))
    folders = [places.workspace, *places.workspace.parents]
    roots = [
        Root(f"{folder}/{name}", "workspace")
        for folder in folders[: folders.index(places.repository) + 1]
        # A home folder under git, or used as the workspace, is still the user's own.
        if folder != home or (config.settings.bare and folder == places.workspace)
        for name in _CONVENTIONAL
    ]
    if not config.settings.bare:
        shared = with_nullray_fallback(
            lambda brand: f"{sys.prefix}/share/{brand}/skills", os.path.exists
        )
        roots.append(Root(str(places.user_file("skills")), "config"))
        roots += [Root(f"{places.home}/{name}", "home") for name in _CONVENTIONAL]
        roots.append(Root(shared, "installation"))
    return roots + [Root(str(path), "extra") for path in _extra(config)]


def with_catalog(roots: Sequence[Root], assigned: Sequence[AssignedSkills]) -> list[Root]:
    own = [root for root in roots if root.source == "workspace"]
    return [*own, *(Root(it.tree, "catalog", it) for it in assigned), *roots[len(own) :]]


def _extra(config: Config) -> Iterator[Path]:
    """A relative path starts at the current folder, as a shell has it, else at the workspace."""
    for given in config.settings.skills:
        yield Path(given).absolute() if os.path.lexists(given) else config.places.resolve(given)
