"""How far a turn has come, and which tools fit what is left."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ferrule.contracts.messages import Json, Message, Note, ToolCall, ToolResult
from ferrule.contracts.models import Request
from ferrule.contracts.tools import Tool, ToolSpec
from ferrule.providers.guided.aims import Action, Aim, aims_of, is_about_the_project
from ferrule.providers.http import decode

_FOR: dict[Action, tuple[str, ...]] = {
    "read": ("read_file",),
    "search": ("grep_files",),
    "list": ("glob_files",),
    "edit": ("edit_file",),
    "write": ("write_file",),
    "run": ("run_shell",),
}
_GENERAL = {name for names in _FOR.values() for name in names}
_PREPARING = ("search_tools", "load_skill", "list_skills")
_MOST_FAILURES = 2
_MOST_CALLS = 10
_MOST_SCANNED = 2_000


class Done(Struct, frozen=True):
    name: str
    arguments: Json
    result: ToolResult

    def missed(self, file: str) -> bool:
        gone = self.result.is_error and "does not exist" in self.result.text
        return gone and self.name == "read_file" and self.arguments.get("path") == file

    def suggestion(self, file: str) -> str:
        """A path of the same name that was offered in place of a missing file."""
        offered = self.result.text.partition("Did you mean: ")[2].split(", ")
        same = (path for path in offered if f"/{path}".endswith(f"/{file.rpartition('/')[2]}"))
        return next(same, "") if file and self.missed(file) else ""


class Turn(Struct):
    task: str
    notes: list[Note] = []
    done: list[Done] = []
    answer: str = ""

    @property
    def skills(self) -> list[str]:
        return [note.text for note in self.notes if note.key.startswith("skill:")]


class Choice(Struct, frozen=True):
    tools: tuple[ToolSpec, ...]
    aim: Aim | None = None
    """What the task asks for next. Without one, the model may decline to call any tool."""


def turns_of(messages: Sequence[Message]) -> list[Turn]:
    turns: list[Turn] = []
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.role == "user" or not turns:
            turns.append(Turn(message.text))
        elif message.role == "assistant":
            calls.update((call.id, call) for call in message.calls)
            turns[-1].answer = message.text
        for part in message.parts:
            if isinstance(part, Note):
                turns[-1].notes.append(part)
            elif isinstance(part, ToolResult) and (call := calls.get(part.call_id)):
                turns[-1].done.append(Done(call.name, decode(call.arguments) or {}, part))
    return turns


def next_choice(turn: Turn, request: Request) -> Choice | None:
    """None when it is time to answer."""
    failures = [done for done in turn.done if done.result.is_error]
    denied = any(done.result.text.startswith("Denied:") for done in failures)
    if denied or len(failures) > _MOST_FAILURES or len(turn.done) >= _MOST_CALLS:
        return None
    special = [t for t in request.tools if t.name not in _GENERAL and t.name not in _PREPARING]
    worked = [d for d in turn.done if not d.result.is_error and d.name not in _PREPARING]
    if aims := _aims(turn):
        aim = next(_unmet(aims, turn.done), None)
        tools = _named(request, _FOR[aim.action]) if aim else []
        # A tool that was added for this very task may be what the user means.
        if tools and aim and (worked or not special or aim.action == "read"):
            return Choice(tuple(tools), aim)
        return Choice((*tools, *special), aim) if tools else None
    if worked or (turn.skills and not special):
        return None
    return _free_choice(turn, request, special)


def _free_choice(turn: Turn, request: Request, special: Sequence[ToolSpec]) -> Choice | None:
    """Given a tool, the model tends to use it, so a plain question gets none that cannot help."""
    names = ["run_shell", "grep_files"] if is_about_the_project(turn.task[:_MOST_SCANNED]) else []
    if not turn.done:
        names += ["load_skill"] * any("load_skill" in note.text for note in turn.notes)
        names += ["search_tools"] * (not special and request.has_unsent())
    tools = (*special, *_named(request, names))
    return Choice(tools) if tools else None


def _aims(turn: Turn) -> list[Aim]:
    aims = aims_of(turn.task[:_MOST_SCANNED])
    for skill in turn.skills:
        body = skill.partition("\n\n")[2].partition("\n\nSkill folder:")[0]
        planned = {aim.action for aim in aims}
        aims += [aim for aim in aims_of(body[:_MOST_SCANNED]) if aim.action not in planned][:2]
    return aims


def _unmet(aims: Sequence[Aim], done: Sequence[Done]) -> Iterator[Aim]:
    """Each call meets one aim, in order."""
    rest = list(done)
    for aim in aims:
        if aim.action == "edit" and any(_is_absent(call, aim.file) for call in done):
            aim = Aim("write", aim.clause, aim.file)
        met = next((call for call in rest if _meets(call, aim)), None)
        if met is None:
            yield aim
        else:
            rest.remove(met)


def _meets(call: Done, aim: Aim) -> bool:
    if call.result.is_error:
        return aim.action == "read" and _is_absent(call, aim.file)
    return call.name in _FOR[aim.action] or call.name not in (*_GENERAL, *_PREPARING)


def _is_absent(call: Done, file: str) -> bool:
    return call.missed(file) and not call.suggestion(file)


def _named(request: Request, names: Sequence[str]) -> list[ToolSpec]:
    sent = {tool.name: tool for tool in request.tools}
    found = (sent.get(name) or request.resolve(name) for name in names)
    return [tool.brief or tool if isinstance(tool, Tool) else tool for tool in found if tool]
