"""The history of file changes: one step for each call that changed any, in the journal."""

import os
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.events import Recorded
from ferrule.contracts.extension import SessionContext

_FEATURE = "undo"


class RecordedChange(Struct, frozen=True, array_like=True):
    quoted: str
    """The path, from the workspace if it lies there. JSON could not hold every name as it is."""
    before: str
    after: str

    @classmethod
    def of(cls, path: str, before: str, after: str) -> "RecordedChange":
        return cls(quote(os.fsencode(path)), before, after)

    @property
    def path(self) -> str:
        return os.fsdecode(unquote_to_bytes(self.quoted))


class Step(Struct, frozen=True):
    id: int
    """It lies between the ids of the events before and after the call."""
    turn: int
    changes: tuple[RecordedChange, ...]


class _Record(Struct, omit_defaults=True):
    step: Step | None = None
    undone: list[tuple[int, list[str]]] = []
    """Steps that were taken back, each with the paths that were kept."""
    commands_unwatched: bool = False


class FileHistory:
    def __init__(self, session: SessionContext) -> None:
        self._session = session

    def steps(self) -> list[Step]:
        """Oldest first, and without what has been taken back."""
        steps: dict[int, Step] = {}
        for record in self._records():
            if record.step:
                steps[record.step.id] = record.step
            for number, kept in record.undone:
                if step := steps.get(number):
                    left = set(kept)
                    changes = tuple(it for it in step.changes if it.quoted in left)
                    steps[number] = replace(step, changes=changes)
        return [step for step in steps.values() if step.changes]

    def add(self, changes: Sequence[RecordedChange]) -> None:
        if changes:
            session = self._session
            self._store(_Record(Step(session.last_event_id + 1, session.turns, tuple(changes))))

    def mark_undone(self, steps: Iterable[Step], kept: set[str]) -> None:
        undone = [
            (step.id, [it.quoted for it in step.changes if self._name(it) in kept])
            for step in steps
        ]
        self._store(_Record(undone=undone))

    def mark_commands_unwatched(self) -> bool:
        """True the first time."""
        is_news = not any(record.commands_unwatched for record in self._records())
        if is_news:
            self._store(_Record(commands_unwatched=True))
        return is_news

    def by_path(self, steps: Iterable[Step]) -> Mapping[str, Sequence[RecordedChange]]:
        chains: dict[str, list[RecordedChange]] = {}
        for change in (change for step in steps for change in step.changes):
            chains.setdefault(self._name(change), []).append(change)
        return dict(sorted(chains.items()))

    def _name(self, change: RecordedChange) -> str:
        return change.path.removeprefix(f"{self._session.workspace}/")

    def _records(self) -> list[_Record]:
        stored = [data["opaque"] for data in self._session.recorded(_FEATURE)]
        return msgspec.convert(stored, list[_Record])

    def _store(self, record: _Record) -> None:
        # The journal redacts all but opaque data, and a redacted path would be another file.
        data = {"opaque": msgspec.to_builtins(record)}
        self._session.emit(Recorded(_FEATURE, data, lasting=True))
