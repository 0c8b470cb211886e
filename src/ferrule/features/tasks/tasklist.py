"""The list itself, and its stored form."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

from ferrule.contracts.blocks import CheckItem, ChecklistBlock
from ferrule.contracts.errors import ToolError
from ferrule.contracts.messages import Json
from ferrule.contracts.text import one_line

VERSION = 1
MOST_TASKS = 100
MOST_CHARACTERS = 500

Status = Literal["todo", "in_progress", "blocked", "done", "cancelled"]
_STATUSES: dict[str, Status] = {status: status for status in get_args(Status)}
_STATUSES |= {"pending": "todo", "completed": "done", "canceled": "cancelled"}


class Task(Struct, frozen=True):
    id: int
    text: str
    status: Status = "todo"
    note: str = ""

    @property
    def is_open(self) -> bool:
        return self.status not in ("done", "cancelled")

    def __str__(self) -> str:
        return f"{self.id}. [{self.status}] {self.text}" + (f" ({self.note})" if self.note else "")


class TaskList(Struct, frozen=True):
    items: tuple[Task, ...] = ()
    updated_in_turn: int = 0
    copy: bool = False
    """The journal holds the list. A file without this mark is from when it did not."""

    @property
    def open(self) -> list[Task]:
        return [task for task in self.items if task.is_open]

    def checklist(self) -> ChecklistBlock:
        return ChecklistBlock(
            tuple(
                CheckItem(f"{task.text} ({task.note})" if task.note else task.text, task.status)
                for task in self.items
            )
        )


def make_tasks(entries: Iterable[Json]) -> tuple[Task, ...]:
    """Entries without an id get the lowest free ones."""
    entries = list(entries)
    if len(entries) > MOST_TASKS:
        raise ToolError(f"The list holds at most {MOST_TASKS} tasks. Drop finished ones.")
    given = [entry["id"] for entry in entries if "id" in entry]
    if len(set(given)) < len(given) or min(given, default=1) < 1:
        raise ToolError("Task ids must be distinct, and count from 1.")
    free = (number for number in range(1, 2 * MOST_TASKS + 1) if number not in given)
    return tuple(
        Task(
            int(entry.get("id") or next(free)),
            _line(entry["text"], required=True),
            _status(entry.get("status", "todo")),
            _line(entry.get("note", ""), required=False),
        )
        for entry in entries
    )


def _line(text: str, *, required: bool) -> str:
    if len(text) > MOST_CHARACTERS or (required and not text.strip()):
        raise ToolError(f"A task's text and note take 1 to {MOST_CHARACTERS} characters each.")
    return one_line(text, MOST_CHARACTERS)


def _status(written: str) -> Status:
    status = _STATUSES.get(written.strip().lower().replace("-", "_").replace(" ", "_"))
    if status is None:
        raise ToolError(f"The status {written!r} is not one of: {', '.join(get_args(Status))}.")
    return status
