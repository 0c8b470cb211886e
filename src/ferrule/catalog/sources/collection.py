"""Tells what a folder or a repository is: one skill, one plugin, or a collection to choose from."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.folders.tree import LEFT_BEHIND, FileRefused
from ferrule.catalog.plugins.formats import CLAUDE, FORMATS, format_of, formats_of
from ferrule.catalog.plugins.manifest import text_of
from ferrule.catalog.plugins.marketplace import (
    MARKETPLACES,
    MOST_BYTES,
    MarketplaceFile,
    parse_marketplace,
)
from ferrule.catalog.sources.origin import join
from ferrule.catalog.sources.origins import Place
from ferrule.catalog.types.descriptor import Git, Kind, Local, describe
from ferrule.catalog.types.reports import Option
from ferrule.config.document import parse_document
from ferrule.config.files import Warn
from ferrule.contracts.advice import advice
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable, one_line
from ferrule.skillfile import parse_skill

MOST_SEARCHED = 200_000


class Candidate(Struct, frozen=True):
    option: Option
    source: Local | Git
    id: str | None = None
    """None leaves it to the skill or plugin."""


async def candidates(place: Place, kind: Kind | None, warn: Warn) -> list[Candidate]:
    """What there is to install. `kind` is what the user said it is."""
    is_skill = any(name.lower() == "skill.md" for name in place.names())
    is_plugin = format_of(place.has) is not None
    if not place.names() and (why := (await place.origin.absent(place.folder)).get(".")):
        raise FerruleError(f"{describe(place.source)} has no files here: {why}.")
    if kind != "skill" and any(map(place.has, MARKETPLACES)):
        try:
            listed = await _listed(place)
        except FerruleError as error:
            if not (is_skill or is_plugin):
                raise
            warn(f"{error} It is passed over.")
        else:
            if listed and not (is_skill and len(listed) == 1 and not kind and not _extras(place)):
                return listed
    if is_skill and (kind == "skill" or not (kind or (is_plugin and _extras(place)))):
        _name_left_out(place, [it for it in _extras(place) if it not in ("agents", "skills")], warn)
        return [_whole(place, "skill")]
    if kind != "skill" and (is_skill or is_plugin):
        return [_whole(place, "plugin")]
    found = _search(place, kind, warn)
    if found[0].source != place.source:
        for name, why in (await place.origin.absent(place.folder)).items():
            warn(f"{name} is left out: {why}.")
    return found


async def read_marketplace(place: Place) -> MarketplaceFile:
    name = next(filter(place.has, MARKETPLACES), MARKETPLACES[0])
    path = join(place.folder, name)
    if not isinstance(found := place.origin.parsed.get(path), MarketplaceFile):
        if (text := await place.origin.text(path, place.folder, MOST_BYTES)) is None:
            raise FerruleError(f"{describe(place.source)} is no marketplace: it has no {name}.")
        found = place.origin.parsed[path] = parse_marketplace(text, name)
    return found


async def described(place: Place, option: Option) -> Option:
    """With what its own file says of it, for somebody who has to choose."""
    if option.description or not option.path:
        return option
    inner = place.down(option.path)
    names = [it for it in inner.names() if it.lower() == "skill.md"]
    layout = format_of(inner.has) or CLAUDE
    path = join(inner.folder, names[0] if option.kind == "skill" else layout.manifest)
    with suppress(FerruleError, OSError):
        text = await place.origin.text(path, inner.folder) or ""
        if option.kind == "skill":
            return replace(option, description=one_line(parse_skill(text, path).description, 300))
        return replace(option, description=text_of(parse_document(text, path).value, "description"))
    return option


async def _listed(place: Place) -> list[Candidate]:
    found = []
    for it in (await read_marketplace(place)).plugins.values():
        elsewhere = it.elsewhere.repository if it.elsewhere else ""
        option = Option(it.name, "plugin", one_line(it.description, 300), "", elsewhere)
        found.append(Candidate(option, replace(place.source, plugin=it.name)))
    return found


def _whole(place: Place, kind: Kind) -> Candidate:
    return Candidate(Option(encodable(place.name), kind), place.source)


def _extras(place: Place) -> list[str]:
    """The usual places of a plugin's parts that hold something."""
    layouts = formats_of(place.has) or [CLAUDE]
    # Gemini's manifest holds its servers itself.
    usual = [it for one in layouts for it in (*one.hooks, *(one.servers or [one.manifest]))]
    found = [it for it in dict.fromkeys([*usual, "skills"]) if place.has(it)]
    for folder in ("commands", "agents"):
        if place.names(folder):
            files = islice(place.origin.below(join(place.folder, folder)), MOST_SEARCHED)
            names = (posixpath.basename(name).lower() for name, _ in files)
            if any(it.endswith(".md") and it not in ("readme.md", "skill.md") for it in names):
                found.append(folder)
    return found


