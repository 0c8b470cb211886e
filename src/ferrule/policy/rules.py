"""What the user has allowed for a project for good.

A rule is a command prefix such as `npm test`, or `KIND:NAME` with one of the kinds below.
"""

import shlex
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from ferrule.system.disk.files import locked
from ferrule.system.disk.stored import load_stored, save_stored

VERSION = 1
KINDS = ("fetch:", "net:", "tool:", "harness:", "read:", "write:", "shell:")
AUTO = "shell:auto"
"""The project starts in that mode."""
READ_ONLY = "shell:read-only"
"""Read-only commands run unasked, though there is no sandbox."""


def words_of(rule: str) -> list[str]:
    """The command prefix that a rule allows. Empty for any other rule."""
    try:
        return [] if rule.startswith(KINDS) else shlex.split(rule)
    except ValueError:
        return []


class _Stored(msgspec.Struct):
    rules: list[str]


class Rules:
    """Read afresh on every use, so that a revoked rule stops counting in open sessions too."""

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn

    def adopt(self, path: Path) -> None:
        """Takes over the file that a subfolder or a worktree once had to itself."""
        if path != self._path and path.exists():
            self.add(Rules(path, self._warn).all())
            path.unlink(missing_ok=True)

    def all(self) -> list[str]:
        stored = load_stored(self._path, _Stored, VERSION, self._warn)
        return stored.rules if stored else []

    def add(self, rules: Iterable[str]) -> None:
        with locked(self._path):
            self._save(list(dict.fromkeys([*self.all(), *rules])))

    def revoke(self, rules: Iterable[str]) -> None:
        unwanted = set(rules)
        with locked(self._path):
            self._save([rule for rule in self.all() if rule not in unwanted])

    def _save(self, rules: list[str]) -> None:
        save_stored(self._path, _Stored(rules), VERSION)
