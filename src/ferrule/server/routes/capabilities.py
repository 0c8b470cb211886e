"""The catalog, as one project sees it. Holding the token is the user's consent."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec import field
from msgspec.structs import replace

from ferrule.catalog.service import Catalog
from ferrule.catalog.shortform import as_typed
from ferrule.catalog.types.decisions import NO, YES, Answers
from ferrule.catalog.types.descriptor import Assign, Descriptor, Git
from ferrule.catalog.types.layers import Layer
from ferrule.catalog.types.reports import (
    Changes,
    FileEntry,
    Inspection,
    Listing,
    Outcome,
    Outdated,
    ServerTools,
)
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint
from ferrule.server.routes.slow import slow_endpoint, slowly


class Named(Body, frozen=True):
    id: str


class Remove(Named, frozen=True):
    uninstall: bool = False
    everywhere: bool = False
    layer: Layer | None = None


class Update(Named, frozen=True):
    hash: str | None = None
    everywhere: bool = False
    accept_hooks: bool = field(default=False, name="acceptHooks")


def _accepting(accepted: bool | tuple[str, ...] | None, answers: Answers) -> Answers:
    """Adds the request's yes to the hooks of all plugins, or of those that it lists."""
    if isinstance(accepted, tuple):
        return replace(answers, given={f"hooks:{name}": YES for name in accepted})
    return replace(answers, given={"hooks": YES if accepted else NO})


def _one_or_all(results: Sequence[object]) -> object:
    """As on the command line: a list only for several."""
    return results[0] if len(results) == 1 else results


def _resolved(descriptor: Descriptor, catalog: Catalog) -> Descriptor:
    if not isinstance(descriptor.source, Git):
        return descriptor
    return replace(descriptor, source=as_typed(descriptor.source, catalog.config.places.workspace))


async def _quickly(daemon: Daemon, project_id: str, work: Callable[[Catalog], Outcome]) -> Outcome:
    async with daemon.project(project_id) as project:
        return await asyncio.to_thread(work, project.catalog)


async def list_capabilities(daemon: Daemon, project_id: str) -> list[Listing]:
    """The catalog and this project's assignments, as `ferrule capability list --json`."""
    async with daemon.project(project_id) as project:
        return await project.with_shadows(await asyncio.to_thread(project.catalog.listings))


async def list_files(daemon: Daemon, project_id: str) -> list[FileEntry]:
    """Skills and servers from files, and what was imported: `capability list --files --json`."""
    async with daemon.project(project_id) as project:
        return await project.in_files()


async def list_tools(daemon: Daemon, project_id: str, name: str, accept: str) -> object:
    """What a server offers, to choose grants from. If it is enabled, it is started to ask."""
    config = daemon.config_of(project_id)
    return await slowly(daemon, config, accept, lambda it, answers: it.offer(name, answers))


async def inspect(daemon: Daemon, project_id: str, body: Descriptor, accept: str) -> object:
    """Checks a source. It changes nothing and starts no server."""

    async def work(catalog: Catalog, answers: Answers) -> object:
        return _one_or_all(await catalog.inspect(_resolved(body, catalog), answers))

    return await slowly(daemon, daemon.config_of(project_id), accept, work)


async def install(daemon: Daemon, project_id: str, body: Descriptor, accept: str) -> object:
    """Installs all that a descriptor names, or nothing. In a collection, each stands alone.

    A plugin's hooks stay off unless `acceptHooks` is true or lists its id. A name that a file's
    skill or server has is refused, unless `hash` shows that it was inspected, or `replace` is set.
    """

    async def work(catalog: Catalog, answers: Answers) -> object:
        answers = _accepting(body.accept_hooks, answers)
        if body.content_hash or body.replace:
            answers = replace(answers, given={**answers.given, "clash": YES})
        return _one_or_all(await catalog.install(_resolved(body, catalog), answers))

    return await slowly(daemon, daemon.config_of(project_id), accept, work)


async def assign(daemon: Daemon, project_id: str, body: Assign, accept: str) -> object:
    """Assigns a capability to this project, or changes its grants.

    With the `digest` and `granted` that came with its tools, it is refused if they have changed.
    """

    async def work(catalog: Catalog, answers: Answers) -> Outcome:
        return await catalog.assign(body, _accepting(body.accept_hooks, answers))

    return await slowly(daemon, daemon.config_of(project_id), accept, work)


async def remove(daemon: Daemon, project_id: str, body: Remove) -> Outcome:
    """Unassigns a capability, or switches off `PLUGIN:PART`. `uninstall` deletes it too."""
    return await _quickly(
        daemon,
        project_id,
        lambda it: it.remove(
            body.id, uninstall=body.uninstall, everywhere=body.everywhere, layer=body.layer
        ),
    )


async def enable(daemon: Daemon, project_id: str, body: Named) -> Outcome:
    """Enables a capability, for every project that it is assigned to."""
    return await _quickly(daemon, project_id, lambda it: it.set_enabled(body.id, True))


async def disable(daemon: Daemon, project_id: str, body: Named) -> Outcome:
    """Disables a capability in every project."""
    return await _quickly(daemon, project_id, lambda it: it.set_enabled(body.id, False))


async def preview(daemon: Daemon, project_id: str, body: Named, accept: str) -> object:
    """What an update would change."""
    config = daemon.config_of(project_id)
    return await slowly(daemon, config, accept, lambda it, answers: it.changes(body.id, answers))


async def update(daemon: Daemon, project_id: str, body: Update, accept: str) -> object:
    """Updates it here, or `everywhere`. With a preview's `hash`, only to that content."""

    async def work(catalog: Catalog, answers: Answers) -> Outcome:
        answers = _accepting(body.accept_hooks, answers)
        return await catalog.update(body.id, answers, body.hash, everywhere=body.everywhere)

    return await slowly(daemon, daemon.config_of(project_id), accept, work)


async def outdated(daemon: Daemon, project_id: str, accept: str) -> object:
    """Asks the source of each capability of this project, and lists those that have changed."""
    return await slowly(daemon, daemon.config_of(project_id), accept, Catalog.outdated)


_ALL = "/api/projects/{id}/capabilities"
ENDPOINTS = (
    Endpoint("GET", _ALL, list_capabilities, list[Listing]),
    Endpoint("GET", f"{_ALL}/files", list_files, list[FileEntry]),
    slow_endpoint("GET", f"{_ALL}/outdated", outdated, list[Outdated]),
    slow_endpoint("GET", _ALL + "/{name}/tools", list_tools, ServerTools),
    slow_endpoint(
        "POST", f"{_ALL}/inspect", inspect, Inspection | list[Inspection], body=Descriptor
    ),
    slow_endpoint("POST", f"{_ALL}/install", install, Outcome | list[Outcome], body=Descriptor),
    slow_endpoint("POST", f"{_ALL}/assign", assign, Outcome, body=Assign),
    Endpoint("POST", f"{_ALL}/remove", remove, Outcome, Remove),
    Endpoint("POST", f"{_ALL}/enable", enable, Outcome, Named),
    Endpoint("POST", f"{_ALL}/disable", disable, Outcome, Named),
    slow_endpoint("POST", f"{_ALL}/preview", preview, Changes, body=Named),
    slow_endpoint("POST", f"{_ALL}/update", update, Outcome, body=Update),
)
