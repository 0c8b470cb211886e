"""One workspace's services. Each is built on first use, so a command pays only for its own."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ferrule.catalog.storage.assigned import Assigned
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.key_store import KeyStore
from ferrule.config.places import key_of
from ferrule.config.rule_files import RuleFiles
from ferrule.config.trust import Trust
from ferrule.contracts.extension import Extension, TrustItem
from ferrule.contracts.messages import Json
from ferrule.features.rewind import forget_snapshot
from ferrule.features.tasks import delete_copy
from ferrule.journal import SessionStore
from ferrule.policy import Policy
from ferrule.system import diagnostics
from ferrule.system.sandbox.view import SandboxSpec
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner

if TYPE_CHECKING:
    from ferrule.catalog.service import Catalog
    from ferrule.catalog.types.reports import FileEntry, Listing
    from ferrule.features.importing.importer import Importer
    from ferrule.features.schedule.store import DurableJobStore
    from ferrule.features.skills import Library
    from ferrule.mcpclient import ServerEntry
    from ferrule.search import Index


class Project:
    def __init__(
        self, config: Config, warn: Warn, servers: Mapping[str, Json] | None = None
    ) -> None:
        self.config = config
        self.warn = warn
        self.scratch: list[Path] = []
        """The scratch folders of the sessions that use this project."""
        self.added: list[Path] = []
        """More folders that count as part of the workspace, by their real paths."""
        self._servers = servers

    def attended_config(self) -> Config:
        """The settings that a session with a person starts from."""
        in_auto = self.config.is_default("perms") and self.policy.starts_in_auto()
        return self.config.changed(perms="auto") if in_auto else self.config

    @cached_property
    def extra_servers(self) -> "Mapping[str, ServerEntry]":
        """MCP servers that an editor has brought along."""
        if not self._servers:
            return {}
        from ferrule.mcpclient import ServerEntry

        return msgspec.convert(self._servers, dict[str, ServerEntry])

    @cached_property
    def redactor(self) -> Redactor:
        redactor = Redactor(self.config.env)
        redactor.add(self.config.settings.api_key or "")
        KeyStore(self.config.places, self.warn).hide_all(redactor.add)
        return redactor

    @cached_property
    def trust(self) -> Trust:
        return Trust(self.config.places, self.warn)

    @cached_property
    def sessions(self) -> SessionStore:
        places = self.config.places
        return SessionStore(places.state, places.project_key, places.workspace)

    @cached_property
    def jobs(self) -> "DurableJobStore":
        from ferrule.features.schedule.store import DurableJobStore

        return DurableJobStore(self.config.places, self.trust, self.warn)

    @cached_property
    def spawner(self) -> Spawner:
        places, settings = self.config.places, self.config.settings
        spec: SandboxSpec = SandboxSpec(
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
            added=lambda: self.added,
            readable=self._readable,
            finder=lambda: self.policy.finder(
                (*spec.extra_ro, *spec.extra_rw, *self.added, spec.repository)
            ),
            denied_kind=lambda: self.policy.denied_kind(),
            denies_host=lambda to: self.policy.denies_host(to),
        )
        return Spawner(spec, self.config.env, self.warn)

    @cached_property
    def rule_files(self) -> RuleFiles:
        return RuleFiles(self.config, self.trust)

    @cached_property
    def policy(self) -> Policy:
        places = self.config.places
        policy = Policy(
            workspace=places.workspace,
            home=places.home,
            state=places.state,
            config=places.config,
            rules_path=places.state / "rules" / f"{key_of(places.identity)}.json",
            written=self.rule_files.in_force,
            sandbox=lambda: self.spawner.sandbox,
            readable=self._readable,
            warn=self.warn,
        )
        policy.rules.adopt(places.state / "rules" / f"{places.project_key}.json")
        return policy

    @cached_property
    def index(self) -> "Index":
        from ferrule.search import Index

        return Index(self.config.places.cache, self.warn)

    @cached_property
    def skills(self) -> "Library":
        from ferrule.features.skills import Library

        return Library(
            self.config,
            self.index,
            self.trust,
            self.warn,
            self.assigned.skills,
            lambda: self.policy.book,
        )

    @cached_property
    def importer(self) -> "Importer":
        from ferrule.features.importing.importer import Importer

        return Importer(self.config, self.redactor)

    @cached_property
    def assigned(self) -> Assigned:
        return Assigned(self.config, self.warn)

    @cached_property
    def catalog(self) -> "Catalog":
        from ferrule.catalog.service import Catalog

        return Catalog(self.config, self.spawner, self.redactor, self.warn, self._named_in_files)

    async def _named_in_files(self) -> "list[FileEntry]":
        from ferrule.features.mcp.sources import in_files

        found = [*await self.skills.in_files(), *in_files(self.config, self.trust)]
        return [replace(it, description=self.redactor(it.description)) for it in found]

    async def in_files(self) -> "list[FileEntry]":
        """All that is listed beside the catalog's entries."""
        return self.importer.beside(await self._named_in_files())

    async def with_shadows(self, listings: "list[Listing]") -> "list[Listing]":
        """Marks the entries that a file's skill or server is used in place of."""
        live = {it.id for it in listings if it.enabled and it.assigned and it.kind != "plugin"}
        found = await self._named_in_files() if live else []
        files: dict[tuple[str, str], str] = {
            (it.kind, it.id): it.file for it in reversed(found) if it.wins and it.id in live
        }
        return [replace(it, shadowed_by=files.get((it.kind, it.id), "")) for it in listings]

    def start_debug_log(self) -> Path:
        return diagnostics.start_debug_log(self.config.places.state, self.redactor)

    def delete_session(self, wanted: str) -> str:
        """Removes all that a session owns, and gives its id."""
        session_id = self.sessions.delete(wanted)
        delete_copy(self.config.places, session_id)
        forget_snapshot(self.config.places)
        return session_id

    def trust_items(self, extensions: Iterable[Extension]) -> list[TrustItem]:
        """All that needs trust here: the configuration files, and what the features add."""
        others = [item for extension in extensions for item in extension.trust_items()]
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