def _name_left_out(place: Place, extras: list[str], warn: Warn) -> None:
    if extras:
        warn(
            f"{place.name} also has {', '.join(extras)}, of which a skill makes no use. "
            + advice(
                "--as-plugin installs the whole as one plugin.",
                web="Tick As one plugin to install the whole.",
                terminal='A descriptor with `"kind": "plugin"` installs the whole.',
            )
        )


def _search(place: Place, kind: Kind | None, warn: Warn) -> list[Candidate]:
    skills, plugins = _marked_folders(place)
    plugins = [] if kind == "skill" else _outermost(plugins, plugins)
    skills = _outermost(skills, {*skills, *plugins}, plugins)
    extras = [it for it in _extras(place) if it != "skills"]
    in_layout = all(it.startswith(("skills/", ".")) for it in skills)
    if not plugins and (kind == "plugin" or (not kind and extras and in_layout)):
        return [_whole(place, "plugin")]
    if not (skills or plugins):
        raise FerruleError(
            f"{describe(place.source)} is not a skill or a plugin: it holds no SKILL.md, commands, "
            "agents, hooks or MCP servers."
        )
    if not plugins:
        _name_left_out(place, extras, warn)
    if place.is_archive and (plugins or len(skills) > 1):
        rule = f"an archive must hold one skill, and it has {len(skills) + len(plugins)}"
        raise FileRefused(describe(place.source), f"{rule}. Unpack it to choose")
    kinds: dict[str, Kind] = dict.fromkeys(plugins, "plugin")
    kinds |= dict.fromkeys([] if kind == "plugin" else _without_mirrors(skills), "skill")
    return [
        Candidate(
            Option(name, kinds[path], path=encodable(path)),
            place.down(path).source,
            name if len(kinds) > 1 else None,
        )
        for path, name in _names(kinds).items()
    ]


def _marked_folders(place: Place) -> tuple[list[str], list[str]]:
    """Those with a `SKILL.md`, and those with a plugin's manifest."""
    skills, plugins, manifests = set(), set(), [f"/{it.manifest}" for it in FORMATS]
    for number, (path, _) in enumerate(place.origin.below(place.folder)):
        if number == MOST_SEARCHED:
            how = advice("with --subdirectory", web="further down", terminal="further down")
            rule = f"it has over {MOST_SEARCHED:,} files. Name a folder {how}"
            raise FileRefused(describe(place.source), rule)
        if end := next((it for it in manifests if path.endswith(it)), None):
            plugins.add(path.removesuffix(end))
        elif path.lower().endswith("/skill.md"):
            skills.add(posixpath.dirname(path))
    plugins = {it for it in plugins if format_of(place.down(it).has)}
    wanted = [it for it in skills | plugins if LEFT_BEHIND.isdisjoint(it.split("/"))]
    return sorted(skills.intersection(wanted)), sorted(plugins.intersection(wanted))


def _outermost(
    folders: list[str], outer: Collection[str], taken: Collection[str] = ()
) -> list[str]:
    def is_inside(folder: str) -> bool:
        return any(folder[: slash.start()] in outer for slash in re.finditer("/", folder))

    return [it for it in folders if it not in taken and not is_inside(it)]


def _without_mirrors(skills: list[str]) -> list[str]:
    """Repositories repeat their skills in `.claude/skills`, `.cursor/skills` and the like."""
    first: dict[str, str] = {}
    for path in sorted(skills, key=lambda it: (it.startswith("."), it)):
        first.setdefault(posixpath.basename(path), path)
    return [it for it in skills if not it.startswith(".") or first[posixpath.basename(it)] == it]


def _names(paths: Collection[str]) -> dict[str, str]:
    """By path, an id: the folder's name, and as much of the way there as sets it apart."""

    def name(path: str, depth: int) -> str:
        return re.sub(r"[^A-Za-z0-9_.-]+", "-", "-".join(path.split("/")[-depth:])).strip("-_.")

    names = {path: name(path, 1) for path in sorted(paths)}
    for depth in (2, 3, 100):
        uses = Counter(names.values())
        names = {
            path: it if it and uses[it] == 1 else name(path, depth) for path, it in names.items()
        }
    return names
