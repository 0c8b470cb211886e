"""The only way for a feature to join a session, and what the feature sees of it."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from msgspec import Struct

from ferrule.contracts.agent import AgentSpec, Limits
from ferrule.contracts.blocks import Block
from ferrule.contracts.effects import Effect
from ferrule.contracts.errors import Unavailable
from ferrule.contracts.events import (
    Caller,
    Event,
    Leave,
    Level,
    Question,
    Replied,
    Spent,
    TurnEnded,
)
from ferrule.contracts.messages import Image, Json, Message, Note
from ferrule.contracts.models import ModelInfo, Provider, Request, StreamEvent
from ferrule.contracts.operations import Answer, Prompt
from ferrule.contracts.setup import LeftOut
from ferrule.contracts.tools import Call, Output, Tool

T = TypeVar("T")

Signal = Literal["attention", "denied", "subagent_start", "subagent_stop"]
CommandOutcome = Sequence[Block] | Prompt | Leave


class SlashCommand(Struct, frozen=True):
    name: str
    """Without the slash."""
    help: str
    run: Callable[[str], Awaitable[CommandOutcome]]
    """Takes the rest of the line. Gives something to show, a prompt for a turn, or where to go."""
    usage: str = ""
    """What may follow the name. If it is empty, further words are refused."""
    listed: bool = True
    """False keeps it out of `/help`; it is still completed."""
    gives_way: bool = False
    """To a skill or a command file of the same name."""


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
    folder: Path | None = None
    """Where its commands run, and so where the scripts that they name were found."""


class PastPrompt(Struct, frozen=True):
    """Something that the user sent, and that is still part of the conversation."""

    text: str
    after: int
    """The id of the last event that came before it and all that it caused."""


def prompts_by_id(prompts: Sequence[PastPrompt]) -> dict[str, PastPrompt]:
    """Newest first. An id also names the newest prompt, so it lapses when another is sent."""
    return {f"#{it.after}-{prompts[-1].after}": it for it in reversed(prompts)}


class Tools(Protocol):
    def permitted(self) -> Mapping[str, Tool]:
        """All tools that may be called now. The same object until one of them changes."""

    def known(self) -> Sequence[Tool]:
        """Every tool, also those that are held or above the gate."""

    def find(self, name: str) -> Tool | None:
        """Any tool by its name, label or alias, including those that may not run now."""

    def offered(self) -> Sequence[str]:
        """The names of those whose schemas are in the request."""

    def offer(self, names: Iterable[str]) -> list[str]:
        """Appends schemas to the request while its cap allows. Gives the names now offered."""


class SessionContext(Protocol):
    """A session, as its extensions see it."""

    @property
    def id(self) -> str: ...

    @property
    def first_id(self) -> str:
        """The id under which the conversation began. A fork has another."""

    @property
    def workspace(self) -> Path: ...

    @property
    def folder(self) -> Path:
        """Holds the journal, and goes when the session is deleted. Closed to the model."""

    @property
    def scratch(self) -> Path:
        """A private folder for this session's saved output and logs. `read_file` may read it."""

    @property
    def model(self) -> ModelInfo: ...

    @property
    def spec(self) -> AgentSpec:
        """The agent as it is now, within its parent's rights and every extension's limits."""

    @property
    def system_prompt(self) -> str | None:
        """None until it is fixed, by the first request to this model."""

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

    @property
    def prompts(self) -> Sequence[PastPrompt]:
        """Oldest first, compacted or not."""

    @property
    def spent(self) -> Sequence[Spent]:
        """Each request's usage, over all resumes. A rewind takes none of it back."""

    @property
    def last_event_id(self) -> int: ...

    def send(self, prompt: Prompt) -> None: ...

    def run(self, prompt: Prompt) -> AsyncGenerator[Event, None]:
        """Sends a prompt for a turn of its own, and gives the events up to that turn's end."""

    def interrupt(self) -> None:
        """Ends the running turn, as the user can."""

    async def run_exclusive(self, work: Callable[[], Awaitable[T]]) -> T:
        """Runs work that changes the history. Prompts wait for it. `Conflict` during a turn."""

    def rewind(self, prompt: PastPrompt) -> None:
        """Takes the conversation back to just before a prompt. Call it in `run_exclusive`."""

    def redo_rewind(self) -> None:
        """Brings back what the last rewind took. No turn may have started since."""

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

    async def call_tool(
        self,
        tool: str | Tool,
        arguments: Json,
        caller: Caller = "user",
        *,
        whole: bool = False,
        call_id: str = "",
    ) -> Output:
        """Makes a call that is judged and recorded like the model's, outside the conversation.

        A `Tool` need not be one of the session's, so any use of a capability can be made a call.
        With `whole`, the result is redacted but not cut to fit the model. Calls may overlap, and
        cancelling one interrupts it. Its questions and its progress carry `call_id`.
        """

    async def signal(self, name: Signal, payload: str, tool: str = "") -> None:
        """Passes a happening to every extension's `on_signal`."""


