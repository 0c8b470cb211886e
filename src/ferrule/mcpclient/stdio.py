"""A server as a guarded child process, which gets and gives one message on each line."""

import asyncio
import re
import resource
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from ferrule.config.places import Places
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.mcpclient.entry import ServerEntry
from ferrule.mcpclient.framing import Framer
from ferrule.mcpclient.launch import SANDBOX_HINT, access_for
from ferrule.mcpclient.limits import MAX_MESSAGE_BYTES, MessageTooLarge
from ferrule.mcpclient.log import ServerLog
from ferrule.mcpclient.peer import Disconnected, Peer
from ferrule.system.processes.environment import for_server
from ferrule.system.spawner import Access, Child, Spawner

if TYPE_CHECKING:
    from ferrule.mcpclient.sandbox import ServerSandbox

_CHUNK = 1 << 18
_PAUSE_SECONDS = 0.02
_GOODBYE_SECONDS = 0.3
_OPEN_FILES = 10_240
"""The most that macOS allows."""


class StdioTransport:
    def __init__(
        self,
        entry: ServerEntry,
        places: Places,
        spawner: Spawner,
        log: ServerLog,
        sandbox: "ServerSandbox | None",
    ) -> None:
        self._sandbox = sandbox
        self._entry = entry
        self._places = places
        self._spawner = spawner
        self._log = log
        self._child: Child | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._hint = ""
        self._withheld: set[str] = set()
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
        own, sandbox = {"CLAUDE_PROJECT_DIR": str(places.workspace)}, self._sandbox
        if sandbox and not sandbox.reach.unconfined:
            access: Access | None = await sandbox.access(argv, cwd)
            own["HOME"], hint = str(sandbox.home), _reach_hint()
            if cwd == places.home:  # It cannot see that one.
                cwd = sandbox.home
        else:
            access = access_for(entry, argv, cwd, places) if entry.sandbox or not sandbox else None
            hint = SANDBOX_HINT
        self._hint = hint if access and self._spawner.confines() else ""
        env = for_server(self._spawner.env, confined=access is not None) | own | entry.env
        self._withheld = self._spawner.env.keys() - env.keys()
        _allow_many_files()
        return await self._spawner.spawn(argv, access=access, env=env, minimal_env=True, cwd=cwd)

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
        named = set(re.findall(r"\b[A-Z]\w*_\w+", "\n".join(self._log.last_lines())))
        if name := min(named & self._withheld, default=""):
            line = f'"env": {{"{name}": "${{{name}}}"}}'
            text += f" {name} is set, but a server gets it only if its entry has {line}."
        refused = self._sandbox.gate.report() if self._sandbox else ""
        return f"{text} {refused}" if refused else text + self._hint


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


def _reach_hint() -> str:
    on_a_page = " It ran confined. Change reach widens that, as does `reach` in its entry."
    return advice(
        " It ran confined. --allow-read, --allow-write and --allow-host widen its reach, and "
        "--unconfined lifts it.",
        web=on_a_page,
        terminal=on_a_page,
    )


def _allow_many_files() -> None:
    """Each server takes three descriptors, and macOS starts a program with room for 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def _copy(stream: asyncio.StreamReader, log: ServerLog) -> None:
    while data := await stream.read(_CHUNK):
        log.write(data)
        await asyncio.sleep(0)
