"""What comes out of a session. The stored events are its journal."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal

from msgspec import Struct

from ferrule.contracts.agent import Effort, Perms
from ferrule.contracts.blocks import Block, plain
from ferrule.contracts.messages import Json, Message, Note, Source, ToolState, Usage, Value
from ferrule.contracts.operations import Prompt

Level = Literal["info", "warning", "error"]
Stopped = Literal[
    "finished", "interrupted", "max_steps", "max_cost", "timeout", "loop", "error", "blocked"
]
Caller = Literal[
    "model", "subagent", "job", "user", "auto_match", "paths", "command_line", "gateway", "code"
]
"""Who made a call. `user` typed `/ID`, `$ID` or `@path`, or ran a server's prompt."""
CALLERS: dict[Source, Caller] = {"parent": "subagent", "schedule": "job", "heartbeat": "job"}
"""Who calls in a turn that the user did not start, by the source of its prompt."""


class Choice(Value, frozen=True):
    key: str
    label: str


YES_NO = (Choice("y", "Yes"), Choice("n", "No"))


class Question(Value, frozen=True):
    kind: Literal[
        "permission", "trust", "approval", "elicitation", "install", "choice", "plan", "key"
    ]
    title: str
    blocks: tuple[Block, ...] = ()
    """Exactly what will run or change."""
    choices: tuple[Choice, ...] = YES_NO
    """Each key is one character, and `n` always declines."""
    form: Json | None = None
    """A flat JSON Schema object to fill in: strings, numbers, booleans, enums, enum arrays."""
    user_only: bool = False
    """No hook may say yes to it."""
    call_id: str = ""

    @property
    def text(self) -> str:
        """The blocks as plain text."""
        return plain(self.blocks)


class Denial(Value, frozen=True):
    tool: str
    reason: str
    fix: str
    """What would allow the call, if anything: a slash command, or with nobody there a flag."""

    def explain(self, title: str = "") -> str:
        what = f"{self.tool} {title}".strip()
        return f"{what}: {self.reason}" + (f" Allow it with {self.fix}." if self.fix else "")


class BaseEvent(Struct, frozen=True, kw_only=True):
    """Base of all events. The session fills in `id`, which only grows, and `time`."""

    stored: ClassVar[bool] = True
    id: int = 0
    time: float = 0.0


class Opened(BaseEvent, tag="opened", frozen=True):
    """The first record of a journal. It comes again when its format, id or folder changes."""

    version: int
    session_id: str
    workspace: str
    parent: str = ""


class Configured(BaseEvent, tag="configured", frozen=True, omit_defaults=True):
    """What the session itself was told about its agent. Never a key, and never a flag."""

    model: str | None = None
    gate: int | None = None
    perms: Perms | None = None
    instructions: str | None = None
    tools: tuple[str, ...] | None = None
    read_only: bool | None = None
    effort: Effort | None = None
    name: str | None = None


class Renamed(BaseEvent, tag="renamed", frozen=True):
    """The session's name in listings, in place of its first prompt."""

    title: str


class Instructed(BaseEvent, tag="instructed", frozen=True):
    """The system prompt was fixed, at the first request or by a model switch."""

    model: str
    system: str


class ToolsOffered(BaseEvent, tag="tools_offered", frozen=True):
    """The tools whose schemas requests carry from now on, in order, while they are permitted."""

    names: tuple[str, ...]
    model: str = ""
    """Another model may have another tier, so it starts from that tier's own tools."""
    standing: tuple[str, ...] = ()
    """Those that fitted into the first request. Tools that are found later never push them out."""


class TurnStarted(BaseEvent, tag="turn_started", frozen=True):
    source: Source
    ref: str = ""


class Queued(BaseEvent, tag="queued", frozen=True):
    """A prompt waits, until `Prompted` or `Withdrawn` names its id."""

    prompt_id: str
    prompt: Prompt


