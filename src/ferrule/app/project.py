"""One workspace's services. Each is built on first use, so a command pays only for its own."""

from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from ferrule.catalog.assigned import Assigned
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.trust import Trust
from ferrule.contracts.extension import TrustItem
from ferrule.journal import SessionStore
from ferrule.policy import Policy
from ferrule.system.redact import Redactor
from ferrule.system.sandbox import SandboxSpec
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.catalog.service import Catalog
    from ferrule.core import Session
    from ferrule.features.skills import Library
    from ferrule.mcpclient import ServerEntry
    from ferrule.search import Index


class Project:
    def __init__(self, config: Config, warn: Warn) -> None:
        self.config = config
        self.warn = warn
        self.scratch: list[Path] = []
        """The scratch folders of the sessions that use this project."""
        self.extra_servers: Mapping[str, ServerEntry] = {}
        """MCP servers that an editor has brought along."""

    @cached_property
    def redactor(self) -> Redactor:
        redactor = Redactor(self.config.env)
        redactor.add(self.config.settings.api_key or "")
        return redactor

    @cached_property
    def trust(self) -> Trust:
        return Trust(self.config.places, self.warn)

    @cached_property
    def sessions(self) -> SessionStore:
        return SessionStore(self.config.places.state, self.config.places.project_key)

    @cached_property
    def spawner(self) -> Spawner:
        places, settings = self.config.places, self.config.settings
        spec = SandboxSpec(
            workspace=places.workspace,
            repository=places.repository,
            home=places.home,
            config=places.config,
            state=places.state,
            data=places.data,
            cache=places.cache,
            mode=settings.sandbox,
            backend=settings.sandbox_backend,
            extra_ro=tuple(map(places.resolve, settings.sandbox_extra_ro)),
            extra_rw=tuple(map(places.resolve, settings.sandbox_extra_rw)),
            network=settings.sandbox_net,
            readable=self._readable,
        )
        return Spawner(spec, self.config.env, self.warn)

    @cached_property
    def policy(self) -> Policy:
        places, settings = self.config.places, self.config.settings
        return Policy(
            workspace=places.workspace,
            home=places.home,
            state=places.state,
            config=places.config,
            rules_path=places.state / "rules" / f"{places.project_key}.json",
            gate=settings.gate,
            perms=settings.perms,
            allow=settings.allow,
            sandboxed=lambda: self.spawner.confines(),
            readable=self._readable,
            survey=lambda: self.spawner.sandbox.survey,
            warn=self.warn,
        )

    @cached_property
    def index(self) -> "Index":
        from ferrule.search import Index

        return Index(self.config.places.cache, self.warn)

    @cached_property
    def skills(self) -> "Library":
        from ferrule.features.skills import Library

        return Library(self.config, self.index, self.trust, self.warn, self.assigned.skills)

    @cached_property
    def assigned(self) -> Assigned:
        return Assigned(self.config, self.warn)

    @cached_property
    def catalog(self) -> "Catalog":
        from ferrule.catalog.service import Catalog

        return Catalog(self.config, self.spawner, self.redactor, self.warn)

    @asynccontextmanager
    async def inspect(
        self, *, model: bool = False, resume: str | None = None
    ) -> AsyncIterator["Session"]:
        """A session to look at: nothing is started or stored. `model` asks the real one."""
        from ferrule.app.host import Host

        async with Host() as host:
            yield await host.inspect(self, model=model, resume=resume)

    def trust_items(self, session: "Session") -> list[TrustItem]:
        """All that needs trust here: the configuration files, and what the features add."""
        others = [item for extension in session.extensions for item in extension.trust_items()]
        return list({item.name: item for item in [*self.trust.items(), *others]}.values())

    async def aclose(self) -> None:
        built = vars(self)
        if "spawner" in built:
            await self.spawner.aclose()
        if "index" in built:
            self.index.close()

    def _readable(self) -> Iterable[Path]:
        yield from self.scratch
        yield from self.skills.folders()
