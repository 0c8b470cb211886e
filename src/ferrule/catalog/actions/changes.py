"""What an update would change, for the user to read first."""

import filecmp
import stat
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ferrule.catalog.folders.installed_files import is_intact
from ferrule.catalog.folders.layout import PLUGIN_FOLDER, SKILL_FOLDER
from ferrule.catalog.folders.tree import files_in
from ferrule.catalog.sources.staging import Fetched
from ferrule.catalog.storage.entry import CatalogEntry
from ferrule.catalog.types.descriptor import Pins, describe
from ferrule.catalog.types.reports import Changes
from ferrule.contracts.blocks import Block, TextBlock, diff_block
from ferrule.system.disk.litter import is_litter
from ferrule.system.secrets.secret_names import has_secret_name

_MOST_DIFFS = 100
_LARGEST_DIFFED = 200_000


def changes_between(old: CatalogEntry, before: Path, fetched: Fetched, pins: Pins) -> Changes:
    found = fetched.inspection
    intact = is_intact(before, old.kind, old.files_hash)
    dependencies = diff_block("dependencies", _versions(old.dependencies), _versions(pins))
    if intact and old.hash == found.hash and not dependencies.diff:
        return Changes(old.id, False, found.hash, (TextBlock(f"{old.id} is up to date."),))
    blocks = list(found.blocks())
    if not intact:
        blocks.append(TextBlock("Its installed files were tampered with, and will be set aside."))
    blocks += differences(old, before, fetched)
    if dependencies.diff:
        blocks.append(dependencies)
    summary = describe(found.source) if found.source != old.source else "changed files"
    if old.hash == found.hash:
        summary = "newer dependencies" if intact else "its files as they were installed"
    return Changes(old.id, True, found.hash, tuple(blocks), summary)


def differences(old: CatalogEntry, before: Path, fetched: Fetched) -> tuple[Block, ...]:
    """Of a skill's or plugin's files, or else of a server's source."""
    found = fetched.inspection
    blocks: list[Block] = []
    if inner := {"skill": SKILL_FOLDER, "plugin": PLUGIN_FOLDER}.get(old.kind):
        blocks += _file_changes(before / inner, fetched.folder / inner)
    if not blocks and old.source != found.source:
        texts = (
            msgspec.json.format(msgspec.json.encode(it.source)).decode() for it in (old, found)
        )
        blocks.append(diff_block("source", *texts))
    if not blocks and old.hash != found.hash:
        blocks.append(TextBlock("Its content has another hash."))
    return tuple(blocks)


def _versions(pins: Pins) -> str:
    lines = (
        f"{name.replace('node_modules/', '')} {it.get('version')}" for name, it in pins.items()
    )
    return "\n".join(sorted(lines))


def _file_changes(before: Path, after: Path) -> Iterator[Block]:
    old, new = _run_bits(before), _run_bits(after)
    changed = [
        name
        for name in sorted(old | new)
        if old.get(name) != new.get(name) or not filecmp.cmp(before / name, after / name, False)
    ]
    for name in changed[:_MOST_DIFFS]:
        texts = [
            _text(root, name) if name in has else "" for root, has in ((before, old), (after, new))
        ]
        if texts[0] is None or texts[1] is None or not diff_block(name, texts[0], texts[1]).diff:
            what = "added" if name not in old else "removed" if name not in new else "changed"
            yield TextBlock(f"{name} is {what}.")
        else:
            yield diff_block(name, texts[0], texts[1])
    if len(changed) > _MOST_DIFFS:
        yield TextBlock(f"{len(changed) - _MOST_DIFFS:,} more files change.")


def _run_bits(root: Path) -> dict[str, bool]:
    files = (it for it in files_in(root).items() if not is_litter(it[0]))
    return {name: bool(it.st_mode & 0o100) for name, it in files if stat.S_ISREG(it.st_mode)}


def _text(root: Path, name: str) -> str | None:
    """None for a file that is only named, because it is secret, large or binary."""
    if has_secret_name(name) or (path := root / name).stat().st_size > _LARGEST_DIFFED:
        return None
    text = path.read_text(encoding="utf-8", errors="replace")
    return None if "\0" in text else text
