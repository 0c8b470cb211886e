"""Tells what was installed in a folder from what has been written there since."""

import hashlib
import json
import os
import re
from pathlib import Path

from msgspec import Struct

from ferrule.catalog.folders.tree import file_mark, files_in, hash_of_files
from ferrule.system.disk.litter import is_litter

_MANIFEST = "installed.json"
_SKIPPED = frozenset({"__pycache__"})
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".db", ".sqlite", ".sqlite3")
"""A package may ship such a file for its server to go on filling."""
_PACKAGE_FILES = ("package.json", "package-lock.json", ".package-lock.json")
_RUN_UNASKED = r"site-packages/([^/]+\.pth|(site|user)customize\.py)$"
"""Python runs these at each start, so a new one is no data."""
_RECEIPT = r"(node_modules/\.)?package-lock\.json|venv/.*\.dist-info/RECORD"
"""What npm and pip write last."""


class InstalledFiles(Struct, frozen=True):
    intact: bool
    data: tuple[str, ...]
    """The server's own files, by their relative names."""
    altered: tuple[str, ...] = ()
    """Code that is not known to be as it was installed."""


def seal(folder: Path) -> str:
    """Lists a server's files before it first runs. Gives the hash of that list."""
    files = files_in(folder, _SKIPPED)
    marks = {name: file_mark(folder / name, status).hex() for name, status in files.items()}
    (folder / _MANIFEST).write_bytes(listing := json.dumps(marks).encode())
    return _hash(listing)


def plugin_hash(folder: Path) -> str:
    return hash_of_files(folder, files_in(folder, _SKIPPED))


def is_intact(folder: Path, kind: str, files_hash: str) -> bool:
    if kind == "mcp":
        return survey(folder, files_hash).intact
    files = files_in(folder, _SKIPPED if kind == "plugin" else frozenset())
    tidy = {name: status for name, status in files.items() if not is_litter(name)}
    return any(hash_of_files(folder, it) == files_hash for it in (tidy, files))


def remove_litter(folder: Path) -> None:
    """Deletes it from a fresh copy, so that nothing is installed which the hash does not cover."""
    for name in filter(is_litter, files_in(folder)):
        (folder / name).unlink()


def is_data_file(name: str) -> bool:
    return name.endswith(_DATA_SUFFIXES) and Path(name).name not in _PACKAGE_FILES


def installed_marks(folder: Path, files_hash: str) -> dict[str, str] | None:
    """What `seal` listed. None if that list is missing or was changed."""
    path = folder / _MANIFEST
    if not path.is_file() or _hash(listing := path.read_bytes()) != files_hash:
        return None
    marks: dict[str, str] = json.loads(listing)
    return marks


def server_files(folder: Path) -> dict[str, os.stat_result]:
    files = files_in(folder, _SKIPPED)
    files.pop(_MANIFEST, None)
    return files


def survey(folder: Path, files_hash: str) -> InstalledFiles:
    files = server_files(folder)
    if (marks := installed_marks(folder, files_hash)) is None:
        return _survey_by_age(folder, files, files_hash)
    data, altered = list[str](), list[str]()
    for name, status in files.items():
        if name not in marks:
            (altered if re.search(_RUN_UNASKED, name) else data).append(name)
        elif file_mark(folder / name, status).hex() != marks[name]:
            (data if is_data_file(name) else altered).append(name)
    missing = [name for name in marks.keys() - files.keys() if not is_data_file(name)]
    return InstalledFiles(not (altered or missing), tuple(data), tuple(altered))


def _survey_by_age(
    folder: Path, files: dict[str, os.stat_result], files_hash: str
) -> InstalledFiles:
    """Version 1 kept one hash of the whole folder. What came after npm or pip is the server's."""
    receipts = (it.st_mtime_ns for name, it in files.items() if re.fullmatch(_RECEIPT, name))
    end = max(receipts, default=0)
    installed = {
        name: status
        for name, status in files.items()
        if status.st_mtime_ns <= end or re.search(_RUN_UNASKED, name)
    }
    data = tuple(name for name in files if name not in installed)
    # That hash was taken after the first start, so it may cover files that the server made then.
    if files_hash in (hash_of_files(folder, it) for it in (installed, files)):
        return InstalledFiles(True, data)
    return InstalledFiles(False, data, tuple(installed))


def _hash(listing: bytes) -> str:
    return f"sha256:{hashlib.sha256(listing).hexdigest()}"
