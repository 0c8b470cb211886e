"""Where jobs are kept: in a session's memory, or on disk."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import msgspec

from ferrule.config.document import BadValue, Node, read_document
from ferrule.config.files import Warn
from ferrule.config.places import Places
from ferrule.config.trust import Trust
from ferrule.config.values import bad_value, convert
from ferrule.contracts.errors import FerruleError
from ferrule.contracts.extension import TrustItem
from ferrule.features.schedule.jobs import Job
from ferrule.features.schedule.ledger import MOST_JOBS, JobRecord, Ledger
from ferrule.features.schedule.when import local_time
from ferrule.system.disk.files import locked, make_private, set_aside, try_lock
from ferrule.system.disk.stored import check_version, load_stored, save_stored

VERSION = 1
RECORDS_VERSION = 2
"""It only adds fields and outcomes, so version 1 is read as it is."""
FILE = "scheduled_tasks.json"


class _Jobs(msgspec.Struct):
    jobs: list[Any]


class _Records(msgspec.Struct):
    records: dict[str, JobRecord]


def trust_item(job: Job) -> TrustItem:
    text = msgspec.json.format(msgspec.json.encode(job)).decode()
    return TrustItem(f".ferrule/{FILE}#{job.id}", job.digest, text)


class JobStore(Protocol):
    """Where jobs are kept."""

    def read(self) -> Ledger: ...

    @contextmanager
    def edit(self) -> Iterator[Ledger]: ...

    @contextmanager
    def running(self, name: str) -> Iterator[bool]: ...


class MemoryJobStore:
    """The jobs that end with their session."""

    def __init__(self) -> None:
        self._ledger = Ledger()
        self._running: set[str] = set()

    def read(self) -> Ledger:
        return self._ledger

    @contextmanager
    def edit(self) -> Iterator[Ledger]:
        yield self._ledger

    @contextmanager
    def running(self, name: str) -> Iterator[bool]:
        if name in self._running:
            yield False
            return
        self._running.add(name)
        try:
            yield True
        finally:
            self._running.remove(name)


class DurableJobStore:
    """The workspace holds what the jobs are, and the state folder how they have fared.

    A changed job loses its hash, so nothing in the workspace can make one fire sooner or with more
    rights.
    """

    def __init__(self, places: Places, trust: Trust, warn: Warn) -> None:
        self._places = places
        self._trust = trust
        self._warn = warn
        self._records = places.state / "schedules" / f"{places.project_key}.json"

    def read(self) -> Ledger:
        ledger = self._load()[0]
        if ledger.held.keys() & ledger.records.keys():
            # Another process may be between the two files.
            with locked(self._records):
                return self._load()[0]
        return ledger

    @contextmanager
    def edit(self) -> Iterator[Ledger]:
        """One process at a time reads, changes and writes back."""
        with locked(self._records):
            ledger, unreadable = self._load()
            before = [*ledger.jobs.values(), *ledger.held.values()]
            yield ledger
            jobs = [*ledger.jobs.values(), *ledger.held.values()]
            # Records first: after a crash between the two, a job is held, never fired twice.
            save_stored(self._records, _Records(ledger.records), RECORDS_VERSION)
            if jobs != before:
                target = self._places.project_target(FILE)
                if unreadable is None and target.exists():
                    self._warn(f"The damaged schedule was set aside as {set_aside(target).name}.")
                save_stored(target, _Jobs([*jobs, *(unreadable or [])]), VERSION, private=False)

    @contextmanager
    def running(self, name: str) -> Iterator[bool]:
        """False while any process is still busy with the job's last run."""
        path = make_private(self._records.with_suffix("")) / f"{name}.lock"
        descriptor = try_lock(path, create=True)
        try:
            yield descriptor is not None
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _load(self) -> tuple[Ledger, list[Any] | None]:
        """Also gives the entries that are no jobs, to write back, or None for a damaged file."""
        stored = load_stored(self._records, _Records, RECORDS_VERSION, self._warn)
        ledger, unreadable = Ledger(records=stored.records if stored else {}), []
        entries = self._entries(ledger)
        for number, entry in enumerate(entries or (), 1):
            try:
                job = _job(entry)
                if job.id in ledger.jobs or job.id in ledger.held or len(ledger) >= MOST_JOBS:
                    raise BadValue(entry, f"its id repeats, or it is past the {MOST_JOBS}th.")
            except BadValue as fault:
                ledger.faults.append(fault.costing(f"job {number} is skipped"))
                unreadable.append(entry.value)
            else:
                self._admit(ledger, job)
        for text in ledger.faults:
            self._warn(text)
        return ledger, None if entries is None else unreadable

    def _admit(self, ledger: Ledger, job: Job) -> None:
        record = ledger.records.get(job.id)
        known = record is not None and record.digest == job.digest
        if (
            not (known and record and record.own)
            and self._trust.state(trust_item(job)) != "trusted"
        ):
            ledger.held[job.id] = job
        elif known and record:
            ledger.jobs[job.id] = record.job = job
        else:
            # Counted from its creation, so every process finds the same due time.
            ledger.add(job, job.created, own=False)

    def _entries(self, ledger: Ledger) -> Sequence[Node] | None:
        """None for a damaged file. It stays in place, since it may be in the middle of a merge."""
        path = self._places.project_file(FILE)
        try:
            fields = read_document(path).fields()
            version = convert(fields["version"], int) if "version" in fields else VERSION
            jobs = fields.get("jobs") or Node(None, "jobs", str(path), 1)
            if fields and version <= VERSION and not isinstance(jobs.value, list):
                raise bad_value(jobs, "a list in [ ]")
        except FerruleError as error:
            ledger.faults.append(f"The schedule is damaged: {error} Mend it, and its jobs go on.")
            return None
        check_version(path, version, VERSION)
        return jobs.children


def _job(entry: Node) -> Job:
    job = convert(entry, Job)
    try:
        local_time(job.due_after(job.created), job.zone)
    except FerruleError as error:
        raise BadValue(entry.fields().get("when", entry), f"when: {error}") from None
    except (KeyError, ValueError, OSError):
        zone = entry.fields().get("zone", entry)
        raise bad_value(zone, "a time zone, such as Europe/Berlin") from None
    return job
