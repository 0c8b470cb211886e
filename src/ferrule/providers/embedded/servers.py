"""The embedded servers of one user: finding, starting and stopping them.

Each has a private folder in the state folder. It holds `LOCK`, with its process id, for as long
as it lives, and writes `RECORD` once it listens. Touching that file counts as use.
"""

import asyncio
import hashlib
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from ferrule import __version__
from ferrule.config import Config
from ferrule.contracts.advice import Fix
from ferrule.contracts.errors import ModelSetupError
from ferrule.contracts.text import one_line
from ferrule.system.disk.files import make_private, try_lock
from ferrule.system.processes.environment import inherited

LOCK, LOG, RECORD = "lock", "log", "server.json"

_POLL_SECONDS = 0.05
_STOP_SECONDS = 10


class ServerRecord(Struct, frozen=True):
    url: str
    key: str
    file: str
    idle: float


class EmbeddedServer:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of(cls, config: Config, file: Path, window: int) -> "EmbeddedServer":
        status = file.stat()
        identity = f"{file.resolve()} {status.st_mtime_ns} {status.st_size} {window} {__version__}"
        name = hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
        return cls(config.places.state / "embedded" / name)

    @property
    def pid(self) -> int | None:
        """None unless it runs."""
        with suppress(FileNotFoundError, ValueError):
            if (free := try_lock(self.folder / LOCK)) is None:
                return int((self.folder / LOCK).read_text())
            os.close(free)
        return None

    def record(self) -> ServerRecord | None:
        """None unless it listens."""
        with suppress(FileNotFoundError):
            if self.pid:
                return msgspec.json.decode((self.folder / RECORD).read_bytes(), type=ServerRecord)
        return None

    def claim(self) -> ServerRecord | None:
        """Keeps it from ending before the request that follows."""
        with suppress(FileNotFoundError):
            os.utime(self.folder / RECORD)
        return self.record()

    async def start(self, config: Config, file: Path, window: int, prefixes: Path) -> ServerRecord:
        """If another process is starting it too, both get the same one."""
        # By default an idle thread spins for milliseconds. When other programs want the cores
        # too, that starves the thread that it waits for.
        env = {"GOMP_SPINCOUNT": "20000"} | inherited(config.env, minimal=False)
        # -P keeps the current folder out of the module path.
        idle = config.settings.embedded_idle
        given = (make_private(self.folder), file, window, idle, make_private(prefixes))
        argv = [sys.executable, "-P", "-m", f"{__package__}.serve", *map(str, given)]
        for _ in range(2):
            await asyncio.to_thread(
                subprocess.run,
                argv,
                env=env,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            await asyncio.sleep(_POLL_SECONDS)
            while self.pid:
                if record := self.claim():
                    return record
                await asyncio.sleep(_POLL_SECONDS)
        raise ModelSetupError(
            f"{file} cannot be loaded ({self.last_words()}). Check that it is a whole GGUF file "
            f"that fits in memory, or name another with {Fix('model')}."
        )

    def stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        if pid := self.pid:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        while self.pid and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def last_words(self) -> str:
        with suppress(OSError):
            return telling_line((self.folder / LOG).read_text(errors="replace")) or "no message"
        return "no message"


def running(config: Config) -> Iterator[EmbeddedServer]:
    servers = map(EmbeddedServer, sorted(config.places.state.glob("embedded/*")))
    return (server for server in servers if server.pid)


def telling_line(log: str) -> str:
    lines = log.strip().splitlines()
    first = next((line for line in lines if "error" in line.lower()), "".join(lines[-1:]))
    first = re.sub(r"^[\d.]+ E |\b\w+_\w+: ", "", first)  # llama.cpp's clock and functions
    return one_line(first, 300).rstrip(".")
