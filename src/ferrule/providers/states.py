"""What each provider could do for the user right now."""

import asyncio
from contextlib import aclosing, suppress

from msgspec.structs import replace

from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.trust import Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.blocks import TableBlock
from ferrule.contracts.errors import FerruleError, ModelError
from ferrule.contracts.extension import Finding
from ferrule.contracts.models import ModelInfo, ProviderState
from ferrule.providers.choose import PROBE_SECONDS, choose, first_with_tools, open_served
from ferrule.providers.discover import model_names
from ferrule.providers.embedded.cache import DOWNLOAD_BYTES, ModelCache, size_text
from ferrule.providers.faults import WIRE_FAULTS, explain
from ferrule.providers.http import Client
from ferrule.providers.keys import with_key
from ferrule.providers.profiles import load_profiles
from ferrule.providers.services import SERVICES, Service
from ferrule.providers.smoke import Verdicts
from ferrule.providers.target import ModelAddress, locate

_LISTED = 3


async def survey(
    config: Config, warn: Warn, only: str | None, hosted: bool = False
) -> list[ProviderState]:
    try:
        current, model = await choose(config)
        config = await with_key(config, current)
    except FerruleError as error:
        warn(str(error))
        current, model = None, ""

    async def state_of(service: Service) -> ProviderState:
        chosen = service is current
        try:
            address = locate(service, config, chosen=chosen)
            verdicts = Verdicts(address, config, warn)
            if service.name == "embedded":
                state = _embedded(config, model if chosen else "", warn)
            else:
                state = await _served(address, config, asks=chosen or hosted or bool(only))
                if chosen and verdicts.wanted and state.state in ("ready", "key set", "no models"):
                    await _probe(service, model, config, verdicts, warn)
            state = replace(state, smoke=verdicts.all())
        except FerruleError as error:
            state = ProviderState(service.name, "error", str(error))
        return replace(state, current=chosen)

    services = [SERVICES[only]] if only else SERVICES.values()
    return list(await asyncio.gather(*map(state_of, services)))


def _embedded(config: Config, model: str, warn: Warn) -> ProviderState:
    cache = ModelCache(config.places, warn)
    model = model or cache.default()
    models = tuple(f"embedded/{name}" for name in dict.fromkeys([model, *cache.downloaded()]))
    if cache.file(model):
        return ProviderState("embedded", "ready", models=models)
    size = f" (about {size_text(DOWNLOAD_BYTES[model])})" if model in DOWNLOAD_BYTES else ""
    detail = f"The first use downloads {model}{size}."
    return ProviderState("embedded", "not downloaded", detail, models=models)


async def _served(address: ModelAddress, config: Config, *, asks: bool) -> ProviderState:
    """`asks` allows a request to a hosted provider."""
    service = address.service
    found = ProviderState(service.name, "ready", url=address.url, key=address.key_origin)
    if not address.url:
        return replace(
            found, state="no address", detail=f"Give one with {Fix('setting', 'base_url')}."
        )
    if service.hosted and not address.key and address.url == service.url:
        return replace(found, state="no key", detail=f"Set {service.key_variables[0]}.")
    if service.hosted and not asks:
        detail = f"`ferrule providers {service.name}` lists its models."
        return replace(found, state="key set", detail=detail)
    async with aclosing(Client(address, config.env)) as client:
        try:
            names = await model_names(client, PROBE_SECONDS if address.local else 15)
        except WIRE_FAULTS as error:
            return _silent(found, error, client)
        if service.wire == "ollama" and (best := await first_with_tools(client, names)):
            names.sort(key=lambda name: name != best)
    if not names:
        fix = "Get one with `ollama pull qwen3`." if service.wire == "ollama" else "Load one there."
        return replace(found, state="no models", detail=fix)
    return replace(found, models=tuple(f"{service.name}/{name}" for name in names))


def _silent(found: ProviderState, error: Exception, client: Client) -> ProviderState:
    address = client.address
    if getattr(error, "status", None) in (404, 405):
        return replace(found, state="no models", detail=f"{address.url} lists no models.")
    if address.service.start and not client.reached:
        detail = f"Nothing answers at {address.root}. Start it with `{address.service.start}`."
        return replace(found, state="not running", detail=detail)
    return replace(found, state="error", detail=str(explain(error, address, "", reached=False)))


async def _probe(
    service: Service, model: str, config: Config, verdicts: Verdicts, warn: Warn
) -> None:
    profiles = load_profiles(config, Trust(config.places, warn), warn)
    with suppress(ModelError):
        async with aclosing(await open_served(service, model, config, profiles)) as provider:
            async for _ in verdicts.probe(provider):
                pass


async def check_model(config: Config, model: ModelInfo) -> Finding:
    [state] = await survey(config, lambda text: None, model.name.partition("/")[0])
    text = f"{model.name}, with a window of {model.window_text} and the {model.tier} prompt."
    if state.state in ("not running", "error"):
        return Finding("model", "error", f"{model.name} cannot be used.", state.detail)
    if (verdict := state.smoke.get(model.name, "ok")) != "ok":
        return Finding("model", "warning", f"{text} Smoke test: {verdict}.", "Try another model.")
    # A llama.cpp server answers to any name, and Ollama was asked for this one already.
    listed = not state.models or state.name in ("llamacpp", "ollama") or model.name in state.models
    if not listed:
        fix = f"Check the name against `ferrule providers {state.name}`."
        return Finding("model", "warning", f"{text} The server does not list it.", fix)
    return Finding("model", "info", f"{text} {state.detail}".strip())


def states_table(states: list[ProviderState]) -> TableBlock:
    rows = tuple(
        (state.name + " (in use)" * state.current, state.state, _summary(state)) for state in states
    )
    return TableBlock(("Provider", "State", "Details"), rows)


def _summary(state: ProviderState) -> str:
    names = [model.partition("/")[2] for model in state.models]
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    smoke = [f"Smoke test of {name}: {verdict}." for name, verdict in state.smoke.items()]
    return " ".join([state.detail or f"{', '.join(names[:_LISTED])}{more}.", *smoke])
