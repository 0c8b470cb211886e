"""From settings to a provider."""

from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import TYPE_CHECKING

from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.trust import Trust
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.models import Provider
from ferrule.providers.discover import facts_of, model_names
from ferrule.providers.faults import WIRE_FAULTS, explain
from ferrule.providers.http import Client
from ferrule.providers.http_provider import HttpProvider
from ferrule.providers.keys import with_key
from ferrule.providers.profiles import Profile, load_profiles, profile_for
from ferrule.providers.services import SERVICES, Service, service_named
from ferrule.providers.target import ModelAddress, ModelTarget, locate

if TYPE_CHECKING:
    from ferrule.system.spawner import Spawner

PROBE_SECONDS = 2


async def open_provider(
    config: Config, spawner: Callable[[], "Spawner"], trust: Trust, warn: Warn
) -> Provider:
    """Downloads and starts nothing. A server that is down is reported by the first request."""
    service, model = await choose(config)
    config = await with_key(config, service)
    profiles = load_profiles(config, trust, warn)
    provider: Provider
    if service.name == "embedded":
        from ferrule.providers.embedded.cache import ModelCache
        from ferrule.providers.embedded.provider import Embedded

        provider = Embedded(model, config, profiles, spawner, warn)
        if not config.settings.model and not ModelCache(config.places, warn).downloaded():
            await _offer_hosted(config, warn)
    else:
        provider = await open_served(service, model, config, profiles)
    if config.settings.model_smoke:
        from ferrule.providers.smoke import Probed, Verdicts

        provider = Probed(provider, Verdicts(locate(service, config), config, warn))
    if config.settings.toolshim and config.settings.aids:
        from ferrule.providers.shim import shimmed

        provider = shimmed(provider, config, lambda own: open_provider(own, spawner, trust, warn))
    return provider


async def _offer_hosted(config: Config, warn: Warn) -> None:
    """Nobody is asked here, and a hosted model is never chosen for the user."""
    for service in SERVICES.values():
        if service.hosted and (address := locate(service, config, chosen=False)).key:
            names = ["NAME"]
            with suppress(*WIRE_FAULTS):
                async with aclosing(Client(address, config.env)) as client:
                    names = (await model_names(client))[:3] or names
            choices = ", ".join(f"{service.name}/{name}" for name in names)
            warn(
                f"No model is named, so a small one runs here. {address.key_origin} is set, so "
                f"{Fix('model')} can name a stronger one: {choices}."
            )


async def open_served(
    service: Service, model: str, config: Config, profiles: tuple[Profile, ...]
) -> HttpProvider:
    address = _usable_address(service, config)
    model = model or await _first_model(address, config)
    served = HttpProvider(
        ModelTarget(address, model, config.settings, profile_for(model, profiles)), config
    )
    try:
        await served.discover()
    except BaseException:
        await served.aclose()
        raise
    return served


async def choose(config: Config) -> tuple[Service, str]:
    """The provider and model that the settings mean. An empty model is its default one."""
    name = (config.settings.model or "").strip()
    prefix, _, model = name.partition("/")
    if prefix.lower() in SERVICES:
        return SERVICES[prefix.lower()], model
    if config.settings.base_url:
        return SERVICES["openai-compat"], name
    if name.lower().endswith(".gguf"):
        return SERVICES["embedded"], name
    return await _without_provider(name, config)


async def _without_provider(name: str, config: Config) -> tuple[Service, str]:
    ollama = SERVICES["ollama"]
    async with aclosing(Client(locate(ollama, config, chosen=False), config.env)) as client:
        try:
            served = await model_names(client, PROBE_SECONDS)
        except WIRE_FAULTS:
            served = []
        if not name:
            able = await first_with_tools(client, served)
            return (ollama, able) if able else (SERVICES["embedded"], "")
    if name in served or f"{name}:latest" in served:
        return ollama, name
    if maker := service_named(name):
        return SERVICES[maker], name
    raise ModelSetupError(
        f"The model {name!r} names no known provider.{_suggestion(name)} Write it as "
        f"PROVIDER/NAME, with one of: {', '.join(SERVICES)}."
    )


def _suggestion(name: str) -> str:
    import difflib

    prefix, slash, model = name.partition("/")
    close = difflib.get_close_matches(prefix.lower(), list(SERVICES), n=1)
    return f" Did you mean {close[0]}{slash}{model}?" if close else ""


async def first_with_tools(client: Client, names: list[str]) -> str | None:
    # Ollama lists its cloud's models too, and nobody's files should go there unasked.
    for name in (name for name in names if not name.endswith((":cloud", "-cloud"))):
        try:
            if (await facts_of(client, name)).tools:
                return name
        except WIRE_FAULTS:
            continue
    return None


def _usable_address(service: Service, config: Config) -> ModelAddress:
    address = locate(service, config)
    if not address.url:
        raise ModelSetupError(
            f"{service.name} needs the server's address. Give it with "
            f"{Fix('setting', 'base_url')}, "
            "such as http://127.0.0.1:8000/v1."
        )
    if service.hosted and not address.key and address.url == service.url:
        raise ModelSetupError(f"{service.name} needs a key. Set {service.key_variables[0]}.")
    return address


async def _first_model(address: ModelAddress, config: Config) -> str:
    name = address.service.name
    unnamed = f"Name a model with {Fix('model')} {name}/NAME."
    if address.service.hosted:
        raise ModelSetupError(f"{unnamed} `ferrule providers {name}` lists them.")
    async with aclosing(Client(address, config.env)) as client:
        try:
            names = await model_names(client)
        except WIRE_FAULTS as error:
            fault = explain(error, address, "", reached=False)
            lead = f"The server lists no models. {unnamed} " if client.reached else ""
            raise ModelSetupError(f"{lead}{fault}") from None
        if not names:
            raise ModelSetupError(f"{address.url} lists no models. Load one there. {unnamed}")
        return (name == "ollama" and await first_with_tools(client, names)) or names[0]
