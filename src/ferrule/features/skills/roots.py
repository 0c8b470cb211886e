"""The folders that skills come from, in the order in which they win."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from ferrule.catalog.storage.assigned import AssignedSkills
from ferrule.config import Config
from ferrule.config.other_agents import AGENTS, expand
from ferrule.config.places import with_nullray_fallback
from ferrule.contracts.served import ServedSkill

Source = Literal["workspace", "catalog", "config", "home", "installation", "extra", "mcp"]

_OWN = (".agents/skills", ".agents", ".claude/skills")
_OF_AGENTS = [pair for it in AGENTS.values() for pair in (it.skills, it.older_skills) if pair]
_IN_PROJECTS = tuple(dict.fromkeys([*_OWN, *(name for name, _ in _OF_AGENTS)]))
_IN_HOME = (*(f"~/{name}" for name in _OWN), *(name for _, name in _OF_AGENTS))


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
    package: str = ""
    """The folder below the workspace that has it. It prefixes an id that is already taken."""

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


class ServerRoot(Struct, frozen=True, eq=False):
    """The skills that MCP servers hold. Their lists say all that is needed, so none is walked."""

    skills: dict[str, ServedSkill]
    path: str = "mcp:"
    source: Source = "mcp"
    assigned: None = None

    def stamp(self) -> int:
        return 0  # Another object takes its place.

    def listed(self) -> Sequence[tuple[str, str]]:
        return ()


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
        for name in _IN_PROJECTS
    ]
    if not config.settings.bare:
        shared = with_nullray_fallback(
            lambda brand: f"{sys.prefix}/share/{brand}/skills", os.path.exists
        )
        roots.append(FolderRoot(str(places.user_file("skills")), "config"))
        in_home = dict.fromkeys(str(expand(places, name)) for name in _IN_HOME)
        roots += [FolderRoot(path, "home") for path in in_home]
        roots.append(FolderRoot(shared, "installation"))
    return roots + [FolderRoot(str(path), "extra") for path in _extra(config)]


def package_roots(folder: Path, workspace: Path) -> list[Root]:
    """Those that exist in a folder below the workspace."""
    package = "-".join(str(folder.relative_to(workspace)).replace("/", " ").split())
    roots = (FolderRoot(f"{folder}/{name}", "workspace", package=package) for name in _IN_PROJECTS)
    return [root for root in roots if root.stamp() is not None]


def with_catalog(roots: Sequence[Root], assigned: Sequence[AssignedSkills]) -> list[Root]:
    own = [root for root in roots if root.source == "workspace"]
    return [*own, *(CatalogRoot(it.tree, it) for it in assigned), *roots[len(own) :]]


def _extra(config: Config) -> Iterator[Path]:
    """A relative path starts at the current folder, as a shell has it, else at the workspace."""
    for given in config.settings.skills:
        yield Path(given).absolute() if os.path.lexists(given) else config.places.resolve(given)
