"""Keeps on disk what the model makes of a prompt's fixed start, so that it is read only once."""

import hashlib
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from pathlib import Path

from msgspec.structs import replace

from ferrule.contracts.events import Progress, Replied
from ferrule.contracts.messages import Message, Text
from ferrule.contracts.models import Provider, Request, StreamEvent
from ferrule.providers.embedded.servers import EmbeddedServer
from ferrule.providers.faults import WIRE_FAULTS
from ferrule.providers.http import Client

MOST_BYTES = 1 << 30

_SECONDS = 30
_SPARE_TOKENS = 3


async def load_prefix(
    request: Request, model: Provider, server: EmbeddedServer, client: Client, folder: Path
) -> AsyncGenerator[StreamEvent, None]:
    """Once in a server's life for each prefix. After that, its own memory has it."""
    if request.fixed is None and not request.tools:
        return
    start = (*request.messages[: request.fixed or 0], Message("user", "ferrule", (Text("."),)))
    alone = replace(request, messages=start, max_tokens=1, shape=None, temperature=None, stop="")
    name = hashlib.sha256(server.folder.name.encode() + model.encode(alone)).hexdigest()[:24]
    if (server.folder / name).exists():
        return
    (server.folder / name).touch()
    file, url = folder / name, f"{client.address.root}/slots/0?action="
    with suppress(*WIRE_FAULTS):
        if file.exists():
            file.touch()
            await client.json(f"{url}restore", {"filename": name}, _SECONDS)
            return
    tokens = 0
    async with aclosing(model.stream(alone)) as events:
        async for event in events:
            if isinstance(event, Replied):
                tokens = event.usage.input_tokens
            elif isinstance(event, Progress):
                yield event
    with suppress(*WIRE_FAULTS):
        saved = await client.json(f"{url}save", {"filename": name}, _SECONDS)
        if abs(saved["n_saved"] - tokens) > _SPARE_TOKENS:
            file.unlink()  # Another process came between, and this is its conversation.
    _prune(folder)


def _prune(folder: Path) -> None:
    with suppress(OSError):
        room, files = MOST_BYTES, [(it.stat(), it) for it in folder.iterdir()]
        for status, file in sorted(files, key=lambda it: -it[0].st_mtime):
            if (room := room - status.st_size) < 0:
                file.unlink()
