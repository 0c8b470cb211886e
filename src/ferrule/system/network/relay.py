"""Carries a granted connection to its host, directly or through the user's proxy."""

import asyncio
import base64
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import h11

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.reach import Destination
from ferrule.contracts.text import one_line
from ferrule.system.web import proxy_for, tls_context

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

CONNECT_SECONDS = 15
_CHUNK = 1 << 18
_HOP_BY_HOP = (b"host", b"connection", b"proxy-connection", b"proxy-authorization")


class Proxy:
    """The HTTP proxy that the user's variables name."""

    def __init__(self, url: str, env: Mapping[str, str]) -> None:
        self._parts = parts = urlsplit(url)
        self._env = env
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        basic = b"Basic " + base64.b64encode(login.encode())
        self._login = [(b"Proxy-Authorization", basic)] if parts.username else []

    @classmethod
    def towards(cls, to: Destination, env: Mapping[str, str]) -> "Proxy | None":
        schemes = ("http",) if to.port == 80 else ("https", "http")
        url = next(filter(None, (proxy_for(f"{it}://{to}", env) for it in schemes)), None)
        return cls(url, env) if url else None

    async def carry(self, child: Streams, to: Destination) -> None:
        reader, writer = proxy = await self._open()
        try:
            headers = [(b"Host", str(to).encode()), *self._login]
            request = h11.Request(method="CONNECT", target=str(to), headers=headers)
            writer.write(h11.Connection(h11.CLIENT).send(request))
            async with asyncio.timeout(CONNECT_SECONDS):
                head = await reader.readuntil(b"\r\n\r\n")
            status = head.decode("latin-1").partition("\r")[0].partition(" ")[2]
            if status.startswith("2"):
                return await _both_ways(child, proxy)
        except (EOFError, asyncio.LimitOverrunError):
            status = "with no HTTP"
        finally:
            writer.close()
        # Most proxies tunnel only to port 443, and take plain HTTP in a form of its own.
        if to.port == 443 or status.startswith("407") or not await self._forward(child, to):
            raise OSError(f"the proxy answered {one_line(status, 80)}")
        return None

    async def _forward(self, child: Streams, to: Destination) -> bool:
        """Passes on one HTTP request. A second one on the connection could name another host."""
        incoming, outgoing = h11.Connection(h11.SERVER), h11.Connection(h11.CLIENT)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                request = await _next_event(incoming, child[0])
        except (h11.ProtocolError, TimeoutError):
            return False
        if not (isinstance(request, h11.Request) and request.target.startswith(b"/")):
            return False
        host = str(to).removesuffix(":80").encode()
        headers = [it for it in request.headers.raw_items() if it[0].lower() not in _HOP_BY_HOP]
        headers += [(b"Host", host), (b"Connection", b"close"), *self._login]
        target = b"http://" + host + request.target
        event: object = h11.Request(method=request.method, target=target, headers=headers)
        reader, writer = await self._open()
        reply = asyncio.create_task(_one_way(reader, child[1]))
        try:
            with suppress(h11.ProtocolError):
                while isinstance(event, h11.Request | h11.Data | h11.EndOfMessage):
                    writer.write(outgoing.send(event) or b"")
                    await writer.drain()
                    is_last = isinstance(event, h11.EndOfMessage)
                    event = await (reply if is_last else _next_event(incoming, child[0]))
        finally:
            reply.cancel()
            writer.close()
        return True

    async def _open(self) -> Streams:
        parts = self._parts
        try:
            if parts.scheme not in ("http", "https"):
                raise ValueError("give it as http://HOST:PORT")
            tls = tls_context(self._env) if parts.scheme == "https" else None
            async with asyncio.timeout(CONNECT_SECONDS):
                port = parts.port or (443 if tls else 80)
                return await asyncio.open_connection(parts.hostname, port, ssl=tls)
        except (OSError, ValueError, FerruleError) as error:
            raise OSError(f"the proxy cannot be used ({str(error) or 'no answer'})") from None


async def carry_directly(child: Streams, addresses: Sequence[str], port: int) -> None:
    """To the first of these addresses that answers. Raises `OSError` if none does."""
    for address in addresses:
        try:
            async with asyncio.timeout(max(CONNECT_SECONDS / len(addresses), 3)):
                host = await asyncio.open_connection(address, port)
        except OSError:
            if address == addresses[-1]:
                raise
        else:
            return await _both_ways(child, host)
    return None


def reset(writer: asyncio.StreamWriter) -> None:
    """Ends a connection so that its other side sees an error, and not an orderly end."""
    with suppress(OSError):
        at_once = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, at_once)
    writer.transport.abort()


async def _both_ways(child: Streams, host: Streams) -> None:
    try:
        await asyncio.gather(_one_way(child[0], host[1]), _one_way(host[0], child[1]))
    finally:
        host[1].close()


async def _one_way(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
        writer.write_eof() if writer.can_write_eof() else writer.close()
    except OSError:
        reset(writer)


async def _next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(_CHUNK))
    return event
