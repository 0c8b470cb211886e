"""A server as a guarded child process, which gets and gives one message on each line."""

import asyncio
import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import msgspec

from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.mcpclient.entry import ServerEntry
from ferrule.mcpclient.framing import Framer
from ferrule.mcpclient.limits import MAX_MESSAGE_BYTES, MessageTooLarge
from ferrule.mcpclient.log import ServerLog
from ferrule.mcpclient.peer import Disconnected, Peer
from ferrule.system.spawner import Access, Child, Spawner

_CHUNK = 1 << 18
_PAUSE_SECONDS = 0.02
_GOODBYE_SECONDS = 0.3


class StdioTransport:
    def __init__(
        self, entry: ServerEntry, places: Places, spawner: Spawner, log: ServerLog
    ) -> None:
        self._entry = entry
        self._places = places
        self._spawner = spawner
        self._log = log
        self._child: Child | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._confined = False
        self._peer: Peer

    async def open(self, peer: Peer) -> None:
        self._peer = peer
        self._child = child = await self._start()
        self._tasks.append(asyncio.create_task(_copy(child.stderr, self._log)))
        self._tasks.append(asyncio.create_task(self._receive(child)))

    def send(self, message: Json) -> None:
        assert self._child
        pipe = self._child.stdin.transport
        if pipe.get_write_buffer_size() > MAX_MESSAGE_BYTES:
            self._peer.close(Disconnected("it has stopped reading its input."))
        elif not pipe.is_closing():  # If it is, the reading side is about to say why.
            pipe.write(msgspec.json.encode(message) + b"\n")

    async def aclose(self) -> None:
        if child := self._child:
            try:
                child.stdin.close()
                await asyncio.wait([child.gone], timeout=_GOODBYE_SECONDS)
            finally:
                for task in self._tasks:
                    task.cancel()
                await child.end()

    async def _start(self) -> Child:
        entry, places = self._entry, self._places
        cwd = places.resolve(entry.cwd)
        if not cwd.is_dir():
            raise FerruleError("its cwd is not a folder.")
        argv = [
            str(places.resolve(word)) if word.startswith("~/") else word
            for word in (entry.command, *entry.args)
        ]
        wanted = (
            _names_file(argv, cwd, places.workspace) if entry.sandbox is None else entry.sandbox
        )
        self._confined = wanted and self._spawner.confines()
        # The server's project may lie above the folder that the session was started in.
        access = Access(read=(places.workspace,)) if wanted else None
        return await self._spawner.spawn(
            argv, access=access, env=entry.env, minimal_env=True, cwd=cwd
        )

    async def _receive(self, child: Child) -> None:
        try:
            await read_messages(child.stdout, self._peer.receive, self._log.line)
        except MessageTooLarge as error:
            return self._peer.close(Disconnected(str(error)))
        await asyncio.wait([child.gone], timeout=1)
        await asyncio.wait(self._tasks[:1], timeout=0.1)
        return self._peer.close(Disconnected(self._why_it_ended(child)))

    def _why_it_ended(self, child: Child) -> str:
        code, words = child.returncode, self._log.last_words()
        text = "it closed its output" if code is None else f"it exited with status {code}"
        text += f": {words.rstrip('.')}." if words else "."
        if self._confined:
            text += ' It ran in the sandbox, which "sandbox": false turns off.'
        return text


async def read_messages(
    stream: asyncio.StreamReader, receive: Callable[[Json], None], noise: Callable[[str], None]
) -> None:
    """Passes on each message until the stream ends. May raise `MessageTooLarge`."""
    framer, data, paused = Framer(noise), b"start", False
    while data:
        try:
            patience = _PAUSE_SECONDS if framer.may_hold_message and not paused else None
            async with asyncio.timeout(patience):
                data = await stream.read(_CHUNK)
            found, paused = framer.feed(data) if data else framer.end(), False
        except TimeoutError:
            found, paused = framer.pause(), True
        while found:  # Emptied, so that a large message is not held until the next one.
            receive(found.pop(0))
        await asyncio.sleep(0)  # `read` does not yield while its buffer has data.


def _names_file(argv: list[str], cwd: Path, workspace: Path) -> bool:
    """Whether the command runs something of the workspace's, which the model could edit."""
    words = [part.strip("'\";") for word in argv for part in (word, *word.split())]
    names = [word.rpartition("=")[2] for word in words]
    for flag, module in pairwise(words):
        if flag == "-m":
            names += [module.replace(".", "/") + end for end in (".py", "/__main__.py")]
    paths = [os.path.normpath(cwd / name) for name in names]
    return any(
        os.path.isfile(path) and Path(form).is_relative_to(workspace)  # noqa: PTH113
        for path in paths
        for form in (path, os.path.realpath(path))
    )


async def _copy(stream: asyncio.StreamReader, log: ServerLog) -> None:
    while data := await stream.read(_CHUNK):
        log.write(data)
        await asyncio.sleep(0)
