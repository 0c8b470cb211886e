"""Other agents' set-ups. They belong to the user, so these routes take no project."""

import asyncio

from ferrule.app import Project
from ferrule.app.imports import Found, Item
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint


class Adopt(Body, frozen=True):
    ids: tuple[str, ...]


async def find_imports(daemon: Daemon) -> Found:
    """The servers, hooks and rules that other agents have, as `ferrule import --json`."""
    return await asyncio.to_thread(Project(daemon.config, daemon.own.warn).importer.find)


async def adopt_imports(daemon: Daemon, body: Adopt) -> list[Item]:
    """Copies those of the items that are new into the config folder, and answers with them."""
    importer = Project(daemon.config, daemon.own.warn).importer
    return await asyncio.to_thread(importer.adopt, body.ids)


ENDPOINTS = (
    Endpoint("GET", "/api/import", find_imports, Found),
    Endpoint("POST", "/api/import", adopt_imports, list[Item], Adopt),
)
