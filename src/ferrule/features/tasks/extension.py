"""Keeps the model's open tasks in every request, by appending and never by editing."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import msgspec
from msgspec.structs import asdict, replace

from ferrule.config.places import Places
from ferrule.contracts.blocks import Block, TextBlock
from ferrule.contracts.errors import FerruleError, ToolError, in_words
from ferrule.contracts.events import Recorded, Status
from ferrule.contracts.extension import Extension, SessionContext, SlashCommand
from ferrule.contracts.messages import Json, Note
from ferrule.contracts.operations import Prompt
from ferrule.contracts.tools import Output, PreparedCall, Tier, Tool, parameters
from ferrule.features.tasks.tasklist import VERSION, TaskList, make_tasks
from ferrule.system.disk.stored import load_stored, save_stored

_KEY = "tasks"
_STALE_AFTER_TURNS = 2
_STATUS = {"type": "string", "description": "todo, in_progress, blocked, done or cancelled"}


def _file_of(session_id: str) -> str:
    return f"todos/{session_id}.json"


def delete_copy(places: Places, session_id: str) -> None:
    with suppress(FerruleError, OSError):
        places.project_file(_file_of(session_id)).unlink()


class Tasks(Extension):
    def __init__(self, session: SessionContext, places: Places) -> None:
        self._session = session
        self._places = places
        self._list = TaskList()

    async def start(self) -> None:
        if self._session.turns and not self._session.recorded(_KEY):
            self._migrate()

    def restore(self) -> None:
        old, records = self._list, self._session.recorded(_KEY)
        self._list = msgspec.convert(records[-1], TaskList) if records else TaskList()
        if self._list != old:
            self._publish()

    def _migrate(self) -> None:
        try:
            path = self._places.project_file(_file_of(self._session.first_id))
            stored = load_stored(path, TaskList, VERSION, self._session.notify)
        except (FerruleError, OSError) as error:
            self._session.notify(f"The task list was not read: {error}")
            return
        if stored and not stored.copy:
            self._store(stored, lasting=True)

    def tools(self) -> Sequence[Tool]:
        return self._tools

    def commands(self) -> Sequence[SlashCommand]:
        return (SlashCommand("todo", "Show the task list", self._show),)

    async def on_input(self, prompt: Prompt) -> None:
        if self._list.open:
            self._session.note(Note(self._block(), _KEY))

    async def before_step(self) -> None:
        told = self._session.pinned_notes().get(_KEY)
        if (self._list.open or told) and (told is None or told.text != self._block()):
            self._session.note(Note(self._block(), _KEY))

    @cached_property
    def _tools(self) -> Sequence[Tool]:
        fields: Json = {"id": "integer", "text": "string", "status": _STATUS, "note": "string"}
        items = {"type": "array", "items": parameters("text", **fields)}

        def tool(
            name: str, text: str, schema: Json, tier: Tier, act: Callable[[Json], str]
        ) -> Tool:
            async def run(arguments: Json) -> Output:
                return Output(act(arguments), blocks=(self._list.checklist(),))

            def prepare(arguments: Json) -> PreparedCall:
                return PreparedCall(str(arguments.get("text", "")), lambda: run(arguments))

            writes = act != self._listing
            return Tool(name, text, schema, prepare, tier=tier, group="todo", changes_things=writes)

        write = "Replace your task list (todo list), to plan and track work of several steps."
        add, update = parameters("text", text="string"), parameters("id", **fields)
        return (
            tool("todo_write", write, parameters("items", items=items), "lean", self._write),
            tool("todo_add", "Add a task to the task list.", add, "full", self._add),
            tool("todo_update", "Change a task in the task list.", update, "full", self._update),
            tool("todo_list", "Show the whole task list.", parameters(), "full", self._listing),
        )

    def _write(self, arguments: Json) -> str:
        self._replace(arguments["items"])
        return f"Saved. Open tasks: {len(self._list.open)} of {len(self._list.items)}."

    def _add(self, arguments: Json) -> str:
        number = max((task.id for task in self._list.items), default=0) + 1
        self._replace([*map(asdict, self._list.items), {"id": number, "text": arguments["text"]}])
        return f"Added task {number}."

    def _update(self, arguments: Json) -> str:
        number, tasks = arguments["id"], self._list.items
        if all(task.id != number for task in tasks):
            raise ToolError(f"There is no task {number}. {self._listing({})}")
        self._replace([asdict(task) | (arguments if task.id == number else {}) for task in tasks])
        return f"Updated task {number}."

    def _listing(self, _: Json) -> str:
        return "\n".join(map(str, self._list.items)) or "The task list is empty."

    def _replace(self, entries: list[Json]) -> None:
        self._store(TaskList(make_tasks(entries), self._session.turns), lasting=False)

    def _store(self, tasks: TaskList, *, lasting: bool) -> None:
        self._session.emit(Recorded(_KEY, msgspec.to_builtins(tasks), lasting))
        self._list = tasks
        self._publish()

    def _publish(self) -> None:
        """For front ends, and for programs that read the file."""
        blocks = (self._list.checklist(),) if self._list.open else ()
        self._session.emit(Status(_KEY, blocks=blocks))
        try:
            path = self._places.project_target(_file_of(self._session.id))
            save_stored(path, replace(self._list, copy=True), VERSION, private=False)
        except (FerruleError, OSError) as error:
            self._session.notify(f"The task list's copy was not written: {in_words(error)}")

    def _block(self) -> str:
        lines = [str(task).replace("open_tasks>", "open tasks>") for task in self._list.open]
        if lines and self._session.turns - self._list.updated_in_turn >= _STALE_AFTER_TURNS:
            lines.append("This list is stale: update it, or close what is no longer needed.")
        return "\n".join(["<open_tasks>", *(lines or ["(none)"]), "</open_tasks>"])

    async def _show(self, _: str) -> Sequence[Block]:
        return (self._list.checklist() if self._list.items else TextBlock("There are no tasks."),)
