"""The way to a connection, and what its user must know, without the SDK."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from msgspec import Struct

from ferrule.contracts.errors import ToolError
from ferrule.contracts.events import Question
from ferrule.contracts.operations import Answer
from ferrule.mcpclient.entry import ServerEntry

if TYPE_CHECKING:
    from ferrule.config import Config
    from ferrule.mcpclient.connection import Connection
    from ferrule.system.spawner import Spawner


class ServerError(ToolError):
    """A server cannot be used, or failed a request. The text names it, and the cause."""


class SessionLost(ServerError):
    """The server has forgotten us and refused the request unread, so it may be sent again."""


def _ignore(*_: object) -> None:
    return None


async def _nobody(_: Question) -> Answer | None:
    return None


class Listener(Struct, frozen=True, kw_only=True):
    """Who hears from a connection."""

    warn: Callable[[str], None] = _ignore
    ask: Callable[[Question], Awaitable[Answer | None]] = _nobody
    changed: Callable[[], None] = _ignore
    """The server's lists have changed, or the connection has ended."""
    open_url: Callable[[str], Awaitable[bool]] | None = None
    """Sends the user to a login page, unless they decline. Without it, there is no login."""


async def open_connection(
    name: str,
    entry: ServerEntry,
    config: "Config",
    spawner: "Spawner",
    listener: Listener | None = None,
    revision: str = "",
) -> "Connection":
    """Connects and lists within the entry's deadline, or raises `ServerError`.

    `revision` is the one that the server spoke last time, which saves a probe.
    """
    for module in ("connection",) if entry.type == "stdio" else ("connection", "remote"):
        await asyncio.to_thread(importlib.import_module, f"ferrule.mcpclient.{module}")
    from ferrule.mcpclient.connection import Connection

    connection = Connection(name, entry, config, spawner, listener or Listener())
    await connection.open(revision)
    return connection


@asynccontextmanager
async def connect(
    name: str,
    entry: ServerEntry,
    config: "Config",
    spawner: "Spawner",
    listener: Listener | None = None,
) -> AsyncIterator["Connection"]:
    """One connection for the length of a block. It checks no approval."""
    connection = await open_connection(name, entry, config, spawner, listener)
    try:
        yield connection
    finally:
        await connection.aclose()
