"""A session's events over a WebSocket, for browsers.

A browser has six HTTP connections for all its tabs, and an event stream would keep one.
"""

import asyncio
from contextlib import aclosing, suppress

from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from ferrule.contracts.errors import FerruleError
from ferrule.server.daemon import Daemon
from ferrule.server.wire import encode, failure_of, read_event_id, status_of, until_one_ends

PROTOCOL = "ferrule"
_OWN_CODES = 4000
"""A failure closes the socket with this plus its HTTP status."""


def events_socket(daemon: Daemon) -> WebSocketRoute:
    async def handle(socket: WebSocket) -> None:
        async def hang_up() -> None:
            while (await socket.receive())["type"] != "websocket.disconnect":
                pass

        await socket.accept(PROTOCOL if PROTOCOL in socket.scope["subprotocols"] else None)
        with suppress(WebSocketDisconnect):
            await until_one_ends(_send_events(daemon, socket), hang_up())

    return WebSocketRoute("/api/sessions/{id}/events", handle)


async def _send_events(daemon: Daemon, socket: WebSocket) -> None:
    try:
        after = read_event_id("after", socket.query_params.get("after", ""))
        # A tab that closes meanwhile must not leave the session half resumed.
        session = await asyncio.shield(daemon.session(socket.path_params["id"]))
    except (FerruleError, OSError) as error:
        await socket.send_text(encode(failure_of(error)).decode())
        await socket.close(_OWN_CODES + status_of(error))
        return
    async with aclosing(daemon.watch(session, after)) as events:
        async for event in events:
            await socket.send_text(encode(event).decode())
            # A long replay never has to wait, and must not keep the loop to itself.
            await asyncio.sleep(0)
    await socket.close()
