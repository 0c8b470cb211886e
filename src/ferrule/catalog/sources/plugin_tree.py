"""Copies a plugin's whole tree. What breaks a rule is left out and named."""

import posixpath
import stat
from collections import defaultdict
from itertools import islice
from pathlib import Path

from ferrule.catalog.folders.tree import (
    PLUGIN_LIMITS,
    SKILL_LIMITS,
    FileRefused,
    Tree,
    TreeTooLarge,
)
from ferrule.catalog.sources.origin import Origin, OriginItem, is_within, join
from ferrule.catalog.types.parts import Part
from ferrule.contracts.text import encodable

_MOST_NAMED = 20


async def copy_plugin(origin: Origin, folder: str, within: str, target: Path) -> list[Part]:
    """A link within the plugin stays one. One to elsewhere in the folder `within` is followed."""
    files: dict[str, tuple[str, OriginItem]] = {}
    links: dict[str, str] = {}
    refused = await origin.absent(folder)
    if origin.item(join(folder, "node_modules")):
        refused["node_modules"] = "it is never copied, so a server that needs it will not start"
    for name, item in _listing(origin, folder):
        path = join(folder, name)
        if not stat.S_ISLNK(item.mode):
            files[name] = path, item
        elif (real := await origin.resolve(path, within)) is None or not (to := origin.item(real)):
            refused[name] = "it is a link to nothing, or out of the source"
        elif is_within(real, folder):
            links[name] = posixpath.relpath(f"/{real}", f"/{posixpath.dirname(path)}")
        elif stat.S_ISDIR(to.mode):
            files |= {join(name, n): (join(real, n), it) for n, it in _listing(origin, real)}
        else:
            files[name] = real, to
        _check_count(len(files), folder)
    left_out = _drop_large_skills(files)
    refused |= await _write(origin, files, links, Tree(target, PLUGIN_LIMITS))
    named = [Part("other", encodable(name), problem=rule) for name, rule in refused.items()]
    if rest := named[_MOST_NAMED:]:
        named[_MOST_NAMED:] = [Part("other", f"{len(rest):,} more files", problem="left out too")]
    return left_out + named


async def _write(
    origin: Origin, files: dict[str, tuple[str, OriginItem]], links: dict[str, str], tree: Tree
) -> dict[str, str]:
    """Gives the rule that each refused name breaks."""
    paths, refused = {}, {}
    for name, (path, item) in files.items():
        try:
            if tree.admit(name, item.mode, item.size):
                paths[name] = path
        except TreeTooLarge:
            raise
        except FileRefused as refusal:
            refused[name] = refusal.rule
    await origin.copy(paths, tree)
    # Links come last, so that nothing is ever written through one.
    for name, leads_to in links.items():
        try:
            tree.link(name, leads_to)
        except FileRefused as refusal:
            refused[name] = refusal.rule
    return refused


def _listing(origin: Origin, folder: str) -> list[tuple[str, OriginItem]]:
    """Python writes its caches beside a hook's scripts, so they count for nothing."""
    entries = (it for it in origin.below(folder) if "__pycache__" not in it[0].split("/"))
    files = (it for it in entries if not stat.S_ISDIR(it[1].mode))
    listed = list(islice(files, PLUGIN_LIMITS.entries + 1))
    _check_count(len(listed), folder)
    return sorted(listed)


def _check_count(files: int, folder: str) -> None:
    if files > PLUGIN_LIMITS.entries:
        raise TreeTooLarge(folder or "The plugin", PLUGIN_LIMITS.entries_rule)


def _drop_large_skills(files: dict[str, tuple[str, OriginItem]]) -> list[Part]:
    skills = {posixpath.dirname(it) for it in files if it.lower().endswith("/skill.md")}
    members = defaultdict[str, list[str]](list)
    for name in files:
        folders = (name[:end] for end, letter in enumerate(name) if letter == "/")
        if skill := next((it for it in folders if it in skills), None):
            members[skill].append(name)
    dropped = []
    for skill, names in members.items():
        is_heavy = sum(files[name][1].size for name in names) > SKILL_LIMITS.size
        if is_heavy or len(names) > SKILL_LIMITS.entries:
            rule = SKILL_LIMITS.size_rule if is_heavy else SKILL_LIMITS.entries_rule
            path = encodable(skill)
            dropped.append(Part("skill", posixpath.basename(path), path, problem=rule))
            for name in names:
                del files[name]
    return dropped
