"""Settings that belong to a model: the user's, the workspace's, then the built-in ones."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta, Struct

from ferrule.config import Config
from ferrule.config.document import Node, parse_document, read_document
from ferrule.config.files import Warn, unknown_key
from ferrule.config.trust import Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.models import ToolMode
from ferrule.contracts.tools import Tier
from ferrule.providers.prices import Rates

FILE = "model_profiles.json"
EMBEDDED_QWEN3 = "qwen3-4b-gguf"


class Profile(Struct, frozen=True):
    match: str
    num_ctx: Annotated[int, Meta(gt=0)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Annotated[int, Meta(ge=0)] | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    presence_penalty: Annotated[float, Meta(ge=-2, le=2)] | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    reasoning: Literal["off", "on", "low", "medium", "high", "xhigh", "max"] | None = None
    prompt_tier: Tier | None = None
    parallel_tool_calls: bool = True
    one_tool_per_turn: bool = False
    tool_mode: ToolMode | None = None
    images: bool | None = None
    defer_tools: bool | None = None
    price: Rates | None = None


BUILT_IN = (
    Profile("smollm2*", temperature=0.0, prompt_tier="tiny"),
    Profile("smollm3*", reasoning="off", prompt_tier="tiny"),
    Profile("*qwen3*coder*", temperature=0.7, top_p=0.8, top_k=20),
    Profile(
        EMBEDDED_QWEN3,
        num_ctx=16_384,
        temperature=0.7,
        top_p=0.8,
        top_k=20,
        min_p=0.0,
        presence_penalty=1.5,
        max_tokens=4_096,
        reasoning="off",
    ),
    Profile("*qwen3*instruct*", temperature=0.7, top_p=0.8, top_k=20, min_p=0.0, max_tokens=16_384),
    Profile("*qwen3*", temperature=0.6, top_p=0.95, top_k=20, min_p=0.0, max_tokens=32_768),
    Profile("qwen2.5*", temperature=0.7, top_p=0.8),
    Profile("deepseek-r1*", temperature=0.6, top_p=0.95),
    Profile("devstral*", temperature=0.15),
    Profile("mistral-small*", temperature=0.15),
    Profile("gemma*", temperature=1.0, top_p=0.95),
    Profile("gpt-oss*", temperature=1.0, top_p=1.0),
    # The templates of Llama 3 refuse a history with two calls in one message.
    Profile("*llama3*", temperature=0.6, top_p=0.9, parallel_tool_calls=False),
    Profile("*llama-3*", temperature=0.6, top_p=0.9, parallel_tool_calls=False),
)


def load_profiles(config: Config, trust: Trust, warn: Warn) -> tuple[Profile, ...]:
    found: list[Profile] = []
    try:
        path = config.places.user_file(FILE)
        found += _entries(read_document(path), warn)
    except FerruleError as error:
        warn(str(error))
    try:
        for item, text in filter(None, map(trust.file, config.places.project_files(FILE)[::-1])):
            if trust.state(item) == "trusted":
                found += _entries(parse_document(text, item.name), warn)
            else:
                warn(f"{item.name} is not used until you approve it with {Fix('trust')}.")
    except FerruleError as error:
        warn(str(error))
    return (*found, *BUILT_IN)


def _entries(document: Node, warn: Warn) -> Iterator[Profile]:
    for node in document.children:
        if node.name in ("version", "$schema") or node.value is None:
            continue
        from ferrule.config.values import bad_value, convert_entry

        if node.name != "profiles":
            warn(f"{node.place}: {unknown_key(node.name, ['profiles'])}")
        elif not isinstance(node.value, list):
            raise bad_value(node, "a list in [ ]")
        else:
            for number, entry in enumerate(node.children, 1):
                if profile := convert_entry(entry, Profile, f"profile {number}", warn):
                    yield profile


def profile_for(model: str, profiles: tuple[Profile, ...], known_as: str = "") -> Profile:
    """A pattern may leave out the owner or folder, as `qwen3*` does for `Qwen/Qwen3-8B`."""
    names = (model.lower(), model.lower().rpartition("/")[2], known_as)
    for profile in profiles:
        if any(fnmatchcase(name, profile.match.strip().lower()) for name in names if name):
            return profile
    return Profile("*")
