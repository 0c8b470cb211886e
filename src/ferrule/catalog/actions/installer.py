"""Stages and checks capabilities, for one request. Nothing here changes the catalog."""

import asyncio
import shlex
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.actions.keys import approve_stored, require_keys
from ferrule.catalog.actions.reach import ReachRequest
from ferrule.catalog.folders.installed_files import is_intact, seal
from ferrule.catalog.folders.layout import PLUGIN_FOLDER, folders_of, plugin_data_of
from ferrule.catalog.folders.server_copies import copy_code, relocated
from ferrule.catalog.folders.skill_trees import links_out
from ferrule.catalog.folders.tree import tree_hash
from ferrule.catalog.sources.fetch import fetch
from ferrule.catalog.sources.origins import Origins
from ferrule.catalog.sources.plugin_server import of_plugin, server_source
from ferrule.catalog.sources.staging import Fetched, StagingFolder
from ferrule.catalog.storage.entry import Assignment, CatalogEntry
from ferrule.catalog.storage.store import CatalogStore, NewFolder
from ferrule.catalog.types.decisions import Answers, Decision, host_question
from ferrule.catalog.types.descriptor import (
    Descriptor,
    Pins,
    RequestedGrants,
    Source,
    describe,
)
from ferrule.catalog.types.layers import folder_of
from ferrule.catalog.types.reports import NeedsLogin
from ferrule.config import Config
from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.contracts.advice import advice
from ferrule.contracts.blocks import TextBlock
from ferrule.contracts.errors import Denied, FerruleError, NotFound
from ferrule.contracts.messages import Image
from ferrule.contracts.reach import Destination, Reach
from ferrule.mcpclient import Definitions, Listener, ServerEntry, ServerError, connect
from ferrule.mcpclient.sandbox import ServerSandbox, private_home
from ferrule.system.network.gate import HostGate
from ferrule.system.secrets.redact import Redactor
from ferrule.system.spawner import Spawner


class Built(Struct, frozen=True):
    entry: CatalogEntry
    screenshot: Image | None = None


