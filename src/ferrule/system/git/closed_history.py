"""Finds the versions of secret and denied files anywhere in a repository's history."""

import hashlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule.contracts.text import encodable
from ferrule.system.disk.files import write_atomic
from ferrule.system.disk.stamps import stamp_of
from ferrule.system.git.own_git import OwnGit

_WAIT = 10
_MOST_SECONDS = 900


class _Searched(Struct):
    stamp: int = 0
    tips: list[str] = []
    """Commits whose whole past has been searched."""
    blobs: dict[str, str] = {}
    """Each version's object name, with its file's path."""


class ClosedHistory:
    """Of one git folder. What has been searched is remembered between sessions."""

    def __init__(
        self, folder: Path, git: OwnGit, cache: Path, is_closed: Callable[[str], bool]
    ) -> None:
        """`cache` is a file, which must be another one whenever `is_closed` differs."""
        self.folder = folder
        self._git = git
        self._cache = cache
        self._is_closed = is_closed
        self._known = _Searched()
        self._search: threading.Thread | None = None
        self._has_failed = False
        with suppress(OSError, msgspec.DecodeError):
            self._known = msgspec.json.decode(cache.read_bytes(), type=_Searched)

    @property
    def stamp(self) -> int:
        """Of the objects as they were last searched, or 0 if they had only just changed."""
        return self._known.stamp

    def blobs(self) -> dict[str, str] | None:
        """None if git cannot tell, or not yet: a long search goes on in the background."""
        if self._search and self._search.is_alive():
            return None
        stamp = _stamp_of_objects(self.folder)
        if not stamp or stamp != self._known.stamp:
            self._search = threading.Thread(target=self._catch_up, args=[stamp], daemon=True)
            self._search.start()
            self._search.join(_WAIT)
            if self._search.is_alive() or self._has_failed:
                return None
        return self._known.blobs

    def staged(self) -> list[tuple[str, str]]:
        """The object name and the path of each file in the index."""
        listed = self._ask("ls-files", "--stage", "-z", "--full-name", ":/") or ""
        return re.findall(r"10\d{4} (\w+) \d\t([^\0]*)", listed)

    def contents(self, blobs: list[str]) -> Iterator[tuple[str, str]]:
        """Those of these objects that the repository has, each with its text."""
        mark = os.urandom(8).hex()
        form = f"--batch={mark} %(objectname)"
        checked = self._ask("cat-file", "--batch-check", given="\n".join([*blobs, ""])) or ""
        present = re.findall(r"(\w+) blob (\d+)", checked)
        yield from ((blob, "large") for blob, size in present if int(size) > 1 << 20)
        small = [blob for blob, size in present if int(size) <= 1 << 20]
        printed = self._ask("cat-file", form, given="\n".join([*small, ""])) if small else ""
        for entry in (printed or "").split(f"{mark} ")[1:]:
            blob, _, text = entry.partition("\n")
            yield blob, text.removesuffix("\n")

    def _catch_up(self, stamp: int) -> None:
        known, self._has_failed = self._known, True
        tips = self._ask("for-each-ref", "--format=%(objectname)")
        seen = "".join(f"^{tip}\n" for tip in known.tips)
        words: tuple[str, ...] = ("rev-list", "--ignore-missing", "--all", "--reflog", "--stdin")
        if tips is None or (commits := self._ask(*words, given=seen)) is None:
            return
        words = ("diff-tree", "--stdin", "-r", "-c", "--root", "--raw", "--no-renames", "-z")
        if (changes := self._ask(*words, given=commits) if commits else "") is None:
            return
        found = re.finditer(r"(\w+) [A-Z]+\0([^\0]*)\0", changes)
        versions = (*((it[1], it[2]) for it in found), *self.staged())
        closed = {name for name in {name for _, name in versions} if self._is_closed(name)}
        new = {
            blob: encodable(name) for blob, name in versions if name in closed and blob.strip("0")
        }
        self._known = _Searched(stamp, sorted(set(tips.split())), known.blobs | new)
        self._has_failed = False
        with suppress(OSError):
            write_atomic(self._cache, msgspec.json.encode(self._known), private=True, synced=False)

    def _ask(self, *words: str, given: str = "") -> str | None:
        folder = f"--git-dir={self.folder}"
        return self._git.output(Path("/"), folder, *words, given=given, seconds=_MOST_SECONDS)


def blob_names(content: bytes) -> list[str]:
    """What git would call this content, in either of its formats."""
    stored = b"blob %d\0%s" % (len(content), content)
    return [hashlib.sha1(stored).hexdigest(), hashlib.sha256(stored).hexdigest()]


def _stamp_of_objects(folder: Path) -> int:
    """A number that changes whenever an object is added, or 0 if that has only just happened."""
    with suppress(OSError), os.scandir(folder / "objects") as entries:
        stamps = sorted(stamp_of(entry.stat()) for entry in entries)
        return hash(tuple(stamps)) if all(stamps) else 0
    return 0
