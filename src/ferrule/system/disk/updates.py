"""Changes a file that other processes may be changing too."""

import asyncio
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ferrule.contracts.errors import Conflict
from ferrule.system.disk.files import Overtaken, write_atomic

_SECONDS = 10
_PAUSE = 0.005


async def update(path: Path, change: Callable[[bytes | None], bytes]) -> tuple[bytes | None, bytes]:
    """The content before and after. `change` is called again if another writer came between.

    Our own processes take turns by a lock on the file. Other programs take no lock, so the file
    is also compared just before it is replaced.
    """
    deadline = time.monotonic() + _SECONDS
    while time.monotonic() < deadline:
        with suppress(Overtaken), _locked_content(path) as before:
            after = change(before)
            if after != before:
                write_atomic(path, after, over=before, checked=True)
            return before, after
        await asyncio.sleep(_PAUSE)
    raise Conflict(f"Another program keeps {path} locked, or keeps changing it. It is unchanged.")


@contextmanager
def _locked_content(path: Path) -> Iterator[bytes | None]:
    if not path.exists():
        yield None
        return
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Overtaken from None
        except OSError:
            pass  # A network file system may refuse the lock. The comparison is left.
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
            raise Overtaken
        yield file.read()
