"""The daemon itself, and the projects that it serves."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from ferrule import __version__
from ferrule.app.worktrees import Worktree
from ferrule.config.projects import RegisteredProject, folder_fault
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable, one_line
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint


class About(Struct):
    version: str
    folder: str


class ProjectRow(Struct):
    id: str
    path: str
    missing: bool
    """Its folder is gone."""


class NewWorktree(Body, frozen=True):
    name: str


class WorktreeRow(Struct):
    project: ProjectRow
    branch: str


class NewProject(Body, frozen=True):
    path: Annotated[str, Meta(min_length=1, max_length=4096)]


async def about(daemon: Daemon) -> About:
    """The daemon's version, and the folder that it was started in."""
    return About(__version__, encodable(str(daemon.config.places.workspace)))


async def list_projects(daemon: Daemon) -> list[ProjectRow]:
    """The registered projects."""
    return [_row(it) for it in daemon.registry.projects()]


async def register_project(daemon: Daemon, body: NewProject) -> ProjectRow:
    """Registers a folder, by a path from `/` or `~`. Doing so again changes nothing."""
    if not body.path.startswith(("/", "~")) or "\0" in body.path:
        raise FerruleError(f"path: {one_line(body.path)!r} does not start with / or ~.")
    folder = Path(os.path.realpath(daemon.config.places.resolve(body.path)))
    if fault := folder_fault(folder):
        raise FerruleError(f"path: {fault}")
    return _row(daemon.registry.register(folder))


async def add_worktree(daemon: Daemon, project_id: str, body: NewWorktree) -> WorktreeRow:
    """Makes a git worktree of a project, or opens the one of that name, and registers it."""
    worktree = await asyncio.to_thread(Worktree, daemon.config_of(project_id), body.name)
    worktree.release()
    row = _row(daemon.registry.register(worktree.config.places.workspace))
    return WorktreeRow(row, worktree.branch)


async def remove_project(daemon: Daemon, project_id: str) -> list[ProjectRow]:
    """Stops serving a project, and gives those that are left.

    Its open sessions are closed and its jobs no longer fire. Nothing is deleted.
    """
    daemon.registry.remove(daemon.registered(project_id).id)
    await daemon.close_unregistered()
    return await list_projects(daemon)


def _row(entry: RegisteredProject) -> ProjectRow:
    return ProjectRow(entry.id, entry.path, entry.missing)


ENDPOINTS = (
    Endpoint("GET", "/api/daemon", about, About),
    Endpoint("GET", "/api/projects", list_projects, list[ProjectRow]),
    Endpoint("POST", "/api/projects", register_project, ProjectRow, body=NewProject),
    Endpoint("POST", "/api/projects/{id}/worktrees", add_worktree, WorktreeRow, NewWorktree),
    Endpoint("POST", "/api/projects/{id}/remove", remove_project, list[ProjectRow]),
)
