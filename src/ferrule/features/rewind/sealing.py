"""Encrypts the copies of secret files, so that the state folder alone gives no secret away.

The key lies in the data folder. A copy's digest is its nonce, and is what proves it intact.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ferrule.system.disk.files import Overtaken, write_atomic
from ferrule.system.secrets.redact import Redactor

_MARK = b"\0sealed by Ferrule\0"


class Seal:
    def __init__(
        self, data_folder: Path, is_secret: Callable[[str], bool], redactor: Redactor
    ) -> None:
        self.is_secret = is_secret
        self._redactor = redactor
        self._key_file = data_folder / "rewind.key"

    def stored(self, digest: str, content: bytes, path: str) -> bytes:
        """The form in which to store a file's content."""
        is_secret = self.is_secret(path) or self._redactor.finds_a_key_in(content)
        needs_seal = is_secret or content.startswith(_MARK)
        return _MARK + self._mixed(digest, content) if needs_seal else content

    def opened(self, digest: str, stored: bytes) -> bytes:
        return self._mixed(digest, stored[len(_MARK) :]) if stored.startswith(_MARK) else stored

    def _mixed(self, digest: str, data: bytes) -> bytes:
        stream = hashlib.shake_256(self._key + digest.encode()).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))

    @cached_property
    def _key(self) -> bytes:
        with suppress(Overtaken):
            write_atomic(self._key_file, os.urandom(32), private=True, checked=True)
        return self._key_file.read_bytes()
