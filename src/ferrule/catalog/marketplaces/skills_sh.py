"""skills.sh, whose ids are `owner/repo/slug`, or `domain/slug` for a skill on a website."""

import re
import stat
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.folders.tree import Tree
from ferrule.catalog.marketplaces.remote import (
    MOST_DOWNLOAD,
    MarketplaceHit,
    RemoteMarketplace,
    Withheld,
    make_hit,
)
from ferrule.catalog.types.descriptor import Git, Marketplace
from ferrule.contracts.errors import FerruleError, NotFound


class _Skill(Struct):
    id: str
    name: str | None = None
    source: str | None = None
    installs: int | None = None


class _Results(Struct):
    skills: list[_Skill]


class _File(Struct):
    path: str
    contents: str


class _Download(Struct):
    files: list[_File]


async def search(remote: RemoteMarketplace, query: str, limit: int) -> list[MarketplaceHit]:
    found = await remote.json("/api/search", _Results, q=query, limit=limit)
    return [
        replace(make_hit(remote.provider, it.id, it.name, it.source), installs=it.installs)
        for it in found.skills[:limit]
    ]


async def download(
    remote: RemoteMarketplace, source: Marketplace, folder: Path
) -> Marketplace | Git:
    """Fills the folder, or gives the repository to take the skill from."""
    parts = re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*|\w[\w-]*(?:\.[\w-]+)+)/(\w[\w.:-]*)", source.id)
    if not parts:
        raise FerruleError(f"id: {source.id[:80]!r} must be owner/repo/slug on {remote.provider}.")
    try:
        body = await remote.get(f"/api/download/{source.id}", MOST_DOWNLOAD)
    except (NotFound, Withheld):
        if "/" not in parts[1]:
            raise FerruleError(
                f"{source.id} is published on the website {parts[1]}, and {remote.provider} has no "
                "copy. Download it from there, and install its folder or its ZIP."
            ) from None
        return Git(f"https://github.com/{parts[1]}", skill=parts[2])
    tree = Tree(folder)
    files = [(file.path, file.contents.encode()) for file in remote.decode(body, _Download).files]
    for name, data in [file for file in files if tree.admit(file[0], stat.S_IFREG, len(file[1]))]:
        tree.write(name, 0o755 if data.startswith(b"#!") else 0o644, [data])
    return source
