"""Tools, from their schema to their result."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Literal

from msgspec import Struct

from ferrule.contracts.blocks import Block
from ferrule.contracts.details import Details
from ferrule.contracts.effects import Effect
from ferrule.contracts.events import Caller, Denial
from ferrule.contracts.messages import Image, Json, Note

Tier = Literal["tiny", "lean", "full"]
TIERS: tuple[Tier, ...] = ("tiny", "lean", "full")


class Output(Struct, frozen=True):
    text: str
    """For the model. The pipeline redacts it, and saves it to a file if it is too long."""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    notes: tuple[Note, ...] = ()
    """Appended to this result, and never shortened."""
    blocks: tuple[Block, ...] = ()
    """For the user, in place of `text`."""
    denied: tuple[Denial, ...] = ()
    """Calls that were denied on this one's behalf, such as a subagent's."""
    details: Details | None = None
    data: Any = None
    """The result as a JSON value, if the tool has one. Only a `whole` call is given it."""
    original: Json | None = None
    """An MCP server's result as it came, for a `whole` call. Whoever passes it on redacts it."""


class PreparedCall(Struct, frozen=True):
    """A call that is ready to be judged. Nothing has happened until `run` is awaited."""

    title: str
    """One line on what the call is about, such as a path or a command."""
    run: Callable[[], Awaitable[Output]]
    effects: tuple[Effect, ...] = ()
    preview: tuple[Block, ...] = ()
    parallel: bool = False
    """It changes nothing, so it may run together with neighbours of its kind."""
    so_far: Callable[[], str] = str
    """What it has produced, for the result of a call that is interrupted."""


class ToolSpec(Struct, frozen=True):
    """What a model is told about a tool."""

    name: str
    """Within `[A-Za-z0-9_-]{1,64}`."""
    description: str
    schema: Json


class Tool(ToolSpec, frozen=True):
    prepare: Callable[[Json], PreparedCall]
    """Takes valid arguments. Both this and the prepared call's `run` may raise `ToolError`."""
    gate: int = 0
    tier: Tier | Literal["if_room"] | None = None
    """The smallest tier that sends the schema from the start. `if_room`: sent if room is left."""
    brief: ToolSpec | None = None
    """A shorter description and schema for the `tiny` tier."""
    label: str = ""
    """The name that people and hooks see, if it is not `name`. It resolves too."""
    aliases: tuple[str, ...] = ()
    synonyms: tuple[str, ...] = ()
    """What models call it by mistake. These resolve only while the aids are on."""
    changes_things: bool = False
    """For a tool of gate 0 that does more than read. It then refuses unknown arguments too."""
    group: str = ""
    """The server or feature that the prompt names while the schema is not sent."""
    advertised: bool = True
    """False keeps it out of that naming, for a tool that its feature offers when it is of use."""
    foreground: bool = False
    """Present only in turns that the user started."""
    held: str = ""
    """Why it can be neither offered nor run for now, with the command that changes that."""


class Call(Struct, frozen=True):
    """A tool call with its name resolved and its arguments validated."""

    id: str
    tool: Tool
    arguments: Json
    effects: tuple[Effect, ...] = ()
    """Known once the call is prepared, so empty in `before_tool`."""
    caller: Caller = "model"

    @property
    def label(self) -> str:
        return self.tool.label or self.tool.name


running_call: ContextVar[Call] = ContextVar("running_call")
"""The call whose `run` this task is in."""


def parameters(*required: str, **properties: str | Json) -> Json:
    """The schema of an argument object. A property given as a string is that JSON type."""
    schema: Json = {
        "type": "object",
        "properties": {
            name: {"type": kind} if isinstance(kind, str) else kind
            for name, kind in properties.items()
        },
    }
    return {**schema, "required": list(required)} if required else schema
