"""What a session has done: its prompts and its changes to files. Looking stores nothing."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from ferrule.contracts.blocks import Block
from ferrule.contracts.extension import prompts_by_id
from ferrule.server.daemon import Daemon
from ferrule.server.endpoint import Endpoint


class PromptRow(Struct):
    id: str
    """What `/rewind` takes to go back to just before it. It lapses when another prompt is sent."""
    back: int
    """Its place, counted from the newest. `/rewind` takes this too."""
    text: str


class Back(Struct):
    back: Annotated[int, Meta(ge=1)] = 1
    prompt: Annotated[str, Meta(pattern=r"^(#\d+-\d+)?$")] = ""
    """A prompt's id, which comes before `back`."""


async def list_prompts(daemon: Daemon, session_id: str) -> list[PromptRow]:
    """The prompts that a rewind can go back to, newest first."""
    prompts = prompts_by_id((await daemon.session(session_id)).state().prompts)
    return [PromptRow(key, back, it.text) for back, (key, it) in enumerate(prompts.items(), 1)]


async def preview_rewind(daemon: Daemon, session_id: str, query: Back) -> Sequence[Block]:
    """What a rewind would do to the files, as `/rewind N preview` shows it."""
    words = f"{query.prompt or query.back} preview"
    return await (await daemon.session(session_id)).consult("rewind", words)


async def session_diff(daemon: Daemon, session_id: str) -> Sequence[Block]:
    """What the session has changed, as `/diff` shows it."""
    return await (await daemon.session(session_id)).consult("diff")


_ONE = "/api/sessions/{id}"
ENDPOINTS = (
    Endpoint("GET", f"{_ONE}/prompts", list_prompts, list[PromptRow]),
    Endpoint("GET", f"{_ONE}/rewind", preview_rewind, list[Block], query=Back),
    Endpoint("GET", f"{_ONE}/diff", session_diff, list[Block]),
)
