"""The providers that Ferrule knows. A new one that speaks a known wire format is one more row."""

from typing import Literal

from msgspec import Struct

from ferrule.contracts.messages import Json

Switch = tuple[Json, Json]
"""The body fields that turn reasoning off, and on."""


class Service(Struct, frozen=True):
    name: str
    url: str = ""
    key_variables: tuple[str, ...] = ()
    wire: Literal["chat", "ollama", "anthropic", "responses"] = "chat"
    hosted: bool = True
    """It needs a key, and its models can take the `full` prompt."""
    url_variable: str = ""
    start: str = ""
    """The command that starts the server."""
    window: int | None = None
    """What all its current models hold at least. Unset: the server is asked."""
    images: bool = False
    clean_schemas: bool = False
    reasoning: Switch = ({}, {})
    asks_usage: bool = True
    """Whether it takes `stream_options`, without which most servers report no usage."""
    short_ids: bool = False
    """Call ids must be nine letters and digits."""
    unsigned_call: Json | None = None
    """Fields for a call in history that another model made."""


def _template() -> Switch:
    return (
        {"chat_template_kwargs": {"enable_thinking": False}},
        {"chat_template_kwargs": {"enable_thinking": True}},
    )


def _effort(off: str, on: str) -> Switch:
    return {"reasoning_effort": off}, {"reasoning_effort": on}


_ENABLED: Switch = ({"reasoning": {"enabled": False}}, {"reasoning": {"enabled": True}})

_ROWS = (
    Service("embedded", hosted=False, clean_schemas=True, reasoning=_template()),
    Service(
        "ollama",
        "http://127.0.0.1:11434",
        ("OLLAMA_API_KEY",),
        "ollama",
        hosted=False,
        url_variable="OLLAMA_HOST",
        start="ollama serve",
        clean_schemas=True,
        reasoning=({"think": False}, {"think": True}),
    ),
    Service(
        "llamacpp",
        "http://127.0.0.1:8080/v1",
        ("LLAMA_API_KEY",),
        hosted=False,
        url_variable="LLAMACPP_HOST",
        start="llama-server -m MODEL.gguf",
        clean_schemas=True,
        reasoning=_template(),
    ),
    Service(
        "lmstudio",
        "http://127.0.0.1:1234/v1",
        ("LM_API_TOKEN",),
        hosted=False,
        url_variable="LMSTUDIO_HOST",
        start="lms server start",
        reasoning=_effort("none", "medium"),
    ),
    Service(
        "vllm",
        "http://127.0.0.1:8000/v1",
        ("VLLM_API_KEY",),
        hosted=False,
        url_variable="VLLM_HOST",
        start="vllm serve MODEL",
        reasoning=_template(),
    ),
    Service("openai-compat", hosted=False, reasoning=_template()),
    Service(
        "anthropic",
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY",),
        "anthropic",
        url_variable="ANTHROPIC_BASE_URL",
        window=200_000,
        images=True,
    ),
    Service(
        "openai",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "responses",
        url_variable="OPENAI_BASE_URL",
        window=128_000,
        images=True,
        reasoning=(
            {"reasoning": {"effort": "none"}},
            {"reasoning": {"effort": "medium", "summary": "auto"}},
        ),
    ),
    Service(
        "openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), reasoning=_ENABLED
    ),
    Service(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        window=1_000_000,
        images=True,
        reasoning=_effort("none", "medium"),
        unsigned_call={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    Service(
        "groq",
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        reasoning=_effort("none", "default"),
    ),
    Service(
        "deepseek",
        "https://api.deepseek.com/v1",
        ("DEEPSEEK_API_KEY",),
        window=128_000,
        reasoning=({"thinking": {"type": "disabled"}}, {"thinking": {"type": "enabled"}}),
    ),
    Service(
        "mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        reasoning=_effort("none", "high"),
        asks_usage=False,
        short_ids=True,
    ),
    Service(
        "xai",
        "https://api.x.ai/v1",
        ("XAI_API_KEY",),
        window=131_072,
        reasoning=_effort("low", "high"),
    ),
    Service("together", "https://api.together.xyz/v1", ("TOGETHER_API_KEY",), reasoning=_ENABLED),
)

SERVICES = {row.name: row for row in _ROWS}
