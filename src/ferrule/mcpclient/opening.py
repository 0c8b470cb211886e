"""The way to a connection. Only taking it imports the protocol."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ferrule.config.key_store import KeyStore
from ferrule.mcpclient.entry import ServerEntry
from ferrule.mcpclient.listener import Listener

if TYPE_CHECKING:
    from ferrule.config import Config
    from ferrule.mcpclient.connection import Connection
    from ferrule.mcpclient.sandbox import ServerSandbox
    from ferrule.system.spawner import Spawner


async def open_connection(
    name: str,
    entry: ServerEntry,
    config: "Config",
    spawner: "Spawner",
    listener: Listener | None = None,
    revision: str = "",
    sandbox: "ServerSandbox | None" = None,
) -> "Connection":
    """Connects and lists within the entry's deadline, or raises `ServerError`.

    `revision` is the one that the server spoke last time, which saves a probe.
    """
    if entry.type != "stdio":  # The HTTP client's import would freeze the interface.
        await asyncio.to_thread(importlib.import_module, "ferrule.mcpclient.streams")
    from ferrule.mcpclient.connection import Connection

    connection = Connection(name, entry, config, spawner, listener or Listener(), sandbox)
    await connection.open(revision)
    return connection


@asynccontextmanager
async def connect(
    name: str,
    entry: ServerEntry,
    config: "Config",
    spawner: "Spawner",
    listener: Listener | None = None,
    sandbox: "ServerSandbox | None" = None,
) -> AsyncIterator["Connection"]:
    """One connection for the length of a block.

    It checks no approval, so the user must have agreed to the entry, and to the keys that it names.
    """
    store = KeyStore(config.places, (listener := listener or Listener()).warn)
    listener = replace(listener, keys=listener.keys or partial(store.values, spawner=spawner))
    connection = await open_connection(name, entry, config, spawner, listener, "", sandbox)
    try:
        yield connection
    finally:
        await connection.aclose()
