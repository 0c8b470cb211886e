"""`ferrule mcp serve`: one conversation over stdin and stdout, until either ends."""

import asyncio
import os
import signal
import stat
import sys
from contextlib import suppress

import msgspec

from ferrule.app import Project
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import all_encodable
from ferrule.gateway.conversation import Conversation
from ferrule.gateway.gateway import Gateway
from ferrule.gateway.tools import Listing
from ferrule.mcpclient.limits import MessageTooLarge
from ferrule.mcpclient.peer import Disconnected, Peer
from ferrule.mcpclient.stdio import read_messages

_GOODBYE_SECONDS = 1.5
"""For the requests that are open when the input ends. Clients send a signal after two seconds."""


async def serve(project: Project, listing: Listing | None, *, code: bool) -> int:
    if not all(_is_stream(it) for it in (0, 1)):
        raise FerruleError(
            "`ferrule mcp serve` speaks MCP through pipes, and is started by another agent. "
            "`ferrule connect AGENT` sets that up."
        )
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
    pipe, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(1), "wb"))
    gateway = Gateway(project)
    conversation = Conversation(gateway, listing, code=code)
    peer = Peer(lambda it: None if pipe.is_closing() else pipe.write(_line(it)), conversation)
    task = asyncio.create_task(_converse(reader, peer, conversation, pipe))

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, task.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await task
    finally:
        answers = peer.answers()
        peer.close(Disconnected("The client has gone."))
        conversation.close()
        await asyncio.gather(*answers, return_exceptions=True)
        await gateway.close()
    return 0


async def _converse(
    reader: asyncio.StreamReader,
    peer: Peer,
    conversation: Conversation,
    pipe: asyncio.WriteTransport,
) -> None:
    watching: list[asyncio.Task[None]] = []

    def tell(kind: str) -> None:
        peer.notify(f"notifications/{kind}/list_changed")

    def receive(message: Json) -> None:
        if message.get("method") == "notifications/initialized" and not watching:
            watching.append(asyncio.create_task(conversation.watch(tell)))
        peer.receive(message)

    try:
        await read_messages(
            reader, receive, lambda it: conversation.complain(f"Not JSON-RPC: {it}")
        )
    except MessageTooLarge as error:
        raise FerruleError(f"The client was dropped: {error}") from None
    finally:
        for task in watching:
            task.cancel()
    with suppress(TimeoutError):
        async with asyncio.timeout(_GOODBYE_SECONDS):
            while peer.answers() or pipe.get_write_buffer_size():
                await asyncio.sleep(0.01)


def _line(message: Json) -> bytes:
    try:
        return msgspec.json.encode(message) + b"\n"
    except UnicodeEncodeError:
        return msgspec.json.encode(all_encodable(message)) + b"\n"


def _is_stream(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
