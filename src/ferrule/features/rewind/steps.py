"""The history of file changes and of going back, as it is kept in the journal."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from urllib.parse import quote, unquote_to_bytes

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ferrule.contracts.events import Recorded
from ferrule.contracts.extension import SessionContext

_FEATURE = "undo"


def quoted(path: str) -> str:
    """JSON could not hold every name as it is."""
    return path if path.isascii() and "%" not in path else quote(os.fsencode(path))


def unquoted(name: str) -> str:
    return os.fsdecode(unquote_to_bytes(name)) if "%" in name else name


class RecordedChange(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One whose two states are equal only says how things stood."""

    quoted: str
    """The path, from the workspace if it lies there."""
    before: str
    after: str
    links: str = ""
    """The `links_of` the file as it was before."""
    doubt: str = ""
    """Why it may be somebody else's change."""

    @property
    def path(self) -> str:
        return unquoted(self.quoted)


Chains = Mapping[str, Sequence[RecordedChange]]
"""The changes of each path, oldest first."""


class Step(Struct, frozen=True):
    id: int
    """It lies between the ids of the events before and after the call."""
    turn: int
    changes: tuple[RecordedChange, ...]
    is_exact: bool = False
    """A file tool made it, so it cannot hold an edit of the user's own."""


class Reversal(Struct):
    """What one undo or rewind did, for `/redo`."""

    moves: list[RecordedChange] = []
    steps: list[Step] = []
    """What it took out of the history."""
    chat: int | None = None
    """If it rewound the conversation, how many turns there had been."""
    is_finished: bool = False
    is_tried: bool = False
    """A `/redo` has been here, and had to keep the paths that are left."""


class _Record(Struct, omit_defaults=True):
    step: Step | None = None
    unseen: list[str] = []
    """Where calls may have changed files without a record."""
    undoing: list[RecordedChange] | None = None
    """The moves that are about to be made, so that a kill among them leaves them on record."""
    undone: list[tuple[int, list[str]]] | None = None
    """Steps that were taken back, each with the paths that were kept."""
    rewound: int | None = None
    redone: tuple[int, list[str], list[str]] | None = None
    """A reversal that was taken back: its place, the paths that were kept, and those whose old
    changes stay out of the history because a new step stands for them."""
    commands_unwatched: bool = False


class FileHistory:
    """A fold of the session's records. Read its fields after `catch_up`."""

    def __init__(self, session: SessionContext) -> None:
        self._session = session
        self._prefix = f"{session.workspace}/"
        self._applied = 0
        self._steps: dict[int, Step] = {}
        self.reversals: list[Reversal] = []
        self.tried: set[int] = set()
        """The steps of which an undo had to keep something."""
        self.unseen: dict[str, None] = {}

    def catch_up(self) -> "FileHistory":
        stored = self._session.recorded(_FEATURE)
        for data in stored[self._applied :]:
            self._apply(msgspec.convert(data["opaque"], _Record))
        self._applied = len(stored)
        return self

    def steps(self) -> list[Step]:
        """Oldest first, and without what has been taken back."""
        return [step for step in self.catch_up()._steps.values() if step.changes]

    def name(self, path: str) -> str:
        return path.removeprefix(self._prefix)

    def chains(self, changes: Iterable[RecordedChange]) -> Chains:
        chains: dict[str, list[RecordedChange]] = {}
        for change in changes:
            chains.setdefault(self.name(change.path), []).append(change)
        return dict(sorted(chains.items()))

    def add(self, step: Step) -> None:
        """Gives the step its id."""
        prefix = quoted(self._prefix)
        if short := tuple(
            replace(it, quoted=it.quoted.removeprefix(prefix)) for it in step.changes
        ):
            self._store(_Record(replace(step, id=self._session.last_event_id + 1, changes=short)))

    def add_unseen(self, places: Iterable[str]) -> list[str]:
        """Returns those that were not on record yet."""
        if new := [it for it in places if it not in self.catch_up().unseen]:
            self._store(_Record(unseen=new))
        return new

    def begin_undoing(self, moves: Iterable[RecordedChange]) -> None:
        self._store(_Record(undoing=list(moves)))

    def mark_undone(self, steps: Iterable[Step], kept: Collection[str]) -> None:
        undone = [
            (step.id, [it.quoted for it in step.changes if kept and self.name(it.path) in kept])
            for step in steps
        ]
        self._store(_Record(undone=undone))

    def mark_rewound(self, *, with_files: bool) -> None:
        """`with_files` makes it part of the reversal that has just been recorded."""
        self._store(_Record(undoing=None if with_files else [], rewound=self._session.turns))

    def mark_redone(self, place: int, kept: Iterable[str], spent: list[str]) -> None:
        self._store(_Record(redone=(place, [quoted(name) for name in kept], spent)))

    def _apply(self, record: _Record) -> None:
        if record.step:
            self._steps[record.step.id] = record.step
        self.unseen |= dict.fromkeys(record.unseen + ["the workspace"] * record.commands_unwatched)
        if record.undoing is not None:
            if not self.reversals or self.reversals[-1].is_finished:
                self.reversals.append(Reversal())
            self.reversals[-1].moves += record.undoing
        if record.undone is not None:
            self._take_out(record.undone)
        if record.rewound is not None:
            self.reversals[-1].chat, self.reversals[-1].is_finished = record.rewound, True
        if record.redone:
            self._put_back(record.redone[0], set(record.redone[1]), set(record.redone[2]))

    def _take_out(self, undone: list[tuple[int, list[str]]]) -> None:
        is_open = self.reversals and not self.reversals[-1].is_finished
        reversal = self.reversals[-1] if is_open else Reversal()
        for number, kept in undone:
            if step := self._steps.get(number):
                self._steps[number], taken = _split(step, set(kept))
                self.tried.add(number)
                reversal.steps.append(taken)
        reversal.is_finished = True

    def _put_back(self, place: int, kept: set[str], spent: set[str]) -> None:
        reversal, waiting = self.reversals[place], []
        for taken in reversal.steps:
            left, back = _split(taken, kept)
            step, back = self._steps[taken.id], _split(back, spent)[1]
            self._steps[step.id] = replace(step, changes=step.changes + back.changes)
            if back.changes:
                self.tried.discard(step.id)
            waiting.append(left)
        moves = [move for move in reversal.moves if move.quoted in kept]
        rest = Reversal(moves, waiting, is_finished=True, is_tried=True)
        self.reversals[place : place + 1] = [rest] if moves else []

    def _store(self, record: _Record) -> None:
        # The journal redacts all but opaque data, and a redacted path would be another file.
        data = {"opaque": msgspec.to_builtins(record)}
        self._session.emit(Recorded(_FEATURE, data, lasting=True))


def changes_of(steps: Iterable[Step]) -> Iterable[RecordedChange]:
    return (change for step in steps for change in step.changes)


def _split(step: Step, names: set[str]) -> tuple[Step, Step]:
    """A step's changes of these quoted paths, and its others."""
    named = tuple(it for it in step.changes if it.quoted in names)
    others = tuple(it for it in step.changes if it.quoted not in names)
    return replace(step, changes=named), replace(step, changes=others)
