"""The catalog, as one project sees it. Holding the token is the user's consent."""

import asyncio

from msgspec import field
from msgspec.structs import replace

from ferrule.catalog.descriptor import Assign, Descriptor
from ferrule.catalog.reports import (
    Changes,
    Inspection,
    InstallCallbacks,
    Listing,
    Outcome,
    Outdated,
    ServerTools,
)
from ferrule.catalog.service import CONSENTING
from ferrule.contracts.events import Question
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint
from ferrule.server.routes.slow import Report, slowly


class Named(Body, frozen=True):
    id: str


class Remove(Named, frozen=True):
    uninstall: bool = False


class Update(Named, frozen=True):
    hash: str | None = None
    everywhere: bool = False
    accept_hooks: bool = field(default=False, name="acceptHooks")


def _accepting(
    accepted: bool | tuple[str, ...] | None, callbacks: InstallCallbacks = CONSENTING
) -> InstallCallbacks:
    async def accept_hooks(name: str, question: Question) -> bool:
        return name in accepted if isinstance(accepted, tuple) else bool(accepted)

    return replace(callbacks, accept_hooks=accept_hooks)


async def list_capabilities(daemon: Daemon, project_id: str) -> list[Listing]:
    """The catalog and this project's assignments, as `ferrule capability list --json`."""
    async with daemon.project(project_id) as project:
        return await asyncio.to_thread(project.catalog.listings)


async def list_tools(daemon: Daemon, project_id: str, name: str) -> ServerTools:
    """What a server offers, to choose grants from. If it is enabled, it is started to ask."""
    async with daemon.project(project_id) as project:
        return await project.catalog.offer(name)


async def inspect(daemon: Daemon, project_id: str, body: Descriptor, accept: str) -> object:
    """Checks a source. It changes nothing and starts no server."""
    return await slowly(
        daemon, project_id, accept, lambda it, callbacks: it.inspect(body, callbacks)
    )


async def install(daemon: Daemon, project_id: str, body: Descriptor, accept: str) -> object:
    """Installs all that a descriptor names, or nothing. In a collection, each stands alone.

    A plugin's hooks stay off unless `acceptHooks` is true or lists its id.
    """
    return await slowly(
        daemon,
        project_id,
        accept,
        lambda it, callbacks: it.install(body, _accepting(body.accept_hooks, callbacks)),
    )


async def assign(daemon: Daemon, project_id: str, body: Assign) -> Outcome:
    """Assigns a capability to this project, or changes its grants.

    With the `digest` that came with its tools, the grant is refused if they have changed.
    """
    async with daemon.project(project_id) as project:
        return await project.catalog.assign(body, _accepting(body.accept_hooks))


async def remove(daemon: Daemon, project_id: str, body: Remove) -> Outcome:
    """Unassigns a capability, and with `uninstall` also takes it out of the catalog."""
    async with daemon.project(project_id) as project:
        return await asyncio.to_thread(project.catalog.remove, body.id, uninstall=body.uninstall)


async def enable(daemon: Daemon, project_id: str, body: Named) -> Outcome:
    """Enables a capability, for every project that it is assigned to."""
    async with daemon.project(project_id) as project:
        return await asyncio.to_thread(project.catalog.set_enabled, body.id, True)


async def disable(daemon: Daemon, project_id: str, body: Named) -> Outcome:
    """Disables a capability in every project."""
    async with daemon.project(project_id) as project:
        return await asyncio.to_thread(project.catalog.set_enabled, body.id, False)


async def preview(daemon: Daemon, project_id: str, body: Named) -> Changes:
    """What an update would change."""
    async with daemon.project(project_id) as project:
        return await project.catalog.changes(body.id)


async def update(daemon: Daemon, project_id: str, body: Update) -> Outcome:
    """Updates it here, or `everywhere`. With a preview's `hash`, only to that content."""
    async with daemon.project(project_id) as project:
        return await project.catalog.update(
            body.id, _accepting(body.accept_hooks), body.hash, everywhere=body.everywhere
        )


async def outdated(daemon: Daemon, project_id: str) -> list[Outdated]:
    """Asks the source of each capability of this project, and lists those that have changed."""
    async with daemon.project(project_id) as project:
        return await project.catalog.outdated()


_ALL = "/api/projects/{id}/capabilities"
ENDPOINTS = (
    Endpoint("GET", _ALL, list_capabilities, list[Listing]),
    Endpoint("GET", f"{_ALL}/outdated", outdated, list[Outdated]),
    Endpoint("GET", _ALL + "/{name}/tools", list_tools, ServerTools),
    Endpoint(
        "POST",
        f"{_ALL}/inspect",
        inspect,
        Inspection | list[Inspection],
        Descriptor,
        header="Accept",
        events=Report,
    ),
    Endpoint(
        "POST",
        f"{_ALL}/install",
        install,
        Outcome | list[Outcome],
        Descriptor,
        header="Accept",
        events=Report,
    ),
    Endpoint("POST", f"{_ALL}/assign", assign, Outcome, Assign),
    Endpoint("POST", f"{_ALL}/remove", remove, Outcome, Remove),
    Endpoint("POST", f"{_ALL}/enable", enable, Outcome, Named),
    Endpoint("POST", f"{_ALL}/disable", disable, Outcome, Named),
    Endpoint("POST", f"{_ALL}/preview", preview, Changes, Named),
    Endpoint("POST", f"{_ALL}/update", update, Outcome, Update),
)