class Withdrawn(BaseEvent, tag="withdrawn", frozen=True):
    """A prompt will not be delivered: it was taken back, refused, or its turn ended first."""

    prompt_id: str
    text: str
    """What the user had typed, so that a front end can give it back."""
    taken_back: bool = False
    """A `Withdraw` asked for this."""


class Prompted(BaseEvent, tag="prompted", frozen=True):
    message: Message
    prompt_id: str = ""
    typed: str = ""
    """The slash command that the message stands for, if it came from one."""
    after: int = 0
    """The last event before those that this prompt caused. A rewind goes back to it."""


class Noted(BaseEvent, tag="noted", frozen=True):
    """News for the model. It waits for the next request."""

    note: Note


class NotesSent(BaseEvent, tag="notes_sent", frozen=True):
    """The waiting notes were appended to the newest message, which the model has not seen yet."""


class TextDelta(BaseEvent, tag="text_delta", frozen=True):
    stored: ClassVar[bool] = False
    text: str


class ReasoningDelta(BaseEvent, tag="reasoning_delta", frozen=True):
    stored: ClassVar[bool] = False
    text: str


class StreamReset(BaseEvent, tag="stream_reset", frozen=True):
    """The deltas since the last reply are void, because the request starts over."""

    stored: ClassVar[bool] = False


class Replied(BaseEvent, tag="replied", frozen=True):
    """A whole reply. It replaces the deltas before it."""

    message: Message
    usage: Usage
    stop: Literal["stop", "length", "swallowed", "malformed"] = "stop"
    """`length`: cut off by the token limit. The others: the server dropped or refused a call."""


class Spent(BaseEvent, tag="spent", frozen=True):
    """Tokens used outside the conversation, by a summary or a subagent."""

    usage: Usage
    model: str = ""
    by_subagent: bool = False


class ToolStarted(BaseEvent, tag="tool_started", frozen=True):
    call_id: str
    tool: str
    title: str


class ToolOutput(BaseEvent, tag="tool_output", frozen=True):
    """The last lines of a running command. The next event for the same call replaces them."""

    stored: ClassVar[bool] = False
    call_id: str
    """Empty for a command that the user typed."""
    text: str


class SubagentCall(BaseEvent, tag="subagent_call", frozen=True):
    """A call by the subagent that `call_id` runs. The next with its `own_id` replaces it."""

    call_id: str
    own_id: str
    tool: str
    title: str
    state: ToolState | Literal["running"]


class ToolFinished(BaseEvent, tag="tool_finished", frozen=True):
    """The one result of a call. A call that never got to run has no `ToolStarted`."""

    call_id: str
    tool: str
    title: str
    state: ToolState
    message: Message
    blocks: tuple[Block, ...] = ()
    """Shown in place of the result's text, if there are any."""
    seconds: float = 0.0
    denial: Denial | None = None


class FilesChanged(BaseEvent, tag="files_changed", frozen=True):
    """What the command or server of a call has done to files, for a user who is watching."""

    blocks: tuple[Block, ...]


class Called(BaseEvent, tag="called", frozen=True):
    """The record of one use of a tool, skill, prompt or resource, whoever started it."""

    call_id: str
    caller: Caller
    tool: str
    arguments: str
    """JSON, redacted and shortened."""
    state: ToolState
    seconds: float
    size: int
    """The characters that its result and notes hold."""
    skill: str = ""
    server: str = ""
    denial: Denial | None = None


class Contacted(BaseEvent, tag="contacted", frozen=True):
    """A confined server or command tried a host. Each is recorded once for each call."""

    host: str
    port: int
    allowed: bool
    call_id: str
    """Empty if a server tried it before its first call."""
    server: str = ""
    """Empty for a command."""


class Asked(BaseEvent, tag="asked", frozen=True):
    question_id: str
    question: Question


class Answered(BaseEvent, tag="answered", frozen=True):
    question_id: str
    choice: str
    """Empty if the question was withdrawn."""


