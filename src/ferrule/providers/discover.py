"""Asks a server what it serves, and what a model can do."""

import re
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from ferrule.contracts.messages import Json
from ferrule.providers.efforts import LEVELS
from ferrule.providers.http.client import Client, HttpStatusError
from ferrule.providers.prices import Price, Rates, Tariff
from ferrule.providers.target import ModelFeatures

_WINDOW_FIELDS = (
    "loaded_context_length",
    "max_model_len",
    "context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
)
_NOT_FOR_CHAT = (
    r"whisper|tts|transcribe|audio|realtime|\blive\b|voice|voxtral|orpheus|image|dall-e|sora|veo"
    r"|video|lyria|banana|moderation|guard|\bocr\b|davinci|babbage|\baqa\b"
)


async def model_names(client: Client, seconds: float = 5) -> list[str]:
    """The chat models of a server. The newest comes first, where the server tells."""
    address = client.address
    if address.service.wire == "ollama":
        tags = _object(await client.json(f"{address.url}/api/tags", seconds=seconds))
        names = [entry.get("name") for entry in _objects(tags.get("models"))]
    else:
        listing = await client.json(f"{address.url}/models", seconds=seconds)
        entries = _current(_entries(listing)) if address.service.hosted else _entries(listing)
        names = [entry.get("id") for entry in entries]
    return [name for name in names if isinstance(name, str) and "embed" not in name.lower()]


def _current(entries: list[Json]) -> list[Json]:
    """Gemini gives no dates, and puts `models/` before each name."""

    def age(entry: Json) -> tuple[int, str, list[int]]:
        version = re.search(r"gemini-(\d{1,3})(?:\.(\d{1,3}))?", entry["id"])
        numbers = [int(number) for number in version.groups("0")] if version else []
        return _size(entry.get("created")) or 0, str(entry.get("created_at") or ""), numbers

    kept = [
        entry | {"id": name.removeprefix("models/")}
        for entry in entries
        if isinstance(name := entry.get("id"), str)
        and not re.search(_NOT_FOR_CHAT, name)
        and entry.get("active") is not False
        and not entry.get("deprecation")
    ]
    return sorted(kept, key=age, reverse=True)


async def facts_of(client: Client, model: str) -> ModelFeatures:
    address, service = client.address, client.address.service
    if service.wire == "ollama":
        return _from_ollama(await client.json(f"{address.url}/api/show", {"model": model}, 15))
    if service.wire == "anthropic":
        return _from_anthropic(await _optional(client, f"{address.url}/models/{quote(model)}"))
    if service.name in ("openai", "gemini") and address.url == service.url:
        return ModelFeatures()  # Their lists hold only names.
    if service.name in ("llamacpp", "embedded", "openai-compat"):
        props = _object(await _optional(client, f"{address.root}/props"))
        if "default_generation_settings" in props:
            return _from_llamacpp(props)
    own = f"{address.root}/api/v0" if service.name == "lmstudio" else address.url
    entries = _entries(await _optional(client, f"{own}/models"))
    return next(
        (_from_listing(entry) for entry in entries if entry.get("id") == model), ModelFeatures()
    )


async def _optional(client: Client, url: str) -> Any:
    try:
        return await client.json(url)
    except HttpStatusError as refusal:
        # A server that is still loading its model will know more in a moment.
        if refusal.status == 503:
            raise
        return None


def _from_llamacpp(props: Json) -> ModelFeatures:
    return ModelFeatures(
        _size(_object(props["default_generation_settings"]).get("n_ctx")),
        tools=_object(props.get("chat_template_caps")).get("supports_tools") is not False,
        images=bool(_object(props.get("modalities")).get("vision")),
        llamacpp=True,
        smollm="named SmolLM" in str(props.get("chat_template")),
    )


def _from_ollama(shown: Any) -> ModelFeatures:
    info = _object(_object(shown).get("model_info"))
    sizes = (value for key, value in info.items() if key.endswith(".context_length"))
    window = _size(info.get(f"{info.get('general.architecture')}.context_length"))
    facts = ModelFeatures(window or _size(next(sizes, None)))
    if not isinstance(can := _object(shown).get("capabilities"), list):
        return facts
    return replace(facts, tools="tools" in can, images="vision" in can, thinks="thinking" in can)


def _from_anthropic(shown: Any) -> ModelFeatures:
    shown = _object(shown)
    can = _object(shown.get("capabilities"))
    facts = ModelFeatures(
        _size(shown.get("max_input_tokens")), longest_reply=_size(shown.get("max_tokens"))
    )
    if not (types := _object(_object(can.get("thinking")).get("types"))):
        return facts
    kinds, levels = _supported(types), _supported(_object(can.get("effort")))
    if "adaptive" in kinds and not levels:
        return replace(facts, thinks=True)
    if "adaptive" not in kinds:
        levels = ["low", "medium", "high"] if "enabled" in kinds or "enabled" not in types else []
    off = ["off"] if "disabled" in kinds or "disabled" not in types else []
    efforts = tuple(level for level in LEVELS if level in off + levels)
    return replace(facts, thinks="adaptive" in kinds, efforts=efforts)


def _supported(choices: Json) -> list[str]:
    return [name for name, choice in choices.items() if _object(choice).get("supported")]


def _from_listing(entry: Json) -> ModelFeatures:
    sizes = [*map(entry.get, _WINDOW_FIELDS), _object(entry.get("meta")).get("n_ctx")]
    inputs = _object(entry.get("architecture")).get("input_modalities")
    inputs = str(inputs or entry.get("input_modalities"))
    sees = entry.get("type") == "vlm" or _object(entry.get("capabilities")).get("vision")
    return ModelFeatures(
        next(filter(None, map(_size, sizes)), None),
        tools="tools" in (entry.get("supported_parameters") or ["tools"]),
        images=bool(sees) or "image" in inputs,
        price=_listed_price(_object(entry.get("pricing"))),
    )


def _listed_price(pricing: Json) -> Price:
    """OpenRouter's, in dollars for one token. A router's own models have a price of -1."""
    names = {"input": "prompt", "output": "completion"}
    names |= {"cache_read": "input_cache_read", "cache_write": "input_cache_write"}
    try:
        rates = {ours: float(pricing[it]) * 1e6 for ours, it in names.items() if it in pricing}
        return (Tariff(msgspec.convert(rates, Rates)),)
    except (TypeError, ValueError, OverflowError, msgspec.ValidationError):
        return ()


def _entries(listing: Any) -> list[Json]:
    return _objects(listing.get("data") if isinstance(listing, dict) else listing)


def _objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _size(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
