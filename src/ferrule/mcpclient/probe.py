"""Middleware that finds a stdio server's era without a long wait."""

import asyncio
from typing import Any

from mcp.shared.exceptions import MCPError
from mcp_types import REQUEST_TIMEOUT, UNSUPPORTED_PROTOCOL_VERSION

PROBE_SECONDS = 1.0


class BriefProbe:
    """An older server may never answer `server/discover`, so `initialize` follows it soon.

    A newer one may only be slow to start. Its late answer then sends the SDK back to probing.
    """

    def __init__(self) -> None:
        self._probe: asyncio.Future[Any] | None = None

    async def __call__(self, message: Any, call_next: Any) -> Any:
        if message.method == "server/discover" and self._probe is None:
            self._probe = _begin(call_next(message))
            if (await asyncio.wait([self._probe], timeout=PROBE_SECONDS))[1]:
                raise MCPError(REQUEST_TIMEOUT, "server/discover got no answer")
            return self._probe.result()
        if message.method == "initialize" and self._probe and not self._probe.done():
            return await self._race(self._probe, _begin(call_next(message)))
        return await call_next(message)

    async def _race(self, probe: "asyncio.Future[Any]", handshake: "asyncio.Future[Any]") -> Any:
        try:
            await asyncio.wait([probe, handshake], return_when=asyncio.FIRST_COMPLETED)
            if _succeeded(probe) and (offered := probe.result().get("supportedVersions")):
                await asyncio.wait([handshake], timeout=PROBE_SECONDS)
                if not _succeeded(handshake):
                    data = {"supported": offered, "requested": ""}
                    raise MCPError(UNSUPPORTED_PROTOCOL_VERSION, "initialize was refused", data)
            return await handshake
        finally:
            probe.cancel()
            handshake.cancel()


def _begin(request: Any) -> "asyncio.Future[Any]":
    future: asyncio.Future[Any] = asyncio.ensure_future(request)
    future.add_done_callback(_succeeded)  # Marks a failure as seen.
    return future


def _succeeded(future: "asyncio.Future[Any]") -> bool:
    return future.done() and not future.cancelled() and future.exception() is None