class Notice(BaseEvent, tag="notice", frozen=True):
    """One message for the user. The model does not see it."""

    text: str
    level: Level = "info"


class Shown(BaseEvent, tag="shown", frozen=True):
    """The output of a slash command."""

    command: str
    blocks: tuple[Block, ...]
    failed: bool = False
    ref: str = ""


class Leave(BaseEvent, tag="leave", frozen=True):
    """The user asked the front end to quit, or to move to a new or a stored session."""

    stored: ClassVar[bool] = False
    to: Literal["quit", "new", "resume", "fork"]
    session_id: str = ""
    text: str = ""
    """What the user is told of it."""


class Progress(BaseEvent, tag="progress", frozen=True):
    """Slow work. A later event with the same key replaces this one."""

    stored: ClassVar[bool] = False
    key: str
    label: str
    done: float = 0
    total: float | None = None
    finished: bool = False
    call_id: str = ""
    """Of the call that is doing the work, if one is."""


class Status(BaseEvent, tag="status", frozen=True):
    """A standing display: `text` for the status line, `blocks` for a panel. Empty clears it."""

    stored: ClassVar[bool] = False
    key: str
    text: str = ""
    blocks: tuple[Block, ...] = ()


class Compacted(BaseEvent, tag="compacted", frozen=True):
    """The history is now `head`, followed by its last `kept` messages."""

    head: Message
    kept: int


class Recorded(BaseEvent, tag="recorded", frozen=True):
    """A feature's own state, which it reads back after a resume."""

    feature: str
    data: Json
    lasting: bool = False
    """It is about more than the conversation, so a rewind keeps it."""


class Rewound(BaseEvent, tag="rewound", frozen=True):
    """The conversation is back to what it was after the event with the id `to`."""

    to: int
    text: str = ""
    """The prompt that came next, for the user to edit."""


class Redone(BaseEvent, tag="redone", frozen=True):
    """The newest `Rewound` that still counts is taken back."""


class TurnEnded(BaseEvent, tag="turn_ended", frozen=True):
    stopped: Stopped
    text: str
    usage: Usage
    denied: tuple[Denial, ...] = ()
    error: str | None = None
    ref: str = ""
    output: Any = None
    """The answer as a value, if a schema was given for it."""


Event = (
    Opened
    | Configured
    | Renamed
    | Instructed
    | ToolsOffered
    | TurnStarted
    | Queued
    | Withdrawn
    | Prompted
    | Noted
    | NotesSent
    | TextDelta
    | ReasoningDelta
    | StreamReset
    | Replied
    | Spent
    | ToolStarted
    | ToolOutput
    | SubagentCall
    | ToolFinished
    | FilesChanged
    | Called
    | Contacted
    | Asked
    | Answered
    | Notice
    | Shown
    | Leave
    | Progress
    | Status
    | Compacted
    | Recorded
    | Rewound
    | Redone
    | TurnEnded
)


def without_rewound(events: Iterable[Event]) -> list[Event]:
    """The events that still count, with each `Rewound` in place of what it took back."""
    kept: list[Event] = []
    rewinds: list[tuple[int, list[Event]]] = []
    for event in events:
        if isinstance(event, Rewound):
            rewinds.append((event.id, kept))
            kept = [old for old in kept if old.id <= event.to or _outlasts_a_rewind(old)]
        elif isinstance(event, Redone) and rewinds:
            rewound, before = rewinds.pop()
            kept = before + [old for old in kept if old.id > rewound and _outlasts_a_rewind(old)]
        kept.append(event)
    return kept


def _outlasts_a_rewind(event: Event) -> bool:
    is_lasting_record = isinstance(event, Recorded) and event.lasting
    is_record_of_use = isinstance(event, Called | Contacted)
    return is_lasting_record or is_record_of_use or isinstance(event, Opened | Configured | Renamed)
