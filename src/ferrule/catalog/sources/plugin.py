"""Plugins: finding the one that is meant, copying it, and looking it over."""

import asyncio
import json
from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ferrule.catalog.folders.installed_files import plugin_hash, remove_litter
from ferrule.catalog.folders.layout import PLUGIN_FOLDER
from ferrule.catalog.plugins.contents import read_contents
from ferrule.catalog.plugins.manifest import Manifest, text_of
from ferrule.catalog.plugins.marketplace import ListedPlugin
from ferrule.catalog.plugins.servers import OWN_VARIABLES
from ferrule.catalog.sources.collection import read_marketplace
from ferrule.catalog.sources.git import host_of
from ferrule.catalog.sources.licence import licence_in
from ferrule.catalog.sources.origin import join
from ferrule.catalog.sources.origins import Place
from ferrule.catalog.sources.plugin_tree import copy_plugin
from ferrule.catalog.sources.skill import file_findings
from ferrule.catalog.sources.staging import Fetched, StagingFolder
from ferrule.catalog.types.decisions import Decision
from ferrule.catalog.types.descriptor import Git, Local, describe
from ferrule.catalog.types.parts import Contents, Part, usable
from ferrule.catalog.types.reports import Inspection
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.mcpclient import ServerEntry, variables

_ENTRY = "entry.json"
"""Beside the plugin's files, so that the hash covers what its marketplace entry declares."""


async def fetch_plugin(source: Local | Git, stage: StagingFolder) -> Fetched:
    place = await stage.origins.open(source)
    pinned, within, listed = place.source, place.folder, ListedPlugin(name="")
    if source.plugin is not None:
        listed = await _listed(place, source.plugin)
        if listed.elsewhere:
            place = await _open_elsewhere(pinned, listed.elsewhere, stage)
            pinned, within = replace(pinned, plugin_commit=place.origin.commit), ""
        elif (real := await place.origin.resolve(join(within, listed.folder), within)) is None:
            raise FerruleError(f"{listed.name}: its folder {listed.folder} does not exist.")
        else:
            place = replace(place, folder=real)
    root = stage.folder / PLUGIN_FOLDER
    left_out = await copy_plugin(place.origin, place.folder, within, root)
    if listed.declared:
        (stage.folder / _ENTRY).write_text(json.dumps(listed.declared, sort_keys=True))
    looking = (root, listed, pinned, place.name, left_out, stage)
    found, contents = await asyncio.to_thread(lambda: _inspect(*looking))
    licence = found.license or await licence_in(place.origin, place.folder, above=False)
    licence = licence or listed.license or await licence_in(place.origin, place.folder, above=True)
    licence = licence or await _licences_of_skills(place, contents)
    return Fetched(replace(found, license=licence), contents=contents)


async def _licences_of_skills(place: Place, contents: Contents) -> str:
    """Each with the skills that it is for."""
    skills = defaultdict[str, list[str]](list)
    for it in usable(contents.parts, "skill"):
        if licence := await licence_in(place.origin, join(place.folder, it.path), above=False):
            skills[licence].append(it.name)
    return "; ".join(f"{licence} for {', '.join(names)}" for licence, names in skills.items())


async def _listed(place: Place, name: str) -> ListedPlugin:
    listed = (await read_marketplace(place)).plugins.get(name)
    if listed is None:
        where = describe(replace(place.source, plugin=None))
        raise NotFound(f"source.plugin: {where} lists no plugin {name[:100]!r}.")
    if listed.problem:
        raise FerruleError(f"{name}: {listed.problem}.")
    return listed


async def _open_elsewhere(marketplace: Local | Git, other: Git, stage: StagingFolder) -> Place:
    host = host_of(other.repository)
    is_remote = isinstance(marketplace, Git) and host_of(marketplace.repository)
    if is_remote and (not host or other.repository.lower().startswith("file:")):
        raise FerruleError(
            f"{marketplace.plugin}: a remote marketplace may not name a local folder."
        )
    title = f"Fetch {marketplace.plugin} from {other.repository}?"
    await stage.answers.require(Decision.of("repository", other.repository, title))
    return await stage.origins.open(
        replace(other, commit=marketplace.plugin_commit or other.commit)
    )


def _inspect(
    root: Path,
    listed: ListedPlugin,
    source: Local | Git,
    folder_name: str,
    left_out: list[Part],
    stage: StagingFolder,
) -> tuple[Inspection, Contents]:
    if not stage.expected or plugin_hash(root.parent) != stage.expected:
        remove_litter(root)
    manifest = Manifest(root, listed.declared)
    name = listed.name or text_of(manifest.own, "name") or folder_name
    manifest.parts += left_out
    contents = read_contents(manifest, name, stage.config.env)
    if not contents.parts:
        raise FerruleError(f"{name} holds no skills, commands, agents, hooks or MCP servers.")
    servers = (msgspec.convert(it, ServerEntry) for it in contents.servers.values())
    reads = {it for server in servers for it in variables(server).names}
    found = Inspection(
        id=name,
        kind="plugin",
        source=source,
        hash=plugin_hash(root.parent),
        description=text_of(manifest.own, "description") or listed.description,
        license=text_of(manifest.own, "license"),
        variables=tuple(sorted(reads.difference(OWN_VARIABLES))),
        parts=contents.parts,
        **file_findings(root, []),
    )
    return found, contents
