"""The daemon itself, and the projects that it serves."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from ferrule import __version__
from ferrule.config.projects import Registered
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable, one_line
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint


class About(Struct):
    version: str
    folder: str


class NewProject(Body, frozen=True):
    path: Annotated[str, Meta(min_length=1, max_length=4096)]


async def about(daemon: Daemon) -> About:
    """The daemon's version, and the folder that it was started in."""
    return About(__version__, encodable(str(daemon.config.places.workspace)))


async def list_projects(daemon: Daemon) -> list[Registered]:
    """The registered projects."""
    return daemon.registry.projects()


async def register_project(daemon: Daemon, body: NewProject) -> Registered:
    """Registers a folder, by a path from `/` or `~`. Doing so again changes nothing."""
    if not body.path.startswith(("/", "~")) or "\0" in body.path:
        raise FerruleError(f"path: {one_line(body.path)!r} is not a path from / or ~.")
    folder = Path(os.path.realpath(daemon.config.places.resolve(body.path)))
    if not folder.is_dir():
        raise FerruleError(f"path: {one_line(body.path, 200)} is not a folder.")
    if encodable(str(folder)) != str(folder):
        raise FerruleError("path: it leads to a folder whose name is not UTF-8. Rename that.")
    return daemon.registry.register(folder)


ENDPOINTS = (
    Endpoint("GET", "/api/daemon", about, About),
    Endpoint("GET", "/api/projects", list_projects, list[Registered]),
    Endpoint("POST", "/api/projects", register_project, Registered, body=NewProject),
)
