"""A server as a guarded child process, behind the two streams that the SDK wants."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.mcpclient.entry import ServerEntry
from ferrule.mcpclient.framing import Framer
from ferrule.mcpclient.limits import MessageTooLarge
from ferrule.mcpclient.log import ServerLog
from ferrule.system.spawner import Access, Child, Spawner

_CHUNK = 1 << 18
_PAUSE_SECONDS = 0.02
_GOODBYE_SECONDS = 0.3


@asynccontextmanager
async def stdio(
    entry: ServerEntry,
    places: Places,
    spawner: Spawner,
    log: ServerLog,
    ended: Callable[[str], None],
) -> AsyncIterator[Any]:
    """`ended` hears why the server's output has stopped, before the SDK sees that it has."""
    cwd = places.resolve(entry.cwd)
    if not cwd.is_dir():
        raise FerruleError("its cwd is not a folder.")
    argv = [
        str(places.resolve(word)) if word.startswith("~/") else word
        for word in (entry.command, *entry.args)
    ]
    confined = _names_file(argv, cwd, places.workspace) if entry.sandbox is None else entry.sandbox
    # The server's project may lie above the folder that the session was started in.
    access = Access(read=(places.workspace,)) if confined else None
    child = await spawner.spawn(argv, access=access, env=entry.env, minimal_env=True, cwd=cwd)
    incoming, read = anyio.create_memory_object_stream[SessionMessage]()
    write, outgoing = anyio.create_memory_object_stream[SessionMessage](64)
    complaints = asyncio.create_task(_copy(child.stderr, log))

    async def receive() -> None:
        with incoming, suppress(anyio.BrokenResourceError):
            try:
                await _receive(child.stdout, incoming, log)
            except MessageTooLarge as error:
                return ended(str(error))
            await asyncio.wait([child.gone], timeout=1)
            await asyncio.wait([complaints], timeout=0.1)
            ended(_obituary(child, log, confined and spawner.confines()))
        return None

    tasks = [
        complaints,
        asyncio.create_task(receive()),
        asyncio.create_task(_send(outgoing, child)),
    ]
    try:
        with read, write:
            yield read, write
    finally:
        try:
            child.stdin.close()
            await asyncio.wait([child.gone], timeout=_GOODBYE_SECONDS)
        finally:
            for task in tasks:
                task.cancel()
            await child.end()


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


def _obituary(child: Child, log: ServerLog, confined: bool) -> str:
    code, words = child.returncode, log.last_words()
    text = "it closed its output" if code is None else f"it exited with status {code}"
    text += f": {words.rstrip('.')}." if words else "."
    return text + (' It ran in the sandbox, which "sandbox": false turns off.' if confined else "")


async def _copy(stream: asyncio.StreamReader, log: ServerLog) -> None:
    while data := await stream.read(_CHUNK):
        log.write(data)
        await asyncio.sleep(0)  # `read` does not yield while its buffer has data.


async def _receive(
    stream: asyncio.StreamReader, incoming: ObjectSendStream[SessionMessage], log: ServerLog
) -> None:
    framer, data, paused = Framer(log.line), b"start", False
    while data:
        try:
            patience = _PAUSE_SECONDS if framer.may_hold_message and not paused else None
            async with asyncio.timeout(patience):
                data = await stream.read(_CHUNK)
            found, paused = framer.feed(data) if data else framer.end(), False
        except TimeoutError:
            found, paused = framer.pause(), True
        for raw in found:
            if message := _checked(raw, log):
                await incoming.send(message)
        await asyncio.sleep(0)


def _checked(raw: Json, log: ServerLog) -> SessionMessage | None:
    """A malformed reply fails its request at once, where dropping it would leave that waiting."""
    try:
        return SessionMessage(jsonrpc_message_adapter.validate_python(raw, by_name=False))
    except ValueError:
        log.line(f"Not valid JSON-RPC: {str(raw)[:1_000]}")
    if "method" in raw or type(raw.get("id")) not in (int, str):
        return None
    error = ErrorData(code=PARSE_ERROR, message="the reply was not valid JSON-RPC")
    return SessionMessage(JSONRPCError(jsonrpc="2.0", id=raw["id"], error=error))


async def _send(outgoing: ObjectReceiveStream[SessionMessage], child: Child) -> None:
    async with outgoing:
        async for item in outgoing:
            line = item.message.model_dump_json(by_alias=True, exclude_unset=True)
            # If the pipe is broken, the reading side is about to say why.
            with suppress(OSError):
                child.stdin.write(line.encode() + b"\n")
                await child.stdin.drain()
