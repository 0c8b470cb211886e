"""The keys that the user has stored for MCP servers, in an owner-only file of the state folder."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.contracts.errors import FerruleError, NotFound
from ferrule.contracts.text import encodable, one_line
from ferrule.system.disk.files import locked
from ferrule.system.disk.stored import load_stored, save_stored

if TYPE_CHECKING:
    from ferrule.system.spawner import Spawner

VERSION = 1
MAX_KEY_BYTES = 64 << 10
COMMAND_SECONDS = 120
"""A password manager may wait for a fingerprint."""


class StoredKey(Struct, frozen=True, omit_defaults=True):
    value: str = ""
    command: str = ""
    """A shell command that prints the value, in place of it."""


class _KeyFile(Struct):
    keys: dict[str, StoredKey]


class KeyStore:
    """It reads the file at each use, so another process's change counts at once."""

    def __init__(self, places: Places, warn: Warn) -> None:
        self._path = places.state / "keys.json"
        self._home = places.home
        self._warn = warn

    def all(self) -> dict[str, StoredKey]:
        stored = load_stored(self._path, _KeyFile, VERSION, self._warn)
        return stored.keys if stored else {}

    def set(self, name: str, *, value: str = "", command: str = "") -> None:
        check_key_name(name)
        key = StoredKey(value.strip(), command.strip())
        if bool(key.value) == bool(key.command):
            fault = "takes a value or a command, not both" if key.value else "is empty"
            raise FerruleError(f"The key {name} {fault}. Nothing was stored.")
        _check_text(name, key.value or key.command)
        self._change(lambda keys: keys.update({name: key}))

    def remove(self, name: str) -> None:
        if name not in self.all():
            raise NotFound(f"There is no stored key {one_line(name, 80)!r}.")
        self._change(lambda keys: keys.pop(name, None))

    def hide_all(self, hide: Callable[[str], None]) -> None:
        """Tells a redactor each stored value. A command's is known only once it has run."""
        try:
            for key in self.all().values():
                hide(key.value)
        except PermissionError:
            pass  # Inside the sandbox, nothing else can read them either.

    async def values(self, names: Iterable[str], spawner: "Spawner") -> dict[str, str]:
        """The values of those of these keys that are stored. It runs their commands."""
        stored = self.all()
        return {
            name: key.value or await self._run(name, key.command, spawner)
            for name in names
            if (key := stored.get(name))
        }

    async def _run(self, name: str, command: str, spawner: "Spawner") -> str:
        # In the home folder, since a project must not decide what a relative path means.
        done = await spawner.run(
            ["/bin/sh", "-c", command], timeout=COMMAND_SECONDS, access=None, cwd=self._home
        )
        if done.code == 0 and (value := done.stdout.strip()):
            _check_text(name, value)
            return value
        faults = {0: "printed nothing", None: f"did not end within {COMMAND_SECONDS} s"}
        fault = faults.get(done.code, f"exited with status {done.code}")
        said = f": {one_line(done.stderr, 300).rstrip('.')}" if done.stderr.strip() else ""
        raise FerruleError(f"the command of the key {name} {fault}{said}.")

    def _change(self, change: Callable[[dict[str, StoredKey]], object]) -> None:
        with locked(self._path):
            keys = self.all()
            change(keys)
            save_stored(self._path, _KeyFile(dict(sorted(keys.items()))), VERSION)


def check_key_name(name: str) -> None:
    # The name is not repeated, since it may be `NAME=value` or a pasted value.
    if not re.fullmatch(r"(?a)[A-Za-z_]\w{0,127}", name):
        raise FerruleError(
            "A key is named like a variable, such as GITHUB_TOKEN: up to 128 letters, digits "
            "and underscores, with no digit first. Its value is given separately."
        )


def _check_text(name: str, text: str) -> None:
    if "\0" in text or encodable(text) != text:
        raise FerruleError(f"The key {name} is not text in UTF-8. Encode it first, as base64.")
    if len(text.encode()) > MAX_KEY_BYTES:
        raise FerruleError(f"The key {name} is above the limit of {MAX_KEY_BYTES >> 10} KiB.")
