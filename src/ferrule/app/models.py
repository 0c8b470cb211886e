"""Which model a session gets, and the providers that sessions share."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import AsyncExitStack

from ferrule.app.project import Project
from ferrule.config import Config
from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.extension import SessionContext
from ferrule.contracts.models import Emit, ModelInfo, Provider, ProviderState, Request, StreamEvent
from ferrule.providers import open_provider, survey
from ferrule.providers.keys import fetched
from ferrule.providers.services import MAKERS, SERVICES, service_named

_MODEL_SETTINGS = ("model", "base_url", "api_key", "prompt", "ollama_num_ctx", "aids", "toolshim")


class Providers:
    """Sessions with the same model settings share one, and so one embedded server."""

    def __init__(self) -> None:
        self._open: dict[object, Provider] = {}
        self._opening = asyncio.Lock()
        self._cleanup = AsyncExitStack()

    async def get(self, config: Config, project: Project) -> Provider:
        key = (config.places.workspace, *(getattr(config.settings, s) for s in _MODEL_SETTINGS))
        async with self._opening:
            if key not in self._open:
                # Its server outlives the session that asked first, so it has its own spawner.
                own = Project(config, project.warn)
                provider = await open_provider(config, lambda: own.spawner, own.trust, own.warn)
                self._cleanup.push_async_callback(own.aclose)
                self._cleanup.push_async_callback(provider.aclose)
                self._open[key] = provider
        for secret in fetched.values():
            project.redactor.add(secret)
        return self._open[key]

    async def aclose(self) -> None:
        await self._cleanup.aclose()


class NoModel:
    """Lets a session be looked at, or be told of another model, while its own does not work."""

    def __init__(self, config: Config, name: str, reason: str) -> None:
        self.info = ModelInfo(name, 32_768, config.settings.prompt or "lean")
        self._reason = reason

    def encode(self, request: Request) -> bytes:
        return request.system.encode()

    async def prepare(self, emit: Emit) -> None:
        raise ModelSetupError(self._reason)

    def stream(self, request: Request) -> AsyncGenerator[StreamEvent, None]:
        raise ModelSetupError(self._reason)

    async def aclose(self) -> None:
        return None


class ProviderModels:
    """The models of a session's own provider, which is asked for them once."""

    def __init__(self, session: SessionContext, present: Callable[[], Config]) -> None:
        self._session = session
        self._present = present
        self._listed: dict[str, tuple[str, ...]] = {}

    async def find(self, name: str) -> str | None:
        provider = self._session.model.name.partition("/")[0]
        if provider not in self._listed:
            (state,) = await survey(self._present(), only=provider)
            self._listed[provider] = state.models
        wanted = (name, f"{provider}/{name}", f"{provider}/{name}:latest")
        return next((it for it in self._listed[provider] if it in wanted), None)


def for_model(config: Config, name: str | None) -> Config:
    """The settings for another model. An address and a key go only to their own provider."""
    if name is None:
        return config
    settings = config.settings
    current = service_named(settings.model)
    if settings.base_url and not _has_provider(settings.model):
        current = "openai-compat"
    # Any other provider may serve a maker's model under its bare name.
    among_makers = current in ("", *MAKERS.values()) and not settings.base_url
    wanted = service_named(name) if _has_provider(name) or among_makers else ""
    if wanted in ("", current):
        return config.changed(
            model=name if _has_provider(name) or not current else f"{current}/{name}"
        )
    command = settings.api_key_command if service_named(config.stored_model) else None
    return config.changed(model=name, base_url=None, api_key=None, api_key_command=command)


def _has_provider(model: str | None) -> bool:
    return (model or "").partition("/")[0].lower() in SERVICES


async def providers_to_offer(
    config: Config, only: str | None = None, *, hosted: bool = False
) -> list[ProviderState]:
    """The embedded model is the weakest, so anything else that was found goes first."""
    states = await survey(config, only=only, hosted=hosted)
    return sorted(states, key=lambda state: state.name == "embedded")
