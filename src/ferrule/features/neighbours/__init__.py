"""Tells the user when a session starts in a checkout where another one is changing files."""

import fcntl
import os
from contextlib import suppress

from ferrule.config.places import Places, key_of
from ferrule.contracts.advice import Fix
from ferrule.contracts.effects import only_reads
from ferrule.contracts.extension import Extension, SessionContext
from ferrule.contracts.tools import Call
from ferrule.system.disk.files import make_private, try_lock


class Neighbours(Extension):
    """From its first change to its end, a session holds a shared lock for its checkout."""

    def __init__(self, session: SessionContext, places: Places) -> None:
        self._session = session
        self._places = places
        self._file = places.state / "changing" / key_of(places.repository)
        self._lock: int | None = None

    async def start(self) -> None:
        checkout = self._places.repository
        if checkout.parent.parent == self._places.worktrees and self._session.interactive:
            branch = f"ferrule/{checkout.name}"
            merging = f"Once its work is committed, `git merge {branch}` takes it over."
            self._session.notify(f"This worktree is on the branch {branch}. {merging}", "info")
        with suppress(OSError):
            if (lock := try_lock(self._file)) is not None:
                os.close(lock)
            elif self._lock is None:
                self._session.notify(
                    "Another session is changing files here. A worktree would keep the two apart: "
                    f"{Fix('worktree')}."
                )

    def around_tool(self, call: Call) -> None:
        if self._lock is None and call.tool.gate and not all(map(only_reads, call.effects)):
            with suppress(OSError):
                make_private(self._file.parent)
                self._lock = os.open(self._file, os.O_RDONLY | os.O_CREAT, 0o600)
                fcntl.flock(self._lock, fcntl.LOCK_SH)

    async def close(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
            with suppress(OSError):  # The last session to leave removes the file.
                if (lock := try_lock(self._file)) is not None:
                    self._file.unlink(missing_ok=True)
                    os.close(lock)
