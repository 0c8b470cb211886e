"""The copy rules and limits for skills and plugins, whether from a folder, git or an archive."""

import hashlib
import os
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ferrule.contracts.errors import FerruleError
from ferrule.contracts.text import encodable

MOST_DEPTH = 32
LEFT_BEHIND = frozenset({".git", "node_modules"})
ARCHIVES = (".zip", ".skill")

_CHUNK = 1 << 18


class TreeLimits(NamedTuple):
    noun: str
    entries: int
    size: int
    left_behind: frozenset[str] = LEFT_BEHIND

    @property
    def entries_rule(self) -> str:
        return f"a {self.noun} has at most {self.entries:,} entries"

    @property
    def size_rule(self) -> str:
        return f"a {self.noun} has at most {self.size >> 20} MiB in all"


SKILL_LIMITS = TreeLimits("skill", 10_000, 32 << 20)
PLUGIN_LIMITS = TreeLimits("plugin", 50_000, 256 << 20)
BUNDLE_LIMITS = TreeLimits("bundle", 50_000, 512 << 20, frozenset({".git"}))


class FileRefused(FerruleError):
    def __init__(self, name: str, rule: str) -> None:
        super().__init__(f"{encodable(name)[:300]} is refused: {rule}.")
        self.rule = rule


class TreeTooLarge(FileRefused):
    """The whole is past a limit, so leaving out one file is no remedy."""


class Tree:
    """Admit every file before writing any, so that what is past a limit is refused at once."""

    def __init__(self, folder: Path, limits: TreeLimits = SKILL_LIMITS) -> None:
        self.folder = folder
        self._limits = limits
        self._sizes: dict[str, int] = {}
        self._folders: set[str] = set()
        self._total = 0
        folder.mkdir(parents=True, exist_ok=True)

    def admit(self, name: str, mode: int, size: int = 0) -> bool:
        """True for a file to write, and False for a folder or for what is left behind."""
        parts, noun = PurePosixPath(name).parts, self._limits.noun
        if not parts or parts[0] == "/" or ".." in parts or "\\" in name or "\0" in name:
            raise FileRefused(name, f"its path leaves the {noun}'s folder")
        if not self._limits.left_behind.isdisjoint(part.lower() for part in parts):
            return False
        if stat.S_ISLNK(mode):
            raise FileRefused(
                name,
                f"a {noun} may hold no symlink"
                if noun == "skill"
                else "it is a link within a link",
            )
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise FileRefused(name, f"a {noun} may hold no special file")
        if len(parts) > MOST_DEPTH or encodable(name) != name:
            raise FileRefused(name, f"a path must be UTF-8, and at most {MOST_DEPTH} folders deep")
        depth = len(parts) + stat.S_ISDIR(mode)
        self._folders.update("/".join(parts[:end]) for end in range(1, depth))
        if stat.S_ISREG(mode):
            if name in self._sizes:
                raise FileRefused(name, "it is listed twice")
            self._sizes[name] = size
            self._total += size
        if max(len(self._sizes), len(self._folders)) > self._limits.entries:
            raise TreeTooLarge(name, self._limits.entries_rule)
        if self._total > self._limits.size:
            raise TreeTooLarge(name, self._limits.size_rule)
        return stat.S_ISREG(mode)

    def write(self, name: str, mode: int, chunks: Iterable[bytes]) -> None:
        path, room = self.folder / name, self._sizes[name]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(path, flags, 0o755 if mode & 0o100 else 0o644), "wb") as file:
                for chunk in chunks:
                    room -= len(chunk)
                    if room < 0:
                        raise FileRefused(name, "it is larger than it was listed as")
                    file.write(chunk)
        except OSError as error:
            raise FileRefused(name, f"it cannot be copied: {error.strerror}") from None

    def link(self, name: str, target: str) -> None:
        """For a plugin, once its files are written. `target` must lie within it, by no link."""
        path = self.folder / name
        if not self.admit(name, stat.S_IFREG):
            return
        if any(up.is_symlink() for up in path.parents if up.is_relative_to(self.folder)):
            raise FileRefused(name, "it is a link within a link")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(target)
        except OSError as error:
            raise FileRefused(name, f"it cannot be copied: {error.strerror}") from None


def walk(root: Path, skipped: frozenset[str] = LEFT_BEHIND) -> Iterator[tuple[str, os.stat_result]]:
    """Every entry below a folder, by its relative name. Links are not followed."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                if entry.name not in skipped:
                    yield prefix + entry.name, entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{prefix}{entry.name}/")


def extract_zip(archive: IO[bytes], target: Path, limits: TreeLimits = SKILL_LIMITS) -> None:
    tree = Tree(target, limits)
    try:
        with zipfile.ZipFile(archive) as opened:
            files = [
                (name, info)
                for info in opened.infolist()
                if tree.admit(name := _zip_name(info), _zip_mode(info), info.file_size)
            ]
            for name, info in files:
                with opened.open(info) as file:
                    tree.write(name, _zip_mode(info), chunks_of(file))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise FileRefused("The archive", f"it is not a readable ZIP file ({error})") from None


def _zip_name(info: zipfile.ZipInfo) -> str:
    """The same on each system: macOS omits the UTF-8 flag and splits accents, Windows has `\\`."""
    name = info.filename
    if not info.flag_bits & 0x800:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name.replace("\\", "/") if not info.create_system else name)


def _zip_mode(info: zipfile.ZipInfo) -> int:
    mode, is_folder = info.external_attr >> 16, _zip_name(info).endswith("/")
    return mode if stat.S_IFMT(mode) else mode | (stat.S_IFDIR if is_folder else stat.S_IFREG)


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK), b"")


def tree_hash(root: Path) -> str:
    """Of each file's name, run bit and content, so that it is the same on every machine."""
    return hash_of_files(root, files_in(root))


def files_in(root: Path, skipped: frozenset[str] = frozenset()) -> dict[str, os.stat_result]:
    """All but the folders, in the order of their names."""
    entries = sorted(walk(root, skipped) if root.is_dir() else (), key=lambda entry: entry[0])
    return {name: status for name, status in entries if not stat.S_ISDIR(status.st_mode)}


def hash_of_files(root: Path, files: Mapping[str, os.stat_result]) -> str:
    total = hashlib.sha256()
    for name, status in files.items():
        total.update(os.fsencode(name) + b"\0" + file_mark(root / name, status))
    return f"sha256:{total.hexdigest()}"


def file_mark(path: Path, status: os.stat_result) -> bytes:
    """Its run bit, and the SHA-256 of its content."""
    content = hashlib.sha256()
    if stat.S_ISREG(status.st_mode):
        with path.open("rb") as file:
            for chunk in chunks_of(file):
                content.update(chunk)
    elif stat.S_ISLNK(status.st_mode):
        content.update(b"link to " + os.fsencode(path.readlink()))
    return (b"x" if status.st_mode & 0o100 else b"-") + content.digest()
