"""Whether a capability's files are still as they were installed."""

from pathlib import Path

from ferrule.catalog.store import CatalogEntry
from ferrule.catalog.tree import tree_hash


def is_intact(entry: CatalogEntry, folder: Path) -> bool:
    return files_hash(folder, entry.kind) == entry.files_hash


def files_hash(folder: Path, kind: str) -> str:
    """Python writes its caches into a server's folder. Nothing writes into a skill's."""
    return tree_hash(folder, frozenset({"__pycache__"} if kind == "mcp" else ()))
