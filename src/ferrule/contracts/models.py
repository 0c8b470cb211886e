"""The boundary between the loop and a model."""

from collections.abc import AsyncGenerator, Callable
from typing import Literal, Protocol

from msgspec import Struct

from ferrule.contracts.agent import Effort
from ferrule.contracts.events import (
    Notice,
    Progress,
    ReasoningDelta,
    Replied,
    Spent,
    StreamReset,
    TextDelta,
)
from ferrule.contracts.messages import Json, Message
from ferrule.contracts.tools import Tier, ToolSpec

BYTES_PER_TOKEN = 3.5
"""A cautious estimate, for use until a server reports real counts."""

REQUEST_LIMITS: dict[Tier, int] = {"tiny": 4_500, "lean": 9_500, "full": 28_000}
"""Bytes of a first request, however many skills and tools there are."""

LISTING_BYTES: dict[Tier, int] = {"tiny": 500, "lean": 2_200, "full": 9_000}
"""The share of that limit for the list of skills in the system prompt."""

HINT_BYTES: dict[Tier, int] = {"tiny": 550, "lean": 800, "full": 1_600}
"""The share of that limit that is kept free for hints on the user's first message."""

ToolMode = Literal["native", "prompted", "guided"]


class ModelInfo(Struct, frozen=True):
    name: str
    """`PROVIDER/NAME`."""
    window: int
    tier: Tier
    images: bool = False
    one_tool_per_turn: bool = False
    tool_mode: ToolMode = "native"
    window_assumed: bool = False
    """Nothing tells the window, so it is a default."""
    price_unknown: bool = False
    """Somebody bills for it, and nothing tells how much."""

    def share(self, fraction: float) -> int:
        """About how many bytes of text fill this fraction of the window."""
        return int(self.window * fraction * BYTES_PER_TOKEN)

    @property
    def window_text(self) -> str:
        return f"{self.window:,} tokens" + (" (a default)" if self.window_assumed else "")

    @property
    def result_bytes(self) -> int:
        """A longer tool result is saved to a file, and the model gets its head and tail."""
        return min(self.share(0.25), 50_000)


class Request(Struct, frozen=True):
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    resolve: Callable[[str], ToolSpec | None] = lambda name: None
    """Finds any permitted tool by name, sent or not, so that calls in text can be recognised."""
    max_tokens: int | None = None
    """Room for the answer. A provider adds room for thinking."""
    has_unsent: Callable[[], bool] = lambda: False
    """Whether some MCP or script tool's schema was left out, so that a search could find it."""
    effort: Effort | None = None
    conversation: str = ""
    """The same for all requests that extend each other, so that they reach the same cache."""
    shape: Json | None = None
    """A schema for the reply, which a local server enforces. An `enum` gives the bare text."""
    temperature: float | None = None
    stop: str = ""
    """A local server ends the reply before this text."""
    fixed: int | None = None
    """So many messages at its start are the same in many requests, as the system prompt is."""
    find_calls: bool = False
    """Calls that are written as text count as calls, though no tool was sent."""


StreamEvent = TextDelta | ReasoningDelta | StreamReset | Progress | Notice | Spent | Replied
Emit = Callable[[StreamEvent], object]


class Provider(Protocol):
    """One model. It keeps no conversation state, so sessions can share it."""

    @property
    def info(self) -> ModelInfo: ...

    def encode(self, request: Request) -> bytes:
        """The HTTP body that `stream` would send."""

    async def prepare(self, emit: Emit) -> None:
        """Downloads or starts what is needed. Until then, `info` may be only a forecast."""

    def stream(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        """Ends with exactly one `Replied`, or raises `ModelError`."""

    async def aclose(self) -> None: ...


SmokeVerdict = Literal["ok", "no call", "invalid", "error"]


class ProviderState(Struct, frozen=True):
    """What a provider could do for the user right now."""

    name: str
    state: Literal[
        "ready",
        "key set",
        "not downloaded",
        "no key",
        "no address",
        "no models",
        "not running",
        "error",
    ]
    detail: str = ""
    """What the state means here, and what would change it."""
    url: str = ""
    key: str = ""
    """The variable that holds its key, if one does."""
    models: tuple[str, ...] = ()
    """Whole values for `--model`, the best choice first. Empty if the server was not asked."""
    current: bool = False
    """The settings choose this provider."""
    smoke: dict[str, SmokeVerdict] = {}

    @property
    def usable(self) -> bool:
        return self.state in ("ready", "key set", "not downloaded")