class Installer:
    def __init__(
        self,
        config: Config,
        spawner: Spawner,
        redact: Redactor,
        warn: Warn,
        answers: Answers,
        new_folder: NewFolder,
        store: CatalogStore,
    ) -> None:
        self.store = store
        """Opens at the project or layer that the request is for."""
        self.places = config.places
        self.folders = folders_of(config.places)
        self.warn = warn
        self.answers = answers
        self._config = config
        self._spawner = spawner
        self._new_folder = new_folder
        self._redact = redact
        self.wanted: dict[str, RequestedGrants] = {}
        """By id, what the request says of each server's reach."""
        self.reaches: dict[str, Reach | None] = {}
        """By id, the reach that each server is started with. `reach_of` fills it in."""
        self.origins = Origins(config, spawner, new_folder)

    async def fetch(self, descriptor: Descriptor, pins: Pins | None = None) -> Fetched:
        """With `pins`, a package gets these dependencies and not the newest."""
        self.answers.step(f"Fetching {describe(descriptor.source)}")
        surroundings = (self._config, self._spawner, self.warn, pins or {}, self.origins)
        stage = StagingFolder(self._new_folder(), *surroundings, self.answers)
        return await fetch(descriptor, stage)

    async def fetch_server(
        self,
        plugin: CatalogEntry,
        name: str,
        locked: Source | None = None,
        pins: Pins | None = None,
        project: Path | None = None,
    ) -> Fetched:
        """A plugin's server, by its whole id. Of `locked`, only a package's version counts."""
        part, folder = name.partition(":")[2], self.folders / plugin.folder
        if part not in plugin.contents.servers:
            raise NotFound(f"{plugin.id} has no server {part}.")
        if not is_intact(folder, plugin.kind, plugin.files_hash):
            update = advice(
                f"`ferrule capability update {plugin.id}`",
                web="Check for update",
                terminal="Updating it under Installed",
            )
            raise FerruleError(
                f"{plugin.id} has files that were tampered with. {update} restores them."
            )
        source = server_source(part, plugin.contents.servers[part], locked)
        fetched = await self.fetch(Descriptor(source=source, id=name), pins)
        with self.store.open() as tables:
            data = plugin_data_of(self.places, project or tables.project) / plugin.id
        return of_plugin(fetched, plugin.hash, folder / PLUGIN_FOLDER, data)

    async def build(self, fetched: Fetched, *, start: bool = True) -> Built:
        """A server is installed and started once, so this needs the user's consent."""
        found, server, screenshot = fetched.inspection, None, None
        pins: Pins = {}
        if fetched.build:
            self.answers.step(f"Installing {found.id}")
            pins = await fetched.resolve() if fetched.resolve else {}
            server = await fetched.build()
        if server:
            await self._approve_keys(found.id, server)
        files_hash = await asyncio.to_thread(seal, fetched.folder) if server else found.hash
        if found.kind == "skill":
            files_hash = await asyncio.to_thread(tree_hash, fetched.folder)
        entry = CatalogEntry(
            id=found.id,
            kind=found.kind,
            source=found.source,
            hash=found.hash,
            description=found.description,
            folder=fetched.folder.name,
            files_hash=files_hash,
            server=server,
            dependencies=pins,
            links_out=found.kind == "skill" and links_out(fetched.folder),
            contents=fetched.contents,
        )
        if server and start:
            offered, screenshot = await self._probe(entry, server, fetched)
            entry = replace(entry, definitions=offered)
        self.answers.step(f"Publishing {found.id}")
        return Built(entry, screenshot)

    async def copy(self, entry: CatalogEntry) -> CatalogEntry:
        """Another project's entry, for this one: as it was installed, and with none of its data."""
        source = self.folders / entry.folder
        if entry.is_private and entry.server:
            target = self._new_folder()
            if files_hash := await asyncio.to_thread(copy_code, source, target, entry.files_hash):
                server = relocated(entry.server, source, target)
                return replace(entry, folder=target.name, files_hash=files_hash, server=server)
        elif entry.kind == "mcp" or is_intact(source, entry.kind, entry.files_hash):
            return entry
        again = Descriptor(
            source=entry.source, id=entry.id, kind=entry.kind, content_hash=entry.hash
        )
        return (await self.build(await self.fetch(again, entry.dependencies))).entry

    async def listed_afresh(self, entry: CatalogEntry) -> CatalogEntry:
        """Starts the entry's server, and returns the entry with its current tools."""
        if entry.server is None:
            return entry
        offered, _ = await self._probe(entry, entry.server)
        return replace(entry, definitions=offered)

    @property
    def gaps(self) -> str:
        return self._spawner.sandbox.server_gaps()

    def reach_request(self, name: str, server: ServerEntry) -> ReachRequest:
        with self.store.open() as tables:
            given, places = tables.assignment(name), self._places_of(tables.project)
            own = tables.own(name)
        grant, wanted = (given or Assignment()).grant, self.wanted.get(name, RequestedGrants())
        earlier = own.server if own and grant.approved else None
        return ReachRequest(name, server, wanted, self._config, places, grant.reach, earlier)

    async def reach_of(self, entry: CatalogEntry) -> Reach | None:
        """Asks about what is proposed, once for each request."""
        if not (entry.server and entry.server.command):
            if entry.id in self.wanted and self.wanted[entry.id].is_about_reach:
                more = " Each server of a plugin has its own." if entry.contents.servers else ""
                self.warn(f"{entry.id} is no local MCP server, so it has no reach.{more}")
            return None
        if entry.id not in self.reaches:
            request = self.reach_request(entry.id, entry.server)
            self.reaches[entry.id] = await request.settle(self.answers, self.gaps)
        return self.reaches[entry.id]

    def _places_of(self, project: Path) -> Places:
        return self.places.at(folder_of(project, self.places.workspace))

    async def _sandbox(self, entry: CatalogEntry) -> ServerSandbox | None:
        """For the trial start. Only a request that makes a grant asks about new hosts."""
        if (
            not (entry.server and entry.server.command)
            or (reach := await self.reach_of(entry)) is None
        ):
            return None

        asks = entry.id in self.wanted

        async def judge(to: Destination) -> None:
            if rule := self._spawner.spec.denies_host(to):
                raise Denied(f"{rule} forbids it.")
            if any(map(to.fits, reach.hosts)):
                return
            with sandbox.deadlines.paused():
                decision = Decision("host", entry.id, host_question(entry.id, to))
                choice = (await self.answers.to(decision)).choice if asks else "n"
            if choice == "n":
                raise Denied("it is not granted.", f"--allow-host {shlex.quote(str(to))}")
            if choice == "a":
                granted = self.reaches[entry.id] or reach
                self.reaches[entry.id] = granted.plus(Reach(hosts=(str(to),)))

        with self.store.open() as tables:
            project = tables.project
        places = self._places_of(project)
        home, own = (
            private_home(places, entry.id, entry.owner(project)),
            entry.own_folders(places, project),
        )
        services = (self._spawner, self._redact, HostGate(judge))
        sandbox = ServerSandbox(reach, home, own, places, *services)
        return sandbox

    async def _approve_keys(self, name: str, server: ServerEntry) -> None:
        with self.store.open() as tables:
            before = tables.own(name)
        earlier = before.server if before else None
        await approve_stored(name, server, earlier, self._config, self.answers, self.warn)

    async def _probe(
        self, entry: CatalogEntry, server: ServerEntry, fetched: Fetched | None = None
    ) -> tuple[Definitions, Image | None]:
        name, sandbox = entry.id, await self._sandbox(entry)
        await require_keys(name, server, self._config, self.answers, self.warn)
        self.answers.step(f"Starting {name} to list its tools")

        async def log_in(url: str) -> bool:
            title = f"MCP server {name} needs a login. Open the browser?"
            answer = await self.answers.to(Decision.of("login", name, title, [TextBlock(url)]))
            return answer.choice == "y"

        listener = Listener(warn=self.warn, open_url=log_in if self.answers.logs_in else None)
        try:
            async with connect(
                name, server, self._config, self._spawner, listener, sandbox
            ) as connection:
                proof = await fetched.prove(connection) if fetched and fetched.prove else None
                return connection.definitions, proof
        except ServerError as error:
            kind = NeedsLogin if "it needs a login" in str(error) else FerruleError
            raise kind(f"{error} It has to start, so nothing was changed.") from None
