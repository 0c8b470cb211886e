"""What the user has allowed for a project for good.

A rule is a command prefix such as `npm test`, or `KIND:NAME` with one of the kinds below.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec

from ferrule.contracts.errors import FerruleError
from ferrule.system.files import locked, set_aside, write_atomic

VERSION = 1
KINDS = ("fetch:", "tool:", "harness:", "read:", "write:")


class _Versioned(msgspec.Struct):
    version: int


class _Stored(_Versioned):
    rules: list[str]


class Rules:
    """Read afresh on every use, so that a revoked rule stops counting in open sessions too."""

    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn

    def all(self) -> list[str]:
        try:
            data = self._path.read_bytes()
            if msgspec.json.decode(data, type=_Versioned).version > VERSION:
                raise FerruleError(f"{self._path} was written by a newer Ferrule. Upgrade it.")
            return msgspec.json.decode(data, type=_Stored).rules
        except FileNotFoundError:
            return []
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            aside = set_aside(self._path).name
            self._warn(f"{self._path} is damaged ({error}). It was set aside as {aside}.")
            return []

    def add(self, rules: Iterable[str]) -> None:
        with locked(self._path):
            self._save(list(dict.fromkeys([*self.all(), *rules])))

    def revoke(self, rules: Iterable[str]) -> None:
        unwanted = set(rules)
        with locked(self._path):
            self._save([rule for rule in self.all() if rule not in unwanted])

    def _save(self, rules: list[str]) -> None:
        data = msgspec.json.format(msgspec.json.encode(_Stored(VERSION, rules)))
        write_atomic(self._path, data + b"\n", private=True)
