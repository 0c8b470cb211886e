"""Where the daemon listens, and its token. Both are kept, so that open pages survive a restart."""

import secrets
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from ferrule.config.files import Warn
from ferrule.system.disk.stored import load_stored, save_stored

VERSION = 1
LOOPBACK = "127.0.0.1"
_FILE = "daemon.json"


class ListenAddress(Struct, frozen=True):
    port: int
    token: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{32,}$")]

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/?token={self.token}"


def last_address(state: Path, warn: Warn) -> ListenAddress | None:
    return load_stored(state / _FILE, ListenAddress, VERSION, warn)


def keep_address(state: Path, port: int, warn: Warn) -> ListenAddress:
    last = last_address(state, warn)
    address = ListenAddress(port, last.token if last else secrets.token_urlsafe(32))
    save_stored(state / _FILE, address, VERSION)
    return address
