"""Reads a `marketplace.json`. A bad entry gets a `problem`, and spares the rest."""

import posixpath
import re

from msgspec import Struct

from ferrule.catalog.plugins.formats import CLAUDE
from ferrule.catalog.plugins.manifest import text_of
from ferrule.catalog.types.descriptor import Git
from ferrule.config.document import parse_document
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.messages import Json

MARKETPLACES = (".claude-plugin/marketplace.json", ".agents/plugins/marketplace.json")
"""Claude Code's, and then Codex's."""
MOST_BYTES = 8 << 20

_COMPONENT_KEYS = ("skills", "commands", "agents", "hooks", "mcpServers", *CLAUDE.lacking)


class ListedPlugin(Struct, frozen=True, kw_only=True):
    name: str
    description: str = ""
    version: str = ""
    license: str = ""
    keywords: str = ""
    folder: str = ""
    """From the marketplace's own."""
    elsewhere: Git | None = None
    declared: Json = {}
    """What the entry says of the plugin's parts, as a manifest would."""
    problem: str = ""


class MarketplaceFile(Struct, frozen=True):
    name: str
    plugins: dict[str, ListedPlugin]


def parse_marketplace(text: str, origin: str) -> MarketplaceFile:
    document: Json = parse_document(text, origin).value
    if not isinstance(entries := document.get("plugins"), list):
        raise FerruleError(f"{origin}: it needs a list named plugins.")
    metadata = document.get("metadata")
    root = text_of(metadata, "pluginRoot") if isinstance(metadata, dict) else ""
    plugins: dict[str, ListedPlugin] = {}
    for number, raw in enumerate(entries, 1):
        name = text_of(raw, "name") if isinstance(raw, dict) else ""
        if name and name not in plugins:
            plugins[name] = _listed(name, raw, root)
        else:
            fault = f"the name {name} is given twice" if name else "it has no name"
            plugins[f"entry-{number}"] = ListedPlugin(name=f"entry-{number}", problem=fault)
    return MarketplaceFile(text_of(document, "name"), plugins)


def _listed(name: str, raw: Json, root: str) -> ListedPlugin:
    folder, elsewhere, problem = "", None, ""
    declared = {key: raw[key] for key in _COMPONENT_KEYS if raw.get(key)}
    try:
        if isinstance(source := raw.get("source"), dict) and source.get("source") == "local":
            source = text_of(source, "path")
        if isinstance(source, str):
            folder = _inside(source if source.startswith(".") else posixpath.join(root, source))
        else:
            elsewhere = _repository(source)
    except FerruleError as error:
        problem = str(error)
    if declared and raw.get("strict") is False:
        declared["strict"] = False
    if "skills" in declared and not (folder or (elsewhere and elsewhere.subdirectory)):
        declared["onlyListedSkills"] = True  # Several entries share the repository's `skills/`.
    return ListedPlugin(
        name=name,
        description=text_of(raw, "description"),
        version=text_of(raw, "version"),
        license=text_of(raw, "license"),
        keywords=" ".join(text_of(raw, key) for key in ("category", "keywords", "tags")),
        folder=folder,
        elsewhere=elsewhere,
        declared=declared,
        problem=problem,
    )


def _inside(path: str) -> str:
    folder = posixpath.normpath(path)
    if folder.partition("/")[0] in ("..", "") or "\0" in folder:
        raise FerruleError(f"its source {path[:200]!r} leaves the repository")
    return "" if folder == "." else folder


def _repository(source: object) -> Git:
    if not isinstance(source, dict):
        raise FerruleError("it has no source")
    if (kind := text_of(source, "source")) not in ("github", "url", "git", "git-subdir"):
        raise FerruleError(f"a source of the kind {kind[:40]!r} is not supported")
    address = text_of(source, "repo") or text_of(source, "url")
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", address):
        address = f"https://github.com/{address}"
    folder = _inside(text_of(source, "path") or ".")
    return Git(
        address, text_of(source, "ref") or None, folder or None, text_of(source, "sha") or None
    )
