"""The only way for a feature to join a session, and what the feature sees of it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from ferrule.contracts.blocks import Block
from ferrule.contracts.effects import Effect
from ferrule.contracts.events import Event, Level, Question
from ferrule.contracts.messages import Json, Message, Note
from ferrule.contracts.models import ModelInfo
from ferrule.contracts.operations import Answer, Operation, Prompt
from ferrule.contracts.tools import Call, Output, Tool

Signal = Literal["attention", "denied", "subagent_start", "subagent_stop"]


class SlashCommand(Struct, frozen=True):
    name: str
    """Without the slash."""
    help: str
    run: Callable[[str], Awaitable[Sequence[Block] | Prompt]]
    """Takes the rest of the line. Gives something to show, or a prompt that starts a turn."""
    usage: str = ""
    listed: bool = True
    """False keeps it out of `/help`; it is still completed."""


class Finding(Struct, frozen=True):
    """A line of `ferrule doctor`."""

    topic: str
    level: Level
    text: str
    fix: str = ""


class TrustItem(Struct, frozen=True):
    """Something in the workspace that may act only once the user has approved its content."""

    name: str
    digest: str
    text: str
    """What the user is shown."""
    variables: tuple[str, ...] = ()
    """The environment variables that it would read."""


class Tools(Protocol):
    def permitted(self) -> Mapping[str, Tool]:
        """All tools that may be called now. The same object until one of them changes."""

    def known(self) -> Sequence[Tool]:
        """Every tool, also those that are held or above the gate."""

    def offered(self) -> Sequence[str]:
        """The names of those whose schemas are in the request."""

    def offer(self, names: Iterable[str]) -> list[str]:
        """Appends schemas to the request while its cap allows. Gives the names now offered."""


class SessionContext(Protocol):
    """A session, as its extensions see it."""

    @property
    def id(self) -> str: ...

    @property
    def workspace(self) -> Path: ...

    @property
    def scratch(self) -> Path:
        """A private folder for this session's saved output and logs. `read_file` may read it."""

    @property
    def model(self) -> ModelInfo: ...

    @property
    def tools(self) -> Tools: ...

    @property
    def interactive(self) -> bool:
        """Whether anybody is there to answer a question."""

    @property
    def idle(self) -> bool: ...

    @property
    def turns(self) -> int:
        """How many turns have started, over all resumes."""

    @property
    def messages(self) -> Sequence[Message]: ...

    def send(self, operation: Operation) -> None: ...

    def events(self, after: int | None = 0) -> AsyncIterator[Event]:
        """Events with a greater id, then live ones until the session closes. None: only live."""

    def run(self, prompt: Prompt) -> AsyncIterator[Event]:
        """Sends a prompt for a turn of its own, and gives the events up to that turn's end."""

    def emit(self, event: Event) -> None: ...

    def notify(self, text: str, level: Level = "warning") -> None:
        """Tells the user, unless this session has already said the very same."""

    def note(self, note: Note) -> None:
        """Tells the model, with the next message that it is sent."""

    def pinned_notes(self) -> Mapping[str, Note]:
        """The newest note of each key that the model has, or is about to get."""

    def recorded(self, feature: str) -> Sequence[Json]:
        """The data of all of a feature's `Recorded` events, oldest first."""

    async def ask(self, question: Question) -> Answer | None:
        """Asks the user. None if nobody is there."""

    async def authorize(self, effects: Sequence[Effect], preview: Sequence[Block] = ()) -> None:
        """Judges effects that a running call has come upon, such as a redirect. Or `Refusal`."""

    async def signal(self, name: Signal, payload: str, tool: str = "") -> None:
        """Passes a happening to every extension's `on_signal`."""


class Extension:
    """Override what the feature needs. Methods that say so may raise `Refusal`."""

    async def start(self) -> None:
        """Once, before the first input. May refuse the session."""

    async def close(self) -> None:
        """Once, at the end, also if `start` never ran."""

    def tools(self) -> Sequence[Tool]:
        """Read before each request. Give the same object for as long as nothing has changed."""
        return ()

    def instructions(self) -> str:
        """A section of the system prompt, read once after the first `on_input`."""
        return ""

    def commands(self) -> Sequence[SlashCommand]:
        return ()

    def findings(self) -> Sequence[Finding]:
        """For `ferrule doctor`. Like `tools` and `instructions`, it works without `start`."""
        return ()

    def has_work(self) -> bool:
        """Whether closing the session now would end something that the user is waiting for."""
        return False

    def trust_items(self) -> Sequence[TrustItem]:
        """What `ferrule trust` should cover beyond the workspace's configuration files."""
        return ()

    async def on_input(self, prompt: Prompt) -> None:
        """Before a prompt enters the conversation. May refuse it."""

    async def before_step(self) -> None:
        """Before each model request."""

    async def before_tool(self, call: Call) -> Json | None:
        """May refuse the call, or give arguments that replace its own."""
        return None

    async def on_ask(self, call: Call, question: Question) -> bool:
        """Before the user is asked for permission. True allows the call. May refuse it."""
        return False

    async def after_tool(self, call: Call, output: Output) -> Output:
        """After each call that ran."""
        return output

    async def before_stop(self, text: str) -> str | None:
        """When the turn would end. A reason makes the model go on."""
        return None

    async def on_signal(self, name: Signal, payload: str, tool: str) -> None:
        """May refuse `subagent_start`."""
