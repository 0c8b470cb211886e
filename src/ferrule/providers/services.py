"""The providers that Ferrule knows. A new one that speaks a known wire format is one more row."""

from typing import Literal

from msgspec import Struct

from ferrule.contracts.messages import Json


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
    """What is assumed of a model that neither the server nor the library knows."""
    runs_models: bool = False
    """It runs on the user's own machines, and bills nothing."""
    listed_as: str = ""
    """Its id in `genai-prices`, if that is not its name."""
    idle_seconds: int | None = None
    """How long its models may think in silence, if that is longer than usual."""
    images: bool = False
    clean_schemas: bool = False
    asks_usage: bool = True
    """Whether it takes `stream_options`, without which most servers report no usage."""
    short_ids: bool = False
    """Call ids must be nine letters and digits."""
    unsigned_call: Json | None = None
    """Fields for the first call of a reply that another model made."""


_ROWS = (
    Service("embedded", hosted=False, runs_models=True, clean_schemas=True),
    Service(
        "ollama",
        "http://127.0.0.1:11434",
        ("OLLAMA_API_KEY",),
        "ollama",
        hosted=False,
        runs_models=True,
        url_variable="OLLAMA_HOST",
        start="ollama serve",
        clean_schemas=True,
    ),
    Service(
        "llamacpp",
        "http://127.0.0.1:8080/v1",
        ("LLAMA_API_KEY",),
        hosted=False,
        runs_models=True,
        url_variable="LLAMACPP_HOST",
        start="llama-server -m MODEL.gguf",
        clean_schemas=True,
    ),
    Service(
        "lmstudio",
        "http://127.0.0.1:1234/v1",
        ("LM_API_TOKEN",),
        hosted=False,
        runs_models=True,
        url_variable="LMSTUDIO_HOST",
        start="lms server start",
    ),
    Service(
        "vllm",
        "http://127.0.0.1:8000/v1",
        ("VLLM_API_KEY",),
        hosted=False,
        runs_models=True,
        url_variable="VLLM_HOST",
        start="vllm serve MODEL",
    ),
    Service("openai-compat", hosted=False),
    Service(
        "anthropic",
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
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
        idle_seconds=900,
    ),
    Service("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    Service(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        window=1_000_000,
        listed_as="google",
        images=True,
        unsigned_call={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    Service(
        "groq",
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
    ),
    Service(
        "deepseek",
        "https://api.deepseek.com/v1",
        ("DEEPSEEK_API_KEY",),
        window=128_000,
    ),
    Service(
        "mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        asks_usage=False,
        short_ids=True,
    ),
    Service(
        "xai",
        "https://api.x.ai/v1",
        ("XAI_API_KEY",),
        "responses",
        window=131_072,
        listed_as="x-ai",
        idle_seconds=900,
        images=True,
    ),
    Service("together", "https://api.together.xyz/v1", ("TOGETHER_API_KEY",)),
)

SERVICES = {row.name: row for row in _ROWS}

MAKERS = {"claude": "anthropic", "gpt": "openai", "gemini": "gemini", "grok": "xai"}


def service_named(model: str | None) -> str:
    """The provider that a model's name gives, or that of its maker. Else empty."""
    name = (model or "").strip().lower()
    if (prefix := name.partition("/")[0]) in SERVICES:
        return prefix
    return "" if name.startswith("gpt-oss") else MAKERS.get(name.partition("-")[0], "")
