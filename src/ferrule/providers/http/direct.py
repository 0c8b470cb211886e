"""HTTP and HTTPS without a proxy.

Importing httpx2 takes longer than all the rest of a turn. Its parser, h11, takes a tenth of that.
"""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from urllib.parse import SplitResult, urlsplit

import h11

from ferrule.providers.http.transport import CONNECT_SECONDS, Dropped, Response, Unreachable


class _Closed(Dropped):
    pass


class _Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._state = h11.Connection(h11.CLIENT)

    async def ask(self, head: h11.Request, body: bytes, idle: float) -> h11.Response:
        events = (head, h11.Data(body), h11.EndOfMessage())
        self._writer.write(b"".join(self._state.send(event) or b"" for event in events))
        while not isinstance(event := await self._next(idle), h11.Response):
            if isinstance(event, h11.ConnectionClosed):
                raise _Closed("the connection closed")
        return event

    async def chunks(self, idle: float) -> AsyncIterator[bytes]:
        while isinstance(event := await self._next(idle), h11.Data):
            yield bytes(event.data)

    async def _next(self, idle: float) -> object:
        try:
            while (event := self._state.next_event()) is h11.NEED_DATA:
                async with asyncio.timeout(idle):
                    self._state.receive_data(await self._reader.read(1 << 16))
        except TimeoutError:
            raise Dropped(f"nothing came for {idle:g} s") from None
        except (OSError, h11.RemoteProtocolError):
            raise _Closed("the connection closed before the reply was whole") from None
        return event

    def recycle(self) -> bool:
        done = self._state.our_state is self._state.their_state is h11.DONE
        if done:
            self._state.start_next_cycle()
        return done

    def close(self) -> None:
        self._writer.transport.abort()


class H11Transport:
    """Keeps connections to one server open between requests."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._idle: list[_Connection] = []

    @asynccontextmanager
    async def request(
        self, url: str, headers: Mapping[str, str], body: bytes | None, idle: float
    ) -> AsyncIterator[Response]:
        parts = urlsplit(url)
        fields = [("host", parts.netloc), *headers.items()]
        if body is not None:
            fields.append(("content-length", str(len(body))))
        target = f"{parts.path}?{parts.query}" if parts.query else parts.path
        head = h11.Request(method="GET" if body is None else "POST", target=target, headers=fields)
        connection, answer = await self._ask(parts, head, body or b"", idle)
        try:
            received = {name.decode(): value.decode("latin-1") for name, value in answer.headers}
            yield Response(answer.status_code, received, connection.chunks(idle))
        finally:
            if connection.recycle():
                self._idle.append(connection)
            else:
                connection.close()

    async def _ask(
        self, parts: SplitResult, head: h11.Request, body: bytes, idle: float
    ) -> tuple[_Connection, h11.Response]:
        while True:
            kept = bool(self._idle)
            connection = self._idle.pop() if kept else await self._connect(parts)
            try:
                return connection, await connection.ask(head, body, idle)
            except BaseException as error:
                connection.close()
                # Servers close kept connections unannounced, llama.cpp after every stream.
                if not (kept and isinstance(error, _Closed)):
                    raise

    async def _connect(self, parts: SplitResult) -> _Connection:
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                streams = await asyncio.open_connection(
                    parts.hostname,
                    parts.port or (443 if self._tls else 80),
                    ssl=self._tls,
                    # Some networks give an IPv6 address that leads nowhere.
                    happy_eyeballs_delay=0.25,
                )
                return _Connection(*streams)
        except TimeoutError:
            raise Unreachable(f"no answer in {CONNECT_SECONDS} s") from None
        except UnicodeError:
            raise Unreachable("not a valid host name") from None
        except ssl.SSLCertVerificationError as error:
            advice = "For a private CA, set SSL_CERT_FILE"
            raise Unreachable(f"its certificate is not trusted ({error}). {advice}") from None
        except ssl.SSLError as error:
            raise Unreachable(f"TLS failed ({error}). The address may need http://") from None
        except OSError as error:
            known = error.errno and error.errno > 0
            cause = os.strerror(error.errno or 0) if known else error.strerror
            raise Unreachable((cause or "connection refused").lower()) from None

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()
