"""One running child with its process group and pipes."""

import asyncio
import os
import signal
import subprocess
import threading
from contextlib import suppress
from typing import IO, Any

from ferrule.system.processes.guardian import guardian

GRACE = 0.5
"""Seconds between TERM and KILL."""

_SETTLE = 0.05
_LEFT_OVER_GRACE = 0.2
_BUFFER = 1 << 20


class _Output(asyncio.StreamReaderProtocol):
    def __init__(self, pipe: IO[bytes]) -> None:
        self.pipe = pipe
        self.reader = asyncio.StreamReader(_BUFFER)
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.transport: asyncio.ReadTransport | None = None
        super().__init__(self.reader)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self.closed.set_result(None)

    def close(self) -> None:
        """Keeps what is still in the pipe, though somebody may hold its other end for ever."""
        if self.transport and not self.transport.is_closing():
            with suppress(BlockingIOError):
                self.reader.feed_data(os.read(self.pipe.fileno(), _BUFFER))
            self.transport.close()


class Child:
    """When the child exits, the rest of its group is ended and its streams reach end of file.

    Read the streams with `read(n)`: `readline` raises on long lines.
    """

    stdin: asyncio.StreamWriter

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._loop = asyncio.get_running_loop()
        self._outputs = [_Output(pipe) for pipe in (process.stdout, process.stderr) if pipe]
        self._exited: asyncio.Future[int] = self._loop.create_future()
        self._stop: asyncio.Future[None] = self._loop.create_future()
        self._connected = asyncio.Event()
        self.pid = process.pid
        self.stdout = self._outputs[0].reader
        self.stderr = self._outputs[-1].reader
        """The same stream as `stdout` if they were merged."""
        self.left_over = False
        """It exited while other processes of its group still held its output."""
        guardian.watch(self.pid)
        threading.Thread(target=self._reap, daemon=True).start()
        self.gone = self._loop.create_task(self._supervise())
        """Done once the whole group has been ended."""

    @property
    def returncode(self) -> int | None:
        return self._exited.result() if self._exited.done() else None

    async def started(self) -> None:
        await self._connected.wait()
        if self.gone.done():
            self.gone.result()

    async def wait(self) -> int:
        """Waits for the child's own exit, whoever holds its pipes. A signal gives 128 + n."""
        return await asyncio.shield(self._exited)

    def stop(self) -> None:
        """Begins to end the group: TERM, then KILL."""
        if not self._stop.done():
            self._stop.set_result(None)

    async def end(self) -> None:
        """Ends the group and waits for that. It goes on even if the caller is cancelled."""
        self.stop()
        await asyncio.shield(self.gone)

    def _reap(self) -> None:
        status = self._process.wait()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(
                self._exited.set_result, 128 - status if status < 0 else status
            )

    async def _connect(self) -> None:
        for output in self._outputs:
            output.transport, _ = await self._loop.connect_read_pipe(
                lambda output=output: output,  # type: ignore[misc]
                output.pipe,
            )
        transport, protocol = await self._loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), self._process.stdin
        )
        self.stdin = asyncio.StreamWriter(transport, protocol, None, self._loop)

    async def _supervise(self) -> None:
        try:
            await self._connect()
            # The guardian knows the group by now, so the spawner's gate may open.
            self.stdin.write(b"\n")
            self._connected.set()
            either: list[asyncio.Future[Any]] = [self._exited, self._stop]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            on_its_own = self._exited.done()
            if on_its_own:
                self.left_over = not await self._quiet(_SETTLE)
            self._signal(signal.SIGTERM)
            await self._quiet(_LEFT_OVER_GRACE if on_its_own else GRACE)
        finally:
            self._signal(signal.SIGKILL)
            guardian.release(self.pid)
            self._close_pipes()
            self._connected.set()
        await asyncio.wait([self._exited], timeout=GRACE)

    async def _quiet(self, seconds: float) -> bool:
        """Waits until the child has exited and nobody holds its output any more."""
        awaited: list[asyncio.Future[Any]] = [self._exited, *(it.closed for it in self._outputs)]
        return not (await asyncio.wait(awaited, timeout=seconds))[1]

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _close_pipes(self) -> None:
        for output in self._outputs:
            output.close()
        if self._connected.is_set():
            transport = self.stdin.transport
            if not transport.is_closing() or transport.get_write_buffer_size():
                transport.abort()
