"""ClawHub, whose ids are `owner/slug`, or a slug that only one owner has."""

import asyncio
import io
import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ferrule.catalog.folders.tree import extract_zip
from ferrule.catalog.marketplaces import skills_sh
from ferrule.catalog.marketplaces.remote import (
    MOST_DOWNLOAD,
    MarketplaceHit,
    RemoteMarketplace,
    make_hit,
)
from ferrule.catalog.types.descriptor import Git, Marketplace
from ferrule.contracts.errors import Conflict, FerruleError
from ferrule.contracts.messages import Json


class _Skill(Struct, rename="camel"):
    slug: str
    display_name: str | None = None
    summary: str | None = None
    version: str | None = None
    owner_handle: str | None = None
    source: str | None = None
    install: Json | None = None


class _Results(Struct):
    results: list[_Skill]


class _Details(Struct, rename="camel"):
    moderation: Json | None = None
    latest_version: Json | None = None


class _Elsewhere(Struct):
    repo: str
    commit: str
    path: str | None = None


async def search(remote: RemoteMarketplace, query: str, limit: int) -> list[MarketplaceHit]:
    found = await remote.json("/api/v1/search", _Results, q=query, limit=limit)
    return [_hit(remote.provider, skill) for skill in found.results[:limit]]


def _hit(provider: str, skill: _Skill) -> MarketplaceHit:
    """ClawHub also lists what is on skills.sh, where another owner's skill may share the slug."""
    entry = f"{skill.owner_handle}/{skill.slug}" if skill.owner_handle else skill.slug
    reference = str((skill.install or {}).get("reference") or "")
    if skill.source == "skills-sh" and reference:
        provider, entry = "skills-sh", skills_sh_id(reference) or reference
    return make_hit(provider, entry, skill.display_name, skill.summary, skill.version)


def skills_sh_id(entry: str) -> str | None:
    """ClawHub's own ids have at most one slash."""
    found = re.fullmatch(r"skills-sh[:/](.+/.+)|([^/:]+/[^/]+/[^/]+)", entry)
    return found[1] or found[2] if found else None


async def download(
    remote: RemoteMarketplace, source: Marketplace, folder: Path
) -> Marketplace | Git:
    """Fills the folder, or gives the repository to take the skill from."""
    if mirrored := skills_sh_id(source.id):
        elsewhere = replace(source, provider="skills-sh", id=mirrored)
        return await skills_sh.download(remote.of("skills-sh"), elsewhere, folder)
    parts = re.fullmatch(r"(?:@?(\w[\w.-]*)/)?(\w[\w.-]*)", source.id)
    if not parts:
        raise FerruleError(f"id: {source.id[:80]!r} must be owner/slug on {remote.provider}.")
    owner, slug = parts.groups()
    try:
        details = await remote.json(f"/api/v1/skills/{slug}", _Details, ownerHandle=owner)
        if flags := [
            key for key, value in (details.moderation or {}).items() if _flags(key, value)
        ]:
            raise FerruleError(f"{source.id} is refused: moderation has flagged it ({flags[0]}).")
        version = source.version or (details.latest_version or {}).get("version")
        query = {"slug": slug, "ownerHandle": owner, "version": version}
        body = await remote.get("/api/v1/download", MOST_DOWNLOAD, **query)
    except Conflict as error:
        raise Conflict(f"{error} Several owners may have this slug: write OWNER/{slug}.") from None
    if body.lstrip().startswith(b"{"):
        found = remote.decode(body, _Elsewhere)
        name = found.repo.removeprefix("https://github.com/")
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
            raise FerruleError(f"repo: {found.repo[:80]!r} is no repository on GitHub.")
        inner = re.sub(r"(?i)/?SKILL\.md$", "", found.path or "")
        return Git(f"https://github.com/{name}", subdirectory=inner, commit=found.commit)
    await asyncio.to_thread(extract_zip, io.BytesIO(body), folder)
    return replace(source, version=str(version) if version else None)


def _flags(key: str, value: Any) -> bool:
    if isinstance(value, str) and key in ("verdict", "status"):
        return value.lower() in ("suspicious", "malicious", "flagged", "blocked")
    return value is True and bool(re.search("(?i)suspicious|malware|malicious|flag|block", key))
