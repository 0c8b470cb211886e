"""Other agents' set-ups. They belong to the user, so these routes take no project."""

import asyncio

from ferrule.app import Project
from ferrule.app.imports import FoundSetup, ImportItem
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint


class Adopt(Body, frozen=True):
    ids: tuple[str, ...]


async def find_imports(daemon: Daemon) -> FoundSetup:
    """The servers, hooks and rules that other agents have, as `ferrule import --json`."""
    return await asyncio.to_thread(Project(daemon.config, daemon.own.warn).importer.find)


async def adopt_imports(daemon: Daemon, body: Adopt) -> list[ImportItem]:
    """Copies those of the items that are new into the config folder, and answers with them."""
    importer = Project(daemon.config, daemon.own.warn).importer
    return await asyncio.to_thread(importer.adopt, body.ids)


async def remove_imports(daemon: Daemon, body: Adopt) -> list[str]:
    """Takes what these imports wrote out of the config folder. Each id is an `import_id`."""
    importer = Project(daemon.config, daemon.own.warn).importer
    return [it.id for it in await asyncio.to_thread(importer.remove, body.ids)]


ENDPOINTS = (
    Endpoint("GET", "/api/import", find_imports, FoundSetup),
    Endpoint("POST", "/api/import", adopt_imports, list[ImportItem], Adopt),
    Endpoint("POST", "/api/import/remove", remove_imports, list[str], Adopt),
)
