"""Tells whose a change is, where several sessions work in one folder.

While a call or a job runs, a file in the state folder says so. Its process keeps that file locked
and renews its time, so a file that is left behind also tells when its process died.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.features.rewind.states import ABSENT, status_of
from ferrule.features.rewind.steps import RecordedChange, quoted, unquoted
from ferrule.system.disk.files import make_private, try_lock

HEARTBEAT = 0.5

_AFTER_DEATH = 1.5 * HEARTBEAT
_JOB_SECONDS = 120
"""A job that has run longer is likely a server, and what changes then is likely the user's work."""
_BY_ANOTHER = "another session was changing files at the same time"


class Activity(Struct, frozen=True):
    """A call or a job that may be changing files. All paths are quoted."""

    session: str
    """Its session's folder."""
    turn: int
    root: str
    """The folder that it may change, or the one file."""
    named: tuple[str, ...] = ()
    """Paths that it says it writes."""
    is_job: bool = False
    before: tuple[RecordedChange, ...] = ()
    """For a file tool, which needs no snapshot: how its paths stood."""
    began: float = 0.0
    died: float = 0.0
    file: str = ""

    def covers(self, name: str) -> bool:
        return f"{name}/".startswith(f"{self.root}/")

    def names(self, name: str) -> bool:
        return any(
            f"{name}/".startswith(f"{it}/") or it.startswith(f"{name}/") for it in self.named
        )


class Claim(Struct, frozen=True):
    """Changes that a session has recorded, and that another snapshot has yet to come upon."""

    session: str
    changes: Sequence[RecordedChange]


class Announcement:
    """Keeps an activity's file until `withdraw`."""

    def __init__(self, folder: Path, activity: Activity) -> None:
        self.file = make_private(folder) / f"{time.time_ns()}-{os.urandom(3).hex()}"
        self.activity = replace(activity, began=time.time(), file=str(self.file))
        draft = folder.with_name(f"draft-{self.file.name}")
        self._lock = try_lock(draft, create=True)
        try:
            draft.write_bytes(msgspec.json.encode(self.activity))
            draft.rename(self.file)
        except OSError:
            draft.unlink()
            self.abandon()
            raise

    def renew(self) -> None:
        if self._lock is not None:
            with suppress(OSError):
                os.utime(self._lock)

    def withdraw(self) -> None:
        self.file.unlink(missing_ok=True)
        self.abandon()

    def abandon(self) -> None:
        """Leaves the file as a kill would, so that a later look records the changes."""
        if self._lock is not None:
            self.renew()
            os.close(self._lock)
            self._lock = None


def activities(folder: Path) -> list[Activity]:
    """Oldest first. Those of deleted sessions are cleared away."""
    found = []
    for file in sorted(folder.iterdir()) if folder.is_dir() else ():
        with suppress(OSError, msgspec.DecodeError):
            activity = msgspec.json.decode(file.read_bytes(), type=Activity)
            if (lock := try_lock(file)) is not None:
                os.close(lock)
                activity = replace(activity, died=file.stat().st_mtime)
                if not Path(unquoted(activity.session)).is_dir():
                    file.unlink()
                    continue
            found.append(activity)
    return found


def unclaimed(
    changes: Iterable[RecordedChange], claims: Sequence[Claim]
) -> Iterator[RecordedChange]:
    """What is left of some changes without those that are already on record."""
    claimed: dict[str, list[RecordedChange]] = {}
    for theirs in (it for claim in claims for it in claim.changes):
        claimed.setdefault(theirs.quoted, []).append(theirs)
    for change in changes:
        was_change = change.before != change.after
        for theirs in claimed.get(change.quoted, ()):
            if theirs.doubt:
                change = replace(change, doubt=_BY_ANOTHER)
            elif theirs.before == change.before:
                change = replace(change, before=theirs.after, links="")
            else:
                change = replace(change, doubt=_BY_ANOTHER)
        if change.before != change.after or not was_change:
            yield change


def shares(
    changes: Sequence[RecordedChange], root: str, running: Sequence[Activity]
) -> Iterator[tuple[Activity, list[RecordedChange]]]:
    """Deals out the changes in one snapshot to the sessions that have been at work in it."""
    owners: dict[str, Activity] = {}
    for activity in sorted(running, key=lambda it: not it.is_job):
        if activity.root == quoted(root) and not activity.before:
            owners[activity.session] = activity
    live = [it for it in running if not it.died or it in owners.values()]
    for session, owner in owners.items():
        own = [it for it in live if it.session == session]
        rivals = [it for it in live if it.session != session]
        share = []
        for change in changes:
            near = [it for it in rivals if it.covers(change.quoted)]
            is_named = bool(near or owner.is_job) and any(it.names(change.quoted) for it in own)
            naming = [it for it in near if it.names(change.quoted)]
            if not is_named and any(it in owners.values() for it in naming):
                continue
            doubt = _BY_ANOTHER if naming or (near and not is_named) else ""
            doubt = change.doubt or doubt or late(change, owner, is_named=is_named)
            share.append(replace(change, doubt=doubt) if doubt else change)
        yield owner, share


def late(change: RecordedChange, owner: Activity, *, is_named: bool = False) -> str:
    """Why a change came too late to be surely this activity's, or nothing."""
    if (owner.died or owner.is_job) and change.after not in (ABSENT, change.before):
        status = status_of(change.path)
        moment = status.st_ctime if status else 0
        if owner.died and moment > owner.died + _AFTER_DEATH:
            return "it changed after the command had ended"
        if owner.is_job and not is_named and moment > owner.began + _JOB_SECONDS:
            return "it changed while a background job ran, and may be your own work"
    return ""
