"""Lays the skills of one source side by side again, for those that link to a sibling's files.

A tree is made of hard links when a session first needs it, and named after what it holds.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ferrule.catalog.folders.layout import SKILL_FOLDER

_MEMBERS = "members"
_FILES = "tree"
_LARGEST_TEXT = 1 << 20


def links_out(folder: Path) -> bool:
    """Whether any of a skill's texts or scripts names a path that goes up."""
    files = (it for it in folder.rglob("*") if it.is_file() and it.stat().st_size <= _LARGEST_TEXT)
    return any(b"../" in file.read_bytes() for file in files)


def position_of(source: Mapping[str, Any]) -> tuple[str, str]:
    """Of a stored source: what it shares with its siblings, and its path among them."""
    match source["type"]:
        case "git":
            return source["repository"].rstrip("/").removesuffix(".git"), source.get(
                "subdirectory", ""
            )
        case "local":
            return "", source["path"].strip("/")
    owner, _, name = source["id"].rpartition("/")
    return f"{source['provider']} {owner}", name if name.strip(".") else ""


def side_by_side(
    store: Path, skills: Iterable[tuple[str, str, str]], linking: Collection[str]
) -> dict[tuple[str, str, str], tuple[Path, Path]]:
    """Takes each skill's position and folder. Gives the linking ones a tree, and a place in it."""
    families = defaultdict[str, dict[str, str]](dict)
    for family, path, folder in skills:
        if path:
            families[family].setdefault(path, folder)
    placed: dict[tuple[str, str, str], tuple[Path, Path]] = {}
    for family, members in families.items():
        if len(members) > 1 and any(it in linking for it in members.values()):
            common = os.path.commonpath([Path(it).parent for it in members])
            inner = {path: os.path.relpath(path, common or ".") for path in members}
            tree = _tree(store, {inner[path]: folder for path, folder in members.items()})
            placed |= {
                (family, path, folder): (tree, tree / inner[path])
                for path, folder in members.items()
                if folder in linking
            }
    return placed


def sweep_trees(store: Path, used: Collection[str]) -> None:
    """Removes those that hold a skill which is no longer installed."""
    for tree in _trees(store).glob("*"):
        with suppress(OSError):
            if not all(it in used for it in (tree / _MEMBERS).read_text().split()):
                shutil.rmtree(tree)


def _trees(store: Path) -> Path:
    return store.with_name("trees")


def _tree(store: Path, members: Mapping[str, str]) -> Path:
    import hashlib

    tree = _trees(store) / hashlib.sha256(ascii(sorted(members.items())).encode()).hexdigest()[:16]
    if not tree.exists():
        from ferrule.catalog.folders.server_data import link_all
        from ferrule.catalog.folders.tree import files_in

        draft = tree.with_name(f"{tree.name}-{os.urandom(4).hex()}")
        draft.mkdir(parents=True)
        (draft / _MEMBERS).write_text("\n".join(members.values()))
        # A skill that lies within another comes first, so that its own version counts.
        for path, folder in sorted(members.items(), reverse=True):
            source, target = store / folder / SKILL_FOLDER, draft / _FILES / path
            link_all(source, [it for it in files_in(source) if not (target / it).exists()], target)
        with suppress(OSError):  # Another process was faster.
            draft.rename(tree)
        shutil.rmtree(draft, ignore_errors=True)
    return tree / _FILES
