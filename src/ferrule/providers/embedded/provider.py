"""The embedded model as a provider. Its first request downloads and starts it."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from importlib.util import find_spec
from pathlib import Path

from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.contracts.errors import ModelError, ModelSetupError
from ferrule.contracts.events import Notice, Progress
from ferrule.contracts.models import ModelInfo, Request, StreamEvent
from ferrule.providers.embedded.cache import DEFAULT, FALLBACK, ModelCache
from ferrule.providers.embedded.worker import Worker, start
from ferrule.providers.http_provider import HttpProvider
from ferrule.providers.profiles import Profile, profile_for
from ferrule.providers.services import SERVICES
from ferrule.providers.target import Address, ModelFeatures, Target
from ferrule.system.spawner import Spawner

WINDOW = 8_192
"""The default. Each token of it takes up to 200 kB of memory."""

Events = AsyncGenerator[StreamEvent, None]


class _HubRefused(ModelSetupError):
    pass


class Embedded:
    def __init__(
        self,
        model: str,
        config: Config,
        profiles: tuple[Profile, ...],
        spawner: Callable[[], Spawner],
        warn: Warn,
    ) -> None:
        if not find_spec("xllamacpp"):
            raise ModelSetupError(
                "The embedded model needs xllamacpp, which is not installed. Run `pip install "
                "xllamacpp`, or start Ollama, or name another model with --model."
            )
        self._cache = ModelCache(config.places, warn)
        self._named = bool(model)
        self._model = model or self._cache.default()
        self._cache.file(self._model)
        self._config = config
        self._profiles = profiles
        self._spawner = spawner
        self._starting = asyncio.Lock()
        self._server: Worker | None = None
        self._served = self._at(Address(SERVICES["embedded"], ""))

    def _at(self, address: Address) -> HttpProvider:
        """Until the server runs and can be asked, its facts are a forecast."""
        profile = profile_for(self._model, self._profiles)
        tools = "smollm2" not in self._model.lower()
        facts = ModelFeatures(profile.num_ctx or WINDOW, tools, llamacpp=True)
        target = Target(address, self._model, self._config.settings, profile, facts)
        return HttpProvider(target, self._config)

    @property
    def info(self) -> ModelInfo:
        return self._served.info

    def encode(self, request: Request) -> bytes:
        return self._served.encode(request)

    async def stream(self, request: Request) -> Events:
        async with self._starting, aclosing(self._prepare()) as steps:
            async for event in steps:
                yield event
        server = self._server
        try:
            async with aclosing(self._served.stream(request)) as events:
                async for event in events:
                    yield event
        except ModelError:
            if not server or server.child.returncode is None:
                raise
            raise ModelError(
                f"The embedded model's server ended ({await server.last_words()}). It starts "
                "again with the next prompt. If memory ran out, lower num_ctx in a profile."
            ) from None

    async def _prepare(self) -> Events:
        if self._server and self._server.child.returncode is None:
            return
        while not (file := self._cache.file(self._model)):
            try:
                async with aclosing(self._fetch()) as steps:
                    async for event in steps:
                        yield event
            except _HubRefused:
                if self._named or self._model != DEFAULT:
                    raise
                yield Notice(f"The hub refused {DEFAULT}, so Ferrule uses {FALLBACK} from now on.")
                self._cache.remember(FALLBACK)
                self._model = FALLBACK
                self._served = self._at(Address(SERVICES["embedded"], ""))
        yield Progress("model", f"Loading {self._model}")
        await self._serve(file)
        yield Progress("model", f"Loading {self._model}", finished=True)

    async def _fetch(self) -> Events:
        model, token = self._model, self._config.env.get("HF_TOKEN")
        worker = await start(
            self._spawner(),
            "fetch",
            model,
            cwd=self._cache.folder_of(model),
            env={"HF_TOKEN": token} if token else None,
        )
        try:
            async for report in worker.reports():
                if "error" in report:
                    fault = _HubRefused if report.get("refused") else ModelSetupError
                    raise fault(f"{model} cannot be downloaded. {report['error']}")
                yield (
                    Notice(report["notice"]) if "notice" in report else Progress("model", **report)
                )
            if not self._cache.file(model):
                raise ModelSetupError(f"{model} cannot be prepared: {await worker.last_words()}.")
        finally:
            await worker.end()

    async def _serve(self, file: Path) -> None:
        await self.aclose()
        key = os.urandom(24).hex()
        window = profile_for(self._model, self._profiles).num_ctx or WINDOW
        # By default an idle thread spins for milliseconds. When other programs want the cores
        # too, that starves the thread that it waits for.
        env = {"GOMP_SPINCOUNT": self._config.env.get("GOMP_SPINCOUNT", "20000")}
        server = await start(
            self._spawner(), "serve", str(file), str(window), cwd=file.parent, env=env
        )
        try:
            server.child.stdin.write(f"{key}\n".encode())
            report = await anext(server.reports(), None)
            if report is None:
                raise ModelSetupError(
                    f"{file} cannot be loaded ({await server.last_words()}). Check that it is a "
                    "whole GGUF file that fits in memory, or name another with --model."
                )
            self._served = self._at(Address(SERVICES["embedded"], f"{report['url']}/v1", key))
            await self._served.discover()
        except BaseException:
            await server.end()
            raise
        self._server = server

    async def aclose(self) -> None:
        await self._served.aclose()
        if server := self._server:
            self._server = None
            await server.end()
