"""The daemon's life: listen, serve and fire jobs until a signal comes, then close everything."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from ferrule.app import Host, Project
from ferrule.app.jobs import fire_registered_jobs
from ferrule.contracts.errors import FerruleError
from ferrule.server.address import LOOPBACK, ListenAddress, keep_address
from ferrule.server.application import application
from ferrule.server.daemon import Daemon

_SWEEP_SECONDS = 5
_GRACE_SECONDS = 2


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again as it ends, before the sessions are closed."""
        yield


async def serve(own: Project, port: int, announce: Callable[[ListenAddress], None]) -> None:
    async with Host() as host:
        daemon = Daemon(host, own)
        claim = daemon.registry.claim_daemon()
        try:
            with _listen(port) as listener:
                address = keep_address(own.config.places.state, listener.getsockname()[1], own.warn)
                stop = _on_signal()
                announce(address)
                await _run(daemon, address, listener, stop)
        finally:
            os.close(claim)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port), backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise FerruleError(f"Cannot listen on port {port}: {cause}. Try another --port.") from None
    # Connections inherit it. Without it, an answer's body waits 40 ms behind its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _on_signal() -> asyncio.Event:
    stop = asyncio.Event()

    def handle(number: int) -> None:
        if stop.is_set():
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, handle, number)
    return stop


async def _run(
    daemon: Daemon, address: ListenAddress, listener: socket.socket, stop: asyncio.Event
) -> None:
    # An access log would hold the token, which the first request has in its address.
    options = uvicorn.Config(
        application(daemon, address),
        http="h11",
        ws="auto",
        ws_max_size=1024,
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = _Server(options)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(server.serve([listener]))
        host = daemon.host
        jobs = fire_registered_jobs(
            host.open_unattended, host.clock, daemon.config, daemon.own.warn
        )
        chores = [tasks.create_task(jobs), tasks.create_task(_sweep(daemon))]
        await stop.wait()
        # Requests that have to be cut short now are no faults.
        logging.getLogger("uvicorn.error").disabled = True
        server.should_exit = True
        for chore in chores:
            chore.cancel()
        await asyncio.wait(chores)
        await daemon.close_gateways(every=True)
        # This ends each event stream, after it has carried its turn's end.
        await asyncio.gather(*(session.close() for session in list(daemon.host.sessions.values())))


async def _sweep(daemon: Daemon) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        try:
            await asyncio.shield(daemon.close_unwatched())
            await asyncio.shield(daemon.close_unregistered())
            await asyncio.shield(daemon.close_gateways())
        except (FerruleError, OSError) as error:
            daemon.own.warn(f"An idle session did not close cleanly: {error}")
        except Exception as error:
            daemon.report_bug(error)
