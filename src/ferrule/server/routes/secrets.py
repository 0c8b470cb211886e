"""Stored keys. They belong to the user, and no route gives a value back."""

import asyncio

from ferrule.app.keys import KeyRow, keys_of, store_of
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Body, Endpoint


class NewKey(Body, frozen=True):
    """It has either a `value`, or a `command` that prints one."""

    name: str
    value: str = ""
    command: str = ""


async def list_keys(daemon: Daemon, project_id: str) -> list[KeyRow]:
    """The stored keys and this project's missing ones, as `ferrule secret list --json`."""
    async with daemon.project(project_id) as project:
        return await asyncio.to_thread(keys_of, project)


async def store_key(daemon: Daemon, project_id: str, body: NewKey) -> list[KeyRow]:
    """Stores a key for all projects, in place of any of that name, and gives the list."""
    async with daemon.project(project_id) as project:
        await asyncio.to_thread(
            store_of(project).set, body.name, value=body.value, command=body.command
        )
        return await asyncio.to_thread(keys_of, project)


async def remove_key(daemon: Daemon, project_id: str, name: str) -> list[KeyRow]:
    """Forgets a key, and gives the list."""
    async with daemon.project(project_id) as project:
        await asyncio.to_thread(store_of(project).remove, name)
        return await asyncio.to_thread(keys_of, project)


_ROOT = "/api/projects/{id}/secrets"

ENDPOINTS = (
    Endpoint("GET", _ROOT, list_keys, list[KeyRow]),
    Endpoint("POST", _ROOT, store_key, list[KeyRow], NewKey),
    Endpoint("POST", f"{_ROOT}/{{name}}/remove", remove_key, list[KeyRow]),
)
