"""The embedded model as a provider. Its first request downloads and starts it."""

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import ModelError, ModelSetupError
from ferrule.contracts.events import Notice, Progress
from ferrule.contracts.models import Emit, ModelInfo, Request, StreamEvent
from ferrule.providers.embedded.cache import DEFAULT, FALLBACK, ModelCache
from ferrule.providers.embedded.prefixes import load_prefix
from ferrule.providers.embedded.servers import EmbeddedServer
from ferrule.providers.embedded.worker import HubRefused, download
from ferrule.providers.http import Client
from ferrule.providers.http_provider import HttpProvider
from ferrule.providers.profiles import EMBEDDED_QWEN3, Profile, profile_for
from ferrule.providers.services import SERVICES
from ferrule.providers.target import ModelAddress, ModelFeatures, ModelTarget
from ferrule.system import extras
from ferrule.system.processes.environment import inherited
from ferrule.system.spawner import Spawner

WINDOW = 8_192
"""The default. Each token of it takes up to 200 kB of memory."""

Events = AsyncGenerator[StreamEvent, None]


class Embedded:
    def __init__(
        self,
        model: str,
        config: Config,
        profiles: tuple[Profile, ...],
        spawner: Callable[[], Spawner],
        warn: Warn,
    ) -> None:
        self._cache = ModelCache(config.places, warn)
        self._named = bool(model)
        self._model = model or self._cache.default()
        self._cache.file(self._model)
        self._config = config
        self._profiles = profiles
        self._spawner = spawner
        self._starting = asyncio.Lock()
        self._server: EmbeddedServer | None = None
        self._client: Client | None = None
        self._served = self._at(ModelAddress(SERVICES["embedded"], ""))

    def _profile(self) -> Profile:
        """A file can have any name, so its header says whether it is a Qwen3."""
        head = b""
        if file := self._cache.file(self._model):
            with file.open("rb") as opened:
                head = opened.read(256)
        is_qwen3 = re.search(rb"(?s)general\.architecture.{12}qwen3", head)
        return profile_for(self._model, self._profiles, EMBEDDED_QWEN3 if is_qwen3 else "")

    def _at(self, address: ModelAddress) -> HttpProvider:
        """Until the server runs and can be asked, its facts are a forecast."""
        profile = self._profile()
        tools = "smollm2" not in self._model.lower()
        facts = ModelFeatures(profile.num_ctx or WINDOW, tools, llamacpp=True)
        target = ModelTarget(address, self._model, self._config.settings, profile, facts)
        return HttpProvider(target, self._config)

    @property
    def info(self) -> ModelInfo:
        return self._served.info

    def encode(self, request: Request) -> bytes:
        return self._served.encode(request)

    async def prepare(self, emit: Emit) -> None:
        async with self._starting, aclosing(self._start()) as steps:
            async for event in steps:
                emit(event)

    async def stream(self, request: Request) -> Events:
        async with self._starting, aclosing(self._start(request)) as steps:
            async for event in steps:
                yield event
        try:
            async with aclosing(self._served.stream(request)) as events:
                async for event in events:
                    yield event
        except ModelError:
            if not self._server or self._server.pid:
                raise
            raise ModelError(
                f"The embedded model's server ended ({self._server.last_words()}). It starts "
                "again with the next prompt. If memory ran out, lower num_ctx in a profile."
            ) from None

    async def _start(self, request: Request | None = None) -> Events:
        if extras.EMBEDDED.why_missing():
            yield Notice(f"Installing {extras.EMBEDDED.requirement}, which runs the model.", "info")
            env = inherited(self._config.env, minimal=False)
            if fault := await asyncio.to_thread(extras.EMBEDDED.install, env):
                raise ModelSetupError(
                    f"{fault}\nStart Ollama, or name a model with {Fix('model')}."
                )
        while not (file := self._cache.file(self._model)):
            try:
                folder = self._cache.folder_of(self._model)
                steps = download(self._spawner(), self._config, folder, self._model)
                async with aclosing(steps):
                    async for step in steps:
                        yield step
            except HubRefused:
                if self._named or self._model != DEFAULT:
                    raise
                yield Notice(f"The hub refused {DEFAULT}, so Ferrule uses {FALLBACK} from now on.")
                self._cache.remember(FALLBACK)
                self._model = FALLBACK
                self._served = self._at(ModelAddress(SERVICES["embedded"], ""))
        window = self._profile().num_ctx or WINDOW
        server = self._server = EmbeddedServer.of(self._config, file, window)
        prefixes = self._config.places.cache / "prefixes"
        if (record := server.claim()) is None:
            yield Progress("model", f"Loading {self._model}")
            record = await server.start(self._config, file, window, prefixes)
            yield Progress("model", f"Loading {self._model}", finished=True)
        address = ModelAddress(SERVICES["embedded"], f"{record.url}/v1", record.key)
        if self._client is None or self._client.address != address:
            await self.aclose()
            self._served, self._client = self._at(address), Client(address, self._config.env)
            await self._served.discover()
        if request:
            loading = load_prefix(request, self._served, server, self._client, prefixes)
            async with aclosing(loading):
                async for event in loading:
                    yield event

    async def aclose(self) -> None:
        """The server stays, for the next process."""
        await self._served.aclose()
        if self._client:
            await self._client.aclose()