class Extension:
    """Override what the feature needs. Methods that say so may raise `Refusal`."""

    async def start(self) -> None:
        """Once, before the first input. May refuse the session."""

    def restore(self) -> None:
        """After a resume or a rewind. Forget all that was derived from the earlier history."""

    async def close(self) -> None:
        """Once, at the end, also if `start` never ran."""

    def tools(self) -> Sequence[Tool]:
        """Read before each request. Give the same object for as long as nothing has changed."""
        return ()

    def instructions(self) -> str:
        """A section of the system prompt, read once after the first `on_input`."""
        return ""

    def user_instructions(self) -> Mapping[str, str]:
        """The user's own text for the system prompt, by source. It is outside the budget."""
        return {}

    def shares(self, system_prompt: str) -> Mapping[str, int]:
        """For `/context`: the request's bytes that each capability takes, as by `skill ID`."""
        return {}

    def limits(self) -> Limits | None:
        """Narrows the agent for now. Calls are denied and schemas stay, so the cache holds."""
        return None

    def commands(self) -> Sequence[SlashCommand]:
        return ()

    def unavailable(self) -> Sequence[LeftOut]:
        """For the result of `-p`, once its turn has ended."""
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

    async def on_input(self, prompt: Prompt) -> Sequence[Image] | None:
        """Before a prompt enters the conversation. May refuse it, or give images to go with it."""
        return None

    async def before_step(self) -> None:
        """Before each model request."""

    async def on_unavailable(self, error: Unavailable) -> bool:
        """When the model's tries are spent. True has the step begun again."""
        return False

    def lead(
        self, request: Request, provider: Provider
    ) -> AsyncGenerator[StreamEvent, None] | None:
        """Gives this step's reply in the model's place, as `Provider.stream` would."""
        return None

    async def on_empty_reply(self, prompt: Prompt, reply: Replied) -> None:
        """Before the model is asked again."""

    def on_unknown_tool(self, name: str) -> tuple[Tool, Json] | None:
        """The tool and arguments that a model means when it calls this name."""
        return None

    async def before_tool(self, call: Call) -> Json | None:
        """May refuse the call, or give arguments that replace its own."""
        return None

    async def on_ask(self, call: Call, question: Question) -> bool:
        """Before the user is asked for permission. True allows the call. May refuse it."""
        return False

    def around_tool(self, call: Call) -> AbstractAsyncContextManager[None] | None:
        """Entered once a call is allowed, and left after `after_tool`, however the call ends."""
        return None

    async def after_tool(self, call: Call, output: Output) -> Output:
        """After each call that ran."""
        return output

    async def before_stop(self, text: str) -> str | None:
        """When the turn would end. A reason makes the model go on, and so does a prompt."""
        return None

    def after_turn(self, end: TurnEnded) -> TurnEnded:
        """May add to a turn's end, or make a failure of it."""
        return end

    async def before_compaction(self, focus: str | None) -> None:
        """May refuse it. `focus` is None unless the user asked for it."""

    async def after_compaction(self, focus: str | None) -> None:
        """Once the history has been replaced."""

    async def on_signal(self, name: Signal, payload: str, tool: str) -> None:
        """May refuse `subagent_start`."""
