"""A private CA, and a relay that puts TLS or a proxy in front of a loopback server."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

HOST = "model.test"
"""Only the relay, as a proxy, knows where this is."""


def private_ca(folder):
    """Gives the CA's file, and a server's context with a certificate that the CA has signed."""

    def issue(name, *options):
        files = ("-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN={name}")
        new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        subprocess.run(
            [*new.split(), *files, *options], cwd=folder, check=True, capture_output=True
        )

    issue("ca", "-addext", "keyUsage=keyCertSign")
    names = ("-addext", f"subjectAltName=IP:127.0.0.1,DNS:{HOST}")
    issue(
        "server",
        "-CA",
        "ca.pem",
        "-CAkey",
        "ca.key",
        "-addext",
        "basicConstraints=CA:FALSE",
        *names,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return str(folder / "ca.pem"), context


@asynccontextmanager
async def relay(url, *, tls=None, tunnel=None):
    """Gives its own address, and the CONNECT requests that it gets.

    With `tls` it is reached by TLS. With `tunnel` it is a proxy, and that is the TLS inside.
    """
    asked, writers = [], []

    async def serve(reader, writer):
        writers.append(writer)
        with suppress(OSError, EOFError):
            if tunnel:
                asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await writer.start_tls(tunnel)
            answers, upstream = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
            writers.append(upstream)
            await asyncio.gather(_copy(reader, upstream), _copy(answers, writer))

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    try:
        yield (
            f"{'https' if tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}",
            asked,
        )
    finally:
        server.close()
        for writer in writers:
            writer.transport.abort()
        await asyncio.sleep(0.01)


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
    writer.close()
